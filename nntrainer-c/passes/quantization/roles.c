#include "nntrainer-c/passes/quantization/roles.h"

#include <math.h>

#include "nntrainer-c/passes/passes.h"

typedef struct {
  bool is_needed;       /* An included op or the model's output depends on it. */
  bool trained, frozen; /* It depends on a trained weight; on a frozen weight. */
  bool varies;          /* It depends on the samples. */
  bool read_as_floats, must_be_exact, is_final;
  int consumers;
  size_t consumer; /* The index of the last consumer. */
} value_analysis;

static void analyze_values(const nntc_graph *g, const nntc_parameters *parameters, const nntc_op_role *roles,
                           value_analysis *values) {
  for (size_t v = 1; v < g->values.count; v++) {
    values[v].varies = g->values.items[v].kind == NNTC_VALUE_BATCH;
    if (g->values.items[v].kind != NNTC_VALUE_STATE) continue;
    values[v].frozen = parameters->list.items[g->values.items[v].parameter].frozen;
    values[v].trained = !values[v].frozen;
  }
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_op *op = &g->ops.items[i];
    /* Measuring a batch must not keep its normalization from being fused, as it is in inference. */
    const bool only_measures = roles[i].rule.kernel == NNTC_INTEGER_TRAINING_ONLY && op->type->stops_gradient;
    value_analysis result = {0};
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
      value_analysis *input = &values[op->in[in]];
      result.trained |= input->trained;
      result.frozen |= input->frozen;
      result.varies |= input->varies;
      if (only_measures) continue;
      input->consumers++;
      input->consumer = i;
    }
    for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
      if (op->out[out]) values[op->out[out]] = result;
    }
  }
}

/* Excludes the ops that no needed value depends on. */
static void keep_sources(const nntc_graph *g, nntc_op_role *roles, value_analysis *values) {
  for (size_t i = g->ops.count; i--;) {
    const nntc_op *op = &g->ops.items[i];
    bool is_needed = false;
    for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) is_needed |= op->out[out] && values[op->out[out]].is_needed;
    roles[i].included &= is_needed;
    roles[i].is_final = op->out[0] && values[op->out[0]].is_final;
    values[op->in[0]].is_final |= roles[i].is_final && roles[i].rule.kernel == NNTC_INTEGER_MOVE;
    for (int in = 0; roles[i].included && in < NNTC_MAX_INPUTS; in++) values[op->in[in]].is_needed = true;
  }
}

/* Values that do not depend on the samples are computed in floats, and quantized where they are read. An integer
 * kernel's weight must be a parameter that only such kernels read, since it is stored in qint8. */
static void find_weights(const nntc_graph *g, nntc_op_role *roles, value_analysis *values) {
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_op *op = &g->ops.items[i];
    const bool has_weight = nntc_integer_methods[roles[i].rule.kernel].has_weight;
    for (int in = 0; roles[i].included && in < NNTC_MAX_INPUTS; in++) {
      values[op->in[in]].read_as_floats |= !has_weight || in != 1;
    }
  }
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_op *op = &g->ops.items[i];
    roles[i].included &= values[op->out[0]].varies || roles[i].rule.kernel == NNTC_INTEGER_CONCAT;
    roles[i].included &= !nntc_dtype_is_discrete(nntc_tensor_of(g, op->out[0])->dtype);
    if (!nntc_integer_methods[roles[i].rule.kernel].has_weight) continue;
    if (g->values.items[op->in[1]].kind == NNTC_VALUE_STATE && !values[op->in[1]].read_as_floats) {
      roles[i].weight = op->in[1];
    } else {
      roles[i].rule.kernel = NNTC_NO_INTEGER_KERNEL;
    }
  }
}

/* A rounded index would pick another row, and a rounded waveform would lose its quiet parts. So the ops that compute
 * one stay float, back to the nearest product. */
static void keep_exact_values_float(const nntc_graph *g, nntc_op_role *roles, value_analysis *values) {
  for (size_t i = g->ops.count; i--;) {
    const nntc_op *op = &g->ops.items[i];
    values[op->in[0]].must_be_exact |= roles[i].rule.reads_indices;
    const bool is_exact = roles[i].rule.stays_float || (op->out[0] && values[op->out[0]].must_be_exact);
    if (!is_exact || roles[i].weight) continue;
    roles[i].included = false;
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) values[op->in[in]].must_be_exact = true;
  }
}

/* Whether axis 1 of the normalization's input is the head's axis of channels. */
static bool can_fold(const nntc_graph *g, const nntc_op *head, const nntc_op_role *role, const nntc_op *norm) {
  const nntc_shape result = nntc_shape_of(g, head->out[0]), seen = nntc_shape_of(g, norm->in[0]);
  if (!role->weight || role->norm || isfinite(role->clamp.low) || isfinite(role->clamp.high)) return false;
  const int axis = role->rule.kernel == NNTC_INTEGER_LINEAR ? result.rank - 1 : 1;
  return seen.dims[1] == result.dims[axis] &&
         nntc_shape_product(&seen, 2, seen.rank) == nntc_shape_product(&result, axis + 1, result.rank);
}

/* Whether a trained batch normalization folds into the op. Its output then has no range in a fully integer file. */
static bool folds_into_trained(const nntc_graph *g, const nntc_op_role *roles, const value_analysis *values,
                               size_t head) {
  const nntc_op *ops = g->ops.items;
  size_t at = head;
  do {
    if (ops[at].relu || values[ops[at].out[0]].consumers != 1) return false;
    at = values[ops[at].out[0]].consumer;
  } while (ops[at].type->is_view || roles[at].rule.kernel == NNTC_INTEGER_TRAINING_ONLY);
  return roles[at].rule.kernel == NNTC_INTEGER_NORMALIZE && values[ops[at].out[0]].trained &&
         can_fold(g, &ops[head], &roles[head], &ops[at]);
}

/* The backbone ends with the last integer kernels that come behind frozen weights and behind no others. */
static void keep_to_backbone(const nntc_graph *g, nntc_op_role *roles, value_analysis *values) {
  for (size_t v = 0; v < g->values.count; v++) values[v].is_needed = false;
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_integer_kernel kernel = roles[i].rule.kernel;
    value_analysis *result = &values[g->ops.items[i].out[0]];
    const bool computes =
        kernel != NNTC_INTEGER_MOVE && kernel != NNTC_INTEGER_CONCAT && nntc_integer_methods[kernel].emit;
    result->is_needed =
        roles[i].included && computes && result->frozen && !result->trained && !folds_into_trained(g, roles, values, i);
  }
  keep_sources(g, roles, values);
}

static void add_clamp(nntc_interval *clamp, nntc_interval next) {
  *clamp =
      (nntc_interval){fminf(fmaxf(clamp->low, next.low), next.high), fminf(fmaxf(clamp->high, next.low), next.high)};
}

static void extend_chain(nntc_op_role *head, const nntc_op *op, const nntc_integer_rule *rule) {
  if (rule->kernel == NNTC_INTEGER_CLAMP) add_clamp(&head->clamp, rule->clamp);
  if (op->relu) add_clamp(&head->clamp, (nntc_interval){0, INFINITY});
  head->last = op;
}

static void find_chain(const nntc_graph *g, nntc_op_role *roles, const value_analysis *values, size_t index) {
  const nntc_op *ops = g->ops.items;
  nntc_op_role *head = &roles[index];
  extend_chain(head, &ops[index], &head->rule);
  const bool is_concat = head->rule.kernel == NNTC_INTEGER_CONCAT;
  if (!is_concat && !nntc_integer_methods[head->rule.kernel].takes_clamp) return;
  for (size_t at = index; values[ops[at].out[0]].consumers == 1;) {
    const nntc_value value = ops[at].out[0];
    at = values[value].consumer;
    const bool folds = roles[at].rule.kernel == NNTC_INTEGER_NORMALIZE && can_fold(g, &ops[index], head, &ops[at]);
    if (!roles[at].included || ops[at].in[is_concat] != value) break;
    if (ops[at].type->is_view || roles[at].rule.kernel == NNTC_INTEGER_TRAINING_ONLY) continue;
    if (!folds && roles[at].rule.kernel != (is_concat ? NNTC_INTEGER_CONCAT : NNTC_INTEGER_CLAMP)) break;
    if (folds) head->norm = &ops[at];
    extend_chain(head, &ops[at], &roles[at].rule);
  }
  for (size_t at = index; &ops[at] != head->last;) {
    at = values[ops[at].out[0]].consumer;
    roles[at].fused = true;
    head->is_final = roles[at].is_final;
    head->has_dropout |= roles[at].rule.kernel == NNTC_INTEGER_TRAINING_ONLY;
  }
}

nntc_op_role *nntc_find_roles(const nntc_module *module, const nntc_trace *trace, bool frozen_only) {
  nntc_graph *g = trace->graph;
  nntc_op_role *roles = nntc_pass_array(g, g->ops.count, sizeof *roles);
  value_analysis *values = NNTC_PER_VALUE(g, value_analysis);
  if (!roles || !values) return NULL;
  for (size_t i = 0; i < g->ops.count; i++) {
    roles[i] = (nntc_op_role){nntc_integer_rule_of(&g->ops.items[i]), .included = true, .clamp = {-INFINITY, INFINITY}};
  }
  analyze_values(g, trace->parameters.table, roles, values);
  for (size_t i = 0; i < module->ports[NNTC_PORT_OUTPUT].count; i++) {
    value_analysis *output = &values[trace->outputs[i]];
    output->is_needed = output->is_final = true;
    output->consumers += 2; /* This keeps any chain from fusing across the output. */
  }
  keep_sources(g, roles, values);
  find_weights(g, roles, values);
  keep_exact_values_float(g, roles, values);
  if (frozen_only) keep_to_backbone(g, roles, values);
  for (size_t i = 0; i < g->ops.count; i++) {
    if (roles[i].included && !roles[i].fused) find_chain(g, roles, values, i);
  }
  return g->status == NNTC_OK ? roles : NULL;
}
