#include "nntrainer-c/frontends/ini/properties.h"

#include <string.h>

#include "base/properties.h"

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
