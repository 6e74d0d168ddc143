/* Functions of one code, by table, and softmax. */
#include <math.h>

#include "graph/integer/ops.h"

enum { X, X_ENCODING, Y_ENCODING, CHUNK = 256 };

/* The float op whose function it is. With no type, values stay as they are. */
typedef struct {
  const nntc_op_type *type;
  const void *params;
} function;

/* Maps codes with the portable kernels, so that every CPU computes the same table. */
static void map_codes(const nntc_call *call, void *results, float *codes, int64_t count) {
  const function *f = call->params;
  const nntc_device device = {.kernels = &nntc_kernels_portable, .thread_count = 1};
  nntc_tensor values = nntc_float_tensor(NNTC_SHAPE(count));
  values.data = codes;
  nntc_scale_codes(device.kernels, nntc_encoding_in(call->in[X_ENCODING]), codes, count);
  if (f->type) {
    nntc_call inner = {.params = f->params, .device = &device, .step = call->step};
    const nntc_tensor absent = {0};
    for (int i = 0; i < NNTC_MAX_INPUTS; i++) inner.in[i] = i ? &absent : &values;
    for (int i = 0; i < NNTC_MAX_OUTPUTS; i++) inner.out[i] = i ? &absent : &values;
    f->type->run(&inner);
  }
  /* A code may lie just outside the function's domain. */
  for (int64_t i = 0; i < count; i++) codes[i] = isnan(codes[i]) ? 0 : codes[i];
  nntc_round_to_codes(device.kernels, nntc_encoding_in(call->in[Y_ENCODING]), codes, codes, count);
  device.kernels->narrow(results, nntc_code_bytes(call->in[X]), codes, count);
}

static int64_t entries_of(const nntc_call *call) { return INT64_C(1) << 8 * nntc_code_bytes(call->in[X]); }

/* With fewer elements than entries, only the entries that they name are worked out. */
static size_t table_bytes(const nntc_call *call) {
  const int64_t entries = entries_of(call);
  return nntc_tensor_elements(call->in[X]) < entries ? 0 : (size_t)entries * nntc_code_bytes(call->in[X]);
}

static void look_up_range(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const void *entries = call->packed ? call->packed : call->scratch;
  if (nntc_code_bytes(call->in[X]) == 1) {
    nntc_code_kernels_of(call)->look_up(nntc_codes_from(call->out[0], begin), nntc_codes_from(call->in[X], begin),
                                        entries, end - begin);
    return;
  }
  const int16_t *x = call->in[X]->data, *middle = (const int16_t *)entries - INT16_MIN;
  int16_t *y = call->out[0]->data;
  for (int64_t i = begin; i < end; i++) y[i] = middle[x[i]];
}

/* Maps every code in order, or else those of the input. */
static void map_all(const nntc_call *call, char *results, bool whole) {
  const size_t bytes = nntc_code_bytes(call->in[X]);
  const int64_t total = whole ? entries_of(call) : nntc_tensor_elements(call->in[X]), lowest = -total / 2;
  for (int64_t at = 0; at < total; at += CHUNK) {
    const int64_t count = nntc_min(total - at, CHUNK);
    float codes[CHUNK];
    for (int64_t i = 0; i < count; i++) {
      codes[i] = (float)(whole ? lowest + at + i : nntc_code_at(call->in[X]->data, bytes, at + i));
    }
    map_codes(call, results + (size_t)at * bytes, codes, count);
  }
}

static nntc_packed_form table_packing(const nntc_call *call) {
  const function *f = call->params;
  return (nntc_packed_form){(size_t)entries_of(call) * nntc_code_bytes(call->in[X]),
                            nntc_hash_bytes((uintptr_t)f->type, f->params, f->type ? f->type->params_size : 0)};
}

static void table_pack(const nntc_call *call) { map_all(call, call->packed, true); }

static void table_run(const nntc_call *call) {
  const bool whole = call->packed || table_bytes(call);
  if (!call->packed) map_all(call, whole ? call->scratch : call->out[0]->data, whole);
  if (whole) nntc_split_elements(call, 2, look_up_range);
}

static const nntc_op_type table = {
    .name = "integer_table",
    .params_size = sizeof(function),
    .infer = nntc_infer_like_input,
    .scratch_bytes = table_bytes,
    .run = table_run,
    .packing = table_packing,
    .pack = table_pack,
    .packed_inputs = NNTC_ALL_BUT(X),
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .in_place = NNTC_OPERAND(X),
    .dtypes = {NNTC_TAKES_ENCODED, NNTC_TAKES_INT32, NNTC_TAKES_INT32},
    .batch = {nntc_batch_elementwise, .shared = NNTC_ALL_BUT(X)},
};

nntc_value nntc_emit_requantize(nntc_graph *g, nntc_quantized_value x, nntc_value encoding) {
  return NNTC_EMIT(g, &table, .in = {x.codes, x.encoding, encoding}, .params = &(function){0});
}

nntc_value nntc_integer_table(nntc_graph *g, const nntc_integer_request *r) {
  return NNTC_EMIT(g, &table, .in = {r->in[0].codes, r->in[0].encoding, r->encoding},
                   .params = &(function){r->op.type, r->op.params});
}

/* The exponential of a code that lies d below its row's largest is the product of an entry for each byte of d. */
enum { POWER_BITS = 30, BYTE_VALUES = 256 };

typedef struct {
  const nntc_call *call;
  int32_t powers[2][BYTE_VALUES];
} softmax_job;

static int64_t exponential(const softmax_job *job, int32_t below) {
  return (int64_t)job->powers[0][below % BYTE_VALUES] * job->powers[1][below / BYTE_VALUES] >> POWER_BITS;
}

static void softmax_rows(const void *context, int64_t begin, int64_t end) {
  const softmax_job *job = context;
  const nntc_tensor *x = job->call->in[X];
  const nntc_encoding *output = nntc_encoding_in(job->call->in[Y_ENCODING]);
  const int64_t width = nntc_shape_last(&x->shape), steps = (int64_t)(1 / output->scale + 0.5f);
  const size_t bytes = nntc_code_bytes(x);
  for (int64_t first = begin * width; first < end * width; first += width) {
    int32_t largest = INT32_MIN;
    int64_t sum = 0;
    for (int64_t i = 0; i < width; i++) largest = (int32_t)nntc_max(largest, nntc_code_at(x->data, bytes, first + i));
    for (int64_t i = 0; i < width; i++) sum += exponential(job, largest - nntc_code_at(x->data, bytes, first + i));
    for (int64_t i = first; sum && i < first + width; i++) {
      const int64_t share = (exponential(job, largest - nntc_code_at(x->data, bytes, i)) * steps + sum / 2) / sum;
      nntc_set_code(job->call->out[0]->data, bytes, i, nntc_min(share + output->zero_point, output->codes.max));
    }
  }
}

static void softmax_run(const nntc_call *call) {
  softmax_job job = {call};
  double ratio = exp(-(double)nntc_encoding_in(call->in[X_ENCODING])->scale);
  for (int byte = 0; byte < 2; byte++) {
    double power = 1;
    for (int i = 0; i < BYTE_VALUES; i++) {
      job.powers[byte][i] = (int32_t)(power * (1 << POWER_BITS) + 0.5);
      power *= ratio;
    }
    ratio = power;
  }
  const int64_t width = nntc_shape_last(&call->in[X]->shape);
  nntc_threads_split(call->device->threads, nntc_tensor_elements(call->in[X]) / width, 32 * width, softmax_rows, &job);
}

static const nntc_op_type softmax = {
    .name = "integer_softmax",
    .infer = nntc_infer_like_input,
    .run = softmax_run,
    .in_place = NNTC_OPERAND(X),
    .dtypes = {NNTC_TAKES_ENCODED, NNTC_TAKES_INT32, NNTC_TAKES_INT32},
    .batch = {nntc_batch_rowwise, .shared = NNTC_ALL_BUT(X)},
};

nntc_value nntc_integer_softmax(nntc_graph *g, const nntc_integer_request *r) {
  return NNTC_EMIT(g, &softmax, .in = {r->in[0].codes, r->in[0].encoding, r->encoding});
}
