/* Finds the shape of an input that the description leaves out, in weight files or in [train_set]. */
#ifndef NNTC_MODEL_INPUT_SHAPES_H
#define NNTC_MODEL_INPUT_SHAPES_H

#include "nntrainer-c/data/splits.h"
#include "nntrainer-c/frontends/ini/model.h"

#define NNTC_NO_INPUT_SHAPE "a model input needs the key 'input_shape', or a [train_set] or weights that give its shape"

/* The first of the two that has a shape gives it, and else [train_set] does. Zeros mean none. */
typedef struct {
  const nntc_module *previous; /* The module that a new one replaces. */
  nntc_paths weights;          /* They need not be open. */

  bool is_needed;  /* The description leaves a shape out. */
  bool is_missing; /* Nothing gives that shape. */
} nntc_shape_sources;

/* Gives the shape of one sample, in the rank that its source has. NNTC_LENGTH_DIMENSION stands for an axis that varies.
 * The rank is 0 if nothing gives it. The splits need only their settings and configs. */
nntc_status nntc_find_input_shape(const nntc_splits *splits, nntc_shape_sources *sources,
                                  const nntc_shape_request *request, nntc_region *work, nntc_shape *shape);

/* Sets the first layer's input_shape if it has none. It comes before the layers are parsed. */
nntc_status nntc_complete_input_shape(nntc_ini_model *ini, const nntc_splits *splits, nntc_shape_sources *sources);

/* Appends the shapes of the module's inputs, as a weight file keeps them. */
nntc_status nntc_record_input_shapes(const nntc_module *module, nntc_region *region, nntc_metadata *metadata);

/* Whether the files were saved from a model whose inputs have other shapes. */
nntc_status nntc_files_have_other_shapes(const nntc_settings *settings, const nntc_module *module, nntc_paths files,
                                         bool *differ);

#endif
