#include "nntrainer-c/frontends/ini/properties.h"

#include <string.h>

#include "base/text.h"
#include "nntrainer-c/frontends/ini/settings.h"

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

nntc_status nntc_section_from_properties(nntc_section *section, const char *text, nntc_region *region) {
  char *rest = nntc_region_text(region, text, strlen(text));
  if (!rest) return NNTC_NO_MEMORY;
  while (rest && *(rest += strspn(rest, " \t\r\n|"))) {
    char *key, *value;
    NNTC_TRY(nntc_take_property(&rest, &key, &value));
    if (nntc_section_find(section, key)) return NNTC_FAIL(NNTC_BAD_MODEL, "duplicate key '%s'", key);
    NNTC_TRY(NNTC_APPEND(region, &section->entries, (nntc_entry){key, value}));
  }
  return NNTC_OK;
}
