/* NNTrainer's conventions, for a program that shares models or weights with it. */
#ifndef NNTC_CONVENTIONS_H
#define NNTC_CONVENTIONS_H

#include <stdbool.h>

#include "nntc/model.h"
#include "nntc/shape.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Selects NNTrainer's conventions, before compiling. Its formulas then hold unless a key or a loaded file says
 * otherwise, and a weight file is in .bin format unless its name ends in .safetensors. Loading one also loads its
 * counters and moments, for a run with [Model] continue_train. */
NNTC_API nntc_status nntc_model_use_nntrainer_conventions(nntc_model *model);

/* Later releases may add fields at the end. */
typedef struct nntc_nntrainer_weight_info {
  const char *layer; /* The owner, which under shared_from is another layer. */
  const char *name;  /* NNTrainer's, such as "filter". */
  nntc_shape shape;  /* N:C:H:W. */
  int64_t elements;
  const char *dtype; /* In memory. */
  bool is_trained;
} nntc_nntrainer_weight_info;

/* A compiled layer's weights in NNTrainer's order; null past the last. It is valid until the next call on the model. */
NNTC_API const nntc_nntrainer_weight_info *nntc_model_nntrainer_weight(nntc_model *model, const char *layer,
                                                                       size_t index);

/* Copies all of that weight's elements, in NNTrainer's order. */
NNTC_API nntc_status nntc_model_get_nntrainer_weight(nntc_model *model, const char *layer, size_t index, float *values,
                                                     int64_t count);

#ifdef __cplusplus
}
#endif
#endif
