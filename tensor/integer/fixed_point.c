#include "tensor/integer/fixed_point.h"

#include <math.h>
#include <string.h>

const char *const nntc_code_type_names[] = {[NNTC_FLOAT_CODES] = "fp32",
                                            [NNTC_QINT8_CODES] = "qint8",
                                            [NNTC_UINT8_CODES] = "uint8",
                                            [NNTC_QINT16_CODES] = "qint16",
                                            NULL};

nntc_multiplier nntc_multiplier_from_real(double real) {
  if (real == 0 || isnan(real)) return (nntc_multiplier){0, 0};
  int exponent;
  const int32_t sign = real < 0 ? -1 : 1;
  int64_t mantissa = (int64_t)(frexp(fabs(real) < 0x1p31 ? fabs(real) : 0x1p31, &exponent) * 0x1p31 + 0.5);
  if (mantissa > INT32_MAX) {
    mantissa /= 2;
    exponent++;
  }
  if (exponent < -31) return (nntc_multiplier){0, 0};
  return exponent > 30 ? (nntc_multiplier){sign * INT32_MAX, 30}
                       : (nntc_multiplier){sign * (int32_t)mantissa, exponent};
}

nntc_multiplier nntc_multiplier_from_real_flushed(double real) {
  return nntc_multiplier_from_real(real < 1e-6 ? 0 : real);
}

int32_t nntc_multiplier_apply(nntc_multiplier multiplier, int64_t x) {
  multiplier = (nntc_multiplier){(int32_t)nntc_max(multiplier.mantissa, -INT32_MAX),
                                 (int32_t)nntc_clamp(multiplier.exponent, -31, 30)};
  return (int32_t)nntc_clamp(nntc_multiply_wide(multiplier, x), INT32_MIN, INT32_MAX);
}

static int32_t code_within(float real, float scale, int32_t zero_point, nntc_code_range limits) {
  return (int32_t)fmin(fmax((double)roundf(real / scale) + zero_point, limits.min), limits.max);
}

nntc_code_range nntc_clamped_codes(float scale, int32_t zero_point, nntc_interval clamp, nntc_code_range limits) {
  return (nntc_code_range){code_within(clamp.low, scale, zero_point, limits),
                           code_within(clamp.high, scale, zero_point, limits)};
}

nntc_affine nntc_fit_affine(nntc_interval range, nntc_code_range limits, bool symmetric) {
  const double low = fmin(range.low, 0), high = fmax(range.high, 0);
  if (symmetric) {
    const double steps = (double)nntc_min(limits.max, -(int64_t)limits.min);
    const float scale = fmaxf((float)(fmax(-low, high) / steps), 1e-8f);
    return (nntc_affine){scale, 0, (float)(-steps * scale), (float)(steps * scale)};
  }
  const double steps = (double)limits.max - limits.min, scale = fmax((high - low) / steps, 1e-5);
  const double zero = round(-low / scale);
  return (nntc_affine){(float)scale, (int32_t)(zero + limits.min), (float)(-zero * scale),
                       (float)((steps - zero) * scale)};
}

static nntc_affine fixed_affine(nntc_code_type type, nntc_range_rule rule) {
  if (type == NNTC_QINT16_CODES) return (nntc_affine){rule == NNTC_RANGE_SOFTMAX ? 1.0f / 32767 : 0x1p-15f, 0};
  if (rule == NNTC_RANGE_TANH) return (nntc_affine){0x1p-7f, 0};
  return (nntc_affine){rule == NNTC_RANGE_SOFTMAX && type == NNTC_UINT8_CODES ? 1.0f / 255 : 0x1p-8f, INT8_MIN};
}

nntc_encoding nntc_encoding_for(nntc_code_type type, nntc_range_rule rule, nntc_interval observed,
                                nntc_interval clamp) {
  const bool wide = type == NNTC_QINT16_CODES;
  const nntc_code_range limits = {wide ? INT16_MIN : INT8_MIN, wide ? INT16_MAX : INT8_MAX};
  nntc_affine affine = rule >= NNTC_RANGE_SIGMOID ? fixed_affine(type, rule) : nntc_fit_affine(observed, limits, wide);
  if (rule == NNTC_RANGE_INTEGRAL) affine.scale = affine.scale < 1 ? 1 : roundf(affine.scale);
  return (nntc_encoding){affine.scale, affine.zero_point,
                         nntc_clamped_codes(affine.scale, affine.zero_point, clamp, limits)};
}

/* A NaN gives the lower bound. */
static int64_t round_within(double x, int64_t limit) {
  return !(x > (double)-limit) ? -limit : x < (double)limit ? (int64_t)(x + copysign(0.5, x)) : limit;
}

/* Where the bias is too many steps for the accumulator, its whole output codes go into the offset instead. */
nntc_channel nntc_channel_for(double step, double bias, const nntc_encoding *output, int64_t bias_limit) {
  nntc_channel channel = {.multiplier = nntc_multiplier_from_real(step / output->scale), .offset = output->zero_point};
  if (!channel.multiplier.mantissa || fabs(bias) >= fabs(step) * (double)bias_limit) {
    const int64_t codes = round_within(bias / output->scale, 1 << 27);
    channel.offset += (int32_t)codes;
    bias -= (double)codes * output->scale;
  }
  if (channel.multiplier.mantissa) channel.bias = round_within(bias / step, bias_limit - 1);
  return channel;
}

/* The channels of a color image get a loop of their own, which stores in order. */
void nntc_transpose_codes(void *to, const void *from, size_t bytes, int64_t from_step, int64_t rows, int64_t columns) {
  if (rows == 3 && bytes == 1) {
    const int8_t *x = from;
    for (int8_t *y = to, *end = y + 3 * columns; y < end; y += 3, x++) {
      const int8_t pixel[] = {x[0], x[from_step], x[2 * from_step]};
      memcpy(y, pixel, sizeof pixel);
    }
    return;
  }
  for (int64_t row = 0; row < rows; row++) {
    for (int64_t i = 0; i < columns; i++) {
      nntc_set_code(to, bytes, i * rows + row, nntc_code_at(from, bytes, row * from_step + i));
    }
  }
}
