/* Low-rank adaptation (Hu et al., 2021): y = W x becomes y = W x + (alpha / rank) B A x, and W is frozen. */
#include <string.h>

#include "base/text.h"
#include "graph/ops/ops.h"
#include "nntrainer-c/passes/fine_tuning.h"
#include "nntrainer-c/passes/passes.h"

enum { PEFT_DEFAULT_RANK = 8, PEFT_DEFAULT_ALPHA = 8 };

/* An op that multiplies activations by a matrix of the table. */
typedef struct {
  size_t matrix;
  int operand;        /* Which input the matrix is. */
  bool is_transposed; /* The op takes the matrix as [in, out]. */
  bool takes_columns; /* The activations' features lie along their second-last axis. */
} product;

/* For each value: one more than the index of the matrix that it is, perhaps decoded or repeated along more leading
 * axes; otherwise 0. Null once the graph has failed. */
static size_t *find_matrices(const nntc_trace *trace) {
  nntc_graph *g = trace->graph;
  size_t *matrices = NNTC_PER_VALUE(g, size_t);
  if (!matrices) return NULL;
  for (size_t i = 0; i < trace->parameters.values.count; i++) {
    const nntc_parameter_spec *spec = trace->parameters.table->list.items[i].spec;
    const nntc_value value = trace->parameters.values.items[i];
    if (value && spec->shape.rank == 2 && nntc_role_is_quantized(spec->role)) matrices[value] = i + 1;
  }
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_op *op = &g->ops.items[i];
    if (!matrices[op->in[0]] || !(op->type->is_view || nntc_op_is_decode(op) || op->type == &nntc_op_broadcast)) {
      continue;
    }
    const int64_t *stored = trace->parameters.table->list.items[matrices[op->in[0]] - 1].spec->shape.dims;
    const nntc_shape shape = nntc_shape_of(g, op->out[0]);
    if (shape.rank < 2 || shape.dims[shape.rank - 2] != stored[0] || nntc_shape_last(&shape) != stored[1]) continue;
    matrices[op->out[0]] = matrices[op->in[0]];
  }
  return matrices;
}

/* Says whether that input of the op is the matrix of a product. */
static bool find_product(const nntc_op *op, int operand, const size_t *matrices, product *found) {
  if (operand > 1 || !matrices[op->in[operand]]) return false;
  *found = (product){matrices[op->in[operand]] - 1, operand};
  const bool *transposes = nntc_matmul_transposes_of(op);
  if (!transposes) return operand == 1 && nntc_op_is_linear(op);
  const bool is_left = operand == 0;
  found->is_transposed = transposes[operand] == is_left;
  found->takes_columns = transposes[!operand] != is_left;
  return true;
}

/* Records in the table how the ops read each matrix. */
static void find_consumers(const nntc_trace *trace, const size_t *matrices) {
  const nntc_graph *g = trace->graph;
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_op *op = &g->ops.items[i];
    for (int in = 0; in < NNTC_MAX_INPUTS && !matrices[op->out[0]]; in++) {
      if (!matrices[op->in[in]]) continue;
      nntc_lora_info *lora = &trace->parameters.table->list.items[matrices[op->in[in]] - 1].lora;
      product found;
      if (!find_product(op, in, matrices, &found)) {
        lora->has_other_readers = true;
      } else if (!lora->has_products) {
        lora->has_products = true;
        lora->is_transposed = found.is_transposed;
      }
    }
  }
}

/* The length of what PEFT calls the module's name: the weight's, without a final "weight" and its dot. */
static size_t module_name_length(const char *name) {
  return strlen(name) - (nntc_ends_with(name, ".weight") ? strlen(".weight") : 0);
}

static bool ends_at_dot_with(const char *name, const char *target) {
  const size_t rest = strlen(name) - strlen(target);
  return nntc_ends_with(name, target) && (rest == 0 || name[rest - 1] == '.');
}

/* Lists the last part of each module's name once. A mere number, as in "features.0", keeps the rest of its name. */
static nntc_status list_possible_targets(const nntc_parameters *table, char *list, size_t capacity) {
  nntc_name_index listed = {0};
  for (size_t i = 0; i < table->list.count; i++) {
    const nntc_parameter *matrix = &table->list.items[i];
    if (!matrix->lora.has_products) continue;
    const char *name = nntc_region_text(table->region, matrix->name, module_name_length(matrix->name));
    if (!name) return NNTC_NO_MEMORY;
    const char *dot = strrchr(name, '.');
    if (dot && !nntc_is_digit(dot[1])) name = dot + 1;
    if (nntc_name_index_find(&listed, name, &(size_t){0})) continue;
    NNTC_TRY(nntc_name_index_add(&listed, table->region, name, i));
    nntc_list_item(list, capacity, ", ", name);
  }
  return NNTC_OK;
}

static nntc_status refuse_target(const nntc_parameters *table, const char *target, const nntc_parameter *match) {
  char possible[NNTC_MESSAGE_BYTES / 2] = "";
  NNTC_TRY(list_possible_targets(table, possible, sizeof possible));
  const char *advice = *possible ? "the possible targets are " : "the model has no matrix that could be targeted";
  if (!match) return NNTC_FAIL(NNTC_BAD_MODEL, "'%s' matches no matrix; %s%s", target, advice, possible);
  return NNTC_FAIL(NNTC_BAD_MODEL, "'%s' matches '%s', which no matrix product reads; %s%s", target, match->name,
                   advice, possible);
}

/* A matrix that its front end has given a rank keeps that, and its scale. */
static void make_target(nntc_parameter_spec *matrix, const nntc_fine_tuning *options) {
  matrix->has_frozen_adapters = false;
  if (matrix->lora_rank) return;
  matrix->lora_rank = options->lora_rank ? options->lora_rank : PEFT_DEFAULT_RANK;
  matrix->has_lora_alpha = options->lora_alpha > 0;
  matrix->lora_scale =
      (float)((matrix->has_lora_alpha ? options->lora_alpha : PEFT_DEFAULT_ALPHA) / (double)matrix->lora_rank);
}

static nntc_status select_target(nntc_parameters *table, const nntc_fine_tuning *options, nntc_weight_name_list names,
                                 const char *target) {
  const char *weight = nntc_region_join(table->region, target, ".", "weight");
  if (!weight) return NNTC_NO_MEMORY;
  bool is_matched = false;
  for (size_t i = 0; i < names.count; i++) {
    const char *name = names.items[i].text;
    const bool is_module_name = module_name_length(name) == strlen(name);
    if (!names.items[i].is_whole || !ends_at_dot_with(name, is_module_name ? target : weight)) continue;
    nntc_parameter *match = &table->list.items[names.items[i].parameter];
    if (!match->lora.has_products) return refuse_target(table, target, match);
    make_target(match->spec, options);
    is_matched = true;
  }
  return is_matched ? NNTC_OK : refuse_target(table, target, NULL);
}

void nntc_select_lora_targets(nntc_trace *trace, const nntc_fine_tuning *options, nntc_weight_name_list names) {
  nntc_graph *g = trace->graph;
  const size_t *matrices = find_matrices(trace);
  if (!matrices) return;
  find_consumers(trace, matrices);
  for (size_t i = 0; i < options->lora_targets.count; i++) {
    g->status = select_target(trace->parameters.table, options, names, options->lora_targets.items[i]);
    if (g->status == NNTC_OK) continue;
    g->layer = NULL;
    g->error_key = "lora_targets";
    return;
  }
}

/* An adapter is named after its matrix, and takes over its decay, regularizer and clipping. */
static void declare_adapter(nntc_trace *trace, size_t index, bool is_up) {
  nntc_graph *g = trace->graph;
  nntc_parameters *table = trace->parameters.table;
  const nntc_parameter matrix = table->list.items[index];
  const int64_t *dims = matrix.spec->shape.dims;
  const int64_t rows = is_up ? dims[matrix.lora.is_transposed] : matrix.spec->lora_rank;
  const int64_t columns = is_up ? matrix.spec->lora_rank : dims[!matrix.lora.is_transposed];

  const char *module = nntc_region_text(g->region, matrix.name, module_name_length(matrix.name));
  char *name = module ? nntc_region_join(g->region, module, ".", is_up ? NNTC_LORA_UP : NNTC_LORA_DOWN) : NULL;
  if (!name) {
    nntc_graph_set_status(g, NNTC_NO_MEMORY);
    return;
  }
  /* The part behind the matrix's prefix is the same for all layers that share it. */
  const size_t own_length = strlen(matrix.spec->name);
  const size_t prefix_length = own_length < strlen(matrix.name) ? strlen(matrix.name) - own_length - 1 : strlen(module);
  name[prefix_length] = '\0';

  nntc_parameter adapter = {
      .layer = matrix.layer,
      .spec = &(nntc_parameter_spec){.name = name + prefix_length + 1,
                                     .shape = NNTC_SHAPE(rows, columns),
                                     .role = NNTC_ROLE_ADAPTER,
                                     .nntrainer = {is_up ? "loraB" : "loraA", NNTC_SHAPE(1, 1, columns, rows),
                                                   .swaps_axes = true},
                                     .decay = matrix.spec->decay,
                                     .l2 = matrix.spec->l2,
                                     .lora_scale = matrix.spec->lora_scale,
                                     .has_lora_alpha = matrix.spec->has_lora_alpha},
      .storage = matrix.storage,
      .lora = {.matrix = index, .down = matrix.lora.down},
      .frozen = matrix.spec->has_frozen_adapters,
      .max_gradient_norm = matrix.max_gradient_norm};
  adapter.spec->initializer = nntc_adapter_initializer(is_up, table->adapters_start_as_nntrainer);
  g->layer = matrix.layer;
  nntc_declare_parameter(g, &trace->parameters, name, adapter);
}

static void declare_adapters(nntc_trace *trace, size_t index) {
  nntc_graph *g = trace->graph;
  nntc_parameters *table = trace->parameters.table;
  nntc_parameter *matrix = &table->list.items[index];
  if (!table->is_complete) matrix->lora.down = table->list.count;
  const size_t down = matrix->lora.down;
  declare_adapter(trace, index, false);
  declare_adapter(trace, index, true);
  if (table->is_complete || table->list.count == down + 2) return;
  (void)NNTC_GRAPH_FAIL(g, "another weight has the name of an adapter of '%s'; rename one",
                        table->list.items[index].name);
}

/* Each layer that uses a matrix uses its adapters too, behind its other weights, as in NNTrainer's files. */
static nntc_status record_adapter_uses(nntc_parameters *table, size_t own_uses) {
  const nntc_weight_use *uses = table->uses.items;
  table->uses.items = NULL;
  table->uses.count = table->uses.capacity = 0;
  for (size_t first = 0, end = 0; first < own_uses; first = end) {
    for (; end < own_uses && uses[end].layer == uses[first].layer; end++) {
      NNTC_TRY(NNTC_APPEND(table->region, &table->uses, uses[end]));
    }
    for (size_t i = first; i < end; i++) {
      const size_t down = table->list.items[uses[i].parameter].lora.down;
      if (!down) continue;
      NNTC_TRY(NNTC_APPEND(table->region, &table->uses, (nntc_weight_use){uses[i].layer, down}));
      NNTC_TRY(NNTC_APPEND(table->region, &table->uses, (nntc_weight_use){uses[i].layer, down + 1}));
    }
  }
  return NNTC_OK;
}

static nntc_value transpose(nntc_graph *g, nntc_value x) {
  const int rank = nntc_shape_of(g, x).rank;
  nntc_axes order = {0};
  for (int axis = 0; axis < rank; axis++) order.items[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
  return nntc_permute(g, x, order);
}

/* Emits scale * B A x. A product that takes the matrix the other way round than its first one takes (B A)^T. */
static nntc_value adapter_branch(const nntc_trace *trace, const nntc_op *op, product found) {
  nntc_graph *g = trace->graph;
  const nntc_parameter *matrix = &trace->parameters.table->list.items[found.matrix];
  const nntc_value *pair = &trace->parameters.values.items[matrix->lora.down];
  const bool is_reversed = found.is_transposed != matrix->lora.is_transposed;
  const nntc_value down = is_reversed ? transpose(g, pair[1]) : pair[0];
  const nntc_value up = is_reversed ? transpose(g, pair[0]) : pair[1];

  const nntc_value x = op->in[!found.operand];
  const nntc_value low_rank = nntc_linear(g, found.takes_columns ? transpose(g, x) : x, down, 0);
  const nntc_value delta = nntc_linear(g, nntc_scale(g, low_rank, matrix->spec->lora_scale), up, 0);
  return nntc_reshape(g, found.operand == 0 ? transpose(g, delta) : delta, nntc_shape_of(g, op->out[0]));
}

/* The sum takes over the product's value, so its readers need no change. */
static void rewrite_op(const nntc_trace *trace, const nntc_op *op, const size_t *matrices) {
  nntc_graph *g = trace->graph;
  product adapted[2];
  size_t count = 0;
  for (int in = 0; in < 2; in++) {
    if (!find_product(op, in, matrices, &adapted[count])) continue;
    count += nntc_has_adapters(&trace->parameters.table->list.items[adapted[count].matrix]);
  }
  if (!count) {
    nntc_append_op(g, *op);
    return;
  }
  g->layer = op->layer;
  if (count > 1) (void)NNTC_GRAPH_FAIL(g, "both factors of a matrix product have adapters; target only one");
  const nntc_value base = nntc_emit_op(g, *op).out[0];
  if (nntc_add(g, base, adapter_branch(trace, op, adapted[0])) && g->status == NNTC_OK) {
    g->ops.items[g->ops.count - 1].out[0] = op->out[0];
  }
}

void nntc_add_lora_adapters(nntc_trace *trace) {
  nntc_graph *g = trace->graph;
  nntc_parameters *table = trace->parameters.table;
  bool has_targets = false;
  for (size_t i = 0; i < table->list.count; i++) has_targets |= nntc_has_adapters(&table->list.items[i]);
  const size_t *matrices = has_targets ? find_matrices(trace) : NULL;
  if (!matrices) return;

  if (!table->is_complete) find_consumers(trace, matrices);
  const size_t own_uses = table->uses.count;
  for (size_t i = 0; i < table->list.count && g->status == NNTC_OK; i++) {
    if (nntc_has_adapters(&table->list.items[i])) declare_adapters(trace, i);
  }
  if (!table->is_complete && g->status == NNTC_OK) g->status = record_adapter_uses(table, own_uses);

  const nntc_op_list ops = nntc_take_ops(g);
  for (size_t i = 0; i < ops.count && g->status == NNTC_OK; i++) rewrite_op(trace, &ops.items[i], matrices);
}
