/* Changing a compiled model: single weights, what trains, and how many classes there are. */
#ifndef NNTC_EDIT_H
#define NNTC_EDIT_H

#include <stdbool.h>

#include "nntc/model.h"
#include "nntc/shape.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Later releases may add fields at the end. */
typedef struct nntc_weight_info {
  const char *name; /* As in weight files: "<layer>.<weight>". */
  nntc_shape shape;
  int64_t elements;
  bool is_frozen;
} nntc_weight_info;

/* Weights and running statistics; null past the last. It is valid until the next call on the model. */
NNTC_API const nntc_weight_info *nntc_model_weight(nntc_model *model, size_t index);

/* These copy all of a weight's elements, in the order of weight files, whatever its dtype and layout in memory. */
NNTC_API nntc_status nntc_model_get_weight(nntc_model *model, const char *name, float *values, int64_t count);
NNTC_API nntc_status nntc_model_set_weight(nntc_model *model, const char *name, const float *values, int64_t count);

/* Lets the model predict with the weights that were neither loaded, set nor trained, as for timing it. */
NNTC_API nntc_status nntc_model_accept_initial_weights(nntc_model *model);

/* The two calls below compile the model anew, and so end the life of all structs that it has handed out. They cannot
 * be made from its callbacks. If they fail, as when the result would not fit the budget, the model is as it was. */

/* Freezes or unfreezes layers or backbones, as their key `trainable` would. The run keeps its place and its moments. */
NNTC_API nntc_status nntc_model_set_trainable(nntc_model *model, const char *const *layers, size_t layer_count,
                                              bool trainable);

/* Raises the `unit` of a fully_connected layer. The learned rows stay, and each new one starts as their mean, so no
 * sample changes its class until training says so. It ends the run, and takes away the samples that were given, whose
 * labels are now too short. */
NNTC_API nntc_status nntc_model_add_classes(nntc_model *model, const char *layer, int64_t count);

#ifdef __cplusplus
}
#endif
#endif
