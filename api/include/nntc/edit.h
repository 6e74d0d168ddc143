/* Changing a compiled model: single weights and other entries, what trains, and how many classes there are. */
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
  const char *const *tied_names; /* The other names of a tied weight of an imported model. */
  size_t tied_name_count;
  bool is_non_negative; /* It cannot be set below 0, as a running variance cannot. */
} nntc_weight_info;

/* Weights and running statistics; null past the last. It is valid until the next call on the model. */
NNTC_API const nntc_weight_info *nntc_model_weight(nntc_model *model, size_t index);

/* These copy all of a weight's elements, in the order of weight files, whatever its dtype and layout in memory. */
NNTC_API nntc_status nntc_model_get_weight(nntc_model *model, const char *name, float *values, int64_t count);
NNTC_API nntc_status nntc_model_set_weight(nntc_model *model, const char *name, const float *values, int64_t count);

/* Strings are UTF-8, one after another, each with its null. */
typedef enum nntc_entry_type { NNTC_ENTRY_FLOATS = 0, NNTC_ENTRY_DOUBLES = 1, NNTC_ENTRY_STRINGS = 2 } nntc_entry_type;

typedef enum nntc_entry_storage {
  NNTC_ENTRY_OWNED = 0,   /* In the model's memory. */
  NNTC_ENTRY_MAPPED = 1,  /* In the file that it was loaded from; see NNTC_LOAD_MAP. */
  NNTC_ENTRY_SWAPPED = 2, /* In a swap file. */
} nntc_entry_storage;

/* Later releases may add fields at the end. */
typedef struct nntc_entry_info {
  const char *name;
  nntc_entry_type type;
  nntc_entry_storage storage;
  bool is_weight; /* Then it is the one of nntc_model_weight at the same index. */
} nntc_entry_info;

/* All that a model's predictions depend on besides its description: the weights, and then the class names, the
 * preprocessing and the formulas, which docs/rules.md lists. Copying each in this order, empty ones too, to a model of
 * the same description copies the model. Null past the last. It is valid until the next call on the model. */
NNTC_API const nntc_entry_info *nntc_model_entry(nntc_model *model, size_t index);

/* Gives the entry's size in `bytes`, and copies it to `data` unless that is null. Data is aligned for its type.
 * Like a save, both calls first read [train_set] if the model has yet to take its classes or preprocessing from it. */
NNTC_API nntc_status nntc_model_get_entry(nntc_model *model, const char *name, void *data, size_t capacity,
                                          size_t *bytes);

/* A value that does not fit the model changes nothing. Entries that are no weights cannot change from a callback, and
 * changing one invalidates the structs and names that the model has handed out. */
NNTC_API nntc_status nntc_model_set_entry(nntc_model *model, const char *name, const void *data, size_t bytes);

/* Names the classes in the order of the outputs, by setting the entry "classes". Every file that the model saves holds
 * the names. They must differ, and there may be fewer than classes. */
NNTC_API nntc_status nntc_model_set_class_names(nntc_model *model, const char *const *names, size_t count);

/* Gives the model the weights, class names and preprocessing of another of the same description, as a load would.
 * Weights that neither trains are shared, and the others are copied, so calling it again passes on what has been
 * learned since. No other thread may use either model during the call; a progress callback of `from` may make it.
 * Afterwards each may run on its own thread, change any weight, or be destroyed first. The allocator of `from` must
 * work until both are destroyed. */
NNTC_API nntc_status nntc_model_share_weights(nntc_model *model, nntc_model *from);

/* Lets the model predict with the weights that were neither loaded, set nor trained, as for timing it. */
NNTC_API nntc_status nntc_model_accept_initial_weights(nntc_model *model);

/* The two calls below recompile the model, and so invalidate all structs that it has handed out. They cannot
 * be made from its callbacks. If they fail, as when the result would not fit the budget, the model is as it was. */

/* Freezes or unfreezes layers or backbones, as their key `trainable` would. The run keeps its place and its moments.
 * A layer of an imported network goes by the name that nntc_model_layer gives it.
 * It refuses a model with [Model] train, freeze or lora_targets. There, give `train` or `freeze` to nntc_model_set,
 * which then recompiles the model in the same way. */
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
