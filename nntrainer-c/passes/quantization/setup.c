#include "nntrainer-c/passes/quantization/setup.h"

#include <string.h>

#include "base/text.h"

static const char FROZEN[] = " frozen", ISLANDS[] = " islands";

nntc_code_type nntc_code_type_named(const char *name) {
  nntc_code_type type = NNTC_QINT16_CODES;
  while (type && !nntc_same_name(name, nntc_code_type_names[type])) type--;
  return type;
}

const char *nntc_integer_setup_text(const nntc_integer_setup *setup, nntc_region *region) {
  return nntc_region_join(region, nntc_code_type_names[setup->type], setup->frozen_only ? FROZEN : "",
                          setup->allows_islands ? ISLANDS : "");
}

static bool skip(const char **text, const char *word) {
  const bool found = strncmp(*text, word, strlen(word)) == 0;
  if (found) *text += strlen(word);
  return found;
}

bool nntc_next_override(const char **overrides, nntc_override *item) {
  const char *name = *overrides;
  if (!skip(&name, "; ")) return false;
  const size_t length = strcspn(name, ";");
  for (nntc_code_type type = NNTC_FLOAT_CODES; type <= NNTC_QINT16_CODES; type++) {
    const size_t suffix = strlen(nntc_code_type_names[type]) + 1;
    if (length <= suffix || name[length - suffix] != '=') continue;
    if (memcmp(name + length - suffix + 1, nntc_code_type_names[type], suffix - 1) != 0) continue;
    *item = (nntc_override){name, length - suffix, type};
    *overrides = name + length;
    return true;
  }
  return false;
}

bool nntc_same_integer_setup(const nntc_integer_setup *a, const nntc_integer_setup *b) {
  if (!a->type || !b->type) return a->type == b->type;
  return a->type == b->type && a->frozen_only == b->frozen_only &&
         strcmp(a->overrides ? a->overrides : "", b->overrides ? b->overrides : "") == 0;
}

nntc_status nntc_parse_integer_setup(const char *text, nntc_integer_setup *setup) {
  const char *rest = text;
  *setup = (nntc_integer_setup){.type = NNTC_QINT16_CODES};
  while (setup->type && !skip(&rest, nntc_code_type_names[setup->type])) setup->type--;
  setup->frozen_only = skip(&rest, FROZEN);
  setup->allows_islands = skip(&rest, ISLANDS);
  setup->overrides = rest;
  for (nntc_override item; nntc_next_override(&rest, &item);) continue;
  if (setup->type && !*rest) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "its activations are '%s', which this release cannot run", text);
}
