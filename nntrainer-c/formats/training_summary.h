/* What a weight file records of its training, so that a save can tell whether it would replace better work. */
#ifndef NNTC_FORMATS_TRAINING_SUMMARY_H
#define NNTC_FORMATS_TRAINING_SUMMARY_H

#include "nntrainer-c/formats/safetensors.h"

#define NNTC_SUMMARY_KEY "nntc.training"

typedef struct {
  int64_t samples; /* 0 if it was not measured. */
  int64_t data;    /* A checksum of the dataset, or 0 for a generator. */
  double loss, accuracy;
} nntc_score;

typedef struct {
  int64_t steps;         /* The total over all runs. */
  int64_t model;         /* A checksum of the layers. It is 0 until the weights are saved or loaded, as is the next. */
  double largest_weight; /* By magnitude. */
  nntc_score training, validation;
  bool is_rounded;      /* Some weights have been held in less than fp32, so the scores may be better than they are. */
  bool is_in_place;     /* The file took the place of the one that its weights were trained from. */
  double recent_loss;   /* Of the last batches, or 0. Files record neither it nor the next. */
  bool is_from_dataset; /* A run over a dataset has saved these weights, so recent_loss compares within that run. */
} nntc_training_summary;

static inline bool nntc_scores_compare(const nntc_score *a, const nntc_score *b) {
  return a->samples && a->samples == b->samples && a->data == b->data;
}

/* Returns the summary as text, or null when out of memory. */
const char *nntc_summary_format(const nntc_training_summary *summary, nntc_region *region);

/* Returns whether the file has a valid one. If not, the summary is zeros. */
bool nntc_summary_read(const nntc_weight_file *file, nntc_training_summary *summary);

#endif
