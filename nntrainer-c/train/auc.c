#include "nntrainer-c/train/auc.h"

#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"

/* The totals are shared by all curves of an evaluation. */
enum { TOTAL_SCORES = 65536, MIN_SCORES = 512, TOTAL_EDGES = 8192, MIN_EDGES = 128, MAX_EDGES = 1024 };

/* Scores that fit the buffer need no histogram. */
static nntc_auc choose_sizes(int64_t curves, int64_t scores) {
  const int64_t capacity = nntc_max(TOTAL_SCORES / curves, MIN_SCORES);
  if (scores && scores <= capacity) return (nntc_auc){.capacity = scores};
  return (nntc_auc){.capacity = capacity, .edge_count = nntc_clamp(TOTAL_EDGES / curves, MIN_EDGES, MAX_EDGES)};
}

static size_t bin_count(const nntc_auc *auc) { return 2 * (size_t)auc->edge_count + 1; }

/* The result is a multiple of 8, so that curves can lie back to back. */
size_t nntc_auc_bytes(int64_t curves, int64_t scores) {
  const nntc_auc auc = choose_sizes(curves, scores);
  return bin_count(&auc) * sizeof *auc.bins +
         (size_t)nntc_ceil_div(auc.capacity + auc.edge_count, 2) * 2 * sizeof(float);
}

nntc_auc nntc_auc_start(int64_t curves, int64_t scores, void *memory) {
  nntc_auc auc = choose_sizes(curves, scores);
  auc.bins = memory;
  auc.edges = (float *)(auc.bins + bin_count(&auc));
  auc.scores = auc.edges + auc.edge_count;
  return auc;
}

static int compare_scores(const void *left, const void *right) {
  const float a = *(const float *)left, b = *(const float *)right;
  return (a > b) - (a < b);
}

static float *negatives_of(const nntc_auc *auc) { return auc->scores + auc->capacity - auc->negatives; }

static void sort_buffer(const nntc_auc *auc) {
  qsort(auc->scores, (size_t)auc->positives, sizeof(float), compare_scores);
  qsort(negatives_of(auc), (size_t)auc->negatives, sizeof(float), compare_scores);
}

static void add_to_bin(const nntc_auc *auc, float score, bool is_positive) {
  int64_t low = 0, high = auc->edge_count;
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (auc->edges[middle] < score) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  auc->bins[2 * low + (low < auc->edge_count && auc->edges[low] == score)][is_positive]++;
}

static void take_quantiles(float *quantiles, int64_t count, const float *sorted, int64_t total) {
  for (int64_t i = 0; i < count; i++) quantiles[i] = sorted[(2 * i + 1) * total / (2 * count)];
}

/* The positives and the negatives give half of the edges each, so that a rare class is resolved as finely. */
static void switch_to_histogram(const nntc_auc *auc) {
  const int64_t of_positives = auc->negatives ? nntc_min(auc->positives, auc->edge_count / 2) : auc->edge_count;
  sort_buffer(auc);
  take_quantiles(auc->edges, of_positives, auc->scores, auc->positives);
  take_quantiles(auc->edges + of_positives, auc->edge_count - of_positives, negatives_of(auc), auc->negatives);
  qsort(auc->edges, (size_t)auc->edge_count, sizeof(float), compare_scores);
  for (int64_t i = 0; i < auc->capacity; i++) add_to_bin(auc, auc->scores[i], i < auc->positives);
}

void nntc_auc_add(nntc_auc *auc, float score, bool is_positive) {
  const int64_t count = auc->positives + auc->negatives;
  if (isnan(score) || (count == auc->capacity && !auc->edge_count)) return;
  if (count == auc->capacity) switch_to_histogram(auc);
  if (count >= auc->capacity) {
    add_to_bin(auc, score, is_positive);
  } else {
    auc->scores[is_positive ? auc->positives : auc->capacity - 1 - auc->negatives] = score;
  }
  auc->positives += is_positive;
  auc->negatives += !is_positive;
}

/* Both count the pairs in which the positive scores above the negative. A tie counts half. */
static double count_ordered_pairs(const nntc_auc *auc) {
  const float *negatives = negatives_of(auc);
  double pairs = 0;
  sort_buffer(auc);
  for (int64_t i = 0, below = 0, up_to = 0; i < auc->positives; i++) {
    while (below < auc->negatives && negatives[below] < auc->scores[i]) below++;
    while (up_to < auc->negatives && negatives[up_to] <= auc->scores[i]) up_to++;
    pairs += (double)(below + up_to) / 2;
  }
  return pairs;
}

static double count_binned_pairs(const nntc_auc *auc) {
  double pairs = 0, below = 0;
  for (int64_t i = 0; i <= 2 * auc->edge_count; i++) {
    pairs += (double)auc->bins[i][1] * (below + (double)auc->bins[i][0] / 2);
    below += (double)auc->bins[i][0];
  }
  return pairs;
}

double nntc_auc_finish(nntc_auc *auc) {
  if (!auc->positives || !auc->negatives) return NAN;
  const bool is_binned = auc->positives + auc->negatives > auc->capacity;
  return (is_binned ? count_binned_pairs(auc) : count_ordered_pairs(auc)) / (double)auc->positives /
         (double)auc->negatives;
}
