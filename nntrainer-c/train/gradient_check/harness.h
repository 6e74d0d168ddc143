/* A model around one layer. Its parameter inputs are weight layers, each output has a loss, and it steps by plain
 * gradient descent at a rate of 1, so that a step's change to the state is the gradient. */
#ifndef NNTC_TRAIN_GRADIENT_CHECK_HARNESS_H
#define NNTC_TRAIN_GRADIENT_CHECK_HARNESS_H

#include "nntc/layer_check.h"
#include "nntrainer-c/model/model.h"

#define NNTC_HARNESS_LAYER "tested"

typedef struct {
  nntc_mode mode;
  bool without_reuse;
  const char *isa, *weight_dtype; /* Either may be null. */
} nntc_harness_options;

/* Starts zeroed. */
typedef struct {
  const nntc_layer_check *check;
  nntc_document document;
  nntc_compiled_model *model;
  float **inputs, **labels, **outputs;
  float *all_outputs; /* Back to back. */
  size_t output_floats;
  unsigned char *start; /* The state that every step starts from. */
} nntc_harness;

static inline int64_t nntc_harness_batch(const nntc_layer_check *check) {
  return (check->input_count ? check->inputs[0].shape : check->output_shapes[0]).dims[0];
}

/* Builds the model. The caller closes the harness, even after a failure. */
nntc_status nntc_harness_open(nntc_harness *harness, const nntc_context *context, const nntc_layer_check *check,
                              nntc_harness_options options);
void nntc_harness_close(nntc_harness *harness);

void nntc_harness_rewind(nntc_harness *harness);
/* Overwrites the first sample of every input with that one. */
void nntc_harness_copy_to_front(nntc_harness *harness, int64_t sample);
nntc_status nntc_harness_step(nntc_harness *harness, int64_t samples, double *loss);
nntc_status nntc_harness_predict(nntc_harness *harness, int64_t samples);

#endif
