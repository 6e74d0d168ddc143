/* Texts such as "unit=10 | activation=relu", checked as they are set. */
#ifndef NNTC_API_ML_PROPERTIES_H
#define NNTC_API_ML_PROPERTIES_H

#include "api/ml/objects.h"

/* Receives each property once it is checked, with any path made absolute. */
typedef nntc_status nntc_ml_setter(void *self, nntc_key_names key, const char *value);

/* What properties are checked against, as by nntc_check_key, and where they go. */
typedef struct {
  nntc_section_kind kind;
  const char *type;
  nntc_ml_setter *set;
  void *self;
} nntc_ml_target;

nntc_status nntc_ml_set_text(nntc_ml_target target, const char *text);
nntc_status nntc_ml_set_list(nntc_ml_target target, va_list texts);

/* Replaces the value under either of the key's names. */
nntc_status nntc_ml_store(nntc_model *description, const char *section, nntc_key_names key, const char *value);

/* The name of a model's, layer's, optimizer's or scheduler's own section, and the type that it holds. */
const char *nntc_ml_section_of(const nntc_ml_object *object);
const char *nntc_ml_type_of(const nntc_ml_object *object);

/* Creates an object with that section, and the setter for it. */
nntc_status nntc_ml_create_typed(nntc_ml_kind kind, size_t bytes, const char *type, nntc_ml_object **object);
nntc_ml_setter nntc_ml_set_on_object;

#endif
