/* How an activation's codes stand for real values, and the fixed-point steps that all integer kernels share. */
#ifndef NNTC_TENSOR_INTEGER_FIXED_POINT_H
#define NNTC_TENSOR_INTEGER_FIXED_POINT_H

#include "base/sizes.h"
#include "nntc/fixed_point.h"

/* uint8 runs as qint8 does: its codes and zero points are held less 128. */
typedef enum { NNTC_FLOAT_CODES, NNTC_QINT8_CODES, NNTC_UINT8_CODES, NNTC_QINT16_CODES } nntc_code_type;

extern const char *const nntc_code_type_names[];

/* Where an op's output gets its scale and zero point. */
typedef enum NNTC_ONE_BYTE {
  NNTC_RANGE_OBSERVED,
  NNTC_RANGE_INTEGRAL, /* Observed, with the scale rounded to a whole number. */
  NNTC_RANGE_OF_INPUT,
  NNTC_RANGE_SIGMOID,
  NNTC_RANGE_TANH,
  NNTC_RANGE_SOFTMAX,
} nntc_range_rule;

typedef struct {
  float low, high;
} nntc_interval;

typedef struct {
  float scale;
  int32_t zero_point;
  nntc_code_range codes; /* Narrower than the type's where a clamp is fused. */
} nntc_encoding;

nntc_encoding nntc_encoding_for(nntc_code_type type, nntc_range_rule rule, nntc_interval observed, nntc_interval clamp);

/* The public functions, for arguments that are known to be sound. */
nntc_affine nntc_fit_affine(nntc_interval range, nntc_code_range limits, bool symmetric);
nntc_code_range nntc_clamped_codes(float scale, int32_t zero_point, nntc_interval clamp, nntc_code_range limits);

/* nntc_multiplier_apply, but what does not fit 32 bits is only sure to be too large for them. */
static inline int64_t nntc_multiply_wide(nntc_multiplier multiplier, int64_t x) {
  const int64_t m = multiplier.mantissa, shift = 30 - multiplier.exponent, large = INT64_C(1) << 32;
  const int64_t halves = shift >= 31 ? ((x >> 31) * m + ((x & INT32_MAX) * m >> 31)) >> (shift - 31)
                                     : nntc_clamp(x, -large, large) * m >> shift;
  return (halves + 1) >> 1;
}

/* One output channel of a product: code = apply(multiplier, sum + bias) + offset. */
typedef struct {
  int64_t bias;
  nntc_multiplier multiplier;
  int32_t offset;
} nntc_channel;

/* A sum that stays below the first limit leaves room for its bias in 32 bits. */
#define NNTC_NARROW_SUM_LIMIT (INT64_C(1) << 30)
#define NNTC_WIDE_SUM_LIMIT (INT64_C(1) << 60)

/* For real = step * sum + bias. The step may be zero or negative. */
nntc_channel nntc_channel_for(double step, double bias, const nntc_encoding *output, int64_t bias_limit);

/* Codes take 1 or 2 bytes, and are signed. */
static inline int32_t nntc_code_at(const void *codes, size_t bytes, int64_t index) {
  return bytes == 1 ? ((const int8_t *)codes)[index] : ((const int16_t *)codes)[index];
}

static inline void nntc_set_code(void *codes, size_t bytes, int64_t index, int64_t code) {
  if (bytes == 1) {
    ((int8_t *)codes)[index] = (int8_t)code;
  } else {
    ((int16_t *)codes)[index] = (int16_t)code;
  }
}

/* Transposes some columns of a matrix of codes, as a relayout needs. */
void nntc_transpose_codes(void *to, const void *from, size_t bytes, int64_t from_step, int64_t rows, int64_t columns);

#endif
