/* Runs a model on samples that the caller holds in memory. */
#ifndef NNTC_MODEL_BATCHES_H
#define NNTC_MODEL_BATCHES_H

#include "nntrainer-c/model/model.h"

/* Prepares a training program, and copies the samples into it. */
nntc_status nntc_stage_training_batch(nntc_compiled_model *model, int64_t samples, const float *const *inputs,
                                      const float *const *labels, nntc_program **program);

nntc_status nntc_predict(nntc_compiled_model *model, int64_t samples, const float *const *inputs,
                         float *const *outputs);

/* These do the same for frames and classes that nntc_check_frames has passed. */
nntc_status nntc_stage_training_frames(nntc_compiled_model *model, int64_t count, const nntc_frame *frames,
                                       const int32_t *classes, nntc_program **program);
nntc_status nntc_predict_frames(nntc_compiled_model *model, int64_t count, const nntc_frame *frames,
                                float *const *outputs);

/* These stage and run tensors of the public API. nntc/run.h says what they accept. */
nntc_status nntc_stage_training_tensors(nntc_compiled_model *model, const nntc_tensor *const *inputs,
                                        const nntc_tensor *const *labels, nntc_program **program);
nntc_status nntc_run_tensors(nntc_compiled_model *model, const nntc_tensor *const *inputs, nntc_tensor **outputs);

/* Checks the shapes of tensors of inputs and labels, and gives the number of their samples and their length. */
nntc_status nntc_measure_labeled_tensors(nntc_compiled_model *model, nntc_phase phase, const nntc_tensor *const *inputs,
                                         const nntc_tensor *const *labels, nntc_sizes *sizes);

/* Checks tensors of inputs, and opens them as a dataset without labels. */
nntc_status nntc_open_input_tensors(nntc_compiled_model *model, const nntc_tensor *const *inputs,
                                    nntc_dataset *dataset);

/* Copies inputs that have been staged for the program, and so are known to fit, into arrays in the region. */
nntc_status nntc_inputs_to_arrays(const nntc_program *program, const nntc_tensor *const *inputs, nntc_region *region,
                                  float ***arrays);

#endif
