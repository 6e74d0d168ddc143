/* Runs a causal language model over a key-value cache. The cache lies in the arena, behind the buffers of the two
 * programs that use it, so it lasts until the session runs any other. */
#ifndef NNTC_RUNTIME_GENERATION_H
#define NNTC_RUNTIME_GENERATION_H

#include "graph/ops/generation.h"
#include "nntrainer-c/runtime/session.h"

/* Compiles the programs, unless it has them, and makes room in the plan for a cache of that many tokens. */
nntc_status nntc_session_plan_generation(nntc_session *session, int64_t tokens);

/* One sequence of tokens. */
typedef struct {
  nntc_session *session;
  nntc_kv_cache cache;
  int64_t length;
} nntc_cached_sequence;

/* Plans for that many tokens, takes the memory, and starts an empty sequence. */
nntc_status nntc_sequence_begin(nntc_session *session, int64_t tokens, nntc_cached_sequence *sequence);

/* Appends as many of the tokens as one chunk holds, and computes no logits. */
nntc_status nntc_sequence_prefill(nntc_cached_sequence *sequence, const int32_t *ids, int64_t count);

/* Appends a token, and gives the logits of the one that follows. The caller may overwrite them. */
nntc_status nntc_sequence_decode(nntc_cached_sequence *sequence, int32_t id, float **logits);

#endif
