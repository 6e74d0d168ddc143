/* The samples that a model is calibrated and measured on. They need no labels. */
#ifndef NNTC_TRAIN_CALIBRATION_SAMPLES_H
#define NNTC_TRAIN_CALIBRATION_SAMPLES_H

#include "nntc/integer.h"
#include "nntrainer-c/model/model.h"

typedef struct {
  nntc_compiled_model *model;
  const float *const *inputs;  /* The caller's arrays, or null. */
  const nntc_dataset *dataset; /* Otherwise the model's [train_set], or `unlabeled`. */
  nntc_dataset unlabeled;
  nntc_module module;  /* With the shapes at the length of the samples. */
  nntc_tensor *labels; /* Takes the labels that the dataset reads. */
  int64_t *order;      /* The samples that were drawn, with the outliers last. */
  int64_t count, inliers;
  int64_t trusted;    /* Those that the integer model must get right: all but the corrupt ones, which come last. */
  int64_t affordable; /* How many samples the model can run many times over. */
} nntc_samples;

/* Returns how many samples these options draw at most. */
int64_t nntc_samples_limit(const nntc_integer_options *options);

/* Draws the samples that the options ask for, and finds their outliers. With `adds_extremes`, a draw of the default
 * size also gets the extreme samples among the rest. The length is that of the options' arrays, or 0 for the largest.
 * Close them even after a failure. */
nntc_status nntc_samples_open(nntc_samples *samples, nntc_compiled_model *model, const nntc_integer_options *options,
                              int64_t length, bool adds_extremes, nntc_region *region);

/* The same without a look at the samples, so that it sets only the order and the count. */
nntc_status nntc_samples_draw(nntc_samples *samples, nntc_compiled_model *model, const nntc_integer_options *options,
                              int64_t length, nntc_region *region);
void nntc_samples_close(nntc_samples *samples);

/* Prepares a program for the next batch from that sample on, and fills it, with labels of zero. Samples that vary in
 * length share a batch only with those of the same, so it holds next to no padding. */
nntc_status nntc_samples_stage(const nntc_samples *samples, nntc_phase phase, int64_t first, nntc_program **program);

/* Receives the results of a batch, whose first rows hold that range of the samples. */
typedef void nntc_batch_fn(void *self, const nntc_program *program, nntc_range samples);

/* Runs that range of them, with labels of zero. Repeats fill the last batch, so that it needs no program of its own.
 * The function may be null. */
nntc_status nntc_samples_run(const nntc_samples *samples, nntc_phase phase, nntc_range range, nntc_batch_fn *on_batch,
                             void *self);

int nntc_compare_floats(const void *a, const void *b);

#endif
