/* value = scale * (code - zero point). The range always holds zero, and the zero point is whole, so zero is exact. */
#include <math.h>

#include "tensor/quant/quantizer.h"

static void fit(const nntc_dtype *dtype, float *scale, int32_t *zero_point, const float *values, int64_t count) {
  float low = 0, high = 0;
  for (int64_t i = 0; i < count; i++) {
    low = values[i] < low ? values[i] : low;
    high = values[i] > high ? values[i] : high;
  }
  const double steps = zero_point ? dtype->max_code : (double)nntc_min(dtype->max_code, -dtype->min_code);
  const double step = fmax((zero_point ? (double)high - low : fmaxf(high, -low)) / steps, dtype->smallest_scale);
  *scale = (float)step;
  if (zero_point) *zero_point = (int32_t)round(-low / step);
}

static void quantize(const nntc_dtype *dtype, nntc_run_qparams by, float *codes, const float *values, int64_t count) {
  nntc_default_kernels()->affine_quantize(by, (float)dtype->min_code, (float)dtype->max_code, codes, values, count);
}

static void dequantize(const nntc_dtype *dtype, nntc_run_qparams by, float *values, int64_t count) {
  nntc_default_kernels()->affine_dequantize(by, values, count);
}

const nntc_quantizer nntc_quantizer_affine = {
    .fit = fit, .quantize = quantize, .dequantize = dequantize, .is_affine = true};
