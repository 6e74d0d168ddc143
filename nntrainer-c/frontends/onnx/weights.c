/* Tells weights from buffers and constants, which a file holds alike, and undoes what exporters do to them. PyTorch's
 * exporter marks most of its tensors. For the others, their readers and their names decide. */
#include <stdio.h>

#include "base/sizes.h"
#include "base/text.h"
#include "nntrainer-c/frontends/onnx/qdq.h"

typedef enum {
  ALWAYS,   /* A tensor in that place is a weight. */
  IF_NAMED, /* PyTorch also puts constants there, and those have no names. */
  NEVER,
} evidence;

typedef struct {
  const char *type;
  size_t input;
  const char *name; /* What PyTorch calls it within its module. */
  nntc_role role;
  evidence trains;
} weight_place;

static const weight_place places[] = {
    {"BatchNormalization", 1, "weight", NNTC_ROLE_VECTOR, IF_NAMED},
    {"BatchNormalization", 2, "bias", NNTC_ROLE_VECTOR, IF_NAMED},
    {"BatchNormalization", 3, "running_mean", NNTC_ROLE_STATISTIC, NEVER},
    {"BatchNormalization", 4, "running_var", NNTC_ROLE_STATISTIC, NEVER},
    {"Conv", 1, "weight", NNTC_ROLE_FILTER},
    {"Conv", 2, "bias", NNTC_ROLE_VECTOR},
    {"ConvTranspose", 1, "weight", NNTC_ROLE_FILTER},
    {"ConvTranspose", 2, "bias", NNTC_ROLE_VECTOR},
    {"GRU", 1, "W", NNTC_ROLE_MATRIX},
    {"GRU", 2, "R", NNTC_ROLE_MATRIX},
    {"GRU", 3, "B", NNTC_ROLE_VECTOR},
    {"Gather", 0, "weight", NNTC_ROLE_EMBEDDING, IF_NAMED},
    {"Gemm", 0, "weight", NNTC_ROLE_MATRIX, IF_NAMED},
    {"Gemm", 1, "weight", NNTC_ROLE_MATRIX},
    {"Gemm", 2, "bias", NNTC_ROLE_VECTOR},
    {"GroupNormalization", 1, "weight", NNTC_ROLE_VECTOR, IF_NAMED},
    {"GroupNormalization", 2, "bias", NNTC_ROLE_VECTOR, IF_NAMED},
    {"InstanceNormalization", 1, "weight", NNTC_ROLE_VECTOR, IF_NAMED},
    {"InstanceNormalization", 2, "bias", NNTC_ROLE_VECTOR, IF_NAMED},
    {"LSTM", 1, "W", NNTC_ROLE_MATRIX},
    {"LSTM", 2, "R", NNTC_ROLE_MATRIX},
    {"LSTM", 3, "B", NNTC_ROLE_VECTOR},
    {"LayerNormalization", 1, "weight", NNTC_ROLE_VECTOR, IF_NAMED},
    {"LayerNormalization", 2, "bias", NNTC_ROLE_VECTOR, IF_NAMED},
    {"MatMul", 0, "weight", NNTC_ROLE_MATRIX, IF_NAMED},
    {"MatMul", 1, "weight", NNTC_ROLE_MATRIX},
    {"PRelu", 1, "weight", NNTC_ROLE_VECTOR},
    {"RMSNormalization", 1, "weight", NNTC_ROLE_VECTOR, IF_NAMED},
    {"RNN", 1, "W", NNTC_ROLE_MATRIX},
    {"RNN", 2, "R", NNTC_ROLE_MATRIX},
    {"RNN", 3, "B", NNTC_ROLE_VECTOR},
};

static const weight_place fused_scale = {"Mul", 0, "weight", NNTC_ROLE_VECTOR};
static const weight_place fused_bias = {"Add", 0, "bias", NNTC_ROLE_VECTOR};

static const weight_place *place_of(const nntc_onnx_node *node, size_t input) {
  if (nntc_onnx_has_operand(node->weight_inputs, input))
    return nntc_onnx_node_is(node, "Add") ? &fused_bias : &fused_scale;
  /* A group normalization is spelt as an instance normalization with a scale of 1. */
  if (node->root && nntc_onnx_node_is(node, "InstanceNormalization")) return NULL;
  if (nntc_onnx_node_is(node, "Gather") && nntc_onnx_node_int(node, "axis", 0)) return NULL;
  for (size_t i = 0; i < NNTC_COUNT(places); i++) {
    if (places[i].input == input && nntc_onnx_node_is(node, places[i].type)) return &places[i];
  }
  return NULL;
}

/* How the nodes read one symbol, at once or behind nodes that only move its elements. */
typedef struct {
  const weight_place *place;
  const nntc_onnx_node *reader; /* The first that has it in that place. */
  bool as_constant, as_setting;
  size_t in_by_out_readers; /* The products that take it, as it is, for a matrix of [in, out]. */
} usage;

/* What an export for inference has cost. */
typedef struct {
  size_t folded_filters, unnamed, merged, undecided;
  const char *undecided_example;
  bool is_optimized;
} damage;

static bool is_from_pytorch(const nntc_onnx_model *model) { return strcmp(model->producer, "pytorch") == 0; }

/* PyTorch's exporters number the tensors that they compute themselves. */
static bool is_unnamed(const nntc_onnx_model *model, const nntc_onnx_symbol *symbol) {
  if (symbol->mark || !is_from_pytorch(model)) return false;
  const char *name = symbol->name;
  return model->marked.count || strncmp(name, "onnx::", 6) == 0 || strncmp(name, "val_", 4) == 0 || name[0] == '/' ||
         !name[strspn(name, "0123456789")];
}

static bool has_last_part(const char *name, const char *ending) {
  return nntc_ends_with(name, ending) || nntc_same_name(name, ending + 1);
}

static bool is_vector(const nntc_shape *shape) { return nntc_shape_squeeze(shape).rank <= 1; }

/* GPT's causal mask is a buffer that is named "bias", so only a vector counts as one. Tables of positions are missing
 * here, since the same names serve learned ones and fixed ones. */
static bool is_named_as_weight(const nntc_onnx_symbol *symbol) {
  static const char *const endings[] = {".weight",      ".gamma",           ".beta",    ".kernel",
                                        ".cls",         "_token",           ".gamma_1", ".gamma_2",
                                        ".layer_scale", ".class_embedding", ".lambda1", ".register_tokens"};
  for (size_t i = 0; i < NNTC_COUNT(endings); i++) {
    if (has_last_part(symbol->name, endings[i])) return true;
  }
  return has_last_part(symbol->name, ".bias") && is_vector(&symbol->tensor->shape);
}

static bool same_scope(const nntc_onnx_node *a, const nntc_onnx_node *b) {
  return a->scope && b->scope && strcmp(a->scope, b->scope) == 0;
}

/* A module that is called twice has one scope, and tied weights are embeddings or serve operators of two types. */
static bool was_merged(const usage *first, const nntc_onnx_node *node, const weight_place *place) {
  if (place->role == NNTC_ROLE_EMBEDDING || (same_scope(first->reader, node) && first->place == place)) return false;
  if (place->role == NNTC_ROLE_VECTOR || place->role == NNTC_ROLE_STATISTIC) return true;
  return first->place == place && node->scope && first->reader->scope;
}

/* Gives the operand a symbol of its own, which a second call of the same module then finds by its name. */
static nntc_status separate(nntc_onnx_model *model, nntc_name_index *copies, nntc_onnx_operand operand,
                            const weight_place *place) {
  nntc_onnx_node *node = operand.node;
  size_t *index = &node->inputs[operand.input];
  nntc_onnx_symbol copy = model->symbols.items[*index];
  model->symbols.items[*index].readers--;
  copy.readers = 1;
  copy.tied_names = (nntc_onnx_texts){0};
  if (copy.mark == NNTC_ONNX_BUFFER && place->role != NNTC_ROLE_STATISTIC) copy.mark = NNTC_ONNX_LITERAL;
  if (node->scope && *node->scope) {
    const char *dot = copy.mark ? strrchr(copy.name, '.') : NULL;
    const bool keeps_ending = dot && nntc_ends_with(dot, place->name);
    copy.name = nntc_region_join(&model->region, node->scope, ".", keeps_ending ? dot + 1 : place->name);
    if (!copy.name) return NNTC_NO_MEMORY;
    size_t earlier;
    if (nntc_name_index_find(copies, copy.name, &earlier) && model->symbols.items[earlier].tensor == copy.tensor) {
      *index = earlier;
      model->symbols.items[earlier].readers++;
      return NNTC_OK;
    }
  }
  *index = model->symbols.count;
  NNTC_TRY(nntc_name_index_add(copies, &model->region, copy.name, *index));
  return NNTC_APPEND_FREEING(&model->region, &model->symbols, copy);
}

static const weight_place *mergeable_place(const nntc_onnx_model *model, const nntc_onnx_node *node, size_t input) {
  const nntc_onnx_symbol *symbol = nntc_onnx_input_of(model, node, input);
  const weight_place *place = symbol->tensor && symbol->mark != NNTC_ONNX_LITERAL ? place_of(node, input) : NULL;
  return place && place->trains == IF_NAMED && is_unnamed(model, symbol) ? NULL : place;
}

/* A tensor stays with the first reader whose place its name fits, or else with the first of all. */
static void find_owners(const nntc_onnx_model *model, usage *owners) {
  for (size_t i = 0; i < model->order.count; i++) {
    const nntc_onnx_node *node = model->order.items[i];
    for (size_t in = 0; in < node->input_count; in++) {
      const weight_place *place = mergeable_place(model, node, in);
      const char *name = nntc_onnx_input_of(model, node, in)->name;
      usage *owner = &owners[node->inputs[in]];
      if (!place) continue;
      if (!owner->place || (nntc_ends_with(name, place->name) && !nntc_ends_with(name, owner->place->name)))
        *owner = (usage){place, node};
    }
  }
}

/* PyTorch's optimizer keeps one of several equal tensors, such as the scales of new layer normalizations. */
static nntc_status separate_merged_weights(nntc_onnx_model *model, nntc_region *work, damage *lost) {
  usage *owners = NNTC_NEW(work, usage, model->symbols.count);
  if (!owners) return NNTC_NO_MEMORY;
  find_owners(model, owners);
  nntc_name_index copies = {0};
  for (size_t i = 0; i < model->order.count; i++) {
    nntc_onnx_node *node = model->order.items[i];
    for (size_t in = 0; in < node->input_count; in++) {
      const weight_place *place = mergeable_place(model, node, in);
      const usage *owner = &owners[node->inputs[in]];
      if (!place || (owner->reader == node && owner->place == place) || !was_merged(owner, node, place)) continue;
      lost->merged++;
      NNTC_TRY(separate(model, &copies, (nntc_onnx_operand){node, in}, place));
    }
  }
  return NNTC_OK;
}

static bool passes_elements(const nntc_onnx_node *node, size_t input) {
  if (nntc_onnx_node_is(node, "Cast") || nntc_onnx_node_is(node, "CastLike")) return input == 0;
  return node->op->only_moves && !nntc_onnx_has_operand(node->op->constant_inputs, input);
}

static bool takes_in_by_out(const nntc_onnx_node *node, size_t input) {
  if (nntc_onnx_node_is(node, "Gemm")) return input == 1 && !nntc_onnx_node_int(node, "transB", 0);
  return input == 1 && nntc_onnx_node_is(node, "MatMul");
}

static void record_use(const nntc_onnx_model *model, const nntc_onnx_node *node, size_t input, usage *uses) {
  usage *use = &uses[node->inputs[input]];
  if (!node->inputs[input] || nntc_onnx_has_operand(node->op->type_inputs, input)) return;
  use->as_constant |= nntc_onnx_has_operand(node->op->constant_inputs, input);
  use->as_setting |= nntc_onnx_has_operand(node->op->setting_inputs, input);
  use->in_by_out_readers += takes_in_by_out(node, input);
  for (size_t out = 0; out < node->output_count; out++) {
    const usage *later = &uses[node->outputs[out]];
    use->as_constant |= later->as_constant;
    if (!later->place || model->symbols.items[node->outputs[out]].varies || !passes_elements(node, input)) continue;
    use->place = later->place;
    use->reader = later->reader;
    if (nntc_onnx_node_is(node, "Cast") &&
        model->symbols.items[node->outputs[out]].readers == later->in_by_out_readers) {
      use->in_by_out_readers++;
    }
  }
  const weight_place *place = place_of(node, input);
  if (!place) return;
  use->place = place;
  use->reader = node;
}

static bool is_weight(const nntc_onnx_model *model, const nntc_onnx_symbol *symbol, const usage *use) {
  if (use->place && use->place->trains == NEVER) return false;
  if (symbol->mark) return symbol->mark == NNTC_ONNX_PARAMETER || symbol->mark == NNTC_ONNX_FROZEN_PARAMETER;
  if (use->as_setting || (model->marked.count && !is_from_pytorch(model))) return false;
  const bool is_named = !is_unnamed(model, symbol);
  if (is_named && is_named_as_weight(symbol)) return true;
  if (!use->place || !symbol->tensor->shape.rank) return false;
  const bool is_fused = use->place == &fused_scale || use->place == &fused_bias;
  if (is_fused && !is_named) return nntc_shape_elements(&symbol->tensor->shape) > 1;
  /* Gather also takes a part of a tensor, so only a matrix counts as a table. */
  if (use->place->role == NNTC_ROLE_EMBEDDING && symbol->tensor->shape.rank != 2) return false;
  return use->place->trains == ALWAYS || is_named;
}

static nntc_role role_of(const nntc_onnx_symbol *symbol, const usage *use) {
  const int rank = symbol->tensor->shape.rank;
  if (!use->place) return NNTC_ROLE_VECTOR;
  const bool fits = use->place->role == NNTC_ROLE_FILTER ? rank == 3 || rank == 4 : rank == 2;
  return fits ? use->place->role : NNTC_ROLE_VECTOR;
}

/* The name of the bias that is added to a product, or null. */
static const char *bias_name_of(const nntc_onnx_model *model, const nntc_onnx_node *product) {
  const nntc_onnx_node *sum = product->root;
  for (size_t in = 0; sum && in < sum->input_count; in++) {
    const nntc_onnx_symbol *bias = nntc_onnx_input_of(model, sum, in);
    if (nntc_onnx_has_operand(sum->weight_inputs, in) && nntc_ends_with(bias->name, "bias")) return bias->name;
  }
  return NULL;
}

/* Gives PyTorch's name for a weight that has lost it, where the tensor has PyTorch's shape too. Else it keeps *name. */
static nntc_status recover_name(nntc_onnx_model *model, const nntc_onnx_symbol *symbol, const usage *use,
                                const char **name) {
  const char *bias = symbol->is_transposed ? bias_name_of(model, use->reader) : NULL, *scope = use->reader->scope;
  if (bias) {
    const char *stem = nntc_region_text(&model->region, bias, strlen(bias) - strlen("bias"));
    *name = stem ? nntc_region_join(&model->region, stem, "", "weight") : NULL;
  } else if (scope && *scope && (symbol->is_transposed || strncmp(use->place->type, "Conv", 4) == 0)) {
    *name = nntc_region_join(&model->region, scope, ".", use->place->name);
  }
  return *name ? NNTC_OK : NNTC_NO_MEMORY;
}

static nntc_status add_parameter(nntc_onnx_model *model, size_t index, const char *name) {
  nntc_onnx_symbol *symbol = &model->symbols.items[index];
  symbol->parameter = nntc_onnx_unique_name(&model->region, &model->parameters, name, index);
  if (!symbol->parameter) return NNTC_NO_MEMORY;
  return NNTC_APPEND_FREEING(&model->region, &model->backbone.weights, symbol->parameter);
}

/* Exporters give an output layer that is tied to an embedding a transposed copy of the table. */
static nntc_status find_tied_embedding(const nntc_onnx_model *model, nntc_onnx_symbol *copy, nntc_region *work) {
  if (!copy->is_transposed || copy->tensor->quantized) return NNTC_OK;
  for (size_t i = 1; i < model->symbols.count && !copy->transpose_of; i++) {
    const nntc_onnx_symbol *table = &model->symbols.items[i];
    if (!table->parameter || table->role != NNTC_ROLE_EMBEDDING || table->tensor->quantized) continue;
    bool is_tied;
    NNTC_TRY(nntc_onnx_check_transposed(table->tensor, copy->tensor, work, &is_tied));
    if (is_tied) copy->transpose_of = i;
  }
  return NNTC_OK;
}

static nntc_status add_tied_name(nntc_onnx_model *model, size_t index, const char *name) {
  NNTC_TRY(nntc_name_index_add(&model->parameters, &model->region, name, index));
  return NNTC_APPEND(&model->region, &model->symbols.items[index].tied_names, name);
}

static nntc_status add_weight(nntc_onnx_model *model, size_t index, const usage *use, nntc_region *work, damage *lost) {
  nntc_onnx_symbol *symbol = &model->symbols.items[index];
  symbol->role = role_of(symbol, use);
  symbol->is_transposed = symbol->role == NNTC_ROLE_MATRIX && use->in_by_out_readers == symbol->readers;
  const char *name = symbol->name;
  if (is_unnamed(model, symbol)) {
    const bool is_folded = use->place->input == 2 && strncmp(use->place->type, "Conv", 4) == 0;
    lost->folded_filters += is_folded;
    lost->unnamed++;
    NNTC_TRY(recover_name(model, symbol, use, &name));
    if (nntc_name_index_find(&model->parameters, name, &(size_t){0})) name = symbol->name;
    symbol->is_renamed = name != symbol->name;
    NNTC_TRY(find_tied_embedding(model, symbol, work));
  }
  if (!symbol->transpose_of) return add_parameter(model, index, name);
  symbol->is_needed = false;
  return symbol->is_renamed ? add_tied_name(model, symbol->transpose_of, name) : NNTC_OK;
}

static nntc_status classify(nntc_onnx_model *model, size_t index, const usage *use, nntc_region *work, damage *lost) {
  nntc_onnx_symbol *symbol = &model->symbols.items[index];
  nntc_onnx_tensor *tensor = symbol->tensor;
  if (tensor->quantized) {
    if (!use->as_constant && is_weight(model, symbol, use)) return add_weight(model, index, use, work, lost);
    NNTC_TRY(nntc_onnx_dequantize_tensor(model, tensor));
  }
  NNTC_TRY(nntc_onnx_locate_tensor(model, tensor));
  const int64_t elements = nntc_shape_elements(&tensor->shape);
  const bool is_float = nntc_onnx_is_float(tensor->type);
  const bool is_large = elements > NNTC_ONNX_MAX_HOST_ELEMENTS;
  const bool holds_codes = is_large && (tensor->type == NNTC_ONNX_INT8 || tensor->type == NNTC_ONNX_UINT8);
  if (use->as_constant || !elements || !(is_float || holds_codes)) return nntc_onnx_load_tensor(model, tensor);
  if (is_float && is_weight(model, symbol, use)) return add_weight(model, index, use, work, lost);

  const bool is_statistic = use->place && use->place->role == NNTC_ROLE_STATISTIC;
  const bool is_scale = strcmp(model->producer, "onnx.quantize") == 0 && nntc_ends_with(symbol->name, "_scale");
  const bool is_undecided = !is_scale && is_float && !symbol->mark && !is_statistic && !use->as_setting &&
                            elements > 1 && !model->marked.count && !is_unnamed(model, symbol);
  if (is_undecided && !lost->undecided++) lost->undecided_example = symbol->name;
  symbol->may_be_buffer = is_undecided && is_from_pytorch(model);
  const bool is_buffer = symbol->mark == NNTC_ONNX_BUFFER || symbol->may_be_buffer;
  symbol->role = NNTC_ROLE_STATISTIC;
  symbol->is_literal = !is_buffer && !is_statistic;
  /* The store only holds finite numbers, and a mask may hold minus infinity. */
  bool is_stored = !symbol->is_literal || is_large;
  if (is_stored && is_float && !is_statistic) NNTC_TRY(nntc_onnx_check_finite(tensor, &is_stored));
  return is_stored ? add_parameter(model, index, symbol->name) : nntc_onnx_load_tensor(model, tensor);
}

/* Tensors that have names come first, so that no recovered name takes the place of one. */
static nntc_status classify_tensors(nntc_onnx_model *model, nntc_region *work, damage *lost) {
  usage *uses = NNTC_NEW(work, usage, model->symbols.count);
  if (!uses) return NNTC_NO_MEMORY;
  for (size_t i = model->order.count; i--;) {
    for (size_t in = 0; in < model->order.items[i]->input_count; in++)
      record_use(model, model->order.items[i], in, uses);
  }
  for (int unnamed = 0; unnamed < 2; unnamed++) {
    for (size_t i = 1; i < model->symbols.count; i++) {
      const nntc_onnx_symbol *symbol = &model->symbols.items[i];
      if (!symbol->tensor || !symbol->is_needed || is_unnamed(model, symbol) != unnamed) continue;
      NNTC_TRY_IN(classify(model, i, &uses[i], work, lost), "the tensor '%s'", symbol->name);
    }
  }
  return NNTC_OK;
}

static nntc_status load_attributes(nntc_onnx_model *model, const nntc_onnx_node *node) {
  for (size_t i = 0; i < node->attributes.count; i++) {
    nntc_onnx_attribute_data *data = &node->attributes.items[i];
    if (!data->tensor.type) continue;
    NNTC_TRY_IN(nntc_onnx_locate_tensor(model, &data->tensor), "its attribute '%s'", data->name);
    NNTC_TRY(nntc_onnx_load_tensor(model, &data->tensor));
  }
  return NNTC_OK;
}

static void add_count(char *list, size_t capacity, size_t count, const char *what) {
  char item[NNTC_MESSAGE_BYTES / 4];
  (void)snprintf(item, sizeof item, "%s (%zu)", what, count);
  if (count) nntc_list_item(list, capacity, "; ", item);
}

static nntc_status describe_damage(nntc_onnx_model *model, const damage *lost) {
  model->training_warning = NNTC_NEW(&model->region, const char *, 1);
  if (!model->training_warning) return NNTC_NO_MEMORY;
  bool has_dropout = false;
  for (size_t i = 0; i < model->nodes.count; i++) {
    has_dropout |= nntc_onnx_node_is(&model->nodes.items[i], "Dropout") ||
                   nntc_onnx_node_is(&model->nodes.items[i], "RandomUniformLike");
  }
  char list[NNTC_MESSAGE_BYTES / 2] = "", undecided[NNTC_MESSAGE_BYTES / 5] = "";
  if (lost->undecided) {
    (void)snprintf(undecided, sizeof undecided, "tensors such as '%.100s' may be buffers, and so %s",
                   lost->undecided_example,
                   is_from_pytorch(model) ? "train only if [Model] train names them" : "never train");
  }
  add_count(list, sizeof list, lost->folded_filters, "batch normalizations are folded into their convolutions");
  add_count(list, sizeof list, lost->unnamed, "weights have lost their names");
  add_count(list, sizeof list, lost->merged, "equal weights were merged, and are separate again");
  add_count(list, sizeof list, lost->undecided, undecided);
  if (lost->is_optimized)
    nntc_list_item(list, sizeof list, "; ",
                   "any bias of zeros is gone, as is any parameter that was folded into a constant");
  if (!*list) return NNTC_OK;
  if (!has_dropout) nntc_list_item(list, sizeof list, "; ", "any dropout is gone");
  const char *advice = is_from_pytorch(model) ? "To train the original, " NNTC_ONNX_EXPORT_ADVICE
                                              : "To train the original, export it for training";
  *model->training_warning = nntc_region_join(&model->region, list, ". ", advice);
  return *model->training_warning ? NNTC_OK : NNTC_NO_MEMORY;
}

static nntc_status find_weights(nntc_onnx_model *model, nntc_region *work) {
  damage lost = {0};
  for (size_t i = 0; i < model->order.count; i++) {
    const nntc_onnx_node *node = model->order.items[i];
    NNTC_TRY_IN(load_attributes(model, node), "the %s node '%s'", node->type, node->name);
  }
  /* Only the optimizer adds initializers that have no mark. */
  for (size_t i = 0; model->marked.count && i < model->symbols.count; i++) {
    lost.is_optimized |= model->symbols.items[i].tensor && is_unnamed(model, &model->symbols.items[i]);
  }
  if (lost.is_optimized) NNTC_TRY(separate_merged_weights(model, work, &lost));
  NNTC_TRY(classify_tensors(model, work, &lost));
  return describe_damage(model, &lost);
}

nntc_status nntc_onnx_find_weights(nntc_onnx_model *model) {
  nntc_region work = {.context = model->region.context};
  const nntc_status status = find_weights(model, &work);
  nntc_region_release(&work);
  return status;
}
