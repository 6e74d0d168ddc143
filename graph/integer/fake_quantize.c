/* Fake quantization: float ops that round values as integer inference will. */
#include <math.h>
#include <string.h>

#include "graph/integer/ops.h"
#include "tensor/quant/stream.h"

enum { CHUNK = 1024 };

static void round_range(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const nntc_encoding *by = nntc_encoding_in(call->in[1]);
  for (int64_t at = begin; at < end; at += CHUNK) {
    const int64_t count = nntc_min(end - at, CHUNK);
    float *y = nntc_floats(call->out[0]) + at;
    nntc_round_to_codes(call->device->kernels, by, y, nntc_floats(call->in[0]) + at, count);
    nntc_scale_codes(call->device->kernels, by, y, count);
  }
}

static void round_run(const nntc_call *call) {
  if (nntc_encoding_in(call->in[1])->scale > 0) {
    nntc_split_elements(call, 4, round_range);
  } else if (call->out[0]->data != call->in[0]->data) {
    memcpy(call->out[0]->data, call->in[0]->data, nntc_tensor_bytes(call->in[0]));
  }
}

static void straight_through_range(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const nntc_encoding *by = nntc_encoding_in(call->in[2]);
  const float low = by->scale > 0 ? ((float)(by->codes.min - by->zero_point) - 0.5f) * by->scale : -INFINITY;
  const float high = by->scale > 0 ? ((float)(by->codes.max - by->zero_point) + 0.5f) * by->scale : INFINITY;
  const float *dy = call->in[0]->data, *x = call->in[1]->data;
  float *dx = call->out[0]->data;
  for (int64_t i = begin; i < end; i++) dx[i] = dy[i] * (float)((x[i] >= low) & (x[i] <= high));
}

static void straight_through_run(const nntc_call *call) { nntc_split_elements(call, 3, straight_through_range); }

static const nntc_op_type fake_quantize_gradient = {
    .name = "fake_quantize_gradient",
    .run = straight_through_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .in_place = NNTC_OPERAND(0) | NNTC_OPERAND(1),
    .dtypes = {NNTC_TAKES_FP32, NNTC_TAKES_FP32, NNTC_TAKES_INT32},
};

static void round_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  dx[0] = NNTC_EMIT(g, &fake_quantize_gradient, .in = {dy[0], op->in[0], op->in[1]});
}

static const nntc_op_type fake_quantize = {
    .name = "fake_quantize",
    .gradient = round_gradient,
    .run = round_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .in_place = NNTC_OPERAND(0),
    .dtypes = {NNTC_TAKES_FP32, NNTC_TAKES_INT32},
    .batch = {nntc_batch_elementwise, .shared = NNTC_OPERAND(1)},
};

nntc_value nntc_fake_quantize(nntc_graph *g, nntc_value x, nntc_value encoding) {
  return NNTC_EMIT(g, &fake_quantize, .in = {x, encoding});
}

/* Room to fit an affine dtype's parameters in, and then the encoded weight. */
static size_t fitting_bytes(const nntc_call *call) {
  return nntc_align((size_t)nntc_group_count(call->params) * sizeof(float), NNTC_VECTOR_ALIGNMENT);
}

static size_t weight_scratch_bytes(const nntc_call *call) {
  return fitting_bytes(call) + nntc_tensor_footprint(call->params);
}

static nntc_status read_floats(void *self, int64_t first, int64_t count, float *values) {
  memcpy(values, (const float *)self + first, (size_t)count * sizeof *values);
  return NNTC_OK;
}

/* Quantizes exactly as saving does. A weight that cannot be quantized passes unchanged, so that the loss shows the
 * error. */
static void weight_run(const nntc_call *call) {
  const nntc_weight_rounding *p = call->params;
  nntc_tensor encoded = p->format;
  nntc_place_tensor(&encoded, (char *)call->scratch + fitting_bytes(call));
  const nntc_source source = {read_floats, call->in[0]->data, call->in[0]->data};
  if (*p->type &&
      nntc_fill_from(&encoded, source, &(nntc_workspace){NULL, call->scratch, fitting_bytes(call)}) == NNTC_OK) {
    nntc_tensor_decode(&encoded, 0, nntc_tensor_elements(&encoded), call->out[0]->data);
  } else {
    read_floats(source.self, 0, nntc_tensor_elements(&encoded), call->out[0]->data);
  }
}

static const nntc_op_type fake_quantize_weight = {
    .name = "fake_quantize_weight",
    .params_size = sizeof(nntc_weight_rounding),
    .gradient = nntc_identity_gradient,
    .scratch_bytes = weight_scratch_bytes,
    .run = weight_run,
    .batch = {nntc_batch_unaffected, .shared = NNTC_ALL_OPERANDS},
};

nntc_value nntc_fake_quantize_weight(nntc_graph *g, nntc_value weight, const nntc_tensor *format,
                                     const nntc_code_type *type) {
  return NNTC_EMIT(g, &fake_quantize_weight, .in = {weight}, .params = &(nntc_weight_rounding){*format, type});
}
