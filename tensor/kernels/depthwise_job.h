/* The operands of the kernels for depthwise convolution and narrow groups. They reach pixels through an indirection
 * buffer, in which padding points at zeros, so they meet no borders, strides or dilations. */
#ifndef NNTC_TENSOR_KERNELS_DEPTHWISE_JOB_H
#define NNTC_TENSOR_KERNELS_DEPTHWISE_JOB_H

#include "base/sizes.h"

enum { NNTC_DEPTHWISE_TILE = 8 }; /* This many neighbouring pixels are computed together. */

/* 1, 2 or 3 taps that read neighbouring entries of the indirection buffer, and so share their loads. There may be 5
 * where a bundle has several groups of as many sources as targets, and there is no prologue. */
typedef struct {
  int32_t taps;
  int32_t source; /* The entries from a tile's start to the one that its first pixel reads through the first tap. */
  int64_t weight; /* The floats from the start of a vector's weights to those of the first tap. */
} nntc_tap_run;

/* Memory that is read in order later on. So many floats of it are prefetched with each vector of each tile. */
typedef struct {
  const float *data;
  int64_t floats_each;
} nntc_prefetch_stream;

/* The channels fall into bundles of whole groups. A bundle is either one group, or as many as one vector holds on both
 * sides. Each vector of a bundle's targets has its own weights: a vector for each tap and source channel of a group. */
typedef struct {
  int64_t source_channels, target_channels;
  int64_t depth, group_targets; /* The source and target channels of one group. */
  int64_t bundle_groups;

  const float *const *sources;
  float *const *targets;      /* For each pixel of each tile. */
  const int32_t *tile_starts; /* Indices into the sources. */
  int64_t tiles;
  const nntc_tap_run *runs;
  int64_t run_count;

  float *weights;
  int64_t tap_step, vector_step; /* The floats of weights from tap to tap of a run, and from vector to vector. */
  const float *bias;             /* May be null. */
  bool relu;
  const struct nntc_normalization *prologue; /* If set, depthwise sources pass it and a ReLU as they are read. */
  const struct nntc_epilogue *epilogue;      /* It has no residual. May be null. */
  nntc_prefetch_stream ahead[2];
  bool claims_targets; /* Each tile prefetches the next one's targets for writing, in place of the second stream. */
} nntc_depthwise_job;

/* Returns whether the bundle that starts at that channel permutes its targets instead of its sources, which takes far
 * fewer permutations. Weight vector i of a tap then leads from each source channel to the i-th target after it in its
 * group, counting round. In other bundles it leads from the group's source channel i to each target. */
static inline bool nntc_depthwise_rotates(const nntc_depthwise_job *job, int64_t channel, int64_t lanes) {
  return job->depth == job->group_targets && job->depth > 1 && job->bundle_groups > 1 &&
         channel + lanes <= job->source_channels;
}

#endif
