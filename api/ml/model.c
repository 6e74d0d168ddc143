/* Making a model, and attaching its parts. */
#include "api/ml/model.h"

#include <stdio.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"

static bool store_pending_warning(nntc_ml_model *model) {
  nntc_region *region = &model->object.region;
  if (!*model->pending_warning) return true;
  const char *copy = nntc_region_text(region, model->pending_warning, strlen(model->pending_warning));
  if (!copy || NNTC_APPEND(region, &model->warnings, copy) != NNTC_OK) return false;
  model->pending_warning[0] = '\0';
  return true;
}

/* Each run repeats some warnings, which are kept only once. */
static void collect_warning(void *self, const char *message) {
  enum { MAX_WARNINGS = 100 };
  nntc_ml_model *model = self;
  if (!store_pending_warning(model)) return;
  for (size_t i = 0; i < model->warnings.count; i++) {
    if (strcmp(model->warnings.items[i], message) == 0) return;
  }
  if (model->warnings.count == MAX_WARNINGS) return;
  (void)snprintf(model->pending_warning, sizeof model->pending_warning, "%s", message);
  (void)store_pending_warning(model);
}

static nntc_status create_model(nntc_ml_object **object) {
  NNTC_TRY(nntc_ml_create_typed(NNTC_ML_MODEL, sizeof(nntc_ml_model), "NeuralNetwork", object));
  nntc_ml_model *model = (nntc_ml_model *)*object;
  NNTC_TRY(nntc_context_create(NULL, &model->context));
  return nntc_context_set_log(model->context, collect_warning, model);
}

int ml_train_model_construct(ml_train_model_h *model) {
  NNTC_ML_REQUIRE_GIVEN(model);
  nntc_ml_object *object;
  const nntc_status status = create_model(&object);
  return nntc_ml_return_handle(status, object, model);
}

nntc_ml_model *nntc_ml_find_compiled(ml_train_model_h model) {
  nntc_ml_model *m = nntc_ml_find(model, NNTC_ML_MODEL);
  return m && !m->compiled ? NNTC_FAIL(NULL, "the model is not compiled") : m;
}

nntc_ml_model *nntc_ml_find_idle(ml_train_model_h model) {
  nntc_ml_model *m = nntc_ml_find(model, NNTC_ML_MODEL);
  return m && m->is_running ? NNTC_FAIL(NULL, "the model is running") : m;
}

int ml_train_model_destroy(ml_train_model_h model) {
  nntc_ml_model *m = nntc_ml_find_idle(model);
  NNTC_ML_REQUIRE_FOUND(m);
  nntc_model_destroy(m->compiled);
  nntc_context_destroy(m->context);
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

nntc_status nntc_ml_index_layer(nntc_ml_model *model, const nntc_ml_layer *layer, const char *name) {
  const nntc_ml_layer *twin = nntc_ml_find_layer(model, name);
  if (twin && twin != layer) return NNTC_FAIL(NNTC_BAD_MODEL, "there is a layer '%s' already", name);
  if (nntc_section_kind_of(name) != NNTC_SECTION_LAYER) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "the name '%s' is reserved", name);
  }
  nntc_region *region = &model->object.region;
  const char *kept = nntc_region_text(region, name, strlen(name));
  return kept ? nntc_name_index_add(&model->layers_by_name, region, kept, layer->position) : NNTC_NO_MEMORY;
}

nntc_status nntc_ml_append_layer(nntc_ml_model *model, nntc_ml_layer *layer) {
  const char *name = layer->name;
  while (!layer->name && (!name || nntc_ml_find_layer(model, name))) {
    char number[24];
    (void)snprintf(number, sizeof number, "%zu", model->next_layer_number++);
    name = nntc_region_join(&layer->object.region, nntc_ml_type_of(&layer->object), "", number);
    if (!name) return NNTC_NO_MEMORY;
  }
  layer->position = model->layers.count;
  if (layer->position >= NNTC_MAX_SECTIONS) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "too many layers: the limit is %d sections in all", NNTC_MAX_SECTIONS);
  }
  NNTC_TRY(nntc_ml_index_layer(model, layer, name));
  NNTC_TRY(NNTC_APPEND(&model->object.region, &model->layers, layer));
  layer->name = name;
  layer->object.owner = &model->object;
  return NNTC_OK;
}

int ml_train_model_add_layer(ml_train_model_h model, ml_train_layer_h layer) {
  nntc_ml_model *m = nntc_ml_find(model, NNTC_ML_MODEL);
  NNTC_ML_REQUIRE_FOUND(m);
  nntc_ml_layer *added = nntc_ml_find_unattached(layer, NNTC_ML_LAYER);
  NNTC_ML_REQUIRE_FOUND(added);
  if (m->compiled) return NNTC_FAIL(ML_ERROR_NOT_SUPPORTED, "%s: the model is already compiled", __func__);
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
    if (layer && nntc_model_get(layer->object.description, NNTC_ML_LAYER_SECTION, parts[i][1])) return layer;
  }
  return NULL;
}

int ml_train_model_get_layer(ml_train_model_h model, const char *layer_name, ml_train_layer_h *layer) {
  const nntc_ml_model *m = nntc_ml_find(model, NNTC_ML_MODEL);
  NNTC_ML_REQUIRE_FOUND(m);
  NNTC_ML_REQUIRE_GIVEN(layer_name);
  NNTC_ML_REQUIRE_GIVEN(layer);
  const nntc_ml_layer *found = nntc_ml_find_layer(m, layer_name);
  /* Before compiling, a property that is meant for such a part would reach the whole layer. */
  if (!found && m->compiled) found = find_realized(m, layer_name);
  if (!found) return NNTC_ML_REFUSE("there is no layer '%s'", layer_name);
  *layer = found->object.handle;
  return ML_ERROR_NONE;
}

int ml_train_model_set_optimizer(ml_train_model_h model, ml_train_optimizer_h optimizer) {
  nntc_ml_model *m = nntc_ml_find(model, NNTC_ML_MODEL);
  NNTC_ML_REQUIRE_FOUND(m);
  nntc_ml_object *object = nntc_ml_find_unattached(optimizer, NNTC_ML_OPTIMIZER);
  NNTC_ML_REQUIRE_FOUND(object);
  if (m->compiled) return NNTC_FAIL(ML_ERROR_NOT_SUPPORTED, "%s: the model is already compiled", __func__);
  nntc_ml_attach(&m->object, &m->optimizer, object);
  return ML_ERROR_NONE;
}

/* The part may be null. */
static nntc_status copy_sections(nntc_model *to, const nntc_ml_object *part) {
  const nntc_section_info *section;
  for (size_t i = 0; part && (section = nntc_model_section(part->description, i)); i++) {
    NNTC_TRY(nntc_model_copy_section(to, section->name, part->description, section->name));
  }
  return NNTC_OK;
}

int ml_train_model_set_dataset(ml_train_model_h model, ml_train_dataset_h dataset) {
  nntc_ml_model *m = nntc_ml_find_idle(model);
  NNTC_ML_REQUIRE_FOUND(m);
  nntc_ml_object *object = nntc_ml_find_unattached(dataset, NNTC_ML_DATASET);
  NNTC_ML_REQUIRE_FOUND(object);
  if (!nntc_model_has_data(object->description, NNTC_TRAIN_SET)) {
    return NNTC_ML_REFUSE("%s: the dataset has no source to train on", __func__);
  }
  /* The former dataset still serves the modes that the new one lacks. */
  NNTC_ML_TRY(nntc_ml_code(copy_sections(m->object.description, m->dataset)));
  nntc_ml_attach(&m->object, &m->dataset, object);
  return ML_ERROR_NONE;
}

nntc_status nntc_ml_assemble(const nntc_ml_model *model, const nntc_context *context, nntc_model **assembled) {
  NNTC_TRY(nntc_model_create(context, assembled));
  nntc_model *to = *assembled;
  NNTC_TRY(nntc_model_use_nntrainer_conventions(to));
  const nntc_section_info *section;
  for (size_t i = 0; (section = nntc_model_section(model->object.description, i)); i++) {
    /* An attached optimizer replaces the INI file's scheduler too. */
    if (model->optimizer && section->kind == NNTC_SECTION_SCHEDULER) continue;
    NNTC_TRY(nntc_model_copy_section(to, section->name, model->object.description, section->name));
  }
  NNTC_TRY(copy_sections(to, model->optimizer));
  if (model->optimizer) NNTC_TRY(copy_sections(to, ((nntc_ml_optimizer *)model->optimizer)->scheduler));
  NNTC_TRY(copy_sections(to, model->dataset));
  for (size_t i = 0; i < model->layers.count; i++) {
    const nntc_ml_layer *layer = model->layers.items[i];
    NNTC_TRY(nntc_model_copy_section(to, layer->name, layer->object.description, NNTC_ML_LAYER_SECTION));
  }
  return NNTC_OK;
}
