/* One time step of a recurrent cell for one sample, given the products of its input (a) and of its state (u).
 * A gate is saved as whatever its derivative is computed from. `saved` may be `a`, and `da` may be `saved`. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_CELLS_H
#define NNTC_TENSOR_KERNELS_SIMD_CELLS_H

#include "tensor/kernels/simd/activation.h"

/* Out of line, so that the unusual activations do not bloat every gate. */
__attribute__((noinline)) static vfloat unusual_value(nntc_activation activation, vfloat x) {
  return activation_value(activation, x);
}

__attribute__((noinline)) static vfloat unusual_derivative(nntc_activation activation, vfloat saved) {
  return activation_derivative(activation, saved);
}

INLINE vfloat gate_value(nntc_activation activation, vfloat x) {
  if (activation == NNTC_SIGMOID) return vsigmoid(x);
  return activation == NNTC_TANH ? vtanh(x) : unusual_value(activation, x);
}

INLINE vfloat gate_derivative(nntc_activation activation, vfloat saved) {
  if (activation == NNTC_SIGMOID) return saved * (1 - saved);
  return activation == NNTC_TANH ? 1 - saved * saved : unusual_derivative(activation, saved);
}

INLINE vfloat saved_form(nntc_activation activation, vfloat x) {
  return nntc_derivative_from_output(activation) ? gate_value(activation, x) : x;
}

INLINE vfloat saved_value(nntc_activation activation, vfloat saved) {
  return nntc_derivative_from_output(activation) ? saved : unusual_value(activation, saved);
}

INLINE void open_run(nntc_activation activation, float *saved, const float *a, const float *u, int64_t count) {
  for (int64_t i = 0; i < count; i += LANES) {
    const int64_t left = count - i;
    vstore_n(saved + i, saved_form(activation, vload_n(a + i, left) + vload_n(u + i, left)), left);
  }
}

/* The usual activations get loops of their own here and below, since a possible call makes a loop keep its constants in
 * memory. */
static void open_gates(nntc_activation activation, float *saved, const float *a, const float *u, int64_t count) {
  switch (activation) {
    case NNTC_SIGMOID: open_run(NNTC_SIGMOID, saved, a, u, count); break;
    case NNTC_TANH: open_run(NNTC_TANH, saved, a, u, count); break;
    default: open_run(activation, saved, a, u, count);
  }
}

INLINE bool is_usual(const nntc_cell *cell) { return cell->gate == NNTC_SIGMOID && cell->hidden == NNTC_TANH; }

INLINE void lstm_remember(nntc_activation gate, nntc_activation hidden, int64_t units, const float *saved, float *h,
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
  open_gates(cell->gate, saved, a, u, 2 * units);
  open_gates(cell->hidden, saved + 2 * units, a + 2 * units, u + 2 * units, units);
  open_gates(cell->gate, saved + 3 * units, a + 3 * units, u + 3 * units, units);
  if (is_usual(cell)) {
    lstm_remember(NNTC_SIGMOID, NNTC_TANH, units, saved, h, c);
  } else {
    lstm_remember(cell->gate, cell->hidden, units, saved, h, c);
  }
}

INLINE void lstm_go_back(nntc_activation gate, nntc_activation hidden, int64_t units, float *da, const float *saved,
                         const float *old_c, const float *c, const float *dh, float *dc) {
  for (int64_t i = 0; i < units; i += LANES) {
    const int64_t left = units - i;
    const vfloat input = vload_n(saved + i, left), forget = vload_n(saved + units + i, left);
    const vfloat candidate = vload_n(saved + 2 * units + i, left), output = vload_n(saved + 3 * units + i, left);
    const vfloat shown = saved_form(hidden, vload_n(c + i, left)), of_h = vload_n(dh + i, left);
    const vfloat of_c = vfma(of_h * saved_value(gate, output), gate_derivative(hidden, shown), vload_n(dc + i, left));
    vstore_n(da + i, of_c * saved_value(hidden, candidate) * gate_derivative(gate, input), left);
    vstore_n(da + units + i, of_c * vload_n(old_c + i, left) * gate_derivative(gate, forget), left);
    vstore_n(da + 2 * units + i, of_c * saved_value(gate, input) * gate_derivative(hidden, candidate), left);
    vstore_n(da + 3 * units + i, of_h * saved_value(hidden, shown) * gate_derivative(gate, output), left);
    vstore_n(dc + i, of_c * saved_value(gate, forget), left);
  }
}

static void lstm_step_gradient(const nntc_cell *cell, float *da, const float *saved, const float *old_c, const float *c,
                               const float *dh, float *dc) {
  if (is_usual(cell)) {
    lstm_go_back(NNTC_SIGMOID, NNTC_TANH, cell->units, da, saved, old_c, c, dh, dc);
  } else {
    lstm_go_back(cell->gate, cell->hidden, cell->units, da, saved, old_c, c, dh, dc);
  }
}

static void gru_reset(const nntc_cell *cell, float *saved, const float *a, const float *u, float *product,
                      const float *operand) {
  open_gates(cell->gate, saved, a, u, 2 * cell->units);
  for (int64_t i = 0; i < cell->units; i += LANES) {
    const int64_t left = cell->units - i;
    vstore_n(product + i, saved_value(cell->gate, vload_n(saved + i, left)) * vload_n(operand + i, left), left);
  }
}

static void gru_reset_gradient(const nntc_cell *cell, float *da, const float *saved, const float *d_product,
                               float *d_operand, const float *operand) {
  for (int64_t i = 0; i < cell->units; i += LANES) {
    const int64_t left = cell->units - i;
    const vfloat reset = vload_n(saved + i, left), of_product = vload_n(d_product + i, left);
    vstore_n(da + i, of_product * vload_n(operand + i, left) * gate_derivative(cell->gate, reset), left);
    vstore_n(d_operand + i, of_product * saved_value(cell->gate, reset), left);
  }
}

static void gru_blend(const nntc_cell *cell, float *saved, const float *a, const float *u, float *h) {
  const int64_t units = cell->units;
  open_gates(cell->hidden, saved + 2 * units, a + 2 * units, u + 2 * units, units);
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
    const vfloat of_h = vload_n(dh + i, left), kept = of_h * saved_value(cell->gate, keep);
    const vfloat change = vload_n(old_h + i, left) - saved_value(cell->hidden, candidate);
    vstore_n(da + units + i, of_h * change * gate_derivative(cell->gate, keep), left);
    vstore_n(da + 2 * units + i, (of_h - kept) * gate_derivative(cell->hidden, candidate), left);
    vstore_n(dh + i, kept, left);
  }
}

#endif
