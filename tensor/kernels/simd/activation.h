/* Activation functions and their derivatives. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_ACTIVATION_H
#define NNTC_TENSOR_KERNELS_SIMD_ACTIVATION_H

#include "tensor/kernels/kernels.h"
#include "tensor/kernels/simd/functions.h"

static const float NEGATIVE_SLOPE = 0.01f, SELU_SCALE = 1.05070098f, SELU_ALPHA = 1.67326324f;
static const float SIGMOID_GELU_GAIN = 1.702f, TANH_GELU_CUBIC = 0.044715f;
static const float TANH_GELU_GAIN = 1.59576912f; /* 2 * sqrt(2 / pi), since (1 + tanh(u)) / 2 = sigmoid(2 * u). */

INLINE vfloat tanh_gelu_gate(vfloat x) { return vsigmoid(TANH_GELU_GAIN * x * (1 + TANH_GELU_CUBIC * x * x)); }

/* Adding first keeps the result accurate where it is near 0. */
INLINE vfloat hard_sigmoid(vfloat x) { return vmin(vsplat(1), vrelu((x + 3) * (1.0f / 6))); }

INLINE vfloat activation_value(nntc_activation activation, vfloat x) {
  switch (activation) {
    case NNTC_IDENTITY: break;
    case NNTC_RELU: return vrelu(x);
    case NNTC_LEAKY_RELU: return vselect(x < 0, NEGATIVE_SLOPE * x, x);
    case NNTC_SIGMOID: return vsigmoid(x);
    case NNTC_TANH: return vtanh(x);
    case NNTC_SWISH: return x * vsigmoid(x);
    case NNTC_GELU: return vgelu(x);
    case NNTC_TANH_GELU: return x * tanh_gelu_gate(x);
    case NNTC_SIGMOID_GELU: return x * vsigmoid(SIGMOID_GELU_GAIN * x);
    case NNTC_SOFTPLUS: return vsoftplus(x);
    case NNTC_ELU: return vselect(x < 0, vexpm1(x), x);
    case NNTC_SELU: return SELU_SCALE * vselect(x < 0, SELU_ALPHA * vexpm1(x), x);
    case NNTC_MISH: return x * vtanh(vsoftplus(x));
    case NNTC_HARD_SIGMOID: return hard_sigmoid(x);
    case NNTC_HARD_SWISH: return x * hard_sigmoid(x);
  }
  return x;
}

/* The derivative of x * sigmoid(u), given that sigmoid and x * du/dx. */
INLINE vfloat gated_derivative(vfloat gate, vfloat x_times_inner_derivative) {
  return vfma(gate * (1 - gate), x_times_inner_derivative, gate);
}

/* Gates are flat beyond this, where what goes into them could overflow. */
INLINE vfloat within_gate_range(vfloat x) { return vmin(vsplat(100), vmax(vsplat(-100), x)); }

INLINE vfloat sigmoid_gelu_derivative(vfloat x) {
  const vfloat u = SIGMOID_GELU_GAIN * within_gate_range(x);
  return gated_derivative(vsigmoid(u), u);
}

INLINE vfloat tanh_gelu_derivative(vfloat x) {
  x = within_gate_range(x);
  return gated_derivative(tanh_gelu_gate(x), TANH_GELU_GAIN * x * (1 + 3 * TANH_GELU_CUBIC * x * x));
}

INLINE vfloat mish_derivative(vfloat x) {
  const vfloat gate = vtanh(vsoftplus(x));
  return vfma(x * (1 - gate * gate), vsigmoid(x), gate);
}

/* `s` is the output or the input, as nntc_derivative_from_output says. */
INLINE vfloat activation_derivative(nntc_activation activation, vfloat s) {
  switch (activation) {
    case NNTC_IDENTITY: break;
    case NNTC_RELU: return vkeep(s > 0, vsplat(1));
    case NNTC_LEAKY_RELU: return vselect(s < 0, vsplat(NEGATIVE_SLOPE), vsplat(1));
    case NNTC_SIGMOID: return s * (1 - s);
    case NNTC_TANH: return 1 - s * s;
    case NNTC_SWISH: return gated_derivative(vsigmoid(s), s);
    case NNTC_GELU: vgelu_derivative(&s, 1); return s;
    case NNTC_TANH_GELU: return tanh_gelu_derivative(s);
    case NNTC_SIGMOID_GELU: return sigmoid_gelu_derivative(s);
    case NNTC_SOFTPLUS: return vsigmoid(s);
    case NNTC_ELU: return vselect(s < 0, vexp(s), vsplat(1));
    case NNTC_SELU: return SELU_SCALE * vselect(s > 0, vsplat(1), SELU_ALPHA * vexp(s));
    case NNTC_MISH: return mish_derivative(s);
    case NNTC_HARD_SIGMOID: return vkeep((s > -3) & (s < 3), vsplat(1.0f / 6));
    case NNTC_HARD_SWISH: return vkeep(s > -3, vselect(s < 3, s * (1.0f / 3) + 0.5f, vsplat(1)));
  }
  return vsplat(1);
}

INLINE void activate_run(nntc_activation activation, float *y, const float *x, int64_t count) {
  for (int64_t i = 0; i < count; i += LANES) {
    vstore_n(y + i, activation_value(activation, vload_n(x + i, count - i)), count - i);
  }
}

INLINE void activation_gradient_run(nntc_activation activation, float *dx, const float *dy, const float *saved,
                                    int64_t count) {
  for (int64_t i = 0; i < count; i += LANES) {
    const vfloat derivative = activation_derivative(activation, vload_n(saved + i, count - i));
    vstore_n(dx + i, vload_n(dy + i, count - i) * derivative, count - i);
  }
}

/* The most used get loops of their own, without the switch. */
static void activate(nntc_activation activation, float *y, const float *x, int64_t count) {
  switch (activation) {
    case NNTC_RELU: activate_run(NNTC_RELU, y, x, count); break;
    case NNTC_GELU: activate_run(NNTC_GELU, y, x, count); break;
    default: activate_run(activation, y, x, count);
  }
}

static void activation_gradient(nntc_activation activation, float *dx, const float *dy, const float *saved,
                                int64_t count) {
  for (; activation == NNTC_GELU && count >= INTERLEAVED_FLOATS; count -= INTERLEAVED_FLOATS) {
    vfloat x[INTERLEAVED];
    UNROLL for (int v = 0; v < INTERLEAVED; v++, saved += LANES) x[v] = vload(saved);
    vgelu_derivative(x, INTERLEAVED);
    UNROLL for (int v = 0; v < INTERLEAVED; v++, dx += LANES, dy += LANES) vstore(dx, vload(dy) * x[v]);
  }
  switch (activation) {
    case NNTC_RELU: activation_gradient_run(NNTC_RELU, dx, dy, saved, count); break;
    default: activation_gradient_run(activation, dx, dy, saved, count);
  }
}

#endif
