/* An integer model in QDQ form: each integer kernel is a float operator between DequantizeLinear and QuantizeLinear,
 * which other runtimes fuse back into one. A value of codes has the symbol of its dequantized floats. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "nntrainer-c/frontends/onnx/export/exporter.h"
#include "nntrainer-c/params/values.h"

/* The inputs of a batch normalization. */
enum { X, MEAN, VARIANCE, GAMMA, BETA };

/* Returns the op of that name whose output has been quantized to give the codes, or an op of no type. */
static nntc_op quantized_op(const nntc_graph *g, nntc_value codes, const char *name) {
  const nntc_op *quantize = nntc_producer_of(g, codes);
  const nntc_op *op = nntc_op_is_named(quantize, "quantize") ? nntc_producer_of(g, quantize->in[0]) : NULL;
  return op && nntc_op_is_named(op, name) ? *op : (nntc_op){0};
}

/* An operator broadcasts by itself, so a broadcast is moved behind the rounding, where it is folded away. */
static nntc_value floats_of(nntc_graph *g, nntc_quantized_value x, nntc_code_type type) {
  nntc_op broadcast = quantized_op(g, x.codes, nntc_op_broadcast.name);
  if (!broadcast.type) return nntc_emit_dequantize(g, x);
  x.codes = nntc_emit_quantize(g, type, broadcast.in[0], x.encoding);
  broadcast.in[0] = nntc_emit_dequantize(g, x);
  return nntc_emit_op(g, broadcast).out[0];
}

/* The encoding includes the clamps that are fused into the kernel. */
nntc_value nntc_emit_as_qdq(nntc_graph *g, const nntc_integer_request *request) {
  if (g->status != NNTC_OK) return 0;
  const bool is_wide = nntc_tensor_of(g, request->in[0].codes)->dtype == &nntc_dtype_int16;
  const nntc_code_type type = is_wide ? NNTC_QINT16_CODES : NNTC_QINT8_CODES;
  nntc_op op = request->op;
  op.relu = false;
  op.in[0] = floats_of(g, request->in[0], type);
  if (request->rule.kernel == NNTC_INTEGER_CONCAT) {
    /* The parts are rounded only once they are all joined. */
    op.in[1] = quantized_op(g, request->in[1].codes, op.type->name).out[0];
  } else if (request->in[1].codes) {
    op.in[1] = floats_of(g, request->in[1], type);
  }
  nntc_value y = nntc_emit_op(g, op).out[0];
  if (request->norm) {
    const nntc_shape shape = nntc_shape_of(g, y);
    nntc_op norm = *request->norm;
    norm.relu = false;
    norm.in[X] = nntc_reshape(g, y, nntc_shape_of(g, norm.in[X]));
    y = nntc_reshape(g, nntc_emit_op(g, norm).out[0], shape);
  }
  return nntc_emit_quantize(g, type, y, request->encoding);
}

nntc_symbol *nntc_quantize_dequantize(nntc_graph_builder *b, nntc_symbol *x, const nntc_qdq *qdq) {
  nntc_symbol *codes = NNTC_NODE(b, "QuantizeLinear", x, qdq->scale, qdq->zero_point);
  nntc_symbol *y = NNTC_NODE(b, "DequantizeLinear", codes, qdq->scale, qdq->zero_point);
  y->qdq = qdq;
  return nntc_with_dims(y, x->dims);
}

/* An encoding is a literal, or else an op works it out from a range. */
static nntc_encoding evaluate_encoding(nntc_exporter *e, nntc_value value) {
  const nntc_op *op = e->values[value].producer;
  nntc_encoding encoding = {0};
  if (nntc_op_is_named(op, "literal")) {
    memcpy(&encoding, ((const nntc_tensor *)op->params)->data, sizeof encoding);
    return encoding;
  }
  float ends[2] = {0};
  const nntc_parameter *parameter = nntc_parameter_of(e, op->in[0]);
  if (parameter) nntc_parameter_read(parameter, 0, 2, ends);
  if (parameter && !(ends[0] < ends[1])) nntc_builder_fail(e->b, "'%s' is not calibrated", parameter->name);
  const nntc_tensor in = {.data = &(nntc_interval){ends[0], ends[1]}}, out = {.data = &encoding};
  op->type->run(&(nntc_call){.in = {&in}, .out = {&out}, .params = op->params});
  return encoding;
}

/* 8-bit activations are unsigned, since ONNX Runtime fuses only those on x86. Their values are the same. */
static const nntc_qdq *qdq_for(nntc_exporter *e, const nntc_op *rounding) {
  nntc_graph_builder *b = e->b;
  nntc_qdq **known = &e->values[rounding->in[1]].qdq;
  if (*known) return *known;
  nntc_qdq *qdq = *known = nntc_builder_allocate(b, 1, sizeof *qdq);
  if (!qdq) return NULL;
  qdq->encoding = evaluate_encoding(e, rounding->in[1]);
  const nntc_code_range codes = qdq->encoding.codes;
  const bool is_wide = nntc_tensor_of(e->g, rounding->out[0])->dtype == &nntc_dtype_int16 || codes.min < INT8_MIN ||
                       codes.max > INT8_MAX;
  const int16_t wide = (int16_t)qdq->encoding.zero_point;
  const uint8_t narrow = (uint8_t)(qdq->encoding.zero_point - INT8_MIN);
  qdq->scale = nntc_float_literal(b, qdq->encoding.scale);
  qdq->zero_point = is_wide ? nntc_bytes_literal(b, NNTC_ONNX_INT16, (nntc_shape){0}, &wide)
                            : nntc_bytes_literal(b, NNTC_ONNX_UINT8, (nntc_shape){0}, &narrow);
  return qdq;
}

/* The op that reads it writes it. */
static nntc_symbol *write_encoding(nntc_exporter *e, const nntc_op *op) { return &e->b->placeholder; }

/* A clamp that the range does not imply comes after the rounding, where it keeps no operator from being fused. A
 * simulation gives the scale 0 to a value that stays in floats. */
static nntc_symbol *write_quantize(nntc_exporter *e, const nntc_op *op) {
  nntc_graph_builder *b = e->b;
  nntc_symbol *x = nntc_symbol_of(e, op->in[0]);
  const nntc_qdq *qdq = qdq_for(e, op);
  if (b->status != NNTC_OK || !qdq || x->qdq == qdq || qdq->encoding.scale == 0) return x;
  nntc_symbol *y = nntc_quantize_dequantize(b, x, qdq);
  const nntc_encoding *by = &qdq->encoding;
  const int32_t steps = qdq->zero_point->type == NNTC_ONNX_INT16 ? UINT16_MAX : UINT8_MAX;
  if (by->codes.max - by->codes.min == steps) return y;
  nntc_symbol *low = nntc_float_literal(b, (float)(by->codes.min - by->zero_point) * by->scale);
  nntc_symbol *high = nntc_float_literal(b, (float)(by->codes.max - by->zero_point) * by->scale);
  return nntc_quantize_dequantize(b, nntc_with_dims(NNTC_NODE(b, "Clip", y, low, high), x->dims), qdq);
}

static nntc_symbol *write_dequantize(nntc_exporter *e, const nntc_op *op) { return nntc_symbol_of(e, op->in[0]); }

/* Training keeps a weight in floats, and rounds it in each step as saving would. */
static nntc_symbol *write_rounded_weight(nntc_exporter *e, const nntc_op *op) {
  nntc_graph_builder *b = e->b;
  const nntc_weight_rounding *p = op->params;
  nntc_parameter *weight = nntc_parameter_of(e, op->in[0]);
  if (!*p->type) return nntc_symbol_of(e, op->in[0]);
  nntc_parameter *rounded = nntc_builder_allocate(b, 1, sizeof *rounded);
  void *memory = nntc_builder_allocate(b, nntc_tensor_footprint(&p->format), 1);
  if (!rounded || !memory) return &b->placeholder;
  *rounded = (nntc_parameter){weight->name, weight->layer, weight->spec, weight->storage, p->format};
  nntc_place_tensor(&rounded->tensor, memory);
  nntc_workspace fitting = {.context = b->region->context};
  b->status = nntc_fill_from(&rounded->tensor, nntc_source_of_parameter(weight), &fitting);
  nntc_workspace_release(&fitting);
  e->values[op->out[0]].rounded = rounded;
  return &b->placeholder;
}

const nntc_op_writer_row nntc_qdq_writers[] = {
    {"encoding", write_encoding},
    {"quantize", write_quantize},
    {"dequantize", write_dequantize},
    {"fake_quantize", write_quantize},
    {"fake_quantize_weight", write_rounded_weight},
    {0},
};

static bool is_integer_product(nntc_exporter *e, const nntc_op *op) {
  const nntc_parameter *weight = nntc_parameter_of(e, op->in[1]);
  const nntc_symbol *x = e->values[op->in[0]].symbol;
  if (!x || !x->qdq || !weight || (op->in[2] && !nntc_parameter_of(e, op->in[2]))) return false;
  const nntc_tensor *codes = &weight->tensor;
  return codes->dtype == &nntc_dtype_qint8 && !codes->scheme.axis && !codes->scheme.group_size && !codes->zero_points &&
         nntc_integer_methods[nntc_integer_rule_of(op).kernel].has_weight;
}

/* The emitter puts a normalization between a product and its rounding, and in its layer, if the kernel folds it. */
static const nntc_op *folded_norm(nntc_exporter *e, const nntc_op *product) {
  const nntc_op *norm = nntc_sole_consumer(e, product->out[0]);
  if (!nntc_op_is_named(norm, "batch_norm") || !is_integer_product(e, product)) return NULL;
  for (int in = MEAN; in <= BETA; in++) {
    if (!nntc_parameter_of(e, norm->in[in])) return NULL;
  }
  const bool is_rounded = nntc_op_is_named(nntc_sole_consumer(e, norm->out[0]), "quantize");
  const bool fits = nntc_shape_of(e->g, norm->in[X]).dims[1] == nntc_shape_of(e->g, product->in[1]).dims[0];
  return is_rounded && fits && !product->relu && norm->layer == product->layer ? norm : NULL;
}

bool nntc_norm_is_folded(nntc_exporter *e, const nntc_op *op) {
  const nntc_op *product = e->values[op->in[X]].producer;
  while (product && product->type->is_view) product = e->values[product->in[0]].producer;
  return product && folded_norm(e, product) == op;
}

static float element_of(const nntc_exporter *e, nntc_value vector, int64_t index) {
  float value = 0;
  if (vector) nntc_parameter_read(nntc_parameter_of(e, vector), index, 1, &value);
  return value;
}

/* A weight whose codes are multiplied by a factor for each channel. */
typedef struct {
  const nntc_parameter *weight;
  float *factors;
} rescaled_weight;

static nntc_status read_rescaled(void *self, int64_t first, int64_t count, float *codes) {
  const rescaled_weight *w = self;
  const nntc_tensor *tensor = &w->weight->tensor;
  const int64_t total = nntc_tensor_elements(tensor), row = total / tensor->shape.dims[0];
  nntc_dtype_read(tensor->dtype, tensor->data, first, count, codes);
  for (int64_t i = 0; i < count; i++) codes[i] = fminf(roundf(codes[i] * w->factors[(first + i) / row]), INT8_MAX);
  if (first + count == total) nntc_parameter_release_pages(w->weight);
  return NNTC_OK;
}

static nntc_symbol *dequantize_by_channel(nntc_exporter *e, nntc_symbol *codes, const float *scales) {
  const nntc_shape shape = NNTC_SHAPE(codes->shape.dims[0]);
  if (e->b->status != NNTC_OK) return codes;
  nntc_symbol *scale = nntc_named_after(e, codes->name, "_scale", NNTC_ONNX_FLOAT, shape);
  nntc_symbol *zero_point = nntc_zeros(nntc_named_after(e, codes->name, "_zero_point", codes->type, shape));
  scale->bytes = scales;
  return nntc_with_int(e->b, NNTC_NODE(e->b, "DequantizeLinear", codes, scale, zero_point), "axis", 0);
}

/* What a product does in each channel. A bias is in steps of the input's scale times the weight's. */
typedef struct {
  float *scales, *factors, *biases, *bias_scales;
  int32_t *bias_codes;
  bool changes_weight;
} channels;

/* Scales must be positive, so a negative gain goes into the codes. A scale grows if the bias would not fit 32 bits. */
static void fit_channel(const nntc_exporter *e, const nntc_op *op, const nntc_op *norm, const nntc_qdq *input,
                        channels *all, int64_t c) {
  const float own_scale = nntc_parameter_of(e, op->in[1])->tensor.scales[c], input_scale = input->encoding.scale;
  double bias = element_of(e, op->in[2], c), gain = 1;
  if (norm) {
    const double variance = element_of(e, norm->in[VARIANCE], c) + nntc_integer_rule_of(norm).epsilon;
    gain = element_of(e, norm->in[GAMMA], c) / sqrt(variance);
    bias = (bias - element_of(e, norm->in[MEAN], c)) * gain + element_of(e, norm->in[BETA], c);
  }
  const bool has_integer_bias = input->zero_point->type == NNTC_ONNX_UINT8;
  const double least = fmax(has_integer_bias ? fabs(bias) / NNTC_NARROW_SUM_LIMIT : 0, FLT_MIN / FLT_EPSILON);
  all->scales[c] = (float)fmax(fabs(gain) * own_scale, least / input_scale);
  all->factors[c] = (float)(gain * own_scale / all->scales[c]);
  all->changes_weight |= all->scales[c] != own_scale || gain < 0;
  all->biases[c] = (float)bias;
  all->bias_scales[c] = input_scale * all->scales[c];
  if (has_integer_bias) all->bias_codes[c] = (int32_t)lround(bias / all->bias_scales[c]);
}

static nntc_symbol *write_rescaled(nntc_exporter *e, nntc_value value, const channels *all) {
  const nntc_parameter *weight = nntc_parameter_of(e, value);
  rescaled_weight *rescaled = nntc_builder_allocate(e->b, 1, sizeof *rescaled);
  nntc_symbol *codes = nntc_new_initializer(e->b, weight->name, NNTC_ONNX_INT8, weight->tensor.shape);
  if (rescaled) *rescaled = (rescaled_weight){weight, all->factors};
  codes->numbers = (nntc_source){read_rescaled, rescaled};
  codes->kind = "PARAMETER";
  return dequantize_by_channel(e, codes, all->scales);
}

nntc_product_operands nntc_weight_and_bias(nntc_exporter *e, const nntc_op *op, const nntc_symbol *x) {
  if (!x->qdq || !is_integer_product(e, op)) {
    nntc_symbol *weight = nntc_operand_without(e, op->in[1], 0);
    return (nntc_product_operands){weight, nntc_operand_without(e, op->in[2], 0)};
  }
  const nntc_op *norm = folded_norm(e, op);
  const int64_t count = nntc_shape_of(e->g, op->in[1]).dims[0];
  float *floats = nntc_builder_allocate(e->b, (size_t)count, 4 * sizeof *floats);
  int32_t *codes = nntc_builder_allocate(e->b, (size_t)count, sizeof *codes);
  if (!floats || !codes) return (nntc_product_operands){&e->b->placeholder};
  channels all = {floats, floats + count, floats + 2 * count, floats + 3 * count, codes};
  for (int64_t c = 0; c < count; c++) fit_channel(e, op, norm, x->qdq, &all, c);

  nntc_product_operands operands = {all.changes_weight ? write_rescaled(e, op->in[1], &all)
                                                       : nntc_symbol_of(e, op->in[1])};
  if (!op->in[2] && !norm) return operands;
  const bool is_integer = x->qdq->zero_point->type == NNTC_ONNX_UINT8;
  const char *name = nntc_parameter_of(e, op->in[2] ? op->in[2] : norm->in[BETA])->name;
  operands.bias = nntc_new_initializer(e->b, name, is_integer ? NNTC_ONNX_INT32 : NNTC_ONNX_FLOAT, NNTC_SHAPE(count));
  operands.bias->bytes = is_integer ? (const void *)all.bias_codes : all.biases;
  operands.bias->kind = "PARAMETER";
  if (is_integer) operands.bias = dequantize_by_channel(e, operands.bias, all.bias_scales);
  return operands;
}
