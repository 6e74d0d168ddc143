/* Making a model, and attaching its parts. */
#include "api/ml/model.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

static bool store_pending_notice(nntc_ml_model *model) {
  nntc_region *region = &model->object.keys.region;
  if (!*model->pending_notice) return true;
  const char *copy = nntc_region_text(region, model->pending_notice, strlen(model->pending_notice));
  if (!copy || NNTC_APPEND(region, &model->notices, copy) != NNTC_OK) return false;
  model->pending_notice[0] = '\0';
  return true;
}

/* Each run gives some of them again. */
static void keep_notice(void *self, const char *message) {
  enum { MOST_NOTICES = 100 };
  nntc_ml_model *model = self;
  if (!store_pending_notice(model)) return;
  for (size_t i = 0; i < model->notices.count; i++) {
    if (strcmp(model->notices.items[i], message) == 0) return;
  }
  if (model->notices.count == MOST_NOTICES) return;
  (void)snprintf(model->pending_notice, sizeof model->pending_notice, "%s", message);
  (void)store_pending_notice(model);
}

int ml_train_model_construct(ml_train_model_h *model) {
  NNTC_ML_REQUIRE_GIVEN(model);
  nntc_ml_object *object;
  const nntc_status status =
      nntc_ml_create_typed(NNTC_ML_MODEL, sizeof(nntc_ml_model), NNTC_MODEL_SECTION, "NeuralNetwork", &object);
  if (status == NNTC_OK) {
    nntc_ml_model *m = (nntc_ml_model *)object;
    m->context = *nntc_context_or_default(NULL);
    m->context.log = keep_notice;
    m->context.log_data = m;
  }
  return nntc_ml_hand_out(status, object, model);
}

nntc_ml_model *nntc_ml_find_compiled(ml_train_model_h model) {
  nntc_ml_model *m = nntc_ml_find(model, NNTC_ML_MODEL);
  return m && !m->trainer.model ? NNTC_FAIL(NULL, "the model is not compiled") : m;
}

nntc_ml_model *nntc_ml_find_idle(ml_train_model_h model) {
  nntc_ml_model *m = nntc_ml_find(model, NNTC_ML_MODEL);
  return m && m->is_running ? NNTC_FAIL(NULL, "the model is running") : m;
}

int ml_train_model_destroy(ml_train_model_h model) {
  nntc_ml_model *m = nntc_ml_find_idle(model);
  NNTC_ML_REQUIRE_FOUND(m);
  nntc_trainer_release(&m->trainer);
  nntc_compiled_model_destroy(m->trainer.model);
  for (size_t i = m->layers.count; i--;) nntc_ml_destroy(&m->layers.items[i]->object);
  nntc_ml_destroy_optimizer(m->optimizer);
  nntc_ml_destroy(m->dataset);
  nntc_ml_destroy(&m->object);
  return ML_ERROR_NONE;
}

nntc_ml_layer *nntc_ml_find_layer(const nntc_ml_model *model, const char *name) {
  size_t at;
  if (!nntc_name_index_find(&model->layers_by_name, name, &at) || at >= model->layers.count) return NULL;
  return nntc_same_name(model->layers.items[at]->name, name) ? model->layers.items[at] : NULL;
}

nntc_status nntc_ml_claim_name(nntc_ml_model *model, const nntc_ml_layer *layer, const char *name) {
  const nntc_ml_layer *twin = nntc_ml_find_layer(model, name);
  if (twin && twin != layer) return NNTC_FAIL(NNTC_BAD_MODEL, "there is a layer '%s' already", name);
  const nntc_section section = {name, .entries = layer->object.keys.sections.items->entries};
  if (nntc_section_is_reserved(&section)) return NNTC_FAIL(NNTC_BAD_MODEL, "the name '%s' is reserved", name);
  nntc_region *region = &model->object.keys.region;
  const char *kept = nntc_region_text(region, name, strlen(name));
  return kept ? nntc_name_index_add(&model->layers_by_name, region, kept, layer->position) : NNTC_NO_MEMORY;
}

nntc_status nntc_ml_append_layer(nntc_ml_model *model, nntc_ml_layer *layer) {
  const char *name = layer->name;
  while (!layer->name && (!name || nntc_ml_find_layer(model, name))) {
    char number[24];
    (void)snprintf(number, sizeof number, "%zu", model->next_layer_number++);
    name = nntc_region_join(&layer->object.keys.region, nntc_ml_type_of(&layer->object), "", number);
    if (!name) return NNTC_NO_MEMORY;
  }
  layer->position = model->layers.count;
  NNTC_TRY(nntc_check_section_count(layer->position + 1));
  NNTC_TRY(nntc_ml_claim_name(model, layer, name));
  NNTC_TRY(NNTC_APPEND(&model->object.keys.region, &model->layers, layer));
  layer->name = name;
  layer->object.owner = &model->object;
  return NNTC_OK;
}

int ml_train_model_add_layer(ml_train_model_h model, ml_train_layer_h layer) {
  nntc_ml_model *m = nntc_ml_find(model, NNTC_ML_MODEL);
  NNTC_ML_REQUIRE_FOUND(m);
  nntc_ml_layer *added = nntc_ml_find_unattached(layer, NNTC_ML_LAYER);
  NNTC_ML_REQUIRE_FOUND(added);
  if (m->trainer.model) return NNTC_FAIL(ML_ERROR_NOT_SUPPORTED, "%s: the model is already compiled", __func__);
  return nntc_ml_code(nntc_ml_append_layer(m, added));
}

/* NNTrainer makes layers of its own of a layer's activation and flattening. Here they are parts of that layer. */
static const nntc_ml_layer *find_realized(const nntc_ml_model *model, const char *name) {
  static const char *const parts[][2] = {{"/activation_realized", "activation"}, {"/flatten_realized", "flatten"}};
  char owner[NNTC_MESSAGE_BYTES];
  for (size_t i = 0; i < NNTC_COUNT(parts); i++) {
    if (!nntc_ends_with(name, parts[i][0])) continue;
    (void)snprintf(owner, sizeof owner, "%.*s", (int)(strrchr(name, '/') - name), name);
    const nntc_ml_layer *layer = nntc_ml_find_layer(model, owner);
    if (layer && nntc_section_find(layer->object.keys.sections.items, parts[i][1])) return layer;
  }
  return NULL;
}

int ml_train_model_get_layer(ml_train_model_h model, const char *layer_name, ml_train_layer_h *layer) {
  const nntc_ml_model *m = nntc_ml_find(model, NNTC_ML_MODEL);
  NNTC_ML_REQUIRE_FOUND(m);
  NNTC_ML_REQUIRE_GIVEN(layer_name);
  NNTC_ML_REQUIRE_GIVEN(layer);
  const nntc_ml_layer *found = nntc_ml_find_layer(m, layer_name);
  if (!found && m->trainer.model)
    found = find_realized(m, layer_name); /* Until then a property could reach the wrong layer. */
  if (!found) return NNTC_ML_REFUSE("there is no layer '%s'", layer_name);
  *layer = found->object.handle;
  return ML_ERROR_NONE;
}

int ml_train_model_set_optimizer(ml_train_model_h model, ml_train_optimizer_h optimizer) {
  nntc_ml_model *m = nntc_ml_find(model, NNTC_ML_MODEL);
  NNTC_ML_REQUIRE_FOUND(m);
  nntc_ml_object *object = nntc_ml_find_unattached(optimizer, NNTC_ML_OPTIMIZER);
  NNTC_ML_REQUIRE_FOUND(object);
  if (m->trainer.model) return NNTC_FAIL(ML_ERROR_NOT_SUPPORTED, "%s: the model is already compiled", __func__);
  nntc_ml_attach(&m->object, &m->optimizer, object);
  return ML_ERROR_NONE;
}

nntc_status nntc_ml_put_section(nntc_document *document, const nntc_section *section) {
  nntc_section *old = nntc_document_find(document, section->name), *copy;
  if (!old) return nntc_document_copy_section(document, section, &copy);
  nntc_section fresh = {old->name, document->file, section->line};
  for (size_t i = 0; i < section->entries.count; i++) {
    NNTC_TRY(nntc_document_add_entry(document, &fresh, section->entries.items[i]));
  }
  *old = fresh;
  return NNTC_OK;
}

static nntc_status put_sections(nntc_document *document, const nntc_ml_object *part) {
  for (size_t i = 0; part && i < part->keys.sections.count; i++) {
    NNTC_TRY(nntc_ml_put_section(document, &part->keys.sections.items[i]));
  }
  for (int split = 0; part && split < NNTC_SPLITS; split++) {
    if (nntc_document_find(&part->keys, nntc_split_sections[split]))
      document->generators[split] = part->keys.generators[split];
  }
  return NNTC_OK;
}

int ml_train_model_set_dataset(ml_train_model_h model, ml_train_dataset_h dataset) {
  nntc_ml_model *m = nntc_ml_find_idle(model);
  NNTC_ML_REQUIRE_FOUND(m);
  nntc_ml_object *object = nntc_ml_find_unattached(dataset, NNTC_ML_DATASET);
  NNTC_ML_REQUIRE_FOUND(object);
  if (!nntc_document_find(&object->keys, nntc_split_sections[NNTC_TRAIN_SET])) {
    return NNTC_ML_REFUSE("%s: the dataset has no source to train on", __func__);
  }
  const nntc_status status = put_sections(&m->object.keys, m->dataset); /* For the modes that the new one lacks. */
  if (status == NNTC_OK) nntc_ml_attach(&m->object, &m->dataset, object);
  return nntc_ml_code(status);
}

nntc_status nntc_ml_describe(const nntc_ml_model *model, nntc_document *document) {
  const nntc_document *own = &model->object.keys;
  NNTC_TRY(nntc_document_copy_origin(document, own));
  for (size_t i = 0; i < own->sections.count; i++) {
    const bool is_replaced = model->optimizer && nntc_same_name(own->sections.items[i].name, NNTC_SCHEDULE_SECTION);
    if (!is_replaced) NNTC_TRY(nntc_ml_put_section(document, &own->sections.items[i]));
  }
  NNTC_TRY(put_sections(document, model->optimizer));
  if (model->optimizer) NNTC_TRY(put_sections(document, ((nntc_ml_optimizer *)model->optimizer)->scheduler));
  NNTC_TRY(put_sections(document, model->dataset));
  for (size_t i = 0; i < model->layers.count; i++) {
    nntc_section named = *model->layers.items[i]->object.keys.sections.items, *copy;
    named.name = model->layers.items[i]->name;
    NNTC_TRY(nntc_document_copy_section(document, &named, &copy));
  }
  return NNTC_OK;
}
