/* A model of nntrainer.h: its parts keep their own keys, and are put together into one description when it is needed.
 */
#ifndef NNTC_API_ML_MODEL_H
#define NNTC_API_ML_MODEL_H

#include "api/ml/properties.h"
#include "nntrainer-c/model/model.h"
#include "nntrainer-c/train/trainer.h"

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
  nntc_ml_object object; /* Its keys are the reserved sections. */
  NNTC_LIST(nntc_ml_layer *) layers;
  nntc_name_index layers_by_name; /* It keeps former names too. */
  size_t next_layer_number;
  nntc_ml_object *optimizer, *dataset;
  bool has_read_ini, is_running;
  const char *weights_to_load; /* At the end of compiling. */

  nntc_trainer trainer; /* Its model is null until this one is compiled. */
  nntc_context context; /* For all that is compiled. It gathers the notices, which the summary shows. */
  NNTC_LIST(const char *) notices;
  char pending_notice[NNTC_MESSAGE_BYTES]; /* The latest notice, if there was no memory to add it to the list. */
  double training_loss;
  nntc_metrics validation, test;
} nntc_ml_model;

/* These two find the model as nntc_ml_find does, and refuse one that is not compiled, or is in the middle of a run. */
nntc_ml_model *nntc_ml_find_compiled(ml_train_model_h model);
nntc_ml_model *nntc_ml_find_idle(ml_train_model_h model);

nntc_ml_layer *nntc_ml_find_layer(const nntc_ml_model *model, const char *name);

/* Of a compiled model, in the order of files; null past the last. */
const nntc_parameter *nntc_ml_weight_at(const nntc_ml_model *model, const nntc_ml_layer *layer, size_t index);

/* Makes the layer's position known by that name. Fails if another layer or a reserved section has it. */
nntc_status nntc_ml_claim_name(nntc_ml_model *model, const nntc_ml_layer *layer, const char *name);
nntc_status nntc_ml_append_layer(nntc_ml_model *model, nntc_ml_layer *layer);

/* Checks the section's type, and each key on its own. */
nntc_status nntc_ml_layer_from_section(const nntc_section *section, nntc_ml_layer **layer);

/* Replaces any section of that name. */
nntc_status nntc_ml_put_section(nntc_document *document, const nntc_section *section);

/* Fills an empty document. */
nntc_status nntc_ml_describe(const nntc_ml_model *model, nntc_document *document);

void nntc_ml_destroy_optimizer(nntc_ml_object *optimizer); /* With its scheduler. Accepts null. */

#endif
