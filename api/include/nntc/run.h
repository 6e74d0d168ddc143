/* Training, evaluating and predicting with a compiled model.
 * The model owns the structs that it hands out, and later releases may add fields at their ends. */
#ifndef NNTC_RUN_H
#define NNTC_RUN_H

#include <stdbool.h>
#include <stdint.h>

#include "nntc/model.h"
#include "nntc/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum nntc_split { NNTC_TRAIN_SET = 0, NNTC_VALID_SET = 1, NNTC_TEST_SET = 2 } nntc_split;

/* nntc_run_info embeds this struct, so it never grows. nntc_model_metric gives the other metrics. */
typedef struct nntc_metrics {
  int64_t samples;
  double loss;       /* The mean over the samples; for logits, over the class indices that are not -100. */
  double accuracy;   /* From 0 to 1, if has_accuracy. */
  bool has_accuracy; /* True for classifiers. */
} nntc_metrics;

typedef struct nntc_progress {
  int64_t epoch; /* From 1. */
  int64_t epochs;
  int64_t epoch_step; /* Steps done in this epoch; it equals epoch_steps when the epoch is over. */
  int64_t epoch_steps;
  int64_t steps;                  /* Steps done in all. */
  int64_t samples;                /* Samples seen in this epoch. */
  double loss;                    /* Their mean loss. */
  const nntc_metrics *validation; /* After an epoch's last step, given a [valid_set]; else null. */
  int64_t step_tokens; /* For a language model: this step's tokens, up to each sample's last label; else 0. */
} nntc_progress;

/* Called after every step. Return false to stop training. It may evaluate, predict and save. */
typedef bool (*nntc_progress_fn)(void *user_data, const nntc_progress *progress);

/* Whether the description has that dataset section. */
NNTC_API bool nntc_model_has_data(const nntc_model *model, nntc_split split);

/* Trains on [train_set] for [Model] epochs. The callback may be null. A step that fails changes no weight, unless an
 * update overflows, which may leave some updated but all finite, or a swap file fails under it: the model then refuses
 * to run or save until weights are loaded. */
NNTC_API nntc_status nntc_model_train(nntc_model *model, nntc_progress_fn on_step, void *user_data);

/* The metrics are valid until the model is next evaluated. */
NNTC_API nntc_status nntc_model_evaluate(nntc_model *model, nntc_split split, const nntc_metrics **metrics);

typedef enum nntc_evaluation {
  NNTC_LAST_EVALUATION = 0,  /* By nntc_model_evaluate or nntc_model_evaluate_each. */
  NNTC_LAST_VALIDATION = 1,  /* After the latest epoch. */
  NNTC_FIRST_VALIDATION = 2, /* Under keep_best or patience: of the weights that the run started from... */
  NNTC_BEST_VALIDATION = 3,  /* ...and of the best so far. */
} nntc_evaluation;

typedef struct nntc_metric_info {
  const char *name; /* As [Model] metrics spells it, such as "f1" or "rmse". It is never freed. */
  double value;
  bool is_higher_better;
} nntc_metric_info;

/* Lists all that an evaluation has measured, the loss first. It is null past the last, and each call renews it. The
 * progress callback may call it. */
NNTC_API const nntc_metric_info *nntc_model_metric(nntc_model *model, nntc_evaluation evaluation, size_t index);

/* The calls below take one array for each port (see nntc_model_port), holding its samples back to back.
 * A batch smaller than batch_size compiles a program, and so allocates, unless its size was among the last few. */

/* Takes one optimizer step on 1 to batch_size samples. Labels are shaped like their ports: like the outputs, or
 * one class index for each row of logits. The loss may be null. */
NNTC_API nntc_status nntc_model_train_batch(nntc_model *model, int64_t samples, const float *const *inputs,
                                            const float *const *labels, double *loss);

/* Runs any number of samples, a batch at a time. It fails until every weight has been loaded, set or trained. */
NNTC_API nntc_status nntc_model_predict(nntc_model *model, int64_t samples, const float *const *inputs,
                                        float *const *outputs);

/* Predicts one sample from a row of a table as its file would have it, such as "3,male,,7.25". The row has the columns
 * of the training file, or those without the labels, or only the inputs; a header line before it lets them come in any
 * order. A model of windows takes a line for each row, and predicts from the last window. It allocates. */
NNTC_API nntc_status nntc_model_predict_row(nntc_model *model, const char *text, float *const *outputs);

/* Predicts from files to .npy files, which appear whole or not at all. An input is a .npy, .npz or IDX array, a CSV
 * table, an image, a sound file, or a folder of either. */
NNTC_API nntc_status nntc_model_predict_files(nntc_model *model, const char *const *input_paths,
                                              const char *const *output_paths);

/* These two take one tensor for each port, of any dtype and layout, or a view. Axis 0 counts the samples, and the other
 * axes are the port's, where those of size 1 may be added or left out. Values are converted, and preprocessed as arrays
 * are. Indices must be whole numbers. In a bool mask, true masks out a key. An axis that input_shape calls `length` may
 * have any size up to max_length; the ports, and so the calls on arrays, have max_length. */

/* Runs inference as nntc_model_predict does. The outputs are either all tensors of floats for it to fill, or all null.
 * It then creates them, with the first input's context, and the caller destroys them; after a failure they are null
 * again. */
NNTC_API nntc_status nntc_model_run(nntc_model *model, nntc_tensor *const *inputs, nntc_tensor **outputs);

/* Runs inference once, on exactly these tensors, whatever batch_size is. For an imported network they have the ranks
 * and the order of axes that its file declares, with or without a batch axis, and may hold NaN and infinity. An integer
 * that the port's dtype cannot hold is an error. The model's preprocessing applies. It creates the outputs in their own
 * shapes and dtypes, and the caller destroys them; after a failure they are null. New shapes compile a program. */
NNTC_API nntc_status nntc_model_run_once(nntc_model *model, nntc_tensor *const *inputs, nntc_tensor **outputs);

/* Takes one step as nntc_model_train_batch does. A label is either shaped like its output, or lacks the last axis and
 * holds class indices. A cross-entropy over classes ignores the index -100. */
NNTC_API nntc_status nntc_model_train_tensors(nntc_model *model, nntc_tensor *const *inputs, nntc_tensor *const *labels,
                                              double *loss);

/* One row of the model's first output: along the width, or for logits along the class axis.
 * It is valid during the call. */
typedef struct nntc_prediction {
  int64_t sample;   /* From 0. A sample may have several rows. */
  const char *path; /* The path of an image or a sound file, or null. */
  const float *values;
  int64_t width;
  int64_t best;  /* The argmax. For a single value, whether it is above 0.5. */
  int64_t label; /* The label's class. It is -1 without one, and where several classes may hold at once. */
} nntc_prediction;

/* It may describe the model, but not run it. */
typedef void (*nntc_prediction_fn)(void *user_data, const nntc_prediction *prediction);

/* These extend nntc_model_evaluate and nntc_model_predict_files with a callback for each row. Here output_paths may be
 * null. */
NNTC_API nntc_status nntc_model_evaluate_each(nntc_model *model, nntc_split split, nntc_prediction_fn on_row,
                                              void *user_data, const nntc_metrics **metrics);
NNTC_API nntc_status nntc_model_predict_each(nntc_model *model, const char *const *input_paths,
                                             const char *const *output_paths, nntc_prediction_fn on_row,
                                             void *user_data);

/* The name that the loaded weights, or a dataset that has been read, give to a class; else null. It is valid until
 * weights are next loaded. */
NNTC_API const char *nntc_model_class_name(const nntc_model *model, size_t index);

/* One op that has just run. Its strings last as long as the model. */
typedef struct nntc_op_info {
  int32_t index; /* Its place in the step, as nntc_buffer_info counts. */
  const char *name;
  const char *layer; /* Empty if it works for the whole model. */
  double seconds;
  double flop;  /* Of its matrix products and convolutions, from their shapes; 0 where none are counted. */
  double bytes; /* Of its inputs and outputs. */
} nntc_op_info;

/* It must not call the model. */
typedef void (*nntc_op_fn)(void *user_data, const nntc_op_info *op);

/* For profiling: calls on_op after every op that the model runs from now on, until it is replaced or null. */
NNTC_API nntc_status nntc_model_observe(nntc_model *model, nntc_op_fn on_op, void *user_data);

#ifdef __cplusplus
}
#endif
#endif
