#include "nntrainer-c/config/properties.h"

#include <string.h>

#include "base/text.h"

nntc_status nntc_section_from_properties(nntc_section *section, const char *text, nntc_region *region) {
  char *copy = nntc_region_text(region, text, strlen(text));
  if (!copy) return NNTC_NO_MEMORY;
  for (char *key = copy, *next; key; key = next) {
    next = strchr(key, '|');
    if (next) *next++ = '\0';
    char *value = strchr(key, '=');
    if (value) *value++ = '\0';
    key = nntc_trim(key);
    if (!*key && !value) continue;
    if (!value) return NNTC_FAIL(NNTC_BAD_MODEL, "expected 'key=value', not '%.60s'", key);
    if (nntc_section_find(section, key)) return NNTC_FAIL(NNTC_BAD_MODEL, "duplicate key '%s'", key);
    NNTC_TRY(NNTC_APPEND(region, &section->entries, (nntc_entry){key, nntc_trim(value)}));
  }
  return NNTC_OK;
}
