/* A row of a 3 by 3 depthwise convolution in training; see kernels/conv/fused_depthwise.h. A vector of channels walks
 * along a row in long steps, so each loop prefetches its share of a later row, in the order of that row's memory. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_FUSED_DEPTHWISE_H
#define NNTC_TENSOR_KERNELS_SIMD_FUSED_DEPTHWISE_H

#include "tensor/kernels/conv/fused_depthwise.h"
#include "tensor/kernels/simd/columns.h"

enum { ROW_MARGIN = NNTC_ROW_SIDE - 1, PASS_PIXELS = 56 };

/* An absent normalization changes nothing. */
INLINE column_terms terms_or_identity(const nntc_normalization *by, int64_t channel) {
  return by ? load_terms(by, channel, LANES) : (column_terms){.scale = vsplat(1)};
}

INLINE int64_t ring_floats(const nntc_fused_row *job) { return NNTC_ROW_SLOTS * job->slot_floats; }

/* Returns the first pixel of a slot's row. */
INLINE float *slot_of(const nntc_fused_row *job, int64_t channel, int64_t slot) {
  return job->rings + channel * (ring_floats(job) / LANES) + slot * job->slot_floats + (ptrdiff_t)ROW_MARGIN * LANES;
}

INLINE void stage_inputs(const nntc_fused_row *job, nntc_range channels) {
  const int64_t step = job->channels, width = job->source_width, ahead = job->stride * step * width;
  const bounds limits = bounds_of(job->input_norm);
  for (int64_t row = 0; row < job->new_rows; row++) {
    const float *source = job->source + job->source_at + row * step * width;
    float *to = slot_of(job, channels.begin, (job->first_slot + row) % NNTC_ROW_SIDE);
    for (int64_t channel = channels.begin; channel < channels.end; channel += LANES, to += ring_floats(job)) {
      const column_terms terms = terms_or_identity(job->input_norm, channel);
      for (int64_t at = 0, from = channel; at < width * LANES; at += LANES, from += step) {
        prefetch(source, ahead + channel * width + at);
        vstore(to + at, bounded(&limits, apply_terms(&terms, vload(source + from))));
      }
    }
  }
}

/* Each row of the filter has a sum of its own, which shortens the chain of dependent multiply-adds. */
INLINE vfloat convolve_pixel(const float *const *rows, int64_t at, const vfloat *weights, vfloat bias) {
  vfloat sums[NNTC_ROW_SIDE];
  UNROLL for (int r = 0; r < NNTC_ROW_SIDE; r++, weights += NNTC_ROW_SIDE) {
    sums[r] = r ? vload(rows[r] + at) * weights[0] : vfma(vload(rows[r] + at), weights[0], bias);
    UNROLL for (int64_t t = 1; t < NNTC_ROW_SIDE; t++) sums[r] =
        vfma(vload(rows[r] + at + t * LANES), weights[t], sums[r]);
  }
  return sums[0] + sums[1] + sums[2];
}

/* As in column_moments, a row is measured from the mean so far. */
INLINE void convolve_row(const nntc_fused_row *job, int64_t channel) {
  const int64_t step = job->channels, width = job->target_width, source_step = job->stride * LANES;
  const float *rows[NNTC_ROW_SIDE];
  vfloat weights[NNTC_ROW_TAPS];
  UNROLL for (int r = 0; r < NNTC_ROW_SIDE; r++) rows[r] = slot_of(job, channel, job->slots[r]) - job->before * LANES;
  UNROLL_FULLY for (int64_t i = 0; i < NNTC_ROW_TAPS; i++) weights[i] =
      vload(job->weights + channel * NNTC_ROW_TAPS + i * LANES);
  const vfloat bias = job->bias ? vload(job->bias + channel) : VZERO;
  float *target = job->target, *y = target + channel, *mean = job->sums[0] + channel;
  const vfloat center = job->earlier_pixels ? vload(mean) : convolve_pixel(rows, 0, weights, bias);
  vfloat sum = VZERO, squares = VZERO;
  int64_t ahead = (step + channel) * width;
  for (int64_t at = 0; at < width * source_step; at += source_step, y += step, ahead += LANES) {
    prefetch(target, ahead);
    const vfloat value = convolve_pixel(rows, at, weights, bias), distance = value - center;
    vstore(y, value);
    sum += distance;
    squares = vfma(distance, distance, squares);
  }
  const float per_pixel = 1 / (float)(job->earlier_pixels + width);
  vstore(mean, center + sum * per_pixel);
  add_to_sums(job->sums[1] + channel, vrelu(squares - sum * sum * per_pixel), !job->earlier_pixels, LANES);
}

/* Each pass over a row waits for the one before it. On short rows it therefore takes several vectors of channels. */
INLINE nntc_range channels_from(const nntc_fused_row *job, int64_t first, int64_t vectors) {
  return (nntc_range){first, nntc_min(first + vectors * LANES, job->channels)};
}

INLINE int64_t vectors_at_once(const nntc_fused_row *job) { return nntc_ceil_div(PASS_PIXELS, job->target_width); }

static void fused_depthwise(const nntc_fused_row *shared) {
  const nntc_fused_row copy = *shared, *job = &copy;
  for (int64_t first = 0, vectors = vectors_at_once(job); first < job->channels; first += vectors * LANES) {
    const nntc_range channels = channels_from(job, first, vectors);
    stage_inputs(job, channels);
    for (int64_t channel = first; channel < channels.end; channel += LANES) convolve_row(job, channel);
  }
}

INLINE void stage_gradients(const nntc_fused_row *job, nntc_range channels) {
  const int64_t step = job->channels, width = job->source_width;
  const nntc_normalization_gradient *norm = job->output_norm;
  const bounds limits = bounds_of(norm ? &norm->by : NULL);
  for (int64_t row = 0; row < job->new_rows; row++) {
    const int64_t start = job->source_at + row * step * width;
    const float *dy = job->source + start, *y = norm ? norm->x + start : dy;
    float *to = slot_of(job, channels.begin, (job->first_slot + row) % NNTC_ROW_SIDE);
    for (int64_t channel = channels.begin; channel < channels.end; channel += LANES, to += ring_floats(job)) {
      const gradient_terms terms =
          norm ? load_gradient_terms(norm, channel, LANES) : (gradient_terms){.forward.scale = vsplat(1)};
      for (int64_t at = 0, from = channel; at < width * LANES; at += LANES, from += step) {
        prefetch(dy, (step + channel) * width + at);
        prefetch(y, (step + channel) * width + at);
        vstore(to + at, input_gradient(&terms, &limits, vload(y + from), vload(dy + from)));
      }
    }
  }
}

/* The pixels of a row of x that meet the same taps of the filter, for one vector of channels. All count floats. */
typedef struct {
  int rows, columns, stride;
  int64_t first_tap;                   /* Among the weights or their gradients. */
  int64_t first, step, floats, ahead;  /* Where the pixels are, their length in the stage, and what they prefetch. */
  const float *sources[NNTC_ROW_SIDE]; /* The staged gradients that the first pixel meets. */
} pixel_phase;

INLINE void to_next_vector(const nntc_fused_row *job, pixel_phase *phase) {
  phase->first_tap += (int64_t)NNTC_ROW_TAPS * LANES;
  phase->first += LANES;
  phase->ahead += job->target_width * LANES;
  UNROLL for (int r = 0; r < phase->rows; r++) phase->sources[r] += ring_floats(job);
}

INLINE int64_t tap_at(const pixel_phase *phase, int64_t i) {
  return (i / phase->columns * NNTC_ROW_SIDE + i % phase->columns) * phase->stride * LANES;
}

INLINE vfloat staged_gradient(const pixel_phase *phase, int64_t at, int64_t i) {
  return vload(phase->sources[i / phase->columns] + at - i % phase->columns * LANES);
}

INLINE void propagate_to_input(const nntc_fused_row *job, const pixel_phase *phase) {
  const int taps = phase->rows * phase->columns;
  vfloat weights[NNTC_ROW_TAPS];
  UNROLL_FULLY for (int i = 0; i < taps; i++) weights[i] = vload(job->weights + phase->first_tap + tap_at(phase, i));
  for (int64_t at = 0, pixel = phase->first; at < phase->floats; at += LANES, pixel += phase->step) {
    prefetch(job->target, phase->ahead + at);
    vfloat sums[2] = {0};
    UNROLL_FULLY for (int i = 0; i < taps; i++) {
      const vfloat dy = staged_gradient(phase, at, i);
      sums[i % 2] = i < 2 ? dy * weights[i] : vfma(dy, weights[i], sums[i % 2]);
    }
    vstore(job->target + pixel, taps > 1 ? sums[0] + sums[1] : sums[0]);
  }
}

/* Adds to the filter's gradient, to the normalization's sums, or to both. */
INLINE void add_to_gradients(const nntc_fused_row *job, const pixel_phase *phase, const bounds *limits, int64_t channel,
                             bool of_filter, bool of_norm) {
  const int taps = of_filter ? phase->rows * phase->columns : 0;
  const column_terms terms = terms_or_identity(job->input_norm, channel);
  float *totals = job->weight_gradients + phase->first_tap;
  vfloat gradients[NNTC_ROW_TAPS] = {0}, sum = VZERO, centered_sum = VZERO;
  for (int64_t at = 0, pixel = phase->first; at < phase->floats; at += LANES, pixel += phase->step) {
    if (of_filter) prefetch(job->x, phase->ahead + at);
    const vfloat x = vload(job->x + pixel), value = apply_terms(&terms, x), input = bounded(limits, value);
    UNROLL_FULLY for (int i = 0; i < taps; i++) gradients[i] = vfma(input, staged_gradient(phase, at, i), gradients[i]);
    if (!of_norm) continue;
    const vfloat g = through_bounds(limits, value, vload(job->target + pixel));
    sum += g;
    centered_sum = vfma(g, x - terms.mean, centered_sum);
  }
  UNROLL_FULLY for (int i = 0; i < taps; i++) add_to_sums(totals + tap_at(phase, i), gradients[i], false, LANES);
  if (!of_norm) return;
  add_to_sums(job->sums[0] + channel, sum, false, LANES);
  add_to_sums(job->sums[1] + channel, centered_sum, false, LANES);
}

/* Takes the pixels that meet the filter at that tap, and at every stride-th row and column behind it. A whole filter
 * leaves no registers for the normalization's sums, which then get a pass of their own. */
INLINE void propagate_phase(const nntc_fused_row *job, nntc_range channels, int stride, int first_row,
                            int first_column) {
  const int64_t first = (job->before + first_column) & (stride - 1), begin = channels.begin;
  const bounds limits = bounds_of(job->input_norm);
  pixel_phase start = {.rows = (ROW_MARGIN - first_row) / stride + 1,
                       .columns = (ROW_MARGIN - first_column) / stride + 1,
                       .stride = stride,
                       .first_tap = begin * NNTC_ROW_TAPS + (int64_t)(first_row * NNTC_ROW_SIDE + first_column) * LANES,
                       .first = first * job->channels + begin,
                       .step = stride * job->channels,
                       .floats = nntc_ceil_div(job->target_width - first, stride) * LANES,
                       .ahead = (job->channels + begin + first * LANES / 2) * job->target_width};
  UNROLL for (int r = 0; r < start.rows; r++) {
    start.sources[r] = slot_of(job, begin, job->slots[first_row + r * stride]) + (first + job->before) / stride * LANES;
  }
  pixel_phase phase = start;
  for (int64_t channel = begin; channel < channels.end; channel += LANES, to_next_vector(job, &phase)) {
    propagate_to_input(job, &phase);
  }
  phase = start;
  for (int64_t channel = begin; channel < channels.end; channel += LANES, to_next_vector(job, &phase)) {
    add_to_gradients(job, &phase, &limits, channel, true, stride > 1);
  }
  phase = start;
  for (int64_t channel = begin; stride == 1 && channel < channels.end; channel += LANES, phase.first += LANES) {
    add_to_gradients(job, &phase, &limits, channel, false, true);
  }
}

static void fused_depthwise_gradients(const nntc_fused_row *shared) {
  const nntc_fused_row copy = *shared, *job = &copy;
  for (int64_t first = 0, vectors = vectors_at_once(job); first < job->channels; first += vectors * LANES) {
    const nntc_range channels = channels_from(job, first, vectors);
    stage_gradients(job, channels);
    if (job->stride == 1) {
      propagate_phase(job, channels, 1, 0, 0);
    } else if (job->first_tap == 0) {
      propagate_phase(job, channels, 2, 0, 0);
      propagate_phase(job, channels, 2, 0, 1);
    } else {
      propagate_phase(job, channels, 2, 1, 0);
      propagate_phase(job, channels, 2, 1, 1);
    }
  }
}

#endif
