/* The bits of floats, and IEEE binary16. Integer arithmetic and selections need no hardware, and loops over them
 * vectorize. */
#ifndef NNTC_TENSOR_DTYPES_HALF_H
#define NNTC_TENSOR_DTYPES_HALF_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define NNTC_LARGEST_HALF 65504.f

static inline uint32_t nntc_float_bits(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static inline float nntc_bits_float(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/* Selects without a branch, which would keep the loop from vectorizing. */
static inline uint32_t nntc_select_bits(bool condition, uint32_t yes, uint32_t no) {
  return no ^ ((yes ^ no) & -(uint32_t)condition);
}

/* Magnitudes order as their bits do, with NaN on top, and an integer maximum vectorizes. */
static inline float nntc_largest_magnitude(const float *values, int count) {
  int32_t largest = 0;
  for (int i = 0; i < count; i++) {
    const int32_t magnitude = (int32_t)(nntc_float_bits(values[i]) & INT32_MAX);
    largest = magnitude > largest ? magnitude : largest;
  }
  return nntc_bits_float((uint32_t)largest);
}

static inline float nntc_half_value(uint16_t half) {
  const int32_t magnitude = half & 0x7fff;
  const uint32_t normal = ((uint32_t)magnitude << 13) + nntc_select_bits(magnitude >= 0x7c00, 0xe0U << 23, 0x70U << 23);
  const uint32_t subnormal = nntc_float_bits((float)magnitude * 0x1p-24f);
  return nntc_bits_float(nntc_select_bits(magnitude < 0x400, subnormal, normal) | (uint32_t)(half & 0x8000) << 16);
}

/* Rounds to the nearest fp16, with ties to even. */
static inline uint16_t nntc_half_round(float value) {
  const uint32_t bits = nntc_float_bits(value), magnitude = bits & INT32_MAX;
  const uint32_t normal = (magnitude - (0x70U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  /* Next to one half, a float's last place is the unit of a subnormal half, so the addition does the rounding. */
  const uint32_t subnormal = nntc_float_bits(nntc_bits_float(magnitude) + 0.5f) - nntc_float_bits(0.5f);
  const uint32_t finite = nntc_select_bits(magnitude < nntc_float_bits(0x1p-14f), subnormal, normal);
  const uint32_t beyond = nntc_select_bits(magnitude > 0x7f800000, 0x7e00, 0x7c00);
  return (uint16_t)(nntc_select_bits(magnitude < nntc_float_bits(0x1p16f), finite, beyond) | (bits >> 16 & 0x8000));
}

/* Rounds to the nearest bf16, with ties to even. */
static inline uint16_t nntc_bf16_round(float value) {
  const uint32_t bits = nntc_float_bits(value), tie_to_even = bits >> 16 & 1;
  const bool is_nan = (bits & INT32_MAX) > 0x7f800000; /* Rounding could turn it into infinity or zero. */
  return (uint16_t)nntc_select_bits(is_nan, 0x7fc0, (bits + 0x7fff + tie_to_even) >> 16);
}

#endif
