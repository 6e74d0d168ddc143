/* Connects the nodes by the names of their operands, which are case-sensitive, and puts them in order. */
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "nntrainer-c/frontends/onnx/model.h"

static int compare_names(const void *a, const void *b) {
  return strcmp(((const nntc_onnx_symbol *)a)->name, ((const nntc_onnx_symbol *)b)->name);
}

/* Symbols are sorted by name, and that of symbol 0 is empty. */
static size_t find_symbol(const nntc_onnx_model *model, const char *name) {
  const nntc_onnx_symbol *found =
      bsearch(&(nntc_onnx_symbol){name}, model->symbols.items, model->symbols.count, sizeof *found, compare_names);
  return found ? (size_t)(found - model->symbols.items) : 0;
}

static nntc_status define(nntc_onnx_model *model, nntc_onnx_symbol symbol) {
  return *symbol.name ? NNTC_APPEND_FREEING(&model->region, &model->symbols, symbol) : NNTC_OK;
}

/* The tensor of a Constant node is treated as an initializer that never trains. */
static nntc_onnx_symbol output_symbol(nntc_onnx_node *node, size_t output) {
  const char *name = node->output_names.items[output];
  const bool is_constant = nntc_onnx_node_is(node, "Constant") && !*node->domain && node->attributes.count == 1;
  if (!is_constant || !node->attributes.items[0].tensor.type) return (nntc_onnx_symbol){name, node};
  return (nntc_onnx_symbol){name, .tensor = &node->attributes.items[0].tensor, .mark = NNTC_ONNX_LITERAL};
}

/* Older files list each initializer as an input too. */
static nntc_status merge_duplicates(nntc_onnx_model *model) {
  nntc_onnx_symbol *symbols = model->symbols.items;
  size_t kept = 1;
  for (size_t i = 1; i < model->symbols.count; i++) {
    nntc_onnx_symbol *last = &symbols[kept - 1];
    if (strcmp(last->name, symbols[i].name) != 0) {
      symbols[kept++] = symbols[i];
      continue;
    }
    if (last->varies == symbols[i].varies || last->producer || symbols[i].producer) {
      return NNTC_FAIL(NNTC_BAD_MODEL,
                       "two values are named '%s'; if one is a buffer or a parameter, rename it and export again",
                       last->name);
    }
    if (last->varies) *last = symbols[i];
  }
  model->symbols.count = kept;
  return NNTC_OK;
}

static nntc_status define_symbols(nntc_onnx_model *model) {
  NNTC_TRY(NNTC_APPEND_FREEING(&model->region, &model->symbols, (nntc_onnx_symbol){""}));
  for (size_t i = 0; i < model->inputs.count; i++) {
    NNTC_TRY(define(model, (nntc_onnx_symbol){model->inputs.items[i].name, .varies = true}));
  }
  for (size_t i = 0; i < model->initializers.count; i++) {
    nntc_onnx_tensor *tensor = &model->initializers.items[i];
    NNTC_TRY(define(model, (nntc_onnx_symbol){tensor->name, .tensor = tensor}));
  }
  for (nntc_onnx_node *node = model->nodes.items; node < model->nodes.items + model->nodes.count; node++) {
    for (size_t i = 0; i < node->output_names.count; i++) NNTC_TRY(define(model, output_symbol(node, i)));
  }
  qsort(model->symbols.items, model->symbols.count, sizeof *model->symbols.items, compare_names);
  NNTC_TRY(merge_duplicates(model));
  for (size_t i = 0; i < model->marked.count; i++) {
    nntc_onnx_symbol *symbol = &model->symbols.items[find_symbol(model, model->marked.items[i].name)];
    if (!symbol->tensor) continue;
    symbol->mark = model->marked.items[i].mark;
    symbol->tied_names = model->marked.items[i].tied_names;
  }
  return NNTC_OK;
}

static nntc_status resolve(nntc_onnx_model *model, nntc_onnx_texts names, size_t **symbols, size_t *count) {
  *symbols = NNTC_NEW(&model->region, size_t, nntc_max_bytes(names.count, NNTC_ONNX_PADDED_OPERANDS));
  if (!*symbols) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < names.count; i++) {
    if (!*names.items[i]) continue;
    (*symbols)[i] = find_symbol(model, names.items[i]);
    if (!(*symbols)[i]) return NNTC_FAIL(NNTC_BAD_MODEL, "it reads '%s', which nothing gives", names.items[i]);
    *count = i + 1;
  }
  return NNTC_OK;
}

typedef struct {
  bool is_visited, is_placed;
  size_t next_input;
  nntc_onnx_node *caller;
} visit;

/* A depth-first search that keeps its stack in the visits. It leaves the nodes of a sorted file in their order. */
static nntc_status place_with_inputs(nntc_onnx_model *model, visit *visits, nntc_onnx_node *node) {
  while (node) {
    visit *here = &visits[node - model->nodes.items];
    here->is_visited = true;
    if (here->next_input == node->input_count) {
      here->is_placed = true;
      NNTC_TRY(NNTC_APPEND_FREEING(&model->region, &model->order, node));
      node = here->caller;
      continue;
    }
    const nntc_onnx_symbol *input = nntc_onnx_input_of(model, node, here->next_input++);
    if (!input->producer) continue;
    visit *there = &visits[input->producer - model->nodes.items];
    if (there->is_placed) continue;
    if (there->is_visited) return NNTC_FAIL(NNTC_BAD_MODEL, "the graph has a cycle through '%s'", input->name);
    there->caller = node;
    node = input->producer;
  }
  return NNTC_OK;
}

static nntc_status sort_nodes(nntc_onnx_model *model) {
  for (nntc_onnx_node *node = model->nodes.items; node < model->nodes.items + model->nodes.count; node++) {
    NNTC_TRY_IN(resolve(model, node->input_names, &node->inputs, &node->input_count), "the %s node '%s'", node->type,
                node->name);
    NNTC_TRY(resolve(model, node->output_names, &node->outputs, &node->output_count));
    const bool is_standard = !*node->domain || strcmp(node->domain, "ai.onnx") == 0;
    node->op = is_standard ? nntc_onnx_find_operator(node->type) : NULL;
  }
  visit *visits = NNTC_NEW(&model->region, visit, model->nodes.count);
  if (!visits) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < model->nodes.count; i++) {
    if (!visits[i].is_placed) NNTC_TRY(place_with_inputs(model, visits, &model->nodes.items[i]));
  }
  nntc_region_free(&model->region, visits, model->nodes.count * sizeof *visits);
  return NNTC_OK;
}

static void find_dependence(const nntc_onnx_model *model, const nntc_onnx_node *node) {
  bool varies = false, needs_sizes = false;
  for (size_t i = 0; i < node->input_count; i++) {
    const nntc_onnx_symbol *input = nntc_onnx_input_of(model, node, i);
    const bool reads_type = node->op && nntc_onnx_has_operand(node->op->type_inputs, i);
    varies |= input->varies && !reads_type;
    needs_sizes |= input->needs_sizes || input->varies;
  }
  for (size_t i = 0; i < node->output_count; i++) {
    if (!node->outputs[i]) continue;
    model->symbols.items[node->outputs[i]].varies = varies;
    model->symbols.items[node->outputs[i]].needs_sizes = needs_sizes;
  }
}

/* A name is that of a value, of a node, or of a PyTorch module, whose first call then gives the value. */
static nntc_status find_output(nntc_onnx_model *model, const char *name, size_t *symbol) {
  *symbol = find_symbol(model, name);
  if (*symbol) return NNTC_OK;
  nntc_suggestion near = {.unknown = name};
  for (size_t i = 0; *name && i < model->order.count; i++) {
    const nntc_onnx_node *node = model->order.items[i];
    const nntc_onnx_symbol *output = &model->symbols.items[node->outputs[0]];
    if (!output->varies) continue;
    const bool matches = strcmp(node->name, name) == 0 || nntc_onnx_is_in_module(node, name);
    if (*symbol && !matches) break;
    if (matches) *symbol = node->outputs[0];
    nntc_suggestion_offer(&near, output->name);
    if (node->scope) nntc_suggestion_offer(&near, node->scope);
  }
  if (*symbol) return NNTC_OK;
  model->has_unknown_output = true;
  if (near.nearest) return NNTC_FAIL(NNTC_BAD_MODEL, "no value is named '%s'; did you mean '%s'?", name, near.nearest);
  return NNTC_FAIL(NNTC_BAD_MODEL, "no value, layer or module is named '%s'; nntc plan lists the layers", name);
}

static nntc_status choose_outputs(nntc_onnx_model *model, nntc_texts requested) {
  if (requested.count) model->outputs.count = 0;
  for (size_t i = 0; i < requested.count; i++) {
    nntc_onnx_declaration output = {nntc_region_text(&model->region, requested.items[i], strlen(requested.items[i]))};
    if (!output.name) return NNTC_NO_MEMORY;
    NNTC_TRY(find_output(model, output.name, &output.symbol));
    NNTC_TRY(NNTC_APPEND(&model->region, &model->outputs, output));
  }
  if (!model->outputs.count) return NNTC_FAIL(NNTC_BAD_MODEL, "the graph has no output");
  for (size_t i = 0; i < model->outputs.count; i++) {
    nntc_onnx_declaration *output = &model->outputs.items[i];
    if (!output->symbol) output->symbol = find_symbol(model, output->name);
    if (!output->symbol) return NNTC_FAIL(NNTC_BAD_MODEL, "nothing gives the output '%s'", output->name);
  }
  return NNTC_OK;
}

/* The TorchScript exporter keeps one of several equal weights, and gives the others as Identity nodes of it. Each
 * becomes an initializer again. */
static bool restores_weight(const nntc_onnx_model *model, const nntc_onnx_node *node, const nntc_onnx_symbol *input) {
  return input->tensor && !input->mark && !model->marked.count && !node->scope &&
         strcmp(model->producer, "pytorch") == 0;
}

/* Patterns and weights are then found without looking through Identity nodes. */
static void bypass_identities(nntc_onnx_model *model, size_t *sources) {
  for (size_t i = 0; i < model->order.count; i++) {
    nntc_onnx_node *node = model->order.items[i];
    for (size_t in = 0; in < node->input_count; in++) {
      if (sources[node->inputs[in]]) node->inputs[in] = sources[node->inputs[in]];
    }
    if (!nntc_onnx_node_is(node, "Identity") || *node->domain || node->input_count != 1 || !node->outputs[0]) continue;
    const nntc_onnx_symbol *input = nntc_onnx_input_of(model, node, 0);
    nntc_onnx_symbol *output = &model->symbols.items[node->outputs[0]];
    if (strncmp(node->name, "node_detach", strlen("node_detach")) == 0 && input->mark != NNTC_ONNX_LITERAL) {
      node->op = &nntc_onnx_detach;
    } else if (restores_weight(model, node, input)) {
      *output = (nntc_onnx_symbol){output->name, .tensor = input->tensor};
    } else {
      sources[node->outputs[0]] = node->inputs[0];
    }
  }
  for (size_t i = 0; i < model->outputs.count; i++) {
    size_t *symbol = &model->outputs.items[i].symbol;
    if (sources[*symbol]) *symbol = sources[*symbol];
  }
}

static bool is_needed(const nntc_onnx_model *model, const nntc_onnx_node *node) {
  for (size_t i = 0; i < node->output_count; i++) {
    const nntc_onnx_symbol *output = &model->symbols.items[node->outputs[i]];
    if (output->is_needed && output->producer) return true;
  }
  return false;
}

static void keep_needed_nodes(nntc_onnx_model *model) {
  for (size_t i = 0; i < model->outputs.count; i++) {
    nntc_onnx_symbol *output = &model->symbols.items[model->outputs.items[i].symbol];
    output->is_needed = true;
    output->readers++;
  }
  size_t first_kept = model->order.count;
  for (size_t i = model->order.count; i--;) {
    nntc_onnx_node *node = model->order.items[i];
    if (!is_needed(model, node)) continue;
    model->order.items[--first_kept] = node;
    for (size_t in = 0; in < node->input_count; in++) {
      nntc_onnx_symbol *input = nntc_onnx_input_of(model, node, in);
      input->is_needed = node->inputs[in] != 0;
      input->readers += !node->op || !nntc_onnx_has_operand(node->op->type_inputs, in);
    }
  }
  model->order.count -= first_kept;
  if (first_kept) model->order.items += first_kept;
}

/* An input that only dropped nodes read is dropped with them. */
static void keep_inputs(nntc_onnx_model *model, bool only_needed) {
  size_t kept = 0;
  for (size_t i = 0; i < model->inputs.count; i++) {
    nntc_onnx_declaration *input = &model->inputs.items[i];
    input->symbol = find_symbol(model, input->name);
    const nntc_onnx_symbol *symbol = &model->symbols.items[input->symbol];
    if (symbol->varies && (symbol->is_needed || !only_needed)) model->inputs.items[kept++] = *input;
  }
  model->inputs.count = kept;
}

static nntc_status refuse_unsupported(nntc_onnx_model *model) {
  char list[NNTC_MESSAGE_BYTES / 2] = "";
  nntc_name_index listed = {0};
  bool has_control_flow = false, has_domain = false;
  for (size_t i = 0; i < model->order.count; i++) {
    const nntc_onnx_node *node = model->order.items[i];
    if (node->op) continue;
    const char *name = *node->domain ? nntc_region_join(&model->region, node->domain, ".", node->type) : node->type;
    if (!name) return NNTC_NO_MEMORY;
    if (nntc_name_index_find(&listed, name, &(size_t){0})) continue;
    NNTC_TRY(nntc_name_index_add(&listed, &model->region, name, i));
    nntc_list_item(list, sizeof list, ", ", name);
    has_control_flow |= !strcmp(name, "If") || !strcmp(name, "Loop") || !strcmp(name, "Scan");
    has_domain |= *node->domain != '\0';
  }
  if (!listed.count) return NNTC_OK;
  nntc_error_set("unsupported operator%s: %s", listed.count > 1 ? "s" : "", list);
  if (has_control_flow) nntc_error_append("control flow cannot be imported, so export one path through the model");
  if (has_domain) nntc_error_append("only ONNX's standard domain is read, so use a file that no runtime has optimized");
  return NNTC_BAD_MODEL;
}

static nntc_status check_inputs(const nntc_onnx_node *node) {
  const nntc_onnx_operator *op = node->op;
  if (op->max_inputs != NNTC_ONNX_VARIADIC && node->input_count > op->max_inputs) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "it has %zu inputs, but takes at most %d", node->input_count, op->max_inputs);
  }
  const size_t required = nntc_max_bytes(op->min_inputs, op->max_inputs == NNTC_ONNX_VARIADIC ? node->input_count : 0);
  for (size_t i = 0; i < required; i++) {
    if (!node->inputs[i]) return NNTC_FAIL(NNTC_BAD_MODEL, "it lacks input %zu", i);
  }
  return NNTC_OK;
}

nntc_status nntc_onnx_connect(nntc_onnx_model *model, nntc_texts outputs) {
  NNTC_TRY(define_symbols(model));
  NNTC_TRY(sort_nodes(model));
  for (size_t i = 0; i < model->order.count; i++) find_dependence(model, model->order.items[i]);
  NNTC_TRY(choose_outputs(model, outputs));

  size_t *sources = NNTC_NEW(&model->region, size_t, model->symbols.count);
  if (!sources) return NNTC_NO_MEMORY;
  bypass_identities(model, sources);
  nntc_region_free(&model->region, sources, model->symbols.count * sizeof *sources);

  keep_needed_nodes(model);
  keep_inputs(model, outputs.count > 0);
  NNTC_TRY(refuse_unsupported(model));
  for (size_t i = 0; i < model->order.count; i++) {
    const nntc_onnx_node *node = model->order.items[i];
    NNTC_TRY_IN(check_inputs(node), "the %s node '%s'", node->type, node->name);
  }
  return NNTC_OK;
}
