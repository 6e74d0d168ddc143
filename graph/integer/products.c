/* Convolution, dense layers and batch normalization, each of which is an integer product. A normalization folds into
 * the multipliers and biases alone, since the weights have a scale for each channel. */
#include <math.h>
#include <string.h>

#include "graph/integer/ops.h"
#include "tensor/integer/product.h"
#include "tensor/kernels/conv/conv.h"

typedef struct {
  nntc_shape result;
  nntc_code_product product;
  double epsilon;
} product_params;

/* The four of the normalization are numbered as in that op. The encodings are the input's and the output's. */
enum { CODES, MEAN, VARIANCE, GAMMA, BETA, WEIGHT, BIAS, ENCODINGS };

static nntc_code_product product_of(const nntc_call *call) {
  nntc_code_product product = ((const product_params *)call->params)->product;
  product.tile = nntc_integer_tile_for(call->device->kernels);
  return product;
}

/* The channels come first, in scratch or among the packed weights. */
static size_t channels_bytes(const nntc_code_product *p) {
  return nntc_align((size_t)p->out_channels * sizeof(nntc_channel), NNTC_VECTOR_ALIGNMENT);
}

static void derive_channels(const nntc_call *call, nntc_channel *channels) {
  const product_params *p = call->params;
  const nntc_encoding *encodings = nntc_encoding_in(call->in[ENCODINGS]);
  const float *scales = call->in[WEIGHT]->scales, *biases = call->in[BIAS]->data, *means = call->in[MEAN]->data;
  const int64_t bias_limit = nntc_product_is_wide(&p->product) ? NNTC_WIDE_SUM_LIMIT : NNTC_NARROW_SUM_LIMIT;
  for (int64_t c = 0; c < p->product.out_channels; c++) {
    double step = (double)encodings[0].scale * (scales ? scales[c] : 1.0 / NNTC_IMPLIED_WEIGHT);
    double bias = biases ? biases[c] : 0;
    if (means) {
      const double gain = nntc_floats(call->in[GAMMA])[c] / sqrt(nntc_floats(call->in[VARIANCE])[c] + p->epsilon);
      step *= gain;
      bias = (bias - means[c]) * gain + nntc_floats(call->in[BETA])[c];
    }
    channels[c] = nntc_channel_for(step, bias, &encodings[1], bias_limit);
  }
}

static size_t product_scratch_bytes(const nntc_call *call) {
  const nntc_code_product product = product_of(call);
  return channels_bytes(&product) + nntc_product_scratch_bytes(call->device, &product);
}

static double product_flop(const nntc_call *call) {
  const nntc_code_product p = product_of(call);
  return 2 * (double)nntc_tensor_elements(call->out[0]) * (double)nntc_product_depth(&p);
}

static nntc_code_product bound_product(const nntc_call *call) {
  nntc_code_product product = product_of(call);
  const nntc_encoding *encodings = nntc_encoding_in(call->in[ENCODINGS]);
  product.x = call->in[CODES]->data;
  product.weights = call->in[WEIGHT]->data;
  product.channels = call->packed ? call->packed : call->scratch;
  product.panels = call->packed ? (char *)call->packed + channels_bytes(&product) : NULL;
  product.zero_point = encodings[0].zero_point;
  product.codes = encodings[1].codes;
  product.y = call->out[0]->data;
  return product;
}

static nntc_packed_form product_packing(const nntc_call *call) {
  const nntc_code_product product = product_of(call);
  const double epsilon = ((const product_params *)call->params)->epsilon;
  const int64_t sizes[] = {product.groups, product.in_channels, product.window.x.kernel, product.window.x.dilation};
  return (nntc_packed_form){channels_bytes(&product) + nntc_product_packed_bytes(&product),
                            nntc_hash_bytes(nntc_hash_bytes(0, sizes, sizeof sizes), &epsilon, sizeof epsilon)};
}

static void product_pack(const nntc_call *call) {
  const nntc_code_product product = bound_product(call);
  derive_channels(call, call->packed);
  nntc_product_pack(call->device, &product, (char *)call->packed + channels_bytes(&product), call->scratch);
}

static void product_run(const nntc_call *call) {
  const nntc_code_product product = bound_product(call);
  if (!call->packed) derive_channels(call, call->scratch);
  nntc_product_run(call->device, &product, (char *)call->scratch + channels_bytes(&product));
}

#define PRODUCT(title, need, batch_rule)                                                                      \
  {                                                                                                           \
    .name = (title), .params_size = sizeof(product_params), .infer = nntc_infer_stated_shape,                 \
    .scratch_bytes = product_scratch_bytes, .flop = product_flop, .run = product_run, .layout = (need),       \
    .packing = product_packing, .pack = product_pack, .packed_inputs = NNTC_ALL_BUT(CODES),                   \
    .dtypes = {NNTC_TAKES_ENCODED, [WEIGHT] = NNTC_TAKES_ENCODED, [ENCODINGS] = NNTC_TAKES_INT32}, .batch = { \
      (batch_rule),                                                                                           \
      .shared = NNTC_ALL_BUT(CODES)                                                                           \
    }                                                                                                         \
  }

static const nntc_op_type products[] = {
    [NNTC_INTEGER_CONV] = PRODUCT("integer_conv2d", NNTC_NEEDS_CHANNELS_LAST, nntc_batch_first_axis),
    [NNTC_INTEGER_LINEAR] = PRODUCT("integer_linear", NNTC_NEEDS_ROW_MAJOR, nntc_batch_rowwise),
    [NNTC_INTEGER_NORMALIZE] = PRODUCT("integer_batch_norm", NNTC_NEEDS_CHANNELS_LAST, nntc_batch_first_axis),
};

static nntc_status pair_infer(const nntc_call *call, nntc_tensor *out) {
  out[0] = (nntc_tensor){.shape = NNTC_SHAPE(2 * nntc_tensor_elements(call->in[0])), .dtype = &nntc_dtype_int32};
  return NNTC_OK;
}

static void pair_run(const nntc_call *call) {
  const nntc_encoding pair[] = {*nntc_encoding_in(call->in[0]), *nntc_encoding_in(call->in[1])};
  memcpy(call->out[0]->data, pair, sizeof pair);
}

static uint64_t hash_no_params(const void *params) { return 0; }

/* A product has only one input left for its two encodings. */
static const nntc_op_type encoding_pair = {
    .name = "encoding_pair",
    .infer = pair_infer,
    .run = pair_run,
    .hash_params = hash_no_params,
    .dtypes = {NNTC_TAKES_INT32, NNTC_TAKES_INT32},
    .batch = {nntc_batch_unaffected, .shared = NNTC_ALL_OPERANDS},
};

static nntc_code_product geometry_of(const nntc_integer_request *r, const nntc_shape *x, const nntc_shape *y) {
  if (r->rule.kernel == NNTC_INTEGER_CONV) {
    const nntc_conv *c = r->op.params;
    return (nntc_code_product){NULL, c->window, c->batch, c->groups, c->in_channels, c->out_channels};
  }
  const nntc_window_axis one = {.in = 1, .out = 1, .kernel = 1, .stride = 1, .dilation = 1};
  const bool dense = r->rule.kernel == NNTC_INTEGER_LINEAR;
  const int64_t in = dense ? nntc_shape_last(x) : x->dims[1], out = dense ? nntc_shape_last(y) : in;
  return (nntc_code_product){NULL, {one, one}, nntc_shape_elements(x) / in, dense ? 1 : in, in, out};
}

nntc_value nntc_integer_product(nntc_graph *g, const nntc_integer_request *r) {
  if (g->status != NNTC_OK) return 0;
  const nntc_tensor *x = nntc_tensor_of(g, r->in[0].codes);
  product_params params = {nntc_shape_of(g, r->op.out[0])};
  params.product = geometry_of(r, &x->shape, &params.result);
  params.product.bytes = nntc_code_bytes(x);

  const bool has_weight = r->rule.kernel != NNTC_INTEGER_NORMALIZE;
  const nntc_op *norm = has_weight ? r->norm : &r->op;
  params.epsilon = norm ? nntc_integer_rule_of(norm).epsilon : 0;
  nntc_op op = {&products[r->rule.kernel], .in = {r->in[0].codes}, .params = &params};
  op.in[ENCODINGS] = NNTC_EMIT(g, &encoding_pair, .in = {r->in[0].encoding, r->encoding});
  for (int in = MEAN; norm && in <= BETA; in++) op.in[in] = norm->in[in];
  if (has_weight) {
    op.in[WEIGHT] = r->op.in[1];
    op.in[BIAS] = r->op.in[2];
  }
  return nntc_emit_op(g, op).out[0];
}
