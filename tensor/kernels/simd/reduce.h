/* Reductions of a run of floats to a number or two. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_REDUCE_H
#define NNTC_TENSOR_KERNELS_SIMD_REDUCE_H

#include "tensor/kernels/kernels.h"
#include "tensor/kernels/simd/functions.h"

/* Floats are summed over short runs and the runs in double, so that the error does not grow with the count. */
enum { FLOATS_PER_RUN = 1024 };

static double squared_distance(const float *a, const float *b, int64_t count) {
  double total = 0;
  for (int64_t start = 0; start < count; start += FLOATS_PER_RUN) {
    const int64_t end = nntc_min(start + FLOATS_PER_RUN, count);
    vfloat sum = VZERO;
    for (int64_t i = start; i < end; i += LANES) {
      const vfloat difference = vload_n(a + i, end - i) - (b ? vload_n(b + i, end - i) : VZERO);
      sum += difference * difference;
    }
    total += vsum(sum);
  }
  return total;
}

static double sigmoid_cross_entropy(const float *logits, const float *labels, int64_t count) {
  double total = 0;
  for (int64_t start = 0; start < count; start += FLOATS_PER_RUN) {
    const int64_t end = nntc_min(start + FLOATS_PER_RUN, count);
    vfloat sum = VZERO;
    for (int64_t i = start; i < end; i += LANES) {
      const vfloat x = vload_n(logits + i, end - i), linear = vrelu(x) - x * vload_n(labels + i, end - i);
      sum += vkeep(vfirst_lanes(end - i), linear + vlog1p(vexp(-vabs(x))));
    }
    total += vsum(sum);
  }
  return total;
}

static double sum_all(const float *x, int64_t count) {
  double total = 0;
  for (int64_t start = 0; start < count; start += FLOATS_PER_RUN) {
    const int64_t end = nntc_min(start + FLOATS_PER_RUN, count);
    vfloat sum = VZERO;
    for (int64_t i = start; i < end; i += LANES) sum += vload_n(x + i, end - i);
    total += vsum(sum);
  }
  return total;
}

static void tail_sum(const float *x, int64_t count, float threshold, double *number, double *sum) {
  *number = *sum = 0;
  for (int64_t start = 0; start < count; start += FLOATS_PER_RUN) {
    const int64_t end = nntc_min(start + FLOATS_PER_RUN, count);
    vint reaching = {0};
    vfloat magnitudes = VZERO;
    for (int64_t i = start; i < end; i += LANES) {
      const vfloat magnitude = vabs(vload_n(x + i, end - i));
      const vint reaches = (magnitude >= threshold) & vfirst_lanes(end - i);
      reaching -= reaches;
      magnitudes += vkeep(reaches, magnitude);
    }
    *number += vsum(__builtin_convertvector(reaching, vfloat));
    *sum += vsum(magnitudes);
  }
}

static void update_min_max(float *low, float *high, bool each, const float *x, int64_t count) {
  vfloat lowest = vsplat(*low), highest = vsplat(*high);
  for (int64_t i = 0; i < count; i += LANES) {
    const int64_t left = count - i;
    const vfloat value =
        left >= LANES ? vload(x + i) : vselect(vfirst_lanes(left), vload_part(x + i, left), vsplat(x[i]));
    if (each) {
      vstore_n(low + i, vmin_skipping_nan(value, vload_n(low + i, left)), left);
      vstore_n(high + i, vmax_skipping_nan(value, vload_n(high + i, left)), left);
    }
    lowest = vmin_skipping_nan(value, lowest);
    highest = vmax_skipping_nan(value, highest);
  }
  if (each) return;
  *low = -vlargest(-lowest);
  *high = vlargest(highest);
}

static bool all_within(const float *x, int64_t count, float largest) {
  vint within = ~(vint){0};
  for (int64_t i = 0; i < count; i += LANES) within &= vabs(vload_n(x + i, count - i)) <= largest;
  return vsum(vkeep(~within, vsplat(1))) == 0;
}

#endif
