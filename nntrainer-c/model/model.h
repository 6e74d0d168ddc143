/* A compiled model joins what a front end has made to its datasets, its parameter store and its current session. */
#ifndef NNTC_MODEL_MODEL_H
#define NNTC_MODEL_MODEL_H

#include "nntrainer-c/data/splits.h"
#include "nntrainer-c/frontends/ini/model.h"
#include "nntrainer-c/model/input_shapes.h"
#include "nntrainer-c/params/weights.h"
#include "nntrainer-c/runtime/session.h"

/* What is parsed from an nntc_document, which holds an INI file's sections and keys as text. It lives in ini's region.
 */
typedef struct {
  nntc_ini_model *ini;
  nntc_splits *splits;     /* The training, validation and test datasets. */
  nntc_layer_info *layers; /* As the public API reports them, by layer of the module. */
} nntc_description;

typedef struct {
  const nntc_context *context;
  nntc_description description;
  nntc_store *store;
  nntc_session session; /* See reconfigure.h for how it is replaced. */
  nntc_hooks hooks;
  bool is_training; /* A training call is under way. */

  nntc_save_report saved;          /* The report of the last save. */
  nntc_region quantization_region; /* Holds saved.quantization. */
  nntc_workspace metric_memory;    /* Evaluations reuse it, so that validation does not allocate. */
  nntc_region run_region;          /* Holds the save paths and dataset keys that were set after compiling. */
  struct nntc_model_text *text;    /* Null until the model first tokenizes or generates. */
  void (*release_text)(struct nntc_model_text *text);
} nntc_compiled_model;

/* Compiles a document for training or for inference. The model is independent of the document afterwards. */
nntc_status nntc_compiled_model_create(const nntc_document *document, nntc_mode mode, nntc_shape_sources *shapes,
                                       nntc_compiled_model **model);
void nntc_compiled_model_destroy(nntc_compiled_model *model);

static inline nntc_settings *nntc_settings_of(const nntc_compiled_model *model) {
  return &model->description.ini->settings;
}
static inline nntc_network *nntc_network_of(const nntc_compiled_model *model) {
  return &model->description.ini->network;
}
static inline nntc_splits *nntc_splits_of(const nntc_compiled_model *model) { return model->description.splits; }
static inline const nntc_module *nntc_module_of(const nntc_compiled_model *model) {
  return &model->session.compiler.module;
}
/* Returns the sizes of a batch of `samples` at the maximum length. */
static inline nntc_sizes nntc_batch_of(const nntc_compiled_model *model, int64_t samples) {
  return (nntc_sizes){samples, nntc_module_of(model)->max_sizes.length};
}
static inline nntc_state *nntc_state_of(const nntc_compiled_model *model) { return &model->store->state; }
static inline nntc_parameters *nntc_parameters_of(const nntc_compiled_model *model) {
  return &model->store->state.parameters;
}

/* Checks that the description allows the phase, and calls nntc_session_prepare. */
nntc_status nntc_prepare_program(nntc_compiled_model *model, nntc_phase phase, nntc_sizes sizes,
                                 nntc_program **program);

/* These find, or fail over, a weight that was neither loaded, set nor trained, unless the caller chose to keep its
 * initial values. */
const nntc_parameter *nntc_find_initial_weight(const nntc_compiled_model *model);
nntc_status nntc_check_has_weights(const nntc_compiled_model *model);

/* The parts that creating a model and reconfiguring it share. A device is an instruction set and threads, and an
 * integer setup says how activations are quantized. */
nntc_status nntc_description_parse(nntc_description *description, const nntc_document *document, nntc_mode mode,
                                   nntc_store *store, nntc_shape_sources *shapes);
void nntc_description_release(nntc_description *description);
nntc_status nntc_choose_device(const nntc_ini_model *ini, nntc_device *device);
nntc_status nntc_open_session(nntc_compiled_model *model, nntc_mode mode, nntc_device device,
                              nntc_integer_setup integer, int64_t budget, nntc_session *session);
void nntc_describe_layers(nntc_compiled_model *model);

#endif
