/* A model of nntrainer.h. Its parts keep their own keys, which are combined into one description when it is needed. */
#ifndef NNTC_API_ML_MODEL_H
#define NNTC_API_ML_MODEL_H

#include "api/ml/properties.h"
#include "base/name_index.h"

enum { NNTC_ML_MODES = ML_TRAIN_DATASET_MODE_TEST + 1 };

/* By dataset mode. Modes and splits have the same numbers. */
extern const char *const nntc_ml_dataset_sections[NNTC_ML_MODES];

typedef struct {
  nntc_ml_object object;
  const char *name; /* Null until it is given one. */
  size_t position;  /* In its model. */
} nntc_ml_layer;

typedef struct {
  nntc_ml_object object;
  nntc_ml_object *scheduler;
} nntc_ml_optimizer;

typedef struct {
  nntc_ml_object object; /* Its description has all sections but the layers. */
  NNTC_LIST(nntc_ml_layer *) layers;
  nntc_name_index layers_by_name; /* It keeps former names too. */
  size_t next_layer_number;
  nntc_ml_object *optimizer, *dataset;
  bool has_read_ini, is_running;
  const char *weights_to_load; /* At the end of compiling. */

  nntc_model *compiled;  /* Null until then. */
  nntc_context *context; /* Its log collects the warnings, which the summary shows. */
  NNTC_LIST(const char *) warnings;
  char pending_warning[NNTC_MESSAGE_BYTES]; /* The latest, if there was no memory to add it to the list. */
  double training_loss;
  nntc_metrics validation, test;
} nntc_ml_model;

/* These two find the model as nntc_ml_find does, and refuse one that is not compiled, or is in the middle of a run. */
nntc_ml_model *nntc_ml_find_compiled(ml_train_model_h model);
nntc_ml_model *nntc_ml_find_idle(ml_train_model_h model);

nntc_ml_layer *nntc_ml_find_layer(const nntc_ml_model *model, const char *name);

/* Indexes the layer under that name. Fails if another layer or a reserved section has it. */
nntc_status nntc_ml_index_layer(nntc_ml_model *model, const nntc_ml_layer *layer, const char *name);
nntc_status nntc_ml_append_layer(nntc_ml_model *model, nntc_ml_layer *layer);

/* Checks the section's type and each of its keys, and appends it to the model. */
nntc_status nntc_ml_append_section(nntc_ml_model *model, const nntc_model *file, const nntc_section_info *section);

/* Combines the parts into a new model that is not compiled. The caller destroys it, even after a failure. */
nntc_status nntc_ml_assemble(const nntc_ml_model *model, const nntc_context *context, nntc_model **assembled);

void nntc_ml_destroy_optimizer(nntc_ml_object *optimizer); /* Destroys an optimizer and its scheduler. Accepts null. */

#endif
