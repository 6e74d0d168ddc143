#include "nntrainer-c/train/edit.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "nntrainer-c/model/edit.h"
#include "nntrainer-c/params/transposed.h"
#include "nntrainer-c/params/values.h"
#include "nntrainer-c/train/finalize.h"

static nntc_status find_weight(nntc_compiled_model *model, const char *name, int64_t count, nntc_parameter **weight) {
  const nntc_parameters *parameters = nntc_parameters_of(model);
  nntc_suggestion suggestion = {.unknown = name};
  size_t at;
  if (!nntc_name_index_find(&parameters->by_name, name, &at) ||
      parameters->list.items[at].spec->role == NNTC_ROLE_OPTIMIZER_STATE) {
    for (size_t i = 0; i < parameters->list.count && parameters->list.items[i].spec->role != NNTC_ROLE_OPTIMIZER_STATE;
         i++) {
      nntc_suggestion_offer(&suggestion, parameters->list.items[i].name);
    }
    (void)nntc_fail_unknown("weight", &suggestion);
    return NNTC_BAD_CALL;
  }
  *weight = &parameters->list.items[at];
  const nntc_tensor *tensor = &(*weight)->tensor;
  const nntc_shape shape = nntc_outer_shape(*weight, &nntc_dtype_fp32);
  if (count == nntc_tensor_elements(tensor)) return nntc_session_start(&model->session);
  return NNTC_FAIL(NNTC_BAD_CALL, "'%s' has the shape %s, and so %" PRId64 " elements, not %" PRId64, name,
                   nntc_shape_format(&shape).text, nntc_tensor_elements(tensor), count);
}

static void read_transposed(const nntc_parameter *matrix, float *values) {
  const int64_t rows = matrix->tensor.shape.dims[0], columns = matrix->tensor.shape.dims[1];
  float chunk[NNTC_CHUNK_FLOATS];
  for (int64_t first = 0; first < rows * columns; first += NNTC_CHUNK_FLOATS) {
    const int64_t count = nntc_min(rows * columns - first, NNTC_CHUNK_FLOATS);
    nntc_parameter_read(matrix, first, count, chunk);
    for (int64_t i = first; i < first + count; i++) values[i % columns * rows + i / columns] = chunk[i - first];
  }
}

nntc_status nntc_trainer_get_weight(nntc_trainer *trainer, const char *name, float *values, int64_t count) {
  nntc_parameter *weight;
  NNTC_TRY(find_weight(trainer->model, name, count, &weight));
  if (weight->spec->role == NNTC_ROLE_STATISTIC) NNTC_TRY(nntc_trainer_prepare_for_change(trainer));
  if (weight->spec->is_transposed) {
    read_transposed(weight, values);
  } else {
    nntc_parameter_read(weight, 0, count, values);
  }
  return NNTC_OK;
}

typedef struct {
  const nntc_parameter *weight;
  const float *values;
} given_weight;

static nntc_status read_given(void *self, int64_t first, int64_t count, float *values) {
  const given_weight *given = self;
  if (!given->weight->spec->is_transposed) {
    memcpy(values, given->values + first, (size_t)count * sizeof *values);
    return NNTC_OK;
  }
  const int64_t rows = given->weight->tensor.shape.dims[0], columns = given->weight->tensor.shape.dims[1];
  for (int64_t i = first; i < first + count; i++) values[i - first] = given->values[i % columns * rows + i / columns];
  return NNTC_OK;
}

nntc_status nntc_trainer_set_weight(nntc_trainer *trainer, const char *name, const float *values, int64_t count) {
  nntc_parameter *weight;
  NNTC_TRY(find_weight(trainer->model, name, count, &weight));
  NNTC_TRY(nntc_trainer_prepare_for_change(trainer));
  nntc_store_unmap(trainer->model->store, weight, true);
  given_weight given = {weight, values};
  NNTC_TRY_IN(nntc_parameter_assign(trainer->model->context, weight, (nntc_source){read_given, &given}), "'%s'", name);
  nntc_state_of(trainer->model)->summary =
      (nntc_training_summary){.steps = nntc_state_of(trainer->model)->summary.steps};
  weight->provenance = NNTC_LOADED_OR_SET;
  nntc_trainer_on_new_weights(trainer, weight->frozen);
  return NNTC_OK;
}

static nntc_status recompile(nntc_trainer *trainer, const nntc_document *document, bool grows) {
  NNTC_TRY(nntc_trainer_prepare_for_change(trainer));
  nntc_trainer_clear_features(trainer);
  NNTC_TRY(nntc_replace_description(trainer->model, document, grows));
  nntc_trainer_release(trainer);
  nntc_trainer_on_new_weights(trainer, true);
  if (grows) {
    trainer->position = (nntc_position){0};
    nntc_trainer_restart(trainer);
  }
  trainer->has_data_checksum &= !grows;
  trainer->is_checked = trainer->can_reread_data = false;
  return NNTC_OK;
}

nntc_status nntc_trainer_recompile(nntc_trainer *trainer, const nntc_document *document) {
  return recompile(trainer, document, false);
}

static nntc_status copy_with_key(nntc_document *draft, const nntc_document *document, nntc_texts sections,
                                 const char *key, const char *value) {
  NNTC_TRY(nntc_document_copy(draft, document));
  for (size_t i = 0; i < sections.count; i++) NNTC_TRY(nntc_document_set(draft, sections.items[i], key, value));
  return NNTC_OK;
}

/* Sets the key in each layer, in a copy of the document that takes its place once the model is rebuilt. */
static nntc_status recompile_with(nntc_trainer *trainer, nntc_document *document, nntc_texts layers, const char *key,
                                  const char *value, bool grows) {
  nntc_document draft = {.region.context = document->region.context};
  if (trainer->model->is_training) return NNTC_FAIL(NNTC_BAD_CALL, "the model is training");
  nntc_status status = copy_with_key(&draft, document, layers, key, value);
  if (status == NNTC_OK) status = recompile(trainer, &draft, grows);
  return nntc_document_commit(document, &draft, status);
}

static nntc_status find_layer(const nntc_compiled_model *model, const char *name, const nntc_node **node) {
  size_t at;
  if (nntc_network_find(nntc_network_of(model), name, &at) != NNTC_OK) return NNTC_BAD_CALL;
  *node = &nntc_network_of(model)->nodes.items[at];
  return NNTC_OK;
}

/* Adds a layer of an imported network to the exceptions of that network's section, or removes it. */
static nntc_status set_inner_trainable(nntc_document *draft, const nntc_node *importer, const char *layer,
                                       bool trainable) {
  const nntc_section *section = nntc_document_find(draft, importer->name);
  const nntc_entry *listed = section ? nntc_section_find(section, "trainable_except") : NULL;
  const nntc_entry *stated = section ? nntc_section_find(section, "trainable") : NULL;
  const bool is_trainable = stated ? nntc_same_name(stated->value, "true") : importer->common.trainable;
  nntc_texts old = {0};
  if (listed)
    NNTC_TRY(nntc_key_assign(&(nntc_key){.parse = nntc_parse_texts_key}, listed->value, &draft->region, &old));
  const char **names = NNTC_NEW(&draft->region, const char *, old.count + 1);
  if (!names) return NNTC_NO_MEMORY;
  size_t count = 0;
  for (size_t i = 0; i < old.count; i++) {
    if (!nntc_same_name(old.items[i], layer)) names[count++] = old.items[i];
  }
  if (trainable != is_trainable) names[count++] = layer;
  const char *value = nntc_join_texts((nntc_texts){names, count}, ", ", &draft->region);
  return value ? nntc_document_set(draft, importer->name, "trainable_except", count ? value : NULL) : NNTC_NO_MEMORY;
}

static nntc_status set_trainable(const nntc_compiled_model *model, nntc_document *draft, const char *layer,
                                 bool trainable) {
  const nntc_module *module = nntc_module_of(model);
  const nntc_section *section = nntc_document_find(draft, layer);
  const nntc_node *node;
  size_t at;
  if (nntc_name_index_find(&module->layers_by_name, layer, &at) && module->layers[at].importer) {
    NNTC_TRY(find_layer(model, module->layers[at].importer, &node));
    return set_inner_trainable(draft, node, layer, trainable);
  }
  if (!section || !nntc_section_find(section, "backbone")) {
    NNTC_TRY(find_layer(model, layer, &node));
    if (node->port_name) return NNTC_OK; /* A port of an imported network has no weights, and no section. */
    if (node->common.shared_from) {
      return NNTC_FAIL(NNTC_BAD_CALL, "'%s' uses the weights of '%s', which decides whether they train", node->name,
                       node->common.shared_from);
    }
  }
  NNTC_TRY(nntc_document_set(draft, layer, "trainable_except", NULL));
  return nntc_document_set(draft, layer, "trainable", trainable ? "true" : "false");
}

static nntc_status recompile_trainable(nntc_trainer *trainer, const nntc_document *document, nntc_texts layers,
                                       bool trainable, nntc_document *draft) {
  NNTC_TRY(nntc_document_copy(draft, document));
  for (size_t i = 0; i < layers.count; i++) NNTC_TRY(set_trainable(trainer->model, draft, layers.items[i], trainable));
  if (trainer->model->is_training) return NNTC_FAIL(NNTC_BAD_CALL, "the model is training");
  return recompile(trainer, draft, false);
}

nntc_status nntc_trainer_set_trainable(nntc_trainer *trainer, nntc_document *document, nntc_texts layers,
                                       bool trainable) {
  if (nntc_fine_tuning_names_weights(&trainer->model->session.compiler.fine_tuning)) {
    return NNTC_FAIL(NNTC_BAD_CALL,
                     "[Model] train, freeze or lora_targets decides what trains; change train or freeze with "
                     "nntc_model_set");
  }
  nntc_document draft = {.region.context = document->region.context};
  return nntc_document_commit(document, &draft, recompile_trainable(trainer, document, layers, trainable, &draft));
}

nntc_status nntc_trainer_set_patterns(nntc_trainer *trainer, nntc_document *document, const char *key,
                                      const char *patterns) {
  return recompile_with(trainer, document, (nntc_texts){(const char *[]){NNTC_MODEL_SECTION}, 1}, key, patterns, false);
}

nntc_status nntc_trainer_add_classes(nntc_trainer *trainer, nntc_document *document, const char *layer, int64_t count) {
  const nntc_node *node;
  int64_t classes;
  char text[24];
  const nntc_module *module = nntc_module_of(trainer->model);
  size_t at;
  if (nntc_name_index_find(&module->layers_by_name, layer, &at) && module->layers[at].importer) {
    return NNTC_FAIL(NNTC_BAD_CALL,
                     "layer '%s' has the shape that its file gives it; put a fully_connected layer in its place, "
                     "behind the key 'output'",
                     layer);
  }
  NNTC_TRY(find_layer(trainer->model, layer, &node));
  if (strcmp(node->type->name, "fully_connected") != 0 ||
      !nntc_parse_integer(nntc_section_find(node->section, "unit")->value, &classes)) {
    return NNTC_FAIL(NNTC_BAD_CALL, "layer '%s' is %s, and classes are added to fully_connected", layer,
                     node->type->name);
  }
  (void)snprintf(text, sizeof text, "%" PRId64, classes + count);
  return recompile_with(trainer, document, (nntc_texts){&layer, 1}, "unit", text, true);
}

static bool changes_training_batches(const char *section, const char *key) {
  const int split = nntc_split_of_section(section);
  if (split < NNTC_SPLITS) return split != NNTC_TEST_SET;
  return nntc_same_name(key, "batch_size") || nntc_same_name(key, "drop_last");
}

nntc_status nntc_trainer_update_run_settings(nntc_trainer *trainer, const nntc_document *document, const char *section,
                                             const char *key) {
  if (trainer->model->is_training) {
    return NNTC_FAIL(NNTC_BAD_CALL,
                     "the model is training, so only [Model] epochs and memory_budget can be set, or the seed, threads "
                     "and learning rate");
  }
  const bool has_new_batches = changes_training_batches(section, key);
  const int64_t batch_size = nntc_settings_of(trainer->model)->model.batch_size;
  if (has_new_batches) NNTC_TRY(nntc_trainer_prepare_for_change(trainer));
  nntc_trainer_clear_features(trainer);
  NNTC_TRY(nntc_update_run_settings(trainer->model, document));

  if (nntc_settings_of(trainer->model)->model.batch_size != batch_size) {
    nntc_trainer_release(trainer);
    nntc_trainer_on_new_weights(trainer, true);
  }
  if (has_new_batches) nntc_trainer_on_new_data(trainer);
  if (key && nntc_same_name(key, "save_best_path")) trainer->record.best_saved = (nntc_scores){0};
  trainer->is_checked = false;
  return NNTC_OK;
}
