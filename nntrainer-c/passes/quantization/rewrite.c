#include "nntrainer-c/passes/quantization/rewrite.h"

#include <math.h>
#include <stdio.h>

#include "graph/ops/ops.h"
#include "nntrainer-c/passes/passes.h"
#include "nntrainer-c/passes/quantization/precision.h"
#include "nntrainer-c/passes/quantization/roles.h"
#include "tensor/quant/quantizer.h"

static const nntc_interval NO_CLAMP = {-INFINITY, INFINITY};

/* How a value is quantized. */
typedef struct {
  const nntc_precision *precision; /* Null until an integer op reads or makes the value. */
  nntc_range_rule rule;
  nntc_value range;
  nntc_interval clamp;
} quantization_spec;

/* The representations that a value of the float graph has so far. In a simulation its codes are floats. */
typedef struct {
  quantization_spec quantization;
  nntc_quantized_value coded;
  nntc_code_type type;       /* The dtype of the codes, if integers run. */
  bool lacks_floats;         /* Its op is gone, and it has not been dequantized. */
  bool in_float_chain;       /* Its op has an integer kernel, but runs in floats. */
  nntc_value floats;         /* Its float representation, or 0 if that is the value itself. */
  const char *layer;         /* The layer that its range is named after, or null for its own. */
  const nntc_op *bounded_op; /* The softmax, sigmoid or tanh that produced it, or null. */
  bool ends_chain;           /* It is the output of a chain's last op, whose head has been passed. */
  bool is_layer_output;
} value_state;

typedef struct {
  nntc_graph *g;
  const nntc_module *module;
  nntc_parameter_scope *parameters;
  nntc_integer_setup setup;
  nntc_phase phase;
  int64_t samples; /* The number of samples that the ops see at once. */
  bool is_first;   /* The model's first program decides how weights are stored, and logs the warnings. */
  value_state *values;
  int *ranges_by_layer;
} rewriter;

static size_t layer_index(const rewriter *r, const char *layer) { return nntc_module_find_layer(r->module, layer); }

static bool runs_integers(const rewriter *r) { return r->setup.mode == NNTC_RUN_INTEGERS; }

static nntc_parameter *parameter_of(const rewriter *r, nntc_value value) {
  return &r->parameters->table->list.items[r->g->values.items[value].parameter];
}

/* Returns a placeholder after a failure, since the pass continues to the end of the op. */
static const nntc_precision *declare_precision(rewriter *r, nntc_precision precision) {
  static const nntc_precision placeholder = {.type = NNTC_QINT8_CODES};
  nntc_precision *entry = NULL;
  if (!precision.name) nntc_graph_set_status(r->g, NNTC_NO_MEMORY);
  if (r->g->status == NNTC_OK) r->g->status = nntc_declare_precision(&r->setup, precision, &entry);
  return r->g->status == NNTC_OK ? entry : &placeholder;
}

/* "<layer>.range", then "<layer>.range2" and so on. NNTrainer's files have no place for them. */
static quantization_spec declare_range(rewriter *r, const char *layer, int64_t columns, bool is_final) {
  char name[24] = "range";
  const int ordinal = ++r->ranges_by_layer[layer_index(r, layer)];
  if (ordinal > 1) (void)snprintf(name, sizeof name, "range%d", ordinal);
  const bool runs = runs_integers(r);
  const nntc_parameter parameter = {
      .layer = layer,
      .spec = &(nntc_parameter_spec){name, NNTC_SHAPE(2), NNTC_ROLE_STATISTIC, NNTC_ZEROS,
                                     .nntrainer.shape = NNTC_SHAPE(1, 1, 1, 2), .is_range = true, .is_optional = !runs},
      .frozen = runs};
  const size_t uses = r->parameters->table->uses.count; /* It is no weight that the layer uses. */
  const nntc_value range = nntc_declare_parameter(r->g, r->parameters, layer, parameter);
  r->parameters->table->uses.count = uses;
  if (runs || (r->setup.mode == NNTC_SIMULATE_INTEGERS && r->phase != NNTC_PHASE_TRAIN)) {
    nntc_require_calibrated(r->g, range);
  }
  const nntc_precision precision = {nntc_region_join(r->g->region, layer, ".", name),
                                    layer,
                                    NNTC_CALIBRATED_ACTIVATION,
                                    r->setup.type,
                                    r->setup.type,
                                    .parameter = r->g->values.items[range].parameter,
                                    .columns = columns,
                                    .is_final = is_final};
  return (quantization_spec){declare_precision(r, precision), NNTC_RANGE_OBSERVED, range, NO_CLAMP};
}

/* An activation that no integer op has made gets its range when the first one reads it. */
static const nntc_precision *declare_input(rewriter *r, nntc_value value) {
  value_state *state = &r->values[value];
  if (state->quantization.precision) return state->quantization.precision;
  const nntc_value_info info = r->g->values.items[value];
  const nntc_shape *shape = &info.tensor.shape;
  const bool is_input_row = info.kind == NNTC_VALUE_BATCH && nntc_shape_product(shape, 1, shape->rank - 1) == 1;
  state->quantization =
      declare_range(r, state->layer ? state->layer : info.layer, is_input_row ? nntc_shape_last(shape) : 0, false);
  /* Rounding would hide a NaN. Samples are checked as they are read. */
  if (runs_integers(r) && state->quantization.precision->type && info.kind != NNTC_VALUE_BATCH) {
    nntc_require_finite(r->g, value, "an activation");
  }
  return state->quantization.precision;
}

/* Probabilities in steps of 1/256 tie, and small ones vanish, so the softmax that ends an integer model is float. */
static quantization_spec declare_output(rewriter *r, const nntc_op *op, const nntc_op_role *role,
                                        bool follows_integers) {
  static const char *const names[] = {
      [NNTC_RANGE_SIGMOID] = "sigmoid", [NNTC_RANGE_TANH] = "tanh", [NNTC_RANGE_SOFTMAX] = "softmax"};
  const nntc_range_rule rule = role->rule.range;
  if (rule == NNTC_RANGE_OF_INPUT) return r->values[op->in[0]].quantization;
  if (rule < NNTC_RANGE_OF_INPUT) {
    const quantization_spec observed = declare_range(r, role->last->layer, 0, role->is_final);
    return (quantization_spec){observed.precision, rule, observed.range, role->clamp};
  }
  const bool stays_float = rule == NNTC_RANGE_SOFTMAX && role->is_final && follows_integers && !r->setup.is_uniform;
  const nntc_precision precision = {nntc_region_join(r->g->region, op->layer, ".", names[rule]), op->layer,
                                    NNTC_FIXED_RANGE_ACTIVATION, stays_float ? NNTC_FLOAT_CODES : r->setup.type,
                                    r->setup.type};
  return (quantization_spec){declare_precision(r, precision), rule, 0, role->clamp};
}

static void probe_layer(rewriter *r, nntc_value x, nntc_values_fn *observe, const nntc_op *op) {
  if (observe) {
    nntc_attach_probe(r->g, x, (nntc_probe){observe, r->setup.observer.self, layer_index(r, op->layer)}, true);
  }
}

static nntc_status observe_for_calibration(void *self, size_t index, const float *values, int64_t count) {
  const nntc_precisions *table = self;
  return table->observe ? table->observe(table->observer, index, values, count) : NNTC_OK;
}

static nntc_value floats_of(rewriter *r, nntc_value value) {
  value_state *state = &r->values[value];
  if (state->lacks_floats) state->floats = nntc_emit_dequantize(r->g, state->coded);
  state->lacks_floats = false;
  return state->floats ? state->floats : value;
}

static nntc_value encoding_in_type(rewriter *r, quantization_spec quantization, nntc_code_type type) {
  static const nntc_code_type types[] = {NNTC_FLOAT_CODES, NNTC_QINT8_CODES, NNTC_UINT8_CODES, NNTC_QINT16_CODES};
  return nntc_encoding_from(r->g, &types[type], quantization.rule, quantization.range, quantization.clamp);
}

/* Codes of another width are made by way of floats. */
static nntc_quantized_value codes_in_type(rewriter *r, nntc_value value, nntc_code_type type) {
  value_state *state = &r->values[value];
  if (state->coded.codes && state->type == type) return state->coded;
  const nntc_value floats = floats_of(r, value), encoding = encoding_in_type(r, state->quantization, type);
  state->coded = (nntc_quantized_value){nntc_emit_quantize(r->g, type, floats, encoding), encoding};
  state->type = type;
  return state->coded;
}

/* `x` holds the floats that the range stands for. */
static nntc_value simulated_encoding(rewriter *r, quantization_spec quantization, nntc_value x) {
  if (quantization.range && r->phase == NNTC_PHASE_PREDICT) {
    nntc_attach_probe(r->g, x,
                      (nntc_probe){observe_for_calibration, r->setup.precisions, quantization.precision->index}, false);
  }
  if (quantization.range && r->phase == NNTC_PHASE_TRAIN) {
    const nntc_value moved =
        nntc_observe_range(r->g, quantization.range, x, r->samples, &quantization.precision->type, NNTC_LARGEST_RANGE);
    nntc_require_finite(r->g, moved, "an activation");
    nntc_running_average(r->g, quantization.range, moved, 0);
    quantization.range = moved;
  }
  return nntc_encoding_from(r->g, &quantization.precision->type, quantization.rule, quantization.range,
                            quantization.clamp);
}

static nntc_quantized_value simulated_codes(rewriter *r, nntc_value value) {
  value_state *state = &r->values[value];
  if (!state->coded.encoding) state->coded.encoding = simulated_encoding(r, state->quantization, value);
  if (!state->coded.codes) state->coded.codes = nntc_fake_quantize(r->g, value, state->coded.encoding);
  return state->coded;
}

/* A loss that reads logits and their probabilities gets those unrounded, since it takes the logarithm of small ones. */
static void keep_in_floats(rewriter *r, const nntc_op *op, bool may_be_loss) {
  nntc_op kept = *op;
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    const nntc_op *bounded_op = r->values[op->in[in]].bounded_op;
    kept.in[in] = may_be_loss && bounded_op && bounded_op->in[0] == op->in[0]
                      ? NNTC_EMIT(r->g, bounded_op->type, .in = {kept.in[0]}, .params = bounded_op->params)
                      : floats_of(r, op->in[in]);
  }
  nntc_append_op(r->g, kept);
}

static nntc_format saved_format(const rewriter *r, const nntc_parameter *weight) {
  if (weight->storage->saved.dtype) return weight->storage->saved;
  const nntc_format *of_model = &r->setup.weight_format;
  return of_model->dtype ? *of_model : nntc_declared_format(weight);
}

/* Training and calibration keep the floats, and by default save them as qint8. Where integers run, the weights of
 * their kernels and embedding tables are held in that. A file of version 2 has its tables in floats. */
static const nntc_precision *declare_weight(rewriter *r, nntc_value weight, const nntc_precision *input) {
  nntc_parameter *parameter = parameter_of(r, weight);
  const nntc_format qint8 = {.dtype = &nntc_dtype_qint8};
  const bool is_table = !input && parameter->spec->role == NNTC_ROLE_EMBEDDING;
  const nntc_dtype *saved = saved_format(r, parameter).dtype;
  const nntc_precision *precision =
      declare_precision(r, (nntc_precision){parameter->name, parameter->layer, NNTC_QUANTIZED_WEIGHT, NNTC_QINT8_CODES,
                                            is_table ? NNTC_FLOAT_CODES : NNTC_QINT8_CODES,
                                            .parameter = r->g->values.items[weight].parameter, .input = input,
                                            .is_low_bit = r->setup.mode == NNTC_SIMULATE_INTEGERS &&
                                                          saved->block_bytes < (size_t)saved->block_elements});
  if (!r->is_first || !precision->type || r->g->status != NNTC_OK) return precision;
  if (!runs_integers(r)) {
    if (nntc_declared_format(parameter).dtype == &nntc_dtype_fp32) parameter->storage->own = qint8;
  } else if (input || is_table) {
    parameter->storage->own = qint8;
    nntc_graph_set_status(r->g,
                          nntc_tensor_in_format(&qint8, parameter->spec->shape, NNTC_ROW_MAJOR, &parameter->tensor));
    *nntc_tensor_of(r->g, weight) = parameter->tensor;
  }
  return precision;
}

/* Returns the weight, fake-quantized as saving will quantize it. */
static nntc_value simulated_weight(rewriter *r, nntc_value weight, const nntc_precision *precision) {
  const nntc_parameter *parameter = parameter_of(r, weight);
  const nntc_format format = saved_format(r, parameter);
  if (r->setup.mode != NNTC_SIMULATE_INTEGERS || parameter->tensor.dtype != &nntc_dtype_fp32 ||
      !nntc_role_is_quantized(parameter->spec->role)) {
    return weight;
  }
  nntc_tensor quantized;
  if (format.dtype->quantizer && !format.dtype->quantizer->is_affine) {
    nntc_graph_set_status(r->g, NNTC_FAIL(NNTC_BAD_MODEL, "training cannot simulate %s weights", format.dtype->name));
  }
  if (r->g->status == NNTC_OK) {
    r->g->status = nntc_weight_in_format(nntc_context_or_default(NULL), parameter, &format, &quantized);
  }
  return r->g->status == NNTC_OK ? nntc_fake_quantize_weight(r->g, weight, &quantized, &precision->type) : 0;
}

/* Emits an op of a fused chain in a simulation. Only the output of the chain's last op is fake-quantized. */
static void simulate_in_chain(rewriter *r, nntc_op op, const nntc_op_role *role, nntc_value encoding_of_input) {
  value_state *state = &r->values[op.out[0]];
  nntc_append_op(r->g, op);
  state->coded = (nntc_quantized_value){op.out[0], encoding_of_input};
  if (!state->ends_chain) return;
  const bool keeps_encoding = !role->fused && role->rule.range == NNTC_RANGE_OF_INPUT;
  if (!keeps_encoding) state->coded.encoding = simulated_encoding(r, state->quantization, op.out[0]);
  if (!keeps_encoding || role->rule.kernel == NNTC_INTEGER_AVERAGE_POOL) {
    state->floats = state->coded.codes = nntc_fake_quantize(r->g, op.out[0], state->coded.encoding);
  }
}

static void run_in_floats(rewriter *r, const nntc_op *op) {
  keep_in_floats(r, op, false);
  r->values[op->out[0]].in_float_chain = true;
}

static void set_codes(rewriter *r, nntc_value value, nntc_quantized_value coded, nntc_code_type type) {
  r->values[value].coded = coded;
  r->values[value].type = type;
  r->values[value].lacks_floats = true;
}

static nntc_value emit_kernel(const rewriter *r, const nntc_integer_request *request) {
  return (r->setup.emit ? r->setup.emit : nntc_integer_methods[request->rule.kernel].emit)(r->g, request);
}

/* A chain runs in the widest dtype among its inputs, its weight and its output. */
static void rewrite_head(rewriter *r, const nntc_op *op, const nntc_op_role *role) {
  const nntc_integer_method *method = &nntc_integer_methods[role->rule.kernel];
  nntc_integer_request request = {*op, role->rule, .norm = role->norm};
  const bool follows_integers = r->values[op->in[0]].quantization.precision != NULL;
  const int inputs = method->activations > 1 && op->in[1] ? 2 : 1;
  nntc_code_type type = role->has_dropout ? NNTC_FLOAT_CODES : r->setup.type;
  for (int in = 0; in < inputs; in++) type = nntc_wider_type(type, declare_input(r, op->in[in])->type);
  const quantization_spec output = declare_output(r, op, role, follows_integers);
  const nntc_precision *weight =
      role->weight ? declare_weight(r, role->weight, r->values[op->in[0]].quantization.precision) : NULL;
  type = nntc_wider_type(nntc_wider_type(type, output.precision->type), weight ? weight->type : type);
  r->values[role->last->out[0]].quantization = output;
  r->values[role->last->out[0]].ends_chain = true;

  if (!runs_integers(r)) {
    for (int in = 0; in < inputs; in++) request.op.in[in] = simulated_codes(r, op->in[in]).codes;
    if (weight) request.op.in[1] = simulated_weight(r, role->weight, weight);
    simulate_in_chain(r, request.op, role, r->values[op->in[0]].coded.encoding);
  } else if (type == NNTC_FLOAT_CODES) {
    run_in_floats(r, op);
  } else {
    for (int in = 0; in < inputs; in++) request.in[in] = codes_in_type(r, op->in[in], type);
    const bool keeps_encoding = role->rule.range == NNTC_RANGE_OF_INPUT;
    request.encoding = keeps_encoding ? request.in[0].encoding : encoding_in_type(r, output, type);
    set_codes(r, op->out[0], (nntc_quantized_value){emit_kernel(r, &request), request.encoding}, type);
  }
}

/* A later part of a concatenation that is wider than the whole is rounded straight to the whole's codes. */
static nntc_quantized_value part_codes(rewriter *r, nntc_value part, const value_state *whole) {
  if (nntc_wider_type(r->values[part].quantization.precision->type, whole->type) == whole->type) {
    return codes_in_type(r, part, whole->type);
  }
  return (nntc_quantized_value){nntc_emit_quantize(r->g, whole->type, floats_of(r, part), whole->coded.encoding),
                                whole->coded.encoding};
}

static void rewrite_fused(rewriter *r, const nntc_op *op, const nntc_op_role *role) {
  const bool is_concat = role->rule.kernel == NNTC_INTEGER_CONCAT;
  const value_state *before = &r->values[op->in[is_concat]];
  nntc_quantized_value coded = before->coded;
  nntc_integer_request request = {*op, role->rule, {coded, coded}, coded.encoding};
  if (is_concat) declare_input(r, op->in[0]);
  if (!runs_integers(r)) {
    if (is_concat) request.op.in[0] = simulated_codes(r, op->in[0]).codes;
    simulate_in_chain(r, request.op, role, coded.encoding);
  } else if (before->in_float_chain) {
    run_in_floats(r, op);
  } else {
    if (is_concat) request.in[0] = part_codes(r, op->in[0], before);
    coded.codes =
        is_concat ? emit_kernel(r, &request) : nntc_reshape(r->g, coded.codes, nntc_shape_of(r->g, op->out[0]));
    set_codes(r, op->out[0], coded, before->type);
  }
}

/* Keeps an op that inference lacks, such as dropout. Its output takes its input's quantization. */
static void keep_training_only_op(rewriter *r, const nntc_op *op) {
  const value_state *input = &r->values[op->in[0]];
  value_state *output = &r->values[op->out[0]];
  keep_in_floats(r, op, false);
  output->quantization = input->quantization;
  output->layer = input->layer ? input->layer : r->g->values.items[op->in[0]].layer;
  if (input->coded.encoding && !runs_integers(r)) {
    output->coded = (nntc_quantized_value){op->out[0], input->coded.encoding};
  }
}

/* Keeps an op without an integer kernel in floats, but quantizes its weights. Training leaves an embedding table
 * unrounded, so that its update stays sparse. */
static void keep_as_island(rewriter *r, const nntc_op *op) {
  if (!r->setup.allows_islands) {
    nntc_graph_set_status(
        r->g, NNTC_FAIL(NNTC_BAD_MODEL, "%s has no integer kernel; [Model] float_islands = true lets it run in floats",
                        op->type->name));
  } else if (r->is_first && r->setup.mode != NNTC_OBSERVE_RANGES && !r->setup.observer.self) {
    nntc_warn(r->g->region->context, "float island: %s in layer '%s'", op->type->name, op->layer);
  }
  nntc_op kept = *op;
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    kept.in[in] = floats_of(r, op->in[in]);
    if (r->g->values.items[op->in[in]].kind != NNTC_VALUE_STATE) continue;
    const nntc_parameter *parameter = parameter_of(r, op->in[in]);
    const bool is_declared = parameter->tensor.dtype != &nntc_dtype_fp32;
    if (!nntc_role_is_quantized(parameter->spec->role) || is_declared) continue;
    const nntc_precision *precision = declare_weight(r, op->in[in], NULL);
    if (parameter->spec->role != NNTC_ROLE_EMBEDDING) kept.in[in] = simulated_weight(r, op->in[in], precision);
  }
  nntc_append_op(r->g, kept);
  probe_layer(r, op->out[0], r->setup.observer.see_island, op);
}

/* Returns whether the op now produces codes. An op that only moves floats does not quantize them. */
static bool rewrite_op(rewriter *r, const nntc_op *op, const nntc_op_role *role) {
  const nntc_integer_kernel kernel = role->rule.kernel;
  if (role->fused) {
    rewrite_fused(r, op, role);
  } else if (!role->included || (kernel == NNTC_INTEGER_MOVE && !r->values[op->in[0]].quantization.precision)) {
    keep_in_floats(r, op, true);
    return false;
  } else if (nntc_integer_methods[kernel].emit) {
    rewrite_head(r, op, role);
    if (role->rule.range >= NNTC_RANGE_SIGMOID) r->values[op->out[0]].bounded_op = op;
  } else {
    (kernel == NNTC_INTEGER_TRAINING_ONLY ? keep_training_only_op : keep_as_island)(r, op);
    return false;
  }
  return true;
}

static void observe_output(rewriter *r, const nntc_op *op) {
  const value_state *state = &r->values[op->out[0]];
  if (!r->setup.observer.see_output || !state->is_layer_output) return;
  const nntc_value floats = state->lacks_floats ? nntc_emit_dequantize(r->g, state->coded) : floats_of(r, op->out[0]);
  probe_layer(r, floats, r->setup.observer.see_output, op);
}

/* Returns whether any op now produces codes. */
static bool rewrite_ops(rewriter *r, const nntc_op_role *roles) {
  nntc_graph *g = r->g;
  bool any = false;
  const nntc_op_list before = g->ops;
  g->ops = (nntc_op_list){0};
  for (size_t i = 0; i < before.count && g->status == NNTC_OK; i++) {
    const nntc_op *op = &before.items[i];
    g->layer = op->layer;
    any |= rewrite_op(r, op, &roles[i]);
    const bool is_island = roles[i].included && roles[i].rule.kernel == NNTC_NO_INTEGER_KERNEL;
    if (is_island || r->values[op->out[0]].ends_chain) observe_output(r, op);
  }
  return any;
}

/* Results leave as floats, and layers are reported by their codes. */
static void redirect_outputs(rewriter *r, nntc_value *layer_outputs) {
  nntc_value_list *results = &r->g->results;
  for (size_t i = 0; i < results->count; i++) results->items[i] = floats_of(r, results->items[i]);
  for (size_t i = 0; runs_integers(r) && i < r->module->layer_count; i++) {
    const nntc_value codes = r->values[layer_outputs[i]].coded.codes;
    if (codes) layer_outputs[i] = codes;
  }
}

static void record_activations(const rewriter *r, nntc_integer_setup *setup, bool has_codes) {
  if (has_codes) {
    r->g->status = nntc_record_precisions(setup, r->parameters->table);
  } else {
    nntc_warn(r->g->region->context, "no layer runs in integers%s",
              r->setup.frozen_only ? ", since only frozen ones can here" : "");
  }
}

void nntc_rewrite_in_integers(const nntc_module *module, nntc_trace *trace, nntc_integer_setup *setup) {
  if (!setup->type) return;
  nntc_graph *g = trace->graph;
  const nntc_parameters *table = trace->parameters.table;
  if (g->status == NNTC_OK && !table->is_complete) {
    setup->precisions = nntc_region_copy(table->region, &(nntc_precisions){table->region}, sizeof(nntc_precisions));
    if (!setup->precisions) g->status = NNTC_NO_MEMORY;
  }
  rewriter r = {
      g, module, &trace->parameters, *setup, trace->phase, trace->sizes.batch, .is_first = !table->is_complete};
  const nntc_op_role *roles = nntc_find_roles(module, trace, setup->frozen_only);
  r.values = NNTC_PER_VALUE(g, value_state);
  r.ranges_by_layer = nntc_pass_array(g, module->layer_count, sizeof(int));
  if (!roles || !r.values || !r.ranges_by_layer) return;
  for (size_t i = 0; i < module->layer_count; i++) r.values[trace->layer_outputs[i]].is_layer_output = true;

  const bool has_codes = rewrite_ops(&r, roles);
  if (g->status != NNTC_OK) return;
  redirect_outputs(&r, trace->layer_outputs);
  g->layer = NULL;
  if (r.is_first) record_activations(&r, setup, has_codes);
}
