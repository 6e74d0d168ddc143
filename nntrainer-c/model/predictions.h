/* A model's answers for the samples of a dataset: shown to the application one by one, or written to files. */
#ifndef NNTC_MODEL_PREDICTIONS_H
#define NNTC_MODEL_PREDICTIONS_H

#include "nntrainer-c/model/model.h"

typedef struct {
  nntc_prediction_fn on_row; /* May be null. */
  void *user_data;
} nntc_prediction_callback;

/* The first of the largest; a lone value stands for two classes. */
int64_t nntc_argmax_class(const float *row, int64_t width);

/* The class of one row of the labels, which are probabilities or class indices. It is -1 for one that is left out. */
int64_t nntc_class_of_label(const nntc_tensor *labels, int64_t row, int64_t width);

/* Of a program that has just run on the dataset's samples from `first` on. The labels may be null. */
void nntc_report_predictions(nntc_prediction_callback callback, const nntc_compiled_model *model,
                             const nntc_program *program, const nntc_dataset *dataset, int64_t first,
                             const nntc_tensor *labels);

/* Streams from files of samples to one .npy file for each output, unless there are no such paths. */
nntc_status nntc_predict_files(nntc_compiled_model *model, const char *const *input_paths,
                               const char *const *output_paths, nntc_prediction_callback callback);

#endif
