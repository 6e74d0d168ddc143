#ifndef NNTC_FORMATS_JSON_H
#define NNTC_FORMATS_JSON_H

#include <jansson.h>

#include "base/error.h"

/* Parses JSON in any locale, and refuses duplicate keys. The caller releases the value, which is null on failure. */
nntc_status nntc_json_parse(const char *text, size_t length, json_t **value);

#endif
