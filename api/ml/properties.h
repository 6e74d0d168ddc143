/* Texts such as "unit=10 | activation=relu", checked against key tables as they are set. */
#ifndef NNTC_API_ML_PROPERTIES_H
#define NNTC_API_ML_PROPERTIES_H

#include "api/ml/objects.h"

enum { NNTC_ML_MOST_TABLES = 3 };

/* The keys that something takes. Tables that are not needed stay null. */
typedef struct {
  struct {
    const nntc_key *keys;
    size_t config_size;
  } tables[NNTC_ML_MOST_TABLES];
} nntc_ml_keys;

/* Checks the value, and finds the key's row. */
nntc_status nntc_ml_check_property(const nntc_ml_keys *keys, const char *name, const char *value, const nntc_key **key);

/* Replaces the value under either of the key's names. */
nntc_status nntc_ml_store(nntc_document *document, const char *section, const nntc_key *key, const char *value);

/* Gets each property once it is checked, with any path made absolute. */
typedef nntc_status nntc_ml_setter(void *self, const nntc_key *key, const char *value);

nntc_status nntc_ml_set_text(const char *text, const nntc_ml_keys *keys, nntc_ml_setter *set, void *self);
nntc_status nntc_ml_set_list(va_list texts, const nntc_ml_keys *keys, nntc_ml_setter *set, void *self);

/* An object with one section that holds its type; that type; and the setter for it. */
nntc_status nntc_ml_create_typed(nntc_ml_kind kind, size_t bytes, const char *section, const char *type,
                                 nntc_ml_object **object);
const char *nntc_ml_type_of(const nntc_ml_object *object);
nntc_ml_setter nntc_ml_set_on_object;

#endif
