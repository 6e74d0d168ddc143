/* Reading, checking and changing a model's sections and keys. */
#include "api/handles.h"
#include "base/text.h"
#include "nntrainer-c/frontends/nntrainer/old_keys.h"
#include "nntrainer-c/model/edit.h"
#include "nntrainer-c/train/edit.h"
#include "nntrainer-c/train/hyperparameters.h"

nntc_section_kind nntc_section_kind_of(const char *name) {
  if (!name) return NNTC_SECTION_LAYER;
  if (nntc_same_name(name, NNTC_MODEL_SECTION)) return NNTC_SECTION_MODEL;
  if (nntc_same_name(nntc_canonical_section_name(name), NNTC_OPTIMIZER_SECTION)) return NNTC_SECTION_OPTIMIZER;
  if (nntc_same_name(name, NNTC_SCHEDULE_SECTION)) return NNTC_SECTION_SCHEDULER;
  return nntc_split_of_section(name) < NNTC_SPLITS ? NNTC_SECTION_DATASET : NNTC_SECTION_LAYER;
}

const nntc_section_info *nntc_model_section(nntc_model *model, size_t index) {
  if (!model || index >= model->document.sections.count) return NULL;
  const nntc_section *section = &model->document.sections.items[index];
  const bool is_old_data = nntc_same_name(section->name, NNTC_OLD_DATA_SECTION) && nntc_section_is_reserved(section);
  const nntc_section_kind kind = is_old_data ? NNTC_SECTION_DATASET : nntc_section_kind_of(section->name);
  model->section = (nntc_section_info){section->name, kind, section->file, section->line};
  return &model->section;
}

static const nntc_section *find_section(const nntc_model *model, const char *name) {
  return model && name ? nntc_document_find(&model->document, name) : NULL;
}

const nntc_key_info *nntc_model_key(const nntc_model *model, const char *section, size_t index) {
  const nntc_section *found = find_section(model, section);
  return found && index < found->entries.count ? &found->entries.items[index] : NULL;
}

const char *nntc_model_get(const nntc_model *model, const char *section, const char *key) {
  const nntc_section *found = find_section(model, section);
  const nntc_entry *entry = found && key ? nntc_section_find(found, key) : NULL;
  return entry ? entry->value : NULL;
}

static nntc_status expand(const nntc_document *source, nntc_region *work, nntc_document *expanded) {
  nntc_settings settings;
  NNTC_TRY(nntc_upgrade_old_keys(source, work, &source));
  NNTC_TRY(nntc_settings_parse(&settings, source, work));
  return nntc_document_copy(expanded, settings.document);
}

nntc_status nntc_model_expand(nntc_model *model) {
  NNTC_REQUIRE_GIVEN(model);
  NNTC_ENTER(model);
  NNTC_REQUIRE(!nntc_compiled(model), "the model is already compiled");
  nntc_region work = {.context = model->document.region.context};
  nntc_document draft = {.region.context = work.context};
  const nntc_status status = expand(&model->document, &work, &draft);
  nntc_region_release(&work);
  return nntc_document_commit(&model->document, &draft, status);
}

/* One change to one section: a key if there is one, else a copy of the source if there is one, else a generator. */
typedef struct {
  const char *section, *key, *value;
  const nntc_section *source;
  nntc_generator generator; /* Without a function, the section keeps the one that it has. */
} section_edit;

static nntc_status apply_edit(nntc_document *document, const section_edit *edit) {
  if (edit->key) return nntc_document_set(document, edit->section, edit->key, edit->value);
  if (edit->source) {
    NNTC_TRY(nntc_document_replace_section(document, edit->section, edit->source));
  } else {
    NNTC_TRY(nntc_document_set(document, edit->section, "type", NNTC_GENERATOR_TYPE));
    static const char *const path_keys[] = {"path", "dir_path", "label_path"};
    for (size_t i = 0; i < NNTC_COUNT(path_keys); i++) {
      NNTC_TRY(nntc_document_set(document, edit->section, path_keys[i], NULL));
    }
  }
  if (edit->generator.make) document->generators[nntc_split_of_section(edit->section)] = edit->generator;
  return NNTC_OK;
}

static nntc_status edit_compiled(nntc_model *model, const section_edit *edit, nntc_document *draft) {
  NNTC_TRY(nntc_check_is_run_setting(edit->section, edit->key));
  NNTC_TRY(nntc_document_copy(draft, &model->document));
  NNTC_TRY(apply_edit(draft, edit));
  return nntc_trainer_update_run_settings(&model->trainer, draft, edit->section, edit->key);
}

static nntc_status edit_section(nntc_model *model, const section_edit *edit) {
  if (!nntc_compiled(model)) return apply_edit(&model->document, edit);
  nntc_document draft = {.region.context = model->document.region.context};
  return nntc_document_commit(&model->document, &draft, edit_compiled(model, edit, &draft));
}

/* The document calls the generator through the model's guard. */
static nntc_status edit_with_generator(nntc_model *model, section_edit edit, nntc_generator_fn make, void *user_data) {
  nntc_guarded_generator *guarded = &model->guard.generators[nntc_split_of_section(edit.section)];
  edit.generator = (nntc_generator){nntc_guard_generate, guarded};
  NNTC_TRY(edit_section(model, &edit));
  *guarded = (nntc_guarded_generator){&model->guard, make, user_data};
  return NNTC_OK;
}

nntc_status nntc_model_set(nntc_model *model, const char *section, const char *key, const char *value) {
  NNTC_REQUIRE_GIVEN(model);
  NNTC_REQUIRE_GIVEN(key);
  NNTC_ENTER(model);
  if (!section) nntc_locate_key(&model->document, &section, &key);
  const bool sets_patterns =
      nntc_same_name(section, NNTC_MODEL_SECTION) && (nntc_same_name(key, "train") || nntc_same_name(key, "freeze"));
  if (nntc_compiled(model) && sets_patterns) {
    return nntc_trainer_set_patterns(&model->trainer, &model->document, key, value);
  }
  if (nntc_compiled(model) && nntc_is_hyperparameter(section, key)) {
    return nntc_trainer_set_hyperparameter(&model->trainer, &model->document, section, key, value);
  }
  if (!nntc_compiled(model) || !nntc_is_live_key(section, key, value)) {
    return edit_section(model, &(section_edit){section, key, value});
  }
  NNTC_TRY(nntc_set_live_key(nntc_compiled(model), key, value));
  NNTC_TRY(nntc_document_set(&model->document, section, key, value));
  return nntc_trainer_fit_budget(&model->trainer);
}

nntc_status nntc_model_set_generator(nntc_model *model, nntc_split split, nntc_generator_fn make, void *user_data) {
  NNTC_REQUIRE_GIVEN(model);
  NNTC_REQUIRE_GIVEN(make);
  NNTC_REQUIRE((size_t)split < NNTC_SPLITS, "there is no such split");
  NNTC_ENTER(model);
  return edit_with_generator(model, (section_edit){nntc_split_sections[split]}, make, user_data);
}

nntc_status nntc_model_copy_section(nntc_model *model, const char *name, const nntc_model *from,
                                    const char *from_name) {
  NNTC_REQUIRE(model && name && from && from_name, "a model or a name is null");
  NNTC_ENTER(model);
  const section_edit edit = {name, .source = find_section(from, from_name)};
  if (!edit.source) return NNTC_FAIL(NNTC_BAD_CALL, "%s: there is no section [%s] to copy", __func__, from_name);
  if (!nntc_compiled(model) && !model->document.file) {
    NNTC_TRY(nntc_document_copy_location(&model->document, &from->document));
  }
  const int from_split = nntc_split_of_section(from_name);
  const bool are_datasets = from_split < NNTC_SPLITS && nntc_split_of_section(name) < NNTC_SPLITS;
  if (!are_datasets || !from->guard.generators[from_split].make) return edit_section(model, &edit);
  const nntc_guarded_generator *generator = &from->guard.generators[from_split];
  return edit_with_generator(model, edit, generator->make, generator->user_data);
}

/* The keys that a section takes. Tables that are not needed stay null. */
typedef struct {
  struct {
    const nntc_key *keys;
    size_t config_bytes;
  } tables[3];
} section_keys;

static nntc_status find_keys(const nntc_context *context, nntc_section_kind kind, const char *type,
                             section_keys *keys) {
  const nntc_layer_type *layer;
  const nntc_optimizer_type *optimizer;
  const nntc_schedule_type *schedule;
  switch (kind) {
    case NNTC_SECTION_LAYER:
      NNTC_TRY(nntc_find_layer_type(context, type, &layer));
      *keys = (section_keys){{{nntc_common_keys, sizeof(nntc_common_config)},
                              {layer->keys, layer->config_size},
                              {nntc_weight_keys, sizeof(nntc_weight_config)}}};
      return NNTC_OK;
    case NNTC_SECTION_MODEL: *keys = (section_keys){{{nntc_model_keys, sizeof(nntc_model_config)}}}; return NNTC_OK;
    case NNTC_SECTION_OPTIMIZER:
      NNTC_TRY(nntc_find_optimizer_type(type, &optimizer));
      *keys = (section_keys){
          {{nntc_optimizer_rate_keys, sizeof(nntc_schedule_config)}, {optimizer->keys, sizeof(nntc_optimizer_config)}}};
      return NNTC_OK;
    case NNTC_SECTION_SCHEDULER:
      NNTC_TRY(nntc_find_schedule_type(type, &schedule));
      *keys = (section_keys){{{schedule->keys, sizeof(nntc_schedule_config)}}};
      return NNTC_OK;
    case NNTC_SECTION_DATASET:
      *keys = (section_keys){
          {{nntc_data_keys, sizeof(nntc_data_config)}, {nntc_data_option_keys, sizeof(nntc_data_options)}}};
      return NNTC_OK;
  }
  return NNTC_FAIL(NNTC_BAD_CALL, "there is no such kind of section");
}

static nntc_status check_value(const nntc_context *context, const nntc_key *key, size_t config_bytes,
                               const char *value) {
  nntc_region work = {.context = context};
  void *config = nntc_region_allocate(&work, 1, config_bytes);
  const nntc_status status = config ? nntc_key_assign(key, value, &work, config) : NNTC_NO_MEMORY;
  nntc_region_release(&work);
  return status;
}

static nntc_status fail_unknown_key(const section_keys *keys, const char *key) {
  nntc_suggestion suggestion = {.unknown = key};
  for (size_t i = 0; i < NNTC_COUNT(keys->tables); i++) {
    for (const nntc_key *row = keys->tables[i].keys; row && row->name; row++) {
      nntc_suggestion_offer(&suggestion, row->name);
    }
  }
  return nntc_fail_unknown("key", &suggestion);
}

nntc_status nntc_check_key(const nntc_context *context, nntc_section_kind kind, const char *type, const char *key,
                           const char *value, nntc_key_names *names) {
  const bool needs_type = kind != NNTC_SECTION_MODEL && kind != NNTC_SECTION_DATASET;
  NNTC_REQUIRE(type || !needs_type, "the type is null");
  NNTC_REQUIRE(value || !key, "the value is null");
  context = nntc_context_or_default(context);
  section_keys keys;
  NNTC_TRY(find_keys(context, kind, type, &keys));
  if (!key) return NNTC_OK;
  if (needs_type && nntc_same_name(key, "type")) {
    if (names) *names = (nntc_key_names){"type"};
    return find_keys(context, kind, value, &keys);
  }
  for (size_t i = 0; i < NNTC_COUNT(keys.tables); i++) {
    const nntc_key *row = nntc_key_find(keys.tables[i].keys, key);
    if (!row) continue;
    if (names) *names = (nntc_key_names){row->name, row->alias};
    NNTC_TRY_IN(check_value(context, row, keys.tables[i].config_bytes, value), "%s", key);
    return NNTC_OK;
  }
  return fail_unknown_key(&keys, key);
}

bool nntc_layer_type_is_source(const nntc_context *context, const char *type) {
  const nntc_layer_type *found;
  return type && nntc_find_layer_type(nntc_context_or_default(context), type, &found) == NNTC_OK &&
         found->needs_no_input;
}
