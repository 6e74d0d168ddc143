/* The activation functions that files spell out in several nodes. */
#include <math.h>

#include "graph/ops/axis_ops.h"
#include "nntrainer-c/frontends/onnx/patterns.h"

static nntc_onnx_value activate_if(nntc_onnx_call *c, bool fits, nntc_activation activation) {
  const nntc_onnx_value *x = nntc_onnx_captured(c, 'x');
  if (!fits || !nntc_onnx_is_float(x->type)) return (nntc_onnx_value){0};
  return nntc_onnx_dynamic(c, x->type, nntc_activate(c->g, nntc_onnx_emit(c, x), activation));
}

/* Returns whether the capture has that value, if the pattern has met it at all. */
static bool is_or_lacks(const nntc_onnx_call *c, char letter, double expected) {
  return !nntc_onnx_captured(c, letter)->kind || nntc_onnx_captured_is(c, letter, nntc_onnx_captured(c, 'x'), expected);
}

static nntc_onnx_value fuse_gelu(nntc_onnx_call *c) {
  const bool fits = is_or_lacks(c, 'H', 0.5) && is_or_lacks(c, 'U', 1) && is_or_lacks(c, 'D', M_SQRT2) &&
                    is_or_lacks(c, 'M', M_SQRT1_2) && is_or_lacks(c, 'S', M_2_SQRTPI * M_SQRT1_2) &&
                    is_or_lacks(c, 'K', 0.044715) && is_or_lacks(c, 'T', 3);
  return activate_if(c, fits, nntc_onnx_captured(c, 'K')->kind ? NNTC_TANH_GELU : NNTC_GELU);
}

static nntc_onnx_value fuse_quick_gelu(nntc_onnx_call *c) {
  return activate_if(c, is_or_lacks(c, 'K', 1.702), NNTC_SIGMOID_GELU);
}
static nntc_onnx_value fuse_silu(nntc_onnx_call *c) { return activate_if(c, true, NNTC_SWISH); }
static nntc_onnx_value fuse_mish(nntc_onnx_call *c) { return activate_if(c, true, NNTC_MISH); }

static nntc_onnx_value fuse_hard_swish(nntc_onnx_call *c) {
  const nntc_onnx_call gate = nntc_onnx_captured_call(c, 'h');
  const bool fits = gate.node && fabsf(nntc_onnx_float(&gate, "alpha", 0.2f) * 6 - 1) < 1e-5f &&
                    nntc_onnx_float(&gate, "beta", 0.5f) == 0.5f;
  return activate_if(c, fits, NNTC_HARD_SWISH);
}

static nntc_onnx_value fuse_log_softmax(nntc_onnx_call *c) {
  const nntc_onnx_value *x = nntc_onnx_captured(c, 'x'), *shifted = nntc_onnx_captured_output(c, 's');
  const nntc_shape *reduced = &nntc_onnx_captured_output(c, 'm')->shape;
  if (x->kind != NNTC_ONNX_DYNAMIC || shifted->value != nntc_onnx_captured(c, 'e')->value ||
      !nntc_shape_equal(reduced, &nntc_onnx_captured_output(c, 't')->shape)) {
    return (nntc_onnx_value){0};
  }
  for (int axis = 0; axis < x->shape.rank; axis++) {
    nntc_shape lines = x->shape;
    lines.dims[axis] = 1;
    if (nntc_shape_equal(&lines, reduced))
      return nntc_onnx_dynamic(c, x->type, nntc_log_softmax(c->g, nntc_onnx_emit(c, x), axis));
  }
  return (nntc_onnx_value){0};
}

#define GATE "Add([Erf([Div(x,D)|Mul(x,M)])|Tanh(Mul(S,Add(x,Mul(K,[Pow(x,T)|Mul(x,Mul(x,x))]))))],U)"

const nntc_onnx_fusion nntc_onnx_activation_fusions[] = {
    {"Gelu", "[Mul(Mul(x," GATE "),H)|Mul(Mul(x,H)," GATE ")|Mul(x,Mul(" GATE ",H))]", fuse_gelu},
    {"QuickGelu", "Mul(x,Sigmoid(Mul(x,K)))", fuse_quick_gelu},
    {"SiLU", "Mul(x,Sigmoid(x))", fuse_silu},
    {"Mish", "Mul(x,Tanh(Softplus(x)))", fuse_mish},
    {"HardSwish", "Mul(x,h:HardSigmoid(x))", fuse_hard_swish},
    {"LogSoftmax", "Sub(s:Sub(x,m:ReduceMax(x)),Log(t:ReduceSum(Exp(e))))", fuse_log_softmax},
    {0},
};
