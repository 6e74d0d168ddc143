#include "base/properties.h"

#include <string.h>

#include "base/text.h"

bool nntc_key_is_path(const char *key) {
  return nntc_same_name(key, "path") || nntc_ends_with(key, "_path") || nntc_ends_with(key, "_dir");
}

/* A path may hold a bar, unless another property follows it. */
static char *find_end(char *value, bool is_path) {
  char *bar = strchr(value, '|');
  for (; bar && is_path; bar = strchr(bar + 1, '|')) {
    if (bar[1 + strcspn(bar + 1, "=|/.")] == '=') break;
  }
  return bar;
}

nntc_status nntc_take_property(char **text, char **key, char **value) {
  char *equals = *text + strcspn(*text, "=|");
  if (*equals != '=') return NNTC_FAIL(NNTC_BAD_MODEL, "expected 'key=value', not '%.60s'", *text);
  *equals = '\0';
  *key = nntc_trim(*text);
  *text = find_end(equals + 1, nntc_key_is_path(*key));
  if (*text) *(*text)++ = '\0';
  *value = nntc_trim(equals + 1);
  return NNTC_OK;
}
