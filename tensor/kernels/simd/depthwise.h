/* Depthwise convolution and narrow groups; see kernels/depthwise_job.h. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_DEPTHWISE_H
#define NNTC_TENSOR_KERNELS_SIMD_DEPTHWISE_H

#include "tensor/kernels/simd/columns.h"

enum { TILE_PIXELS = NNTC_DEPTHWISE_TILE, LONGEST_RUN = 5, CHANNELS_AT_ONCE = 64 };

/* How each lane of the targets gets the source channel that it reads. */
typedef enum {
  READS_OWN_LANE,
  READS_OWN_LANE_NORMALIZED,
  READS_STAGE, /* It reads its own lane there, and the targets rotate within their groups, past each source channel. */
  READS_ONE_CHANNEL,
  READS_PERMUTED,
  READS_PERMUTED_PART, /* The pixel ends within the vector. */
} lane_source;

/* One vector of target channels. */
typedef struct {
  int64_t source, target, count;
  float *weights;
  const float *stage;
  vint group_starts;  /* For each lane, the lane of its group's first source channel. */
  vint next_lanes;    /* For each lane, the next one of its group, or the first after the last. */
  column_terms terms; /* Those of the prologue, like the ceiling of its ReLU. */
  vfloat ceiling;
} channel_vector;

/* Clang has no operator for this, and on Arm that of GCC goes through memory. An index past the last lane gives any
 * value. */
INLINE vfloat vpermute(vfloat v, vint lanes) {
#if defined(NNTC_ISA_NEON) && defined(__aarch64__)
  return (vfloat)vqtbl1q_u8((uint8x16_t)v, (uint8x16_t)((vuint)lanes * 0x04040404U + 0x03020100U));
#elif !defined(__clang__)
  return __builtin_shuffle(v, lanes);
#elif defined(NNTC_ISA_AVX512) && defined(__AVX512F__)
  return _mm512_permutexvar_ps((__m512i)lanes, v);
#elif defined(NNTC_ISA_AVX2)
  return _mm256_permutevar8x32_ps(v, (__m256i)lanes);
#else
  vfloat result = v;
  for (int lane = 0; lane < LANES; lane++) result[lane] = v[lanes[lane] & (LANES - 1)];
  return result;
#endif
}

INLINE bool reads_own_lane(lane_source how) { return how == READS_OWN_LANE || how == READS_OWN_LANE_NORMALIZED; }

INLINE vfloat normalized(const channel_vector *v, vfloat x) {
  return vrelu(vmin(v->ceiling, apply_terms(&v->terms, x)));
}

INLINE void stage_pixels(const nntc_depthwise_job *job, float *stage, int64_t channel, int64_t left, int bundles) {
  const int64_t width = job->bundle_groups * job->depth, bundle_step = job->source_count * LANES;
  const nntc_normalization *prologue = job->prologue;
  const bounds limits = bounds_of(prologue);
  column_terms terms[NNTC_STAGED_BUNDLES] = {0};
  UNROLL for (int i = 0; i < bundles; i++) {
    if (prologue) terms[i] = load_terms(prologue, channel + i * width, left);
  }
  for (const float *const *pixel = job->sources, *const *end = pixel + job->source_count; pixel < end;
       pixel++, stage += LANES) {
    const float *from = *pixel + channel;
    UNROLL for (int i = 0; i < bundles; i++) {
      const vfloat x = vload_n(from + i * width, left);
      vstore(stage + i * bundle_step, prologue ? bounded(&limits, apply_terms(&terms[i], x)) : x);
    }
  }
}

/* Gathers the bundles from the one that starts at that channel on. */
__attribute__((noinline)) static void stage_bundles(const nntc_depthwise_job *job, int64_t channel) {
  const int64_t width = job->bundle_groups * job->depth;
  if (channel + (NNTC_STAGED_BUNDLES - 1) * width + LANES <= job->source_channels) {
    stage_pixels(job, job->stage, channel, LANES, NNTC_STAGED_BUNDLES);
    return;
  }
  for (int64_t i = 0; i < NNTC_STAGED_BUNDLES && channel < job->source_channels; i++, channel += width) {
    stage_pixels(job, job->stage + i * job->source_count * LANES, channel, job->source_channels - channel, 1);
  }
}

/* GCC would load a staged vector again for each multiply-add that takes it. */
INLINE vfloat in_register(vfloat v) {
#if defined(NNTC_ISA_AVX2) || (defined(NNTC_ISA_AVX512) && defined(__AVX512F__))
  __asm__("" : "+v"(v));
#endif
  return v;
}

INLINE vfloat read_source(const nntc_depthwise_job *job, const channel_vector *v, lane_source how, const float *at,
                          vint lanes) {
  if (how == READS_OWN_LANE) return vload(at);
  if (how == READS_OWN_LANE_NORMALIZED) return normalized(v, vload(at));
  if (how == READS_ONE_CHANNEL) return vsplat(*at);
  if (how == READS_PERMUTED) return vpermute(vload(at), lanes);
  const vfloat part = vload_part(at, job->source_channels - v->source);
  return job->prologue ? normalized(v, part) : vpermute(part, lanes);
}

/* Adds a run's products to the tile's targets or, for the filter's gradient, to the run's weights. */
INLINE void multiply_taps(const nntc_depthwise_job *job, const channel_vector *v, const float *const *pixels,
                          float *weights, vfloat *targets, bool for_filter, lane_source how, int taps) {
  const float *staged = how == READS_STAGE ? v->stage + (pixels - job->sources) * LANES : NULL;
  const int64_t depth = reads_own_lane(how) || how == READS_STAGE ? 1 : job->depth, tap_step = job->tap_step;
  const int64_t source = v->source;
  vint lanes = v->group_starts;
  /* Without this, GCC hoists the loads that runs of all lengths share above the choice among them, and spills those. */
  if (how == READS_STAGE) {
    __asm__ volatile("" : "+r"(staged), "+r"(weights));
  } else {
    __asm__ volatile("" : "+r"(pixels), "+r"(weights));
  }
  for (int64_t channel = 0; channel < depth; channel++, weights += LANES, lanes += 1) {
    const int64_t at = source + (how == READS_ONE_CHANNEL ? channel : 0);
    vfloat w[LONGEST_RUN];
    UNROLL for (int tap = 0; tap < taps; tap++) w[tap] = for_filter ? VZERO : vload(weights + tap * tap_step);
    UNROLL_FULLY for (int i = 0; i < TILE_PIXELS + taps - 1; i++) {
      const vfloat x = how == READS_STAGE ? in_register(vload(staged + (ptrdiff_t)i * LANES))
                                          : read_source(job, v, how, pixels[i] + at, lanes);
      UNROLL for (int tap = 0; tap < taps; tap++) {
        if (i < tap || i - tap >= TILE_PIXELS) continue;
        if (for_filter) {
          w[tap] = vfma(x, targets[i - tap], w[tap]);
        } else {
          targets[i - tap] = vfma(x, w[tap], targets[i - tap]);
        }
      }
    }
    UNROLL for (int tap = 0; tap < for_filter * taps; tap++) {
      vstore(weights + tap * tap_step, vload(weights + tap * tap_step) + w[tap]);
    }
  }
}

INLINE void multiply_runs(const nntc_depthwise_job *job, const channel_vector *v, int64_t tile, int64_t turn,
                          vfloat *targets, bool for_filter, lane_source how) {
  const float *const *start = job->sources + job->tile_starts[tile];
  for (const nntc_tap_run *run = job->runs, *end = run + job->run_count; run < end; run++) {
    const float *const *pixels = start + run->source;
    float *weights = v->weights + run->weight + turn * LANES;
    if (how == READS_PERMUTED_PART) {
      for (int tap = 0; tap < run->taps; tap++) {
        multiply_taps(job, v, pixels + tap, weights + tap * job->tap_step, targets, for_filter, how, 1);
      }
    } else if (run->taps == 3) {
      multiply_taps(job, v, pixels, weights, targets, for_filter, how, 3);
    } else if (run->taps == 2) {
      multiply_taps(job, v, pixels, weights, targets, for_filter, how, 2);
    } else if (run->taps == 1 || (how != READS_OWN_LANE && how != READS_STAGE)) {
      multiply_taps(job, v, pixels, weights, targets, for_filter, how, 1);
    } else {
      multiply_taps(job, v, pixels, weights, targets, for_filter, how, LONGEST_RUN);
    }
  }
}

/* Out of line, to keep the tiles small. */
__attribute__((noinline)) static void move_partial_targets(vfloat *values, float *const *pixels, int64_t channel,
                                                           int64_t count, bool loads) {
  for (int i = 0; i < TILE_PIXELS; i++) {
    if (loads) {
      values[i] = vload_part(pixels[i] + channel, count & (LANES - 1));
    } else {
      vstore_part(pixels[i] + channel, values[i], count & (LANES - 1));
    }
  }
}

INLINE void finish_targets(const nntc_epilogue *by, vfloat *targets, int64_t channel, int64_t count) {
  if (by->mean) {
    const vfloat mean = vload_n(by->mean + channel, count), scale = vload_n(by->scale + channel, count);
    const vfloat shift = vload_n(by->shift + channel, count);
    UNROLL for (int i = 0; i < TILE_PIXELS; i++) targets[i] = vfma(targets[i] - mean, scale, shift);
  }
  UNROLL for (int i = 0; i < TILE_PIXELS; i++) targets[i] = vmax(vsplat(by->low), vmin(vsplat(by->high), targets[i]));
}

INLINE void depthwise_vector(const nntc_depthwise_job *job, const channel_vector *v, int64_t tile, bool for_filter,
                             lane_source how) {
  float *const *pixels = job->targets + tile * TILE_PIXELS;
  const int64_t target = v->target;
  const bool is_whole = reads_own_lane(how) || v->count == LANES;
  vfloat targets[TILE_PIXELS], copies[TILE_PIXELS]; /* The copies let the targets stay in registers. */
  if (!for_filter) {
    const vfloat bias = job->bias ? vload_n(job->bias + target, is_whole ? LANES : v->count) : VZERO;
    UNROLL for (int i = 0; i < TILE_PIXELS; i++) targets[i] = bias;
  } else if (is_whole) {
    UNROLL for (int i = 0; i < TILE_PIXELS; i++) targets[i] = vload(pixels[i] + target);
  } else {
    move_partial_targets(copies, pixels, target, v->count, true);
    UNROLL for (int i = 0; i < TILE_PIXELS; i++) targets[i] = copies[i];
  }
  for (int64_t turn = 0; how == READS_STAGE && turn < job->depth; turn++) {
    multiply_runs(job, v, tile, turn, targets, for_filter, how);
    UNROLL for (int i = 0; i < TILE_PIXELS; i++) targets[i] = vpermute(targets[i], v->next_lanes);
  }
  if (how != READS_STAGE) multiply_runs(job, v, tile, 0, targets, for_filter, how);
  if (for_filter) return;
  if (job->relu) {
    UNROLL for (int i = 0; i < TILE_PIXELS; i++) targets[i] = vrelu(targets[i]);
  }
  if (job->epilogue) finish_targets(job->epilogue, targets, target, is_whole ? LANES : v->count);
  if (is_whole) {
    UNROLL for (int i = 0; i < TILE_PIXELS; i++) vstore(pixels[i] + target, targets[i]);
    return;
  }
  UNROLL for (int i = 0; i < TILE_PIXELS; i++) copies[i] = targets[i];
  move_partial_targets(copies, pixels, target, v->count, false);
}

/* The floats that a stream has to prefetch so far, and those that it has. */
typedef struct {
  int64_t due, done;
} stream_place;

INLINE void prefetch_streams(const nntc_depthwise_job *job, stream_place *places) {
  enum { BURST = 4 * NNTC_FLOATS_PER_LINE };
  UNROLL for (int i = 0; i < 2; i++) {
    for (places[i].due += job->ahead[i].floats_each; places[i].done < places[i].due; places[i].done += BURST) {
      UNROLL for (int at = 0; at < BURST; at += NNTC_FLOATS_PER_LINE) prefetch(job->ahead[i].data, places[i].done + at);
    }
  }
}

INLINE void load_prologue(const nntc_normalization *by, channel_vector *v, int64_t count) {
  v->terms = load_terms(by, v->source, count);
  v->ceiling = vsplat(by->ceiling != 0 ? by->ceiling : __builtin_inff());
}

/* The vectors of a cache line share out the tile's pixels. */
INLINE void claim_targets(const nntc_depthwise_job *job, int64_t tile, int64_t channel) {
  enum { PIXELS_EACH = TILE_PIXELS * LANES / NNTC_FLOATS_PER_LINE };
  float *const *pixels = job->targets + tile * TILE_PIXELS + channel / LANES * PIXELS_EACH % TILE_PIXELS;
  UNROLL for (int i = 0; i < PIXELS_EACH; i++) prefetch_for_writing(pixels[i], channel);
}

/* A few cache lines of channels pass all the tiles in turn, so that the rows which tiles share stay in the first-level
 * cache. Groups have more weights to keep there, so they go a vector at a time. */
INLINE void depthwise_block(const nntc_depthwise_job *shared, bool for_filter) {
  const nntc_depthwise_job copy = *shared, *job = &copy;
  const int64_t own_lanes = job->depth * job->group_targets == 1 ? job->target_channels / LANES * LANES : 0;
  stream_place places[2] = {0};
  for (int64_t first = 0; first < own_lanes; first += CHANNELS_AT_ONCE) {
    const int64_t end = nntc_min(first + CHANNELS_AT_ONCE, own_lanes);
    for (int64_t tile = 0; tile < job->tiles; tile++) {
      channel_vector v = {first, first, .weights = job->weights + first / LANES * job->vector_step};
      for (; v.target < end; v.source = v.target += LANES, v.weights += job->vector_step) {
        prefetch_streams(job, places);
        if (!for_filter && job->claims_targets) claim_targets(job, nntc_min(tile + 1, job->tiles - 1), v.target);
        if (job->prologue) {
          load_prologue(job->prologue, &v, LANES);
          depthwise_vector(job, &v, tile, for_filter, READS_OWN_LANE_NORMALIZED);
        } else {
          depthwise_vector(job, &v, tile, for_filter, READS_OWN_LANE);
        }
      }
    }
  }
  if (own_lanes == job->target_channels) return;

  channel_vector v = {own_lanes, own_lanes, .weights = job->weights + own_lanes / LANES * job->vector_step};
  v.group_starts = vlane_numbers() / (int32_t)job->group_targets * (int32_t)job->depth;
  v.next_lanes = v.group_starts + (vlane_numbers() + 1) % (int32_t)job->group_targets;
  for (int64_t bundle = 0; v.target < job->target_channels; bundle++, v.source += job->bundle_groups * job->depth) {
    const int64_t end = nntc_min(v.target + job->bundle_groups * job->group_targets, job->target_channels);
    if (nntc_depthwise_rotates(job)) {
      if (bundle % NNTC_STAGED_BUNDLES == 0) stage_bundles(shared, v.source);
      v.stage = job->stage + bundle % NNTC_STAGED_BUNDLES * job->source_count * LANES;
    }
    for (; v.target < end; v.target += v.count, v.weights += job->vector_step) {
      v.count = nntc_min(end - v.target, LANES);
      if (job->prologue) load_prologue(job->prologue, &v, v.count);
      for (int64_t tile = 0; tile < job->tiles; tile++) {
        prefetch_streams(job, places);
        if (job->bundle_groups == 1) {
          depthwise_vector(job, &v, tile, for_filter, READS_ONE_CHANNEL);
        } else if (nntc_depthwise_rotates(job)) {
          depthwise_vector(job, &v, tile, for_filter, READS_STAGE);
        } else if (v.source + LANES <= job->source_channels) {
          depthwise_vector(job, &v, tile, for_filter, READS_PERMUTED);
        } else {
          depthwise_vector(job, &v, tile, for_filter, READS_PERMUTED_PART);
        }
      }
    }
  }
}

static void depthwise(const nntc_depthwise_job *job) { depthwise_block(job, false); }
static void depthwise_filter_gradient(const nntc_depthwise_job *job) { depthwise_block(job, true); }

#endif
