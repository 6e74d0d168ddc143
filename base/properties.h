/* Keys written on one line: "unit=3 | activation=relu". */
#ifndef NNTC_BASE_PROPERTIES_H
#define NNTC_BASE_PROPERTIES_H

#include <stdbool.h>

#include "base/error.h"

/* Cuts the first property off the text, in place. The text becomes null after the last. */
nntc_status nntc_take_property(char **text, char **key, char **value);

/* Tells by the key's name whether its value is a path. */
bool nntc_key_is_path(const char *key);

#endif
