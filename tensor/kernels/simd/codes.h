/* Conversions between real values, quantized codes and narrow integers. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_CODES_H
#define NNTC_TENSOR_KERNELS_SIMD_CODES_H

#include "tensor/kernels/kernels.h"
#include "tensor/kernels/simd/vector.h"

/* Plain loops: the compiler knows each instruction set's way to pack and unpack. */
static void narrow(void *restrict to, size_t bytes_each, const float *restrict codes, int64_t count) {
  if (bytes_each == 1) {
    for (int64_t i = 0; i < count; i++) ((uint8_t *)to)[i] = (uint8_t)(int32_t)codes[i];
  } else {
    for (int64_t i = 0; i < count; i++) ((uint16_t *)to)[i] = (uint16_t)(int32_t)codes[i];
  }
}

static void widen(float *restrict codes, const void *restrict from, size_t bytes_each, bool is_signed, int64_t count) {
  const int32_t sign = is_signed ? 1 << (8 * bytes_each - 1) : 0;
  if (bytes_each == 1) {
    for (int64_t i = 0; i < count; i++) codes[i] = (float)((((const uint8_t *)from)[i] ^ sign) - sign);
  } else {
    for (int64_t i = 0; i < count; i++) codes[i] = (float)((((const uint16_t *)from)[i] ^ sign) - sign);
  }
}

typedef struct {
  vfloat scale, zero_point;
} affine_terms;

INLINE affine_terms group_terms(nntc_run_qparams by, int64_t group) {
  return (affine_terms){vsplat(by.scales[group]), vsplat(by.zero_points ? (float)by.zero_points[group] : 0)};
}

INLINE affine_terms own_terms(nntc_run_qparams by, int64_t at, int64_t left) {
  vint zero_points = {0};
  if (by.zero_points && left >= LANES) memcpy(&zero_points, by.zero_points + at, sizeof zero_points);
  for (int64_t lane = 0; by.zero_points && left < LANES && lane < left; lane++) {
    zero_points[lane] = by.zero_points[at + lane];
  }
  return (affine_terms){vload_n(by.scales + at, left), __builtin_convertvector(zero_points, vfloat)};
}

/* Ties go away from zero. Adding a half would be wrong for the float just below one half. */
INLINE vfloat vround(vfloat x) {
  const vfloat nudge = (vfloat)(((vint)x & INT32_MIN) | (vint)vsplat(0x1.fffffep-2f));
  return __builtin_convertvector(__builtin_convertvector(x + nudge, vint), vfloat);
}

/* The limits are whole numbers, so clipping before rounding gives the same codes, and rounding cannot overflow. */
INLINE vfloat affine_codes(affine_terms terms, float low, float high, vfloat x) {
  return vround(vmin(vmax_skipping_nan(x / terms.scale, low - terms.zero_point), high - terms.zero_point)) +
         terms.zero_point;
}

/* Callers work in chunks, a pass at a time. Prefetching the next chunk during this pass keeps the memory busy. */
enum { PREFETCH_BYTES = 4096 };

INLINE void quantize_vector(affine_terms terms, float low, float high, float *codes, const float *x, int64_t left) {
  __builtin_prefetch((const void *)((uintptr_t)x + PREFETCH_BYTES)); /* NOLINT(performance-no-int-to-ptr) */
  vstore_n(codes, affine_codes(terms, low, high, vload_n(x, left)), left);
}

static void affine_quantize(nntc_run_qparams by, float low, float high, float *codes, const float *x, int64_t count) {
  if (by.group_size == 1) {
    for (int64_t i = 0; i < count; i += LANES) {
      quantize_vector(own_terms(by, i, count - i), low, high, codes + i, x + i, count - i);
    }
    return;
  }
  for (int64_t start = 0, group = 0, end; start < count; start = end, group++) {
    const affine_terms terms = group_terms(by, group);
    end = by.group_size ? nntc_min(start + by.group_size, count) : count;
    for (int64_t i = start; i < end; i += LANES) quantize_vector(terms, low, high, codes + i, x + i, end - i);
  }
}

INLINE void dequantize_vector(affine_terms terms, float *values, int64_t left) {
  vstore_n(values, (vload_n(values, left) - terms.zero_point) * terms.scale, left);
}

static void affine_dequantize(nntc_run_qparams by, float *values, int64_t count) {
  if (by.group_size == 1) {
    for (int64_t i = 0; i < count; i += LANES) dequantize_vector(own_terms(by, i, count - i), values + i, count - i);
    return;
  }
  for (int64_t start = 0, group = 0, end; start < count; start = end, group++) {
    const affine_terms terms = group_terms(by, group);
    end = by.group_size ? nntc_min(start + by.group_size, count) : count;
    for (int64_t i = start; i < end; i += LANES) dequantize_vector(terms, values + i, end - i);
  }
}

static void staircase(const float *thresholds, const float *levels, int steps, float *y, const float *x,
                      int64_t count) {
  for (int64_t i = 0; i < count; i += LANES) {
    const vfloat value = vload_n(x + i, count - i);
    vfloat level = vsplat(levels[0]);
    for (int step = 0; step < steps; step++) {
      level = vselect(value >= thresholds[step], vsplat(levels[step + 1]), level);
    }
    vstore_n(y + i, level, count - i);
  }
}

static void signed_sum(const float *scales, int planes, float *values, int64_t count) {
  for (int64_t i = 0; i < count; i += LANES) {
    const vuint lacking = ~(vuint) __builtin_convertvector(vload_n(values + i, count - i), vint);
    vfloat sum = VZERO;
    for (int plane = 0; plane < planes; plane++) {
      sum += (vfloat)((vuint)vsplat(scales[plane]) ^ (lacking >> plane << 31));
    }
    vstore_n(values + i, sum, count - i);
  }
}

#endif
