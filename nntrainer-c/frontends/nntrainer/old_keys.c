#include "nntrainer-c/frontends/nntrainer/old_keys.h"

#include "base/text.h"
#include "nntrainer-c/frontends/ini/expand.h"
#include "nntrainer-c/frontends/ini/settings.h"

static const char *const old_data_keys[NNTC_SPLITS] = {"TrainData", "ValidData", "TestData"};
static const char *const old_optimizer_keys[] = {"optimizer", "learning_rate", "decay_rate", "decay_steps",
                                                 "beta1",     "beta2",         "epsilon"};

static const nntc_section *find_old_data(const nntc_document *source) {
  const nntc_section *section = nntc_document_find(source, NNTC_OLD_DATA_SECTION);
  return section && nntc_section_is_reserved(section) ? section : NULL;
}

bool nntc_document_has_split(const nntc_document *source, nntc_split split) {
  const nntc_section *old = find_old_data(source);
  return nntc_document_find(source, nntc_split_sections[split]) ||
         (old && nntc_section_find(old, old_data_keys[split]));
}

/* A section of that name, placed for messages where `origin` is. */
static nntc_status begin_section(nntc_document *to, const char *name, const nntc_section *origin,
                                 nntc_section **section) {
  return nntc_document_copy_section(to, &(nntc_section){name, origin->file, origin->line}, section);
}

static nntc_status add_as(nntc_document *to, nntc_section *section, const char *key, const nntc_entry *entry) {
  return entry ? nntc_document_add_entry(to, section, (nntc_entry){key, entry->value, entry->line}) : NNTC_OK;
}

static bool is_old_optimizer_key(const char *key) {
  for (size_t i = 0; i < NNTC_COUNT(old_optimizer_keys); i++) {
    if (nntc_same_name(key, old_optimizer_keys[i])) return true;
  }
  return false;
}

static nntc_status upgrade_optimizer(const nntc_document *source, const nntc_section *model, nntc_document *to) {
  const nntc_entry *type = nntc_section_find(model, "optimizer");
  const nntc_section *modern = nntc_document_find(source, NNTC_OPTIMIZER_SECTION);
  const nntc_optimizer_type *optimizer = NULL;
  nntc_section *section = NULL;
  if (type) {
    if (modern && modern->line) {
      return nntc_locate_error(NNTC_FAIL(NNTC_BAD_MODEL, "it conflicts with [%s]", modern->name), model, type->key);
    }
    if (modern && !nntc_section_is_override(modern)) return NNTC_OK; /* A call has replaced the optimizer. */
    NNTC_TRY(nntc_locate_error(nntc_find_optimizer_type(type->value, &optimizer), model, type->key));
    NNTC_TRY(begin_section(to, NNTC_OPTIMIZER_SECTION, model, &section));
    NNTC_TRY(add_as(to, section, "type", type));
  }
  for (size_t i = 1; i < NNTC_COUNT(old_optimizer_keys); i++) {
    const char *key = old_optimizer_keys[i];
    const nntc_entry *entry = nntc_section_find(model, key);
    if (optimizer && (nntc_key_find(nntc_optimizer_rate_keys, key) || nntc_key_find(optimizer->keys, key))) {
      NNTC_TRY(add_as(to, section, key, entry));
    } else if (entry) {
      nntc_warn(to->region.context, "[%s] %s has no effect %s", model->name, key,
                optimizer ? "with this optimizer" : "without the key 'optimizer' beside it; move it to [Optimizer]");
    }
  }
  return NNTC_OK;
}

static nntc_status upgrade_model(const nntc_document *source, const nntc_section *model, nntc_document *to) {
  nntc_section *section;
  NNTC_TRY(begin_section(to, model->name, model, &section));
  for (size_t i = 0; i < model->entries.count; i++) {
    const nntc_entry *entry = &model->entries.items[i];
    if (!is_old_optimizer_key(entry->key)) NNTC_TRY(nntc_document_add_entry(to, section, *entry));
  }
  return upgrade_optimizer(source, model, to);
}

static nntc_status upgrade_data(const nntc_document *source, const nntc_section *old, nntc_document *to) {
  if (!nntc_section_find(old, old_data_keys[NNTC_TRAIN_SET])) {
    return nntc_locate_error(NNTC_FAIL(NNTC_BAD_MODEL, "the key 'TrainData' is required"), old, NULL);
  }
  const nntc_entry *buffer_size = nntc_section_find(old, "BufferSize");
  if (!buffer_size) buffer_size = nntc_section_find(old, "buffer_size");
  for (size_t i = 0; i < old->entries.count; i++) {
    const nntc_entry *entry = &old->entries.items[i];
    int split = 0;
    while (split < NNTC_SPLITS && !nntc_same_name(entry->key, old_data_keys[split])) split++;
    const nntc_section *modern = split < NNTC_SPLITS ? nntc_document_find(source, nntc_split_sections[split]) : NULL;
    if (split == NNTC_SPLITS || (modern && !nntc_section_is_override(modern))) {
      if (entry != buffer_size) nntc_warn(to->region.context, "[%s] %s has no effect", old->name, entry->key);
      continue;
    }
    nntc_section *section;
    NNTC_TRY(begin_section(to, nntc_split_sections[split], old, &section));
    NNTC_TRY(add_as(to, section, "type", &(nntc_entry){.value = "file", .line = entry->line}));
    NNTC_TRY(add_as(to, section, "path", entry));
    NNTC_TRY(add_as(to, section, "buffer_size", buffer_size));
  }
  return NNTC_OK;
}

static nntc_status upgrade(const nntc_document *source, nntc_document *to) {
  const nntc_section *model = nntc_document_find(source, NNTC_MODEL_SECTION);
  const nntc_section *old_data = find_old_data(source);
  NNTC_TRY(nntc_document_copy_origin(to, source));
  to->file_bytes = source->file_bytes;
  if (model) NNTC_TRY(upgrade_model(source, model, to));
  if (old_data) NNTC_TRY(upgrade_data(source, old_data, to));
  for (size_t i = 0; i < source->sections.count; i++) {
    const nntc_section *section = &source->sections.items[i];
    if (section != model && section != old_data) NNTC_TRY(nntc_merge_section(section, to));
  }
  return NNTC_OK;
}

static bool has_old_keys(const nntc_document *source) {
  const nntc_section *model = nntc_document_find(source, NNTC_MODEL_SECTION);
  for (size_t i = 0; model && i < model->entries.count; i++) {
    if (is_old_optimizer_key(model->entries.items[i].key)) return true;
  }
  return find_old_data(source) != NULL;
}

nntc_status nntc_upgrade_old_keys(const nntc_document *source, nntc_region *region, const nntc_document **upgraded) {
  *upgraded = source;
  return has_old_keys(source) ? nntc_document_rewrite(source, upgrade, region, upgraded) : NNTC_OK;
}
