/* Turns the forward pass of a causal language model, for one sample, into a step of generation. */
#ifndef NNTC_PASSES_USE_KV_CACHE_H
#define NNTC_PASSES_USE_KV_CACHE_H

#include "graph/module.h"

typedef enum {
  NNTC_NOT_GENERATING,
  NNTC_PREFILL, /* It only fills the cache, from a chunk of at least two tokens, and has no results. */
  NNTC_DECODE,  /* It takes one token, and its only result is the next token's logits. */
} nntc_generation_stage;

/* Returns the cache's floats per token. For a prefill it fails if any op but causal attention mixes the tokens, or
 * depends on their positions in a way that a later chunk could not continue. */
int64_t nntc_use_kv_cache(const nntc_trace *trace, nntc_generation_stage stage, int thread_count);

#endif
