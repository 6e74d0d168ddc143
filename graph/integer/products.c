/* Convolution, dense layers and batch normalization. Each is an integer product, whose channels one small op sets up.
 * A normalization folds into the multipliers and biases alone, since the weights have a scale for each channel. */
#include <math.h>

#include "graph/integer/ops.h"
#include "tensor/integer/product.h"
#include "tensor/kernels/conv/conv.h"

typedef struct {
  int64_t count, bias_limit;
  double epsilon;
} channel_params;

/* The four of the normalization are numbered as in that op. */
enum { WEIGHT, MEAN, VARIANCE, GAMMA, BETA, BIAS, X_ENCODING, Y_ENCODING };

static nntc_status channels_infer(const nntc_call *call, nntc_tensor *out) {
  const int64_t bytes = ((const channel_params *)call->params)->count * (int64_t)sizeof(nntc_channel);
  out[0] = (nntc_tensor){.shape = NNTC_SHAPE(bytes / (int64_t)sizeof(int64_t)), .dtype = &nntc_dtype_int64};
  return NNTC_OK;
}

static void channels_run(const nntc_call *call) {
  const channel_params *p = call->params;
  const float *scales = call->in[WEIGHT]->scales, *biases = call->in[BIAS]->data, *means = call->in[MEAN]->data;
  nntc_channel *channels = call->out[0]->data;
  for (int64_t c = 0; c < p->count; c++) {
    double step =
        (double)nntc_encoding_in(call->in[X_ENCODING])->scale * (scales ? scales[c] : 1.0 / NNTC_IMPLIED_WEIGHT);
    double bias = biases ? biases[c] : 0;
    if (means) {
      const double gain = nntc_floats(call->in[GAMMA])[c] / sqrt(nntc_floats(call->in[VARIANCE])[c] + p->epsilon);
      step *= gain;
      bias = (bias - means[c]) * gain + nntc_floats(call->in[BETA])[c];
    }
    channels[c] = nntc_channel_for(step, bias, nntc_encoding_in(call->in[Y_ENCODING]), p->bias_limit);
  }
}

static const nntc_op_type channels_op = {
    .name = "integer_channels",
    .params_size = sizeof(channel_params),
    .infer = channels_infer,
    .run = channels_run,
    .dtypes = {[WEIGHT] = NNTC_TAKES_ENCODED, [X_ENCODING] = NNTC_TAKES_INT32, [Y_ENCODING] = NNTC_TAKES_INT32},
    .batch = {nntc_batch_unaffected, .shared = ~0U},
};

typedef struct {
  nntc_shape result;
  nntc_code_product product;
} product_params;

enum { CODES, WEIGHT_CODES, CHANNELS, FROM_ENCODING, TO_ENCODING };

static nntc_code_product product_of(const nntc_call *call) {
  nntc_code_product product = ((const product_params *)call->params)->product;
  product.tile = nntc_integer_tile_for(call->device->kernels);
  return product;
}

static size_t product_scratch_bytes(const nntc_call *call) {
  const nntc_code_product product = product_of(call);
  return nntc_product_scratch_bytes(call->device, &product);
}

static double product_flop(const nntc_call *call) {
  const nntc_code_product p = product_of(call);
  return 2 * (double)nntc_tensor_elements(call->out[0]) * (double)nntc_product_depth(&p);
}

static void product_run(const nntc_call *call) {
  nntc_code_product product = product_of(call);
  product.x = call->in[CODES]->data;
  product.weights = call->in[WEIGHT_CODES]->data;
  product.channels = call->in[CHANNELS]->data;
  product.zero_point = nntc_encoding_in(call->in[FROM_ENCODING])->zero_point;
  product.codes = nntc_encoding_in(call->in[TO_ENCODING])->codes;
  product.y = call->out[0]->data;
  nntc_product_run(call->device, &product, call->scratch);
}

#define PRODUCT(title, need, batch_rule)                                                                        \
  {                                                                                                             \
    .name = (title), .params_size = sizeof(product_params), .infer = nntc_infer_stated_shape,                   \
    .scratch_bytes = product_scratch_bytes, .flop = product_flop, .run = product_run, .layout = (need),         \
    .dtypes = {NNTC_TAKES_ENCODED, NNTC_TAKES_ENCODED, NNTC_TAKES_ENCODED, NNTC_TAKES_INT32, NNTC_TAKES_INT32}, \
    .batch = {                                                                                                  \
      (batch_rule),                                                                                             \
      .shared = ~NNTC_OPERAND(CODES)                                                                            \
    }                                                                                                           \
  }

static const nntc_op_type products[] = {
    [NNTC_INTEGER_CONV] = PRODUCT("integer_conv2d", NNTC_NEEDS_CHANNELS_LAST, nntc_batch_first_axis),
    [NNTC_INTEGER_LINEAR] = PRODUCT("integer_linear", NNTC_NEEDS_ROW_MAJOR, nntc_batch_rowwise),
    [NNTC_INTEGER_NORMALIZE] = PRODUCT("integer_batch_norm", NNTC_NEEDS_CHANNELS_LAST, nntc_batch_first_axis),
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
  const channel_params how = {params.product.out_channels,
                              nntc_product_is_wide(&params.product) ? NNTC_WIDE_SUM_LIMIT : NNTC_NARROW_SUM_LIMIT,
                              norm ? nntc_integer_rule_of(norm).epsilon : 0};
  nntc_op setup = {&channels_op, .in = {[X_ENCODING] = r->in[0].encoding, [Y_ENCODING] = r->encoding}, .params = &how};
  for (int in = MEAN; norm && in <= BETA; in++) setup.in[in] = norm->in[in];
  if (has_weight) {
    setup.in[WEIGHT] = r->op.in[1];
    setup.in[BIAS] = r->op.in[2];
  }
  const nntc_value channels = nntc_emit_op(g, setup).out[0];
  return NNTC_EMIT(g, &products[r->rule.kernel],
                   .in = {r->in[0].codes, setup.in[WEIGHT], channels, r->in[0].encoding, r->encoding},
                   .params = &params);
}
