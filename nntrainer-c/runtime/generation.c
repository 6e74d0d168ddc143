#include "nntrainer-c/runtime/generation.h"

#include <inttypes.h>
#include <string.h>

#include "base/machine.h"
#include "nntrainer-c/runtime/budget.h"

/* A long chunk spreads the cost of packing the weights. Shorter ones are for tight budgets. */
enum { LONGEST_CHUNK = 128, SHORTEST_CHUNK = 2 };

static size_t cache_bytes_for(const nntc_program *program, int64_t capacity) {
  const double floats = (double)program->cache_floats * (double)capacity + NNTC_CACHE_SPARE_FLOATS;
  return floats * sizeof(float) < (double)NNTC_MAX_BYTES ? (size_t)floats * sizeof(float) : NNTC_MAX_BYTES;
}

static size_t end_of_buffers(const nntc_program *program) {
  return nntc_align(program->buffers.placement.bytes, NNTC_VECTOR_ALIGNMENT);
}

/* Leaves the program null if none fits beside the cache. */
static nntc_status fit_beside_cache(nntc_session *session, nntc_generation_stage stage, int64_t length,
                                    size_t cache_bytes, nntc_program **program) {
  const size_t room = nntc_session_max_arena(session);
  if (*program && end_of_buffers(*program) + cache_bytes <= room) return NNTC_OK;
  nntc_program_destroy(*program);
  *program = NULL;
  if (cache_bytes + NNTC_VECTOR_ALIGNMENT >= room) return NNTC_OK;
  const size_t max_bytes = room == SIZE_MAX ? room : room - cache_bytes - NNTC_VECTOR_ALIGNMENT;
  return nntc_session_fit_generation(session, stage, length, max_bytes, program);
}

static nntc_status fit_prefill(nntc_session *session, size_t cache_bytes) {
  for (int64_t chunk = nntc_min(LONGEST_CHUNK, session->compiler.module.max_sizes.length); chunk >= SHORTEST_CHUNK;
       chunk /= 4) {
    NNTC_TRY(fit_beside_cache(session, NNTC_PREFILL, chunk, cache_bytes, &session->prefill));
    if (session->prefill) break;
  }
  return NNTC_OK;
}

static size_t cache_offset(const nntc_session *session) {
  return nntc_max_bytes(end_of_buffers(session->prefill), end_of_buffers(session->decode));
}

/* The prefill comes first, since compiling it checks the model, and tells the size of the cache. */
nntc_status nntc_session_plan_generation(nntc_session *session, int64_t tokens) {
  NNTC_TRY(fit_prefill(session, 0));
  if (!session->prefill) return NNTC_FAIL(NNTC_NO_MEMORY, "the budget or block has no room to generate");
  const size_t cache_bytes = cache_bytes_for(session->prefill, nntc_round_up(tokens, NNTC_CACHE_TOKEN_MULTIPLE));
  if (cache_bytes > session->plan.cache_bytes && !nntc_session_store(session)->external.start) {
    NNTC_TRY_IN(nntc_check_spare_memory(cache_bytes), "a key-value cache of %" PRId64 " tokens", tokens);
  }
  NNTC_TRY(fit_prefill(session, cache_bytes));
  NNTC_TRY(fit_beside_cache(session, NNTC_DECODE, 1, cache_bytes, &session->decode));
  if (!session->prefill || !session->decode) {
    return NNTC_FAIL(NNTC_NO_MEMORY,
                     "the budget or block has no room for a key-value cache of %" PRId64
                     " tokens, which takes %zu bytes; generate fewer tokens, or raise memory_budget",
                     tokens, cache_bytes);
  }
  nntc_session_include_in_plan(session, session->prefill, cache_offset(session), cache_bytes);
  nntc_session_include_in_plan(session, session->decode, cache_offset(session), cache_bytes);
  return NNTC_OK;
}

nntc_status nntc_sequence_begin(nntc_session *session, int64_t tokens, nntc_cached_sequence *sequence) {
  NNTC_TRY(nntc_session_start(session));
  NNTC_TRY(nntc_session_plan_generation(session, tokens));
  NNTC_TRY(nntc_session_bind(session, session->prefill));
  NNTC_TRY(nntc_session_bind(session, session->decode));
  float *cache = (float *)(session->arena.data + cache_offset(session));
  *sequence = (nntc_cached_sequence){session, {cache, nntc_round_up(tokens, NNTC_CACHE_TOKEN_MULTIPLE)}};
  return NNTC_OK;
}

static nntc_status run_on_tokens(nntc_cached_sequence *sequence, nntc_program *program, const int32_t *ids,
                                 int64_t count) {
  const nntc_tensor *input = nntc_tensor_of(&program->graph, program->inputs[0]);
  memset(input->data, 0, nntc_tensor_bytes(input));
  if (input->dtype == &nntc_dtype_fp32) {
    for (int64_t i = 0; i < count; i++) nntc_floats(input)[i] = (float)ids[i];
  } else {
    memcpy(input->data, ids, (size_t)count * sizeof *ids);
  }
  sequence->cache.tokens = count;
  NNTC_TRY(nntc_session_run_with_cache(sequence->session, program, &sequence->cache, sequence->length));
  sequence->length += count;
  return NNTC_OK;
}

nntc_status nntc_sequence_prefill(nntc_cached_sequence *sequence, const int32_t *ids, int64_t count) {
  nntc_program *prefill = sequence->session->prefill;
  return run_on_tokens(sequence, prefill, ids, nntc_min(prefill->sizes.length, count));
}

nntc_status nntc_sequence_decode(nntc_cached_sequence *sequence, int32_t id, float **logits) {
  nntc_program *decode = sequence->session->decode;
  NNTC_TRY(run_on_tokens(sequence, decode, &id, 1));
  *logits = nntc_floats(nntc_program_result_tensor(decode, 0));
  return NNTC_OK;
}
