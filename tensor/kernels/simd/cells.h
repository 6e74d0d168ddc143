/* One time step of a recurrent cell for one sample, given the products of its input (a) and of its state (u).
 * A gate is saved as whatever its derivative is computed from. `saved` may be `a`, and `da` may be `saved`. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_CELLS_H
#define NNTC_TENSOR_KERNELS_SIMD_CELLS_H

#include "tensor/kernels/simd/activation.h"

/* Out of line, so that the unusual activations do not bloat every gate. */
__attribute__((noinline)) static vfloat generic_value(nntc_activation activation, vfloat x) {
  return activation_value(activation, x);
}

__attribute__((noinline)) static vfloat generic_derivative(nntc_activation activation, vfloat saved) {
  return activation_derivative(activation, saved);
}

INLINE vfloat gate_value(nntc_activation activation, vfloat x) {
  if (activation == NNTC_SIGMOID) return vsigmoid(x);
  return activation == NNTC_TANH ? vtanh(x) : generic_value(activation, x);
}

INLINE vfloat gate_derivative(nntc_activation activation, vfloat saved) {
  if (activation == NNTC_SIGMOID) return saved * (1 - saved);
  return activation == NNTC_TANH ? 1 - saved * saved : generic_derivative(activation, saved);
}

INLINE vfloat value_to_save(nntc_activation activation, vfloat x) {
  return nntc_derivative_from_output(activation) ? gate_value(activation, x) : x;
}

INLINE vfloat saved_value(nntc_activation activation, vfloat saved) {
  return nntc_derivative_from_output(activation) ? saved : generic_value(activation, saved);
}

INLINE void activate_gates_run(nntc_activation activation, float *saved, const float *a, const float *u,
                               int64_t count) {
  for (int64_t i = 0; i < count; i += LANES) {
    const int64_t left = count - i;
    vstore_n(saved + i, value_to_save(activation, vload_n(a + i, left) + vload_n(u + i, left)), left);
  }
}

/* The usual activations get loops of their own here and below, since a possible call makes a loop keep its constants in
 * memory. */
static void activate_gates(nntc_activation activation, float *saved, const float *a, const float *u, int64_t count) {
  switch (activation) {
    case NNTC_SIGMOID: activate_gates_run(NNTC_SIGMOID, saved, a, u, count); break;
    case NNTC_TANH: activate_gates_run(NNTC_TANH, saved, a, u, count); break;
    default: activate_gates_run(activation, saved, a, u, count);
  }
}

INLINE bool has_default_activations(const nntc_cell *cell) {
  return cell->gate == NNTC_SIGMOID && cell->hidden == NNTC_TANH;
}

INLINE void lstm_update_state(nntc_activation gate, nntc_activation hidden, int64_t units, const float *saved, float *h,
                              float *c) {
  for (int64_t i = 0; i < units; i += LANES) {
    const int64_t left = units - i;
    const vfloat input = saved_value(gate, vload_n(saved + i, left));
    const vfloat forget = saved_value(gate, vload_n(saved + units + i, left));
    const vfloat candidate = saved_value(hidden, vload_n(saved + 2 * units + i, left));
    const vfloat memory = vfma(forget, vload_n(c + i, left), input * candidate);
    vstore_n(c + i, memory, left);
    vstore_n(h + i, saved_value(gate, vload_n(saved + 3 * units + i, left)) * gate_value(hidden, memory), left);
  }
}

static void lstm_step(const nntc_cell *cell, float *saved, const float *a, const float *u, float *h, float *c) {
  const int64_t units = cell->units;
  activate_gates(cell->gate, saved, a, u, 2 * units);
  activate_gates(cell->hidden, saved + 2 * units, a + 2 * units, u + 2 * units, units);
  activate_gates(cell->gate, saved + 3 * units, a + 3 * units, u + 3 * units, units);
  if (has_default_activations(cell)) {
    lstm_update_state(NNTC_SIGMOID, NNTC_TANH, units, saved, h, c);
  } else {
    lstm_update_state(cell->gate, cell->hidden, units, saved, h, c);
  }
}

INLINE void lstm_backward(nntc_activation gate, nntc_activation hidden, int64_t units, float *da, const float *saved,
                          const float *old_c, const float *c, const float *dh, float *dc) {
  for (int64_t i = 0; i < units; i += LANES) {
    const int64_t left = units - i;
    const vfloat input = vload_n(saved + i, left), forget = vload_n(saved + units + i, left);
    const vfloat candidate = vload_n(saved + 2 * units + i, left), output = vload_n(saved + 3 * units + i, left);
    const vfloat activated_c = value_to_save(hidden, vload_n(c + i, left)), h_gradient = vload_n(dh + i, left);
    const vfloat c_gradient =
        vfma(h_gradient * saved_value(gate, output), gate_derivative(hidden, activated_c), vload_n(dc + i, left));
    vstore_n(da + i, c_gradient * saved_value(hidden, candidate) * gate_derivative(gate, input), left);
    vstore_n(da + units + i, c_gradient * vload_n(old_c + i, left) * gate_derivative(gate, forget), left);
    vstore_n(da + 2 * units + i, c_gradient * saved_value(gate, input) * gate_derivative(hidden, candidate), left);
    vstore_n(da + 3 * units + i, h_gradient * saved_value(hidden, activated_c) * gate_derivative(gate, output), left);
    vstore_n(dc + i, c_gradient * saved_value(gate, forget), left);
  }
}

static void lstm_step_gradient(const nntc_cell *cell, float *da, const float *saved, const float *old_c, const float *c,
                               const float *dh, float *dc) {
  if (has_default_activations(cell)) {
    lstm_backward(NNTC_SIGMOID, NNTC_TANH, cell->units, da, saved, old_c, c, dh, dc);
  } else {
    lstm_backward(cell->gate, cell->hidden, cell->units, da, saved, old_c, c, dh, dc);
  }
}

static void gru_reset(const nntc_cell *cell, float *saved, const float *a, const float *u, float *product,
                      const float *operand) {
  activate_gates(cell->gate, saved, a, u, 2 * cell->units);
  for (int64_t i = 0; i < cell->units; i += LANES) {
    const int64_t left = cell->units - i;
    vstore_n(product + i, saved_value(cell->gate, vload_n(saved + i, left)) * vload_n(operand + i, left), left);
  }
}

static void gru_reset_gradient(const nntc_cell *cell, float *da, const float *saved, const float *d_product,
                               float *d_operand, const float *operand) {
  for (int64_t i = 0; i < cell->units; i += LANES) {
    const int64_t left = cell->units - i;
    const vfloat reset = vload_n(saved + i, left), product_gradient = vload_n(d_product + i, left);
    vstore_n(da + i, product_gradient * vload_n(operand + i, left) * gate_derivative(cell->gate, reset), left);
    vstore_n(d_operand + i, product_gradient * saved_value(cell->gate, reset), left);
  }
}

static void gru_blend(const nntc_cell *cell, float *saved, const float *a, const float *u, float *h) {
  const int64_t units = cell->units;
  activate_gates(cell->hidden, saved + 2 * units, a + 2 * units, u + 2 * units, units);
  for (int64_t i = 0; i < units; i += LANES) {
    const int64_t left = units - i;
    const vfloat keep = saved_value(cell->gate, vload_n(saved + units + i, left));
    const vfloat candidate = saved_value(cell->hidden, vload_n(saved + 2 * units + i, left));
    vstore_n(h + i, vfma(keep, vload_n(h + i, left) - candidate, candidate), left);
  }
}

static void gru_blend_gradient(const nntc_cell *cell, float *da, const float *saved, const float *old_h, float *dh) {
  const int64_t units = cell->units;
  for (int64_t i = 0; i < units; i += LANES) {
    const int64_t left = units - i;
    const vfloat keep = vload_n(saved + units + i, left), candidate = vload_n(saved + 2 * units + i, left);
    const vfloat h_gradient = vload_n(dh + i, left), kept = h_gradient * saved_value(cell->gate, keep);
    const vfloat change = vload_n(old_h + i, left) - saved_value(cell->hidden, candidate);
    vstore_n(da + units + i, h_gradient * change * gate_derivative(cell->gate, keep), left);
    vstore_n(da + 2 * units + i, (h_gradient - kept) * gate_derivative(cell->hidden, candidate), left);
    vstore_n(dh + i, kept, left);
  }
}

#endif
