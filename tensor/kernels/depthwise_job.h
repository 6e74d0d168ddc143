/* The operands of the kernels for depthwise convolution and narrow groups. They reach pixels through an indirection
 * buffer, in which padding points at zeros, so they meet no borders, strides or dilations. */
#ifndef NNTC_TENSOR_KERNELS_DEPTHWISE_JOB_H
#define NNTC_TENSOR_KERNELS_DEPTHWISE_JOB_H

#include "base/sizes.h"

enum { NNTC_DEPTHWISE_TILE = 8 }; /* This many neighbouring pixels are computed together. */
enum { NNTC_STAGED_BUNDLES = 2 }; /* This many bundles are staged together. */

/* 1, 2 or 3 taps that read neighbouring entries of the indirection buffer, and so share their loads. There may be 5
 * where bundles rotate, and for depthwise convolution without a prologue. */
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
  int64_t source_count;
  /* Bundles that rotate read each source so often that they first gather a vector of each here, since in the image a
   * block's pixels contend for a few sets of the cache. */
  float *stage;
  float *const *targets;      /* For each pixel of each tile. */
  const int32_t *tile_starts; /* Indices into the sources. */
  int64_t tiles;
  const nntc_tap_run *runs;
  int64_t run_count;

  float *weights;
  int64_t tap_step, vector_step; /* The floats of weights from tap to tap of a run, and from vector to vector. */
  const float *bias;             /* May be null. */
  bool relu;
  const struct nntc_normalization *prologue; /* If set, the sources pass it and a ReLU. Groups must rotate. */
  const struct nntc_epilogue *epilogue;      /* It has no residual. May be null. */
  nntc_prefetch_stream ahead[2];
  bool claims_targets; /* Each tile prefetches the next one's targets for writing, in place of the second stream. */
} nntc_depthwise_job;

/* Returns whether bundles permute their targets instead of their sources, which takes far fewer permutations. Weight
 * vector i of a tap then leads from each source channel to the i-th target after it in its group, counting round. Else
 * it leads from the group's source channel i to each target. */
static inline bool nntc_depthwise_rotates(const nntc_depthwise_job *job) {
  return job->depth == job->group_targets && job->depth > 1 && job->bundle_groups > 1;
}

#endif
