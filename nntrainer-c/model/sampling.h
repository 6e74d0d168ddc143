/* Chooses the next token from its logits, in the order of transformers: the repetition penalty, the temperature, top-k
 * and then top-p. */
#ifndef NNTC_MODEL_SAMPLING_H
#define NNTC_MODEL_SAMPLING_H

#include "base/region.h"
#include "nntc/generate.h"
#include "tensor/kernels/kernels.h"

typedef struct {
  const nntc_generation_options *options;
  const nntc_kernels *kernels;
  int32_t vocabulary;
  bool *is_repeated; /* By token. The caller marks those of the prompt. */
  int32_t *heap;
  uint64_t draws;
} nntc_sampler;

/* Checks the options that sampling uses. The sampler refers to them and to the region. */
nntc_status nntc_sampler_init(nntc_sampler *sampler, const nntc_generation_options *options, int64_t vocabulary,
                              const nntc_kernels *kernels, nntc_region *region);

/* It overwrites the logits, and fails unless all are finite. */
nntc_status nntc_sample_token(nntc_sampler *sampler, float *logits, int32_t *token);

#endif
