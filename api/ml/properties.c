#include "api/ml/properties.h"

#include <string.h>

#include "base/paths.h"
#include "base/properties.h"
#include "base/text.h"

nntc_status nntc_ml_store(nntc_model *description, const char *section, nntc_key_names key, const char *value) {
  NNTC_TRY(nntc_model_set(description, section, key.name, value));
  return key.alias ? nntc_model_set(description, section, key.alias, NULL) : NNTC_OK;
}

static void drop_spaces_and_brackets(char *text) {
  char *to = text;
  for (; *text; text++) {
    if (!nntc_is_space(*text) && *text != '[' && *text != ']') *to++ = *text;
  }
  *to = '\0';
}

static nntc_status set_each(nntc_ml_target target, char *text, nntc_region *work) {
  while (text) {
    char *name, *value;
    NNTC_TRY(nntc_take_property(&text, &name, &value));
    drop_spaces_and_brackets(name);
    const bool is_path = nntc_key_is_path(name);
    if (!is_path) drop_spaces_and_brackets(value);
    if (nntc_same_name(name, "type")) return NNTC_FAIL(NNTC_BAD_CALL, "'type' is no property");

    nntc_key_names key;
    NNTC_TRY(nntc_check_key(NULL, target.kind, target.type, name, value, &key));
    const char *kept = is_path ? nntc_absolute_path(value, work) : value;
    NNTC_TRY(kept ? target.set(target.self, key, kept) : NNTC_NO_MEMORY);
  }
  return NNTC_OK;
}

nntc_status nntc_ml_set_text(nntc_ml_target target, const char *text) {
  nntc_region work = {.context = nntc_context_or_default(NULL)};
  char *copy = nntc_region_text(&work, text, strlen(text));
  const nntc_status status = copy ? set_each(target, copy, &work) : NNTC_NO_MEMORY;
  nntc_region_release(&work);
  return status;
}

nntc_status nntc_ml_set_list(nntc_ml_target target, va_list texts) {
  for (const char *text; (text = va_arg(texts, const char *));) NNTC_TRY(nntc_ml_set_text(target, text));
  return NNTC_OK;
}

const char *nntc_ml_section_of(const nntc_ml_object *object) {
  static const char *const sections[] = {[NNTC_ML_MODEL] = NNTC_ML_MODEL_SECTION,
                                         [NNTC_ML_LAYER] = NNTC_ML_LAYER_SECTION,
                                         [NNTC_ML_OPTIMIZER] = NNTC_ML_OPTIMIZER_SECTION,
                                         [NNTC_ML_SCHEDULER] = NNTC_ML_SCHEDULER_SECTION};
  return sections[object->kind];
}

const char *nntc_ml_type_of(const nntc_ml_object *object) {
  return nntc_model_get(object->description, nntc_ml_section_of(object), "type");
}

nntc_status nntc_ml_create_typed(nntc_ml_kind kind, size_t bytes, const char *type, nntc_ml_object **object) {
  NNTC_TRY(nntc_ml_create(kind, bytes, object));
  return nntc_model_set((*object)->description, nntc_ml_section_of(*object), "type", type);
}

nntc_status nntc_ml_set_on_object(void *self, nntc_key_names key, const char *value) {
  nntc_ml_object *object = self;
  const nntc_ml_object *root = object;
  while (root->owner) root = root->owner;
  if (root->is_compiled) return NNTC_FAIL(NNTC_BAD_CALL, "'%s' cannot be set: the model is already compiled", key.name);
  return nntc_ml_store(object->description, nntc_ml_section_of(object), key, value);
}
