#include "api/ml/properties.h"

#include <string.h>

#include "base/paths.h"
#include "base/properties.h"
#include "base/text.h"
#include "nntrainer-c/frontends/ini/properties.h"
#include "nntrainer-c/frontends/ini/settings.h"

nntc_status nntc_ml_check_property(const nntc_ml_keys *keys, const char *name, const char *value,
                                   const nntc_key **key) {
  nntc_suggestion suggestion = {.unknown = name};
  for (int i = 0; i < NNTC_ML_MOST_TABLES; i++) {
    const nntc_key *table = keys->tables[i].keys;
    for (const nntc_key *row = table; row && row->name; row++) nntc_suggestion_offer(&suggestion, row->name);
    *key = nntc_key_find(table, name);
    if (!*key) continue;
    nntc_region work = {.context = nntc_context_or_default(NULL)};
    void *config = nntc_region_allocate(&work, 1, keys->tables[i].config_size);
    const nntc_status status = config ? nntc_key_assign(*key, value, &work, config) : NNTC_NO_MEMORY;
    nntc_region_release(&work);
    if (status != NNTC_OK) nntc_error_context("%s", name);
    return status;
  }
  (void)nntc_fail_unknown("key", &suggestion);
  return NNTC_BAD_MODEL;
}

nntc_status nntc_ml_store(nntc_document *document, const char *section, const nntc_key *key, const char *value) {
  NNTC_TRY(nntc_document_set(document, section, key->name, value));
  return key->alias ? nntc_document_set(document, section, key->alias, NULL) : NNTC_OK;
}

static void drop_spaces_and_brackets(char *text) {
  char *to = text;
  for (; *text; text++) {
    if (!nntc_is_space(*text) && *text != '[' && *text != ']') *to++ = *text;
  }
  *to = '\0';
}

static nntc_status set_each(char *text, const nntc_ml_keys *keys, nntc_ml_setter *set, void *self, nntc_region *work) {
  while (text) {
    char *name, *value;
    NNTC_TRY(nntc_take_property(&text, &name, &value));
    drop_spaces_and_brackets(name);
    const bool is_path = nntc_key_is_path(name);
    if (!is_path) drop_spaces_and_brackets(value);
    if (nntc_same_name(name, "type")) return NNTC_FAIL(NNTC_BAD_CALL, "'type' is no property");

    const nntc_key *key;
    NNTC_TRY(nntc_ml_check_property(keys, name, value, &key));
    const char *kept = is_path ? nntc_absolute_path(value, work) : value;
    NNTC_TRY(kept ? set(self, key, kept) : NNTC_NO_MEMORY);
  }
  return NNTC_OK;
}

nntc_status nntc_ml_set_text(const char *text, const nntc_ml_keys *keys, nntc_ml_setter *set, void *self) {
  nntc_region work = {.context = nntc_context_or_default(NULL)};
  char *copy = nntc_region_text(&work, text, strlen(text));
  const nntc_status status = copy ? set_each(copy, keys, set, self, &work) : NNTC_NO_MEMORY;
  nntc_region_release(&work);
  return status;
}

nntc_status nntc_ml_set_list(va_list texts, const nntc_ml_keys *keys, nntc_ml_setter *set, void *self) {
  for (const char *text; (text = va_arg(texts, const char *));) NNTC_TRY(nntc_ml_set_text(text, keys, set, self));
  return NNTC_OK;
}

nntc_status nntc_ml_create_typed(nntc_ml_kind kind, size_t bytes, const char *section, const char *type,
                                 nntc_ml_object **object) {
  NNTC_TRY(nntc_ml_create(kind, bytes, object));
  return nntc_document_set(&(*object)->keys, section, "type", type);
}

const char *nntc_ml_type_of(const nntc_ml_object *object) {
  return nntc_section_find(object->keys.sections.items, "type")->value;
}

nntc_status nntc_ml_set_on_object(void *self, const nntc_key *key, const char *value) {
  nntc_ml_object *object = self;
  const nntc_ml_object *root = object;
  while (root->owner) root = root->owner;
  if (root->is_fixed) return NNTC_FAIL(NNTC_BAD_CALL, "'%s' cannot be set: the model is already compiled", key->name);
  return nntc_ml_store(&object->keys, object->keys.sections.items->name, key, value);
}
