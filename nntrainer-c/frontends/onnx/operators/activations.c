/* Activation functions and softmax. */
#include "nntrainer-c/frontends/onnx/operators/values.h"

/* The variants past those of nntc_activation. */
enum { CELU = NNTC_HARD_SWISH + 1, PRELU };

static const float SELU_ALPHA = 1.67326319f, SELU_GAMMA = 1.05070102f;

static nntc_value emit_selu(const nntc_onnx_call *c, nntc_value x) {
  const float alpha = nntc_onnx_float(c, "alpha", SELU_ALPHA), gamma = nntc_onnx_float(c, "gamma", SELU_GAMMA);
  if (alpha == SELU_ALPHA && gamma == SELU_GAMMA) return nntc_activate(c->g, x, NNTC_SELU);
  return nntc_scale(c->g, nntc_elu(c->g, x, alpha), gamma);
}

/* Computes alpha * f(x / alpha), which turns ELU into CELU and gives Swish its gain. */
static nntc_value emit_stretched(nntc_graph *g, nntc_value x, nntc_activation activation, float alpha) {
  return nntc_scale(g, nntc_activate(g, nntc_scale(g, x, 1 / alpha), activation), alpha);
}

static nntc_value emit_activation(const nntc_onnx_call *c, nntc_value x) {
  static const char *const approximations[] = {"none", "tanh", NULL};
  nntc_graph *g = c->g;
  switch (c->variant) {
    case NNTC_LEAKY_RELU: return nntc_leaky_relu(g, x, nntc_onnx_float(c, "alpha", 0.01f));
    case NNTC_ELU: return nntc_elu(g, x, nntc_onnx_float(c, "alpha", 1));
    case NNTC_SELU: return emit_selu(c, x);
    case NNTC_GELU:
      return nntc_activate(g, x, nntc_onnx_choice(c, "approximate", approximations) ? NNTC_TANH_GELU : NNTC_GELU);
    case NNTC_HARD_SIGMOID:
      return nntc_hard_sigmoid(g, x, nntc_onnx_float(c, "alpha", 0.2f), nntc_onnx_float(c, "beta", 0.5f));
    case PRELU: return nntc_prelu(g, x, nntc_onnx_emit(c, &c->in[1]));
    case NNTC_SWISH:
    case CELU: break;
    default: return nntc_activate(g, x, (nntc_activation)c->variant);
  }
  const float alpha = nntc_onnx_float(c, "alpha", 1);
  if (!(alpha > 0)) return NNTC_GRAPH_FAIL(g, "alpha must be positive");
  return c->variant == CELU ? emit_stretched(g, x, NNTC_ELU, alpha) : emit_stretched(g, x, NNTC_SWISH, 1 / alpha);
}

static nntc_onnx_value trace_activation(nntc_onnx_call *c) {
  const nntc_onnx_value x = c->in[0];
  if (c->variant == NNTC_RELU && (nntc_onnx_is_constant(&x) || !nntc_onnx_is_float(x.type))) {
    return nntc_onnx_binary(c, NNTC_MAXIMUM, x, nntc_onnx_scalar(c, x.type, 0));
  }
  if (!nntc_onnx_require_float(c, x) || !nntc_onnx_elements(&x)) return x;
  return nntc_onnx_dynamic(c, x.type, emit_activation(c, nntc_onnx_emit(c, &x)));
}

/* Before opset 13 it covers all axes from the given one on. */
static nntc_onnx_value trace_softmax(nntc_onnx_call *c) {
  const nntc_onnx_value x = c->in[0];
  int axis;
  if (!nntc_onnx_axis_attribute(c, c->opset < 13 ? 1 : -1, x.shape.rank, &axis)) return x;
  if (!nntc_onnx_require_float(c, x) || !nntc_onnx_elements(&x)) return x;
  nntc_shape shape = x.shape;
  if (c->opset < 13) {
    shape.dims[axis] = nntc_shape_product(&x.shape, axis, x.shape.rank);
    shape.rank = axis + 1;
  }
  const nntc_value rows = nntc_reshape(c->g, nntc_onnx_emit(c, &x), shape);
  const nntc_value y = c->variant ? nntc_log_softmax(c->g, rows, axis) : nntc_softmax_along(c->g, rows, axis);
  return nntc_onnx_dynamic(c, x.type, nntc_reshape(c->g, y, x.shape));
}

const nntc_onnx_operator nntc_onnx_activation_operators[] = {
    {"Celu", trace_activation, 1, 1, CELU},
    {"Elu", trace_activation, 1, 1, NNTC_ELU},
    {"Gelu", trace_activation, 1, 1, NNTC_GELU},
    {"HardSigmoid", trace_activation, 1, 1, NNTC_HARD_SIGMOID},
    {"HardSwish", trace_activation, 1, 1, NNTC_HARD_SWISH},
    {"LeakyRelu", trace_activation, 1, 1, NNTC_LEAKY_RELU},
    {"LogSoftmax", trace_softmax, 1, 1, true},
    {"Mish", trace_activation, 1, 1, NNTC_MISH},
    {"PRelu", trace_activation, 2, 2, PRELU},
    {"Relu", trace_activation, 1, 1, NNTC_RELU},
    {"Selu", trace_activation, 1, 1, NNTC_SELU},
    {"Sigmoid", trace_activation, 1, 1, NNTC_SIGMOID},
    {"Softmax", trace_softmax, 1, 1, false},
    {"Softplus", trace_activation, 1, 1, NNTC_SOFTPLUS},
    {"Swish", trace_activation, 1, 1, NNTC_SWISH},
    {"Tanh", trace_activation, 1, 1, NNTC_TANH},
    {0},
};
