/* Matches the patterns of fusions against the nodes. */
#include "nntrainer-c/frontends/onnx/patterns.h"

#include <assert.h>
#include <math.h>

#include "base/sizes.h"
#include "base/text.h"

enum { MAX_GROUP_NODES = 24 };

/* What has matched so far. A copy of it undoes an attempt that fails. */
typedef struct {
  nntc_onnx_match match;
  nntc_onnx_node *nodes[MAX_GROUP_NODES];
  size_t node_count;
} matcher;

static size_t letter_index(char letter) { return (size_t)(nntc_lower(letter) - 'a'); }

/* Returns the comma, bar or bracket that ends a pattern. */
static const char *end_of(const char *pattern) {
  for (int depth = 0; *pattern && (depth || !strchr(",|)]", *pattern)); pattern++) {
    depth += (*pattern == '(' || *pattern == '[') - (*pattern == ')' || *pattern == ']');
  }
  return pattern;
}

static bool match_operand(const nntc_onnx_model *model, matcher *m, const char *pattern, nntc_onnx_operand operand);

static bool match_inputs(const nntc_onnx_model *model, matcher *m, const char *patterns, nntc_onnx_node *node,
                         bool swaps) {
  for (size_t input = 0;; input++) {
    if (!match_operand(model, m, patterns, (nntc_onnx_operand){node, swaps ? 1 - input : input})) return false;
    patterns = end_of(patterns);
    if (*patterns++ != ',') return true;
  }
}

static bool capture(matcher *m, char letter, nntc_onnx_operand operand) {
  nntc_onnx_operand *earlier = &m->match.captures[letter_index(letter)];
  if (!earlier->node) *earlier = operand;
  return earlier->node->inputs[earlier->input] == operand.node->inputs[operand.input];
}

static bool has_node(const matcher *m, const nntc_onnx_node *node) {
  for (size_t i = 0; i < m->node_count; i++) {
    if (m->nodes[i] == node) return true;
  }
  return false;
}

/* It leaves the matcher as it was if the node does not match. */
static bool match_node(const nntc_onnx_model *model, matcher *m, const char *pattern, nntc_onnx_node *node) {
  const char *type = pattern[1] == ':' ? pattern + 2 : pattern;
  const size_t length = strcspn(type, "?(");
  if (!node || node->root || node->match || strncmp(node->type, type, length) != 0 || node->type[length]) return false;
  const bool commutes = nntc_onnx_node_is(node, "Add") || nntc_onnx_node_is(node, "Mul");
  for (int swaps = 0; swaps <= commutes; swaps++) {
    matcher attempt = *m;
    assert(attempt.node_count < MAX_GROUP_NODES);
    if (!has_node(m, node)) attempt.nodes[attempt.node_count++] = node;
    if (type != pattern && !capture(&attempt, *pattern, (nntc_onnx_operand){node})) return false;
    if (!match_inputs(model, &attempt, strchr(type, '(') + 1, node, swaps)) continue;
    *m = attempt;
    return true;
  }
  return false;
}

static bool match_operand(const nntc_onnx_model *model, matcher *m, const char *pattern, nntc_onnx_operand operand) {
  const size_t index = operand.node->inputs[operand.input];
  const nntc_onnx_symbol *symbol = &model->symbols.items[index];
  if (*pattern == '_') return true;
  if (!index) return false;
  if (*pattern == '*') return capture(m, pattern[1], operand);
  if (*pattern == '[') {
    for (; *pattern != ']'; pattern = end_of(pattern + 1)) {
      if (match_operand(model, m, pattern + 1, operand)) return true;
    }
    return false;
  }
  if (end_of(pattern) == pattern + 1) return symbol->varies == (*pattern >= 'a') && capture(m, *pattern, operand);
  if (symbol->producer && symbol->producer->outputs[0] == index && match_node(model, m, pattern, symbol->producer)) {
    return true;
  }
  const char *inputs = strchr(pattern, '(');
  return inputs[-1] == '?' && match_operand(model, m, inputs + 1, operand);
}

/* If another node read an inner value, the ops of that value would run as well as the fused one. */
static bool is_closed(const nntc_onnx_model *model, const matcher *m) {
  for (size_t i = 1; i < m->node_count; i++) {
    const nntc_onnx_node *inner = m->nodes[i];
    size_t readers = 0;
    for (size_t out = 0; out < inner->output_count; out++) {
      if (inner->outputs[out]) readers += model->symbols.items[inner->outputs[out]].readers;
    }
    for (size_t j = 0; j < m->node_count; j++) {
      const nntc_onnx_node *reader = m->nodes[j];
      for (size_t in = 0; in < reader->input_count; in++) {
        readers -= reader->inputs[in] == inner->outputs[0] && !nntc_onnx_has_operand(reader->op->type_inputs, in);
      }
    }
    if (readers) return false;
  }
  return true;
}

static bool match_root(const nntc_onnx_model *model, matcher *m, nntc_onnx_node *node) {
  const char *pattern = m->match.fusion->pattern;
  if (*pattern != '[') return match_node(model, m, pattern, node);
  for (; *pattern != ']'; pattern = end_of(pattern + 1)) {
    if (match_node(model, m, pattern + 1, node)) return true;
  }
  return false;
}

static nntc_status record_match(nntc_onnx_model *model, const matcher *m) {
  m->nodes[0]->match = nntc_region_copy(&model->region, &m->match, sizeof m->match);
  for (size_t i = 1; i < m->node_count; i++) m->nodes[i]->root = m->nodes[0];
  for (const char *letter = m->match.fusion->weights; letter && *letter; letter++) {
    const nntc_onnx_operand *weight = &m->match.captures[letter_index(*letter)];
    if (weight->node) weight->node->weight_inputs |= NNTC_OPERAND(weight->input);
  }
  return m->nodes[0]->match ? NNTC_OK : NNTC_NO_MEMORY;
}

/* Later nodes come first, so that the largest group wins. */
nntc_status nntc_onnx_find_fusions(nntc_onnx_model *model) {
  static const nntc_onnx_fusion *const tables[] = {nntc_onnx_attention_fusions, nntc_onnx_normalization_fusions,
                                                   nntc_onnx_activation_fusions, nntc_onnx_dropout_fusions,
                                                   nntc_onnx_product_fusions};
  for (size_t table = 0; table < NNTC_COUNT(tables); table++) {
    for (size_t i = model->order.count; i--;) {
      for (const nntc_onnx_fusion *fusion = tables[table]; fusion->name; fusion++) {
        matcher m = {.match.fusion = fusion};
        if (match_root(model, &m, model->order.items[i]) && is_closed(model, &m)) NNTC_TRY(record_match(model, &m));
      }
    }
  }
  return NNTC_OK;
}

const nntc_onnx_value *nntc_onnx_captured(const nntc_onnx_call *c, char letter) {
  const nntc_onnx_operand *operand = &c->node->match->captures[letter_index(letter)];
  return &c->tracer->values[operand->node ? operand->node->inputs[operand->input] : 0];
}

nntc_onnx_call nntc_onnx_captured_call(const nntc_onnx_call *c, char letter) {
  const nntc_onnx_node *node = c->node->match->captures[letter_index(letter)].node;
  return node ? nntc_onnx_call_of(c->tracer, node) : (nntc_onnx_call){0};
}

const nntc_onnx_value *nntc_onnx_captured_output(const nntc_onnx_call *c, char letter) {
  const nntc_onnx_node *node = c->node->match->captures[letter_index(letter)].node;
  return &c->tracer->values[node ? node->outputs[0] : 0];
}

bool nntc_onnx_captured_number(const nntc_onnx_call *c, char letter, const nntc_onnx_value *x, double *number) {
  const nntc_onnx_value *captured = nntc_onnx_captured(c, letter);
  return nntc_onnx_is_float(x->type) && captured->shape.rank <= x->shape.rank && nntc_onnx_is_scalar(captured, number);
}

bool nntc_onnx_captured_is(const nntc_onnx_call *c, char letter, const nntc_onnx_value *x, double expected) {
  double number;
  return nntc_onnx_captured_number(c, letter, x, &number) && fabs(number - expected) <= 1e-5 * fabs(expected);
}
