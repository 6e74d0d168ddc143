#include "nntrainer-c/model/sampling.h"

#include <float.h>
#include <math.h>

#include "base/error.h"
#include "base/random.h"

static bool truncates(const nntc_sampler *s) {
  return (s->options->top_k && s->options->top_k < s->vocabulary) || s->options->top_p < 1;
}

nntc_status nntc_sampler_init(nntc_sampler *sampler, const nntc_generation_options *options, int64_t vocabulary,
                              const nntc_kernels *kernels, nntc_region *region) {
  if (!(options->temperature >= 0 && options->temperature <= FLT_MAX)) {
    return NNTC_FAIL(NNTC_BAD_CALL, "the temperature must be 0 or more");
  }
  if (options->top_k < 0) return NNTC_FAIL(NNTC_BAD_CALL, "top_k must be 0 or more");
  if (!(options->top_p > 0 && options->top_p <= 1)) {
    return NNTC_FAIL(NNTC_BAD_CALL, "top_p must be above 0 and at most 1");
  }
  if (!(options->repetition_penalty >= 1e-3 && options->repetition_penalty <= 1e3)) {
    return NNTC_FAIL(NNTC_BAD_CALL, "repetition_penalty must be from 0.001 to 1000");
  }
  *sampler = (nntc_sampler){options, kernels, (int32_t)vocabulary, NNTC_NEW(region, bool, (size_t)vocabulary),
                            nntc_region_allocate_uncleared(region, (size_t)vocabulary, sizeof(int32_t))};
  return sampler->is_repeated && sampler->heap ? NNTC_OK : NNTC_NO_MEMORY;
}

static void penalize_repetition(const nntc_sampler *s, float *logits) {
  const float penalty = (float)s->options->repetition_penalty;
  for (int32_t i = 0; penalty != 1 && i < s->vocabulary; i++) {
    if (s->is_repeated[i]) logits[i] = logits[i] < 0 ? logits[i] * penalty : logits[i] / penalty;
  }
}

static int32_t most_probable(const nntc_sampler *s, const float *logits) {
  float low = logits[0], high = logits[0];
  s->kernels->update_min_max(&low, &high, false, logits, s->vocabulary);
  int32_t token = 0;
  while (token + 1 < s->vocabulary && logits[token] < high) token++;
  return token;
}

static void sift_down(int32_t *heap, int64_t count, int64_t at, const float *probabilities) {
  const int32_t token = heap[at];
  for (int64_t child; (child = 2 * at + 1) < count; at = child) {
    child += child + 1 < count && probabilities[heap[child + 1]] > probabilities[heap[child]];
    if (probabilities[heap[child]] <= probabilities[token]) break;
    heap[at] = heap[child];
  }
  heap[at] = token;
}

/* Sorts the most probable tokens to the heap's end, the best last, and returns where those that stay begin. */
static int32_t keep_most_probable(const nntc_sampler *s, const float *probabilities) {
  const int32_t count = s->vocabulary;
  const bool has_top_k = s->options->top_k && s->options->top_k < count;
  for (int32_t i = count / 2; i--;) sift_down(s->heap, count, i, probabilities);
  double mass = 0;
  int32_t first = count;
  while (first && (has_top_k ? count - first < s->options->top_k : mass < s->options->top_p)) {
    const int32_t best = s->heap[0];
    s->heap[0] = s->heap[--first];
    sift_down(s->heap, first, 0, probabilities);
    s->heap[first] = best;
    mass += probabilities[best];
  }
  if (!has_top_k) return first;
  int32_t nucleus = count;
  for (double left = mass * s->options->top_p; nucleus > first && left > 0;) left -= probabilities[s->heap[--nucleus]];
  return nucleus;
}

/* The largest logit is subtracted first, so that no temperature overflows. */
static int32_t draw_token(nntc_sampler *s, float *logits, int32_t best) {
  const float largest = logits[best], scale = (float)fmin(1 / s->options->temperature, FLT_MAX);
  for (int32_t i = 0; i < s->vocabulary; i++) {
    logits[i] = (logits[i] - largest) * scale;
    s->heap[i] = i;
  }
  const float *probabilities = logits;
  s->kernels->softmax(logits, logits, 1, s->vocabulary);
  const int32_t first = truncates(s) ? keep_most_probable(s, probabilities) : 0;
  double mass = 0;
  for (int32_t i = first; i < s->vocabulary; i++) mass += probabilities[s->heap[i]];
  double left = mass * nntc_random_uniform(s->options->seed, s->draws++);
  for (int32_t i = first; i < s->vocabulary; i++) {
    left -= probabilities[s->heap[i]];
    if (left < 0) return s->heap[i];
  }
  return best;
}

nntc_status nntc_sample_token(nntc_sampler *sampler, float *logits, int32_t *token) {
  penalize_repetition(sampler, logits);
  if (!sampler->kernels->all_within(logits, sampler->vocabulary, FLT_MAX / 2)) {
    return NNTC_FAIL(NNTC_NOT_FINITE, "the model's logits are NaN or infinite");
  }
  *token = most_probable(sampler, logits);
  if (sampler->options->temperature > 0) *token = draw_token(sampler, logits, *token);
  sampler->is_repeated[*token] = true;
  return NNTC_OK;
}
