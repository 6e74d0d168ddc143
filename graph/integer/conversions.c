/* Encodings, and the ops between floats and codes. */
#include "graph/integer/ops.h"

enum { CHUNK = 1024 };

typedef struct {
  const nntc_code_type *type;
  nntc_range_rule rule;
  nntc_interval clamp;
} encoding_params;

static nntc_status encoding_infer(const nntc_call *call, nntc_tensor *out) {
  out[0] = (nntc_tensor){.shape = NNTC_SHAPE(sizeof(nntc_encoding) / sizeof(int32_t)), .dtype = &nntc_dtype_int32};
  return NNTC_OK;
}

static void encoding_run(const nntc_call *call) {
  const encoding_params *p = call->params;
  const nntc_interval *range = call->in[0]->data;
  *(nntc_encoding *)call->out[0]->data =
      *p->type ? nntc_encoding_for(*p->type, p->rule, range ? *range : (nntc_interval){0}, p->clamp)
               : (nntc_encoding){0};
}

static uint64_t hash_encoding(const void *params) {
  const encoding_params *p = params;
  return nntc_hash_bytes((uint64_t)*p->type << 8 | p->rule, &p->clamp, sizeof p->clamp);
}

static const nntc_op_type encoding_op = {
    .name = "encoding",
    .params_size = sizeof(encoding_params),
    .infer = encoding_infer,
    .run = encoding_run,
    .hash_params = hash_encoding,
    .stops_gradient = true,
    .batch = {nntc_batch_unaffected, .shared = NNTC_ALL_OPERANDS},
};

nntc_value nntc_encoding_from(nntc_graph *g, const nntc_code_type *type, nntc_range_rule rule, nntc_value range,
                              nntc_interval clamp) {
  return NNTC_EMIT(g, &encoding_op, .in = {range}, .params = &(encoding_params){type, rule, clamp});
}

static nntc_status check_calibrated(const nntc_call *call) {
  const nntc_interval *range = call->in[0]->data;
  if (range->low < range->high) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA,
                   "its range is not calibrated; load an integer model, as 'nntc quantize --activations' makes one");
}

static const nntc_op_type require_calibrated = {
    .name = "require_calibrated",
    .check = check_calibrated,
    .batch = {nntc_batch_unaffected},
};

void nntc_require_calibrated(nntc_graph *g, nntc_value range) {
  (void)NNTC_EMIT(g, &require_calibrated, .in = {range});
}

void nntc_round_to_codes(const nntc_kernels *kernels, const nntc_encoding *by, float *codes, const float *x,
                         int64_t count) {
  kernels->affine_quantize((nntc_run_qparams){&by->scale, &by->zero_point}, (float)by->codes.min, (float)by->codes.max,
                           codes, x, count);
}

void nntc_scale_codes(const nntc_kernels *kernels, const nntc_encoding *by, float *codes_then_values, int64_t count) {
  kernels->affine_dequantize((nntc_run_qparams){&by->scale, &by->zero_point}, codes_then_values, count);
}

static nntc_status quantize_infer(const nntc_call *call, nntc_tensor *out) {
  out[0].dtype = *(const nntc_code_type *)call->params == NNTC_QINT16_CODES ? &nntc_dtype_int16 : &nntc_dtype_int8;
  return NNTC_OK;
}

static void quantize_range(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  float codes[CHUNK];
  for (int64_t at = begin; at < end; at += CHUNK) {
    const int64_t count = nntc_min(end - at, CHUNK);
    nntc_round_to_codes(call->device->kernels, nntc_encoding_in(call->in[1]), codes, nntc_floats(call->in[0]) + at,
                        count);
    call->device->kernels->narrow(nntc_codes_from(call->out[0], at), nntc_code_bytes(call->out[0]), codes, count);
  }
}

static void quantize_run(const nntc_call *call) { nntc_split_elements(call, 4, quantize_range); }

static const nntc_op_type quantize = {
    .name = "quantize",
    .params_size = sizeof(nntc_code_type),
    .infer = quantize_infer,
    .run = quantize_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .dtypes = {NNTC_TAKES_FP32, NNTC_TAKES_INT32},
    .batch = {nntc_batch_elementwise, .shared = NNTC_OPERAND(1)},
};

nntc_value nntc_emit_quantize(nntc_graph *g, nntc_code_type type, nntc_value x, nntc_value encoding) {
  return NNTC_EMIT(g, &quantize, .in = {x, encoding}, .params = &type);
}

static void dequantize_range(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  for (int64_t at = begin; at < end; at += CHUNK) {
    const int64_t count = nntc_min(end - at, CHUNK);
    float *y = nntc_floats(call->out[0]) + at;
    call->device->kernels->widen(y, nntc_codes_from(call->in[0], at), nntc_code_bytes(call->in[0]), true, count);
    nntc_scale_codes(call->device->kernels, nntc_encoding_in(call->in[1]), y, count);
  }
}

static void dequantize_run(const nntc_call *call) { nntc_split_elements(call, 2, dequantize_range); }

static const nntc_op_type dequantize = {
    .name = "dequantize",
    .run = dequantize_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .dtypes = {NNTC_TAKES_ENCODED, NNTC_TAKES_INT32},
    .batch = {nntc_batch_elementwise, .shared = NNTC_OPERAND(1)},
};

nntc_value nntc_emit_dequantize(nntc_graph *g, nntc_quantized_value x) {
  return NNTC_EMIT(g, &dequantize, .in = {x.codes, x.encoding});
}
