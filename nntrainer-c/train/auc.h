/* The area under a ROC curve, in bounded memory. It is exact until its buffer of scores is full. The quantiles of those
 * scores then become the edges of a histogram, in which a positive and a negative between the same edges tie. */
#ifndef NNTC_TRAIN_AUC_H
#define NNTC_TRAIN_AUC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
  float *scores; /* The positives are at the front, and the negatives at the back. */
  int64_t capacity, positives, negatives;
  float *edges;
  int64_t edge_count;
  int64_t (*bins)[2]; /* Negatives and positives. The odd bins hold the scores that equal an edge. */
} nntc_auc;

/* Both are for one of `curves` curves. The number of scores is 0 if it is unknown. The memory must be zeroed. */
size_t nntc_auc_bytes(int64_t curves, int64_t scores);
nntc_auc nntc_auc_start(int64_t curves, int64_t scores, void *memory);

void nntc_auc_add(nntc_auc *auc, float score, bool is_positive);

/* Returns NaN unless there have been both positives and negatives. */
double nntc_auc_finish(nntc_auc *auc);

#endif
