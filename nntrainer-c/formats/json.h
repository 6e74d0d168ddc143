#ifndef NNTC_FORMATS_JSON_H
#define NNTC_FORMATS_JSON_H

#include <jansson.h>

#include "base/context.h"

/* Whatever the locale, and with no key twice. The caller releases the value, which is null after a failure. */
nntc_status nntc_json_parse(const nntc_context *context, const char *text, size_t length, json_t **value);

#endif
