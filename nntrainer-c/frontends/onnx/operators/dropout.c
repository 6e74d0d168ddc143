/* Dropout and stochastic depth. They follow our mode, whichever the file was exported in. */
#include <math.h>

#include "base/text.h"
#include "nntrainer-c/frontends/onnx/patterns.h"

uint64_t nntc_onnx_random_stream(const nntc_onnx_call *c) {
  return nntc_random_stream(c->tracer->b, 1 + (uint64_t)(c->node - c->tracer->model->nodes.items));
}

static double rate_in_this_mode(const nntc_onnx_call *c, double rate) {
  if (!(rate >= 0 && rate <= 1)) return NNTC_GRAPH_FAIL(c->g, "the dropout rate must be from 0 to 1");
  return rate > 0 && nntc_use_training_mode(c->tracer->b) ? rate : 0;
}

double nntc_onnx_dropout_rate(const nntc_onnx_call *c) {
  double rate = nntc_onnx_float(c, "ratio", 0.5f), is_training = 0;
  if (c->in[1].kind && !nntc_onnx_is_scalar(&c->in[1], &rate))
    return NNTC_GRAPH_FAIL(c->g, "its ratio must be one number");
  const bool has_seed = nntc_onnx_has(c, "seed");
  if (has_seed && rate > 0 && nntc_onnx_is_scalar(&c->in[2], &is_training) && is_training != 0) {
    return NNTC_GRAPH_FAIL(c->g, "a seed of its own is not supported in training_mode");
  }
  return rate_in_this_mode(c, rate);
}

/* The ones are a broadcast, which may stand for the samples of a batch. */
static nntc_value dropout_mask(nntc_graph *g, nntc_shape shape, double rate, uint64_t stream) {
  const nntc_value ones = nntc_broadcast_to(g, nntc_scalar(g, 1), shape);
  return rate > 0 ? nntc_dropout(g, ones, rate, stream) : ones;
}

static nntc_onnx_value trace_dropout(nntc_onnx_call *c) {
  nntc_graph *g = c->g;
  const nntc_onnx_value *x = &c->in[0];
  const double rate = nntc_onnx_dropout_rate(c);
  const uint64_t stream = nntc_onnx_random_stream(c);
  if (!nntc_onnx_require_floats(c, 1)) return (nntc_onnx_value){0};
  if (rate > 0 && !x->shape.rank) return NNTC_ONNX_REFUSE(c, "dropout of a scalar is not supported");
  if (nntc_onnx_wants_output(c, 1)) {
    c->out[1] =
        nntc_onnx_dynamic(c, NNTC_ONNX_BOOL, nntc_cast(g, dropout_mask(g, x->shape, rate, stream), &nntc_dtype_bool));
  }
  return rate > 0 ? nntc_onnx_dynamic(c, x->type, nntc_dropout(g, nntc_onnx_emit(c, x), rate, stream)) : *x;
}

/* Random numbers mean nothing when predicting, so they may only serve the fusion below. This stands in for them. */
static nntc_onnx_value trace_random(nntc_onnx_call *c) {
  (void)nntc_onnx_has(c, "seed");
  const bool is_standard = nntc_onnx_float(c, "low", 0) == 0 && nntc_onnx_float(c, "high", 1) == 1;
  if (!nntc_onnx_is_float(nntc_onnx_int(c, "dtype", c->in[0].type)) || !is_standard) {
    return NNTC_ONNX_REFUSE(c, "only floats from 0 to 1 are supported");
  }
  const nntc_value placeholder = nntc_arange(c->g, c->in[0].shape, 0, 0);
  nntc_graph_set_status(c->g, NNTC_APPEND(c->tracer->work, &c->tracer->placeholders, placeholder));
  return nntc_onnx_dynamic(c, NNTC_ONNX_FLOAT, placeholder);
}

/* The probability may be a tensor that is filled with it, and so may the divisor. */
static bool read_uniform(const nntc_onnx_value *x, double *number) {
  if (!nntc_onnx_is_constant(x) || !nntc_onnx_elements(x)) return false;
  *number = nntc_onnx_real_at(x, 0);
  return nntc_onnx_is_filled_with(x, *number);
}

static nntc_onnx_value fuse_dropout(nntc_onnx_call *c) {
  nntc_graph *g = c->g;
  const nntc_onnx_value *x = nntc_onnx_captured(c, 'x'), *divisor = nntc_onnx_captured(c, 'D');
  nntc_shape shape = nntc_onnx_captured_output(c, 'r')->shape;
  double keep, scale;
  if (!read_uniform(nntc_onnx_captured(c, 'P'), &keep) ||
      !read_uniform(divisor->kind ? divisor : nntc_onnx_captured(c, 'M'), &scale)) {
    return (nntc_onnx_value){0};
  }
  /* The shape is that of a file's fixed batch, but each sample draws its own numbers. */
  if (c->tracer->frees_batch && shape.rank == x->shape.rank &&
      shape.dims[0] == c->tracer->model->inputs.items[0].shape.dims[0]) {
    shape.dims[0] = x->shape.dims[0];
  }
  const double mean = divisor->kind ? keep / scale : keep * scale;
  if (!(fabs(mean - 1) < 1e-5) || !shape.rank || !nntc_shape_broadcasts_to(&shape, &x->shape) ||
      !nntc_onnx_is_float(x->type)) {
    return (nntc_onnx_value){0};
  }
  const double rate = rate_in_this_mode(c, 1 - keep);
  if (rate == 0) return *x;
  const uint64_t stream = nntc_onnx_random_stream(c);
  const nntc_value input = nntc_onnx_emit(c, x);
  if (nntc_shape_equal(&shape, &x->shape)) return nntc_onnx_dynamic(c, x->type, nntc_dropout(g, input, rate, stream));
  return nntc_onnx_dynamic(c, x->type, nntc_multiply(g, input, dropout_mask(g, shape, rate, stream)));
}

const nntc_onnx_operator nntc_onnx_dropout_operators[] = {
    {"Dropout", trace_dropout, 1, 3, .constant_inputs = NNTC_OPERAND(1) | NNTC_OPERAND(2)},
    {"RandomUniformLike", trace_random, 1, 1, .type_inputs = NNTC_OPERAND(0)},
    {0},
};

#define RANDOM "r:RandomUniformLike(_)"
#define KEPT "CastLike?(Cast?([Less(" RANDOM ",P)|Floor(Add(" RANDOM ",P))]))"

const nntc_onnx_fusion nntc_onnx_dropout_fusions[] = {
    {"Dropout",
     "[Mul(x,[Div(" KEPT ",D)|Mul(" KEPT ",M)])|Mul(Div(x,D)," KEPT ")|Div(Mul(x," KEPT "),D)|Mul(Mul(x," KEPT "),M)]",
     fuse_dropout},
    {0},
};
