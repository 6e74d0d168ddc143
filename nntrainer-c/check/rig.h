/* A model around one layer. Its variable inputs are weight layers, each output has a loss, and it steps by plain
 * gradient descent at a rate of 1, so that a step's change to the state is the gradient. */
#ifndef NNTC_CHECK_RIG_H
#define NNTC_CHECK_RIG_H

#include "nntc/layer_check.h"
#include "nntrainer-c/runtime/engine.h"

#define NNTC_RIG_LAYER "tested"

typedef struct {
  nntc_mode mode;
  bool without_reuse;
  const char *isa, *weight_dtype; /* Either may be null. */
} nntc_rig_options;

/* Starts zeroed. */
typedef struct {
  const nntc_layer_check *check;
  nntc_document document;
  nntc_engine *engine;
  float **inputs, **labels, **outputs;
  float *all_outputs; /* Back to back. */
  size_t output_floats;
  unsigned char *start; /* The state that every step starts from. */
} nntc_rig;

static inline int64_t nntc_rig_batch(const nntc_layer_check *check) {
  return (check->input_count ? check->inputs[0].shape : check->output_shapes[0]).dims[0];
}

/* Close it even after a failure. */
nntc_status nntc_rig_open(nntc_rig *rig, const nntc_context *context, const nntc_layer_check *check,
                          nntc_rig_options options);
void nntc_rig_close(nntc_rig *rig);

void nntc_rig_rewind(nntc_rig *rig);
/* Overwrites the first sample of every input with that one. */
void nntc_rig_copy_to_front(nntc_rig *rig, int64_t sample);
nntc_status nntc_rig_step(nntc_rig *rig, int64_t samples, double *loss);
nntc_status nntc_rig_predict(nntc_rig *rig, int64_t samples);

#endif
