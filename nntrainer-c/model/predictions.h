/* Reports a model's predictions for a dataset, row by row to a callback or into .npy files. */
#ifndef NNTC_MODEL_PREDICTIONS_H
#define NNTC_MODEL_PREDICTIONS_H

#include "nntrainer-c/model/model.h"

typedef struct {
  nntc_prediction_fn on_row; /* May be null. */
  void *user_data;
} nntc_prediction_callback;

/* Returns the argmax of a row, the first in a tie. A single value is thresholded at 0.5. */
int64_t nntc_argmax_class(const float *row, int64_t width);

/* Returns the class of one row of the labels, which are probabilities or class indices. It is -1 for one that is left
 * out. */
int64_t nntc_class_of_label(const nntc_tensor *labels, int64_t row, int64_t width);

/* Passes to the callback each output row of a program that has just run on the dataset's samples from `first` on. The
 * labels may be null. */
nntc_status nntc_report_predictions(nntc_prediction_callback callback, const nntc_compiled_model *model,
                                    const nntc_program *program, const nntc_dataset *dataset, int64_t first,
                                    const nntc_tensor *labels);

/* Streams from files of samples to one .npy file for each output, unless there are no such paths. */
nntc_status nntc_predict_files(nntc_compiled_model *model, const char *const *input_paths,
                               const char *const *output_paths, nntc_prediction_callback callback);

#endif
