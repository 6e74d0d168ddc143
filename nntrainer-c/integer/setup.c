#include "nntrainer-c/integer/setup.h"

#include <string.h>

#include "base/text.h"

static const char FROZEN[] = " frozen", ISLANDS[] = " islands";

nntc_code_type nntc_code_type_named(const char *name) {
  nntc_code_type type = NNTC_QINT16_CODES;
  while (type && !nntc_same_name(name, nntc_code_type_names[type])) type--;
  return type;
}

nntc_integer_setup nntc_integer_setup_of(const nntc_settings *settings, nntc_mode mode) {
  const nntc_model_config *model = &settings->model;
  const bool frozen_only = model->integer_layers == NNTC_FROZEN_LAYERS;
  return (nntc_integer_setup){(nntc_code_type)model->activation_dtype, frozen_only, model->float_islands,
                              mode == NNTC_TRAINING && !frozen_only ? NNTC_SIMULATE_INTEGERS : NNTC_RUN_INTEGERS};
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

nntc_status nntc_parse_integer_setup(const char *text, nntc_integer_setup *setup) {
  const char *rest = text;
  *setup = (nntc_integer_setup){.type = NNTC_QINT16_CODES};
  while (setup->type && !skip(&rest, nntc_code_type_names[setup->type])) setup->type--;
  setup->frozen_only = skip(&rest, FROZEN);
  setup->allows_islands = skip(&rest, ISLANDS);
  if (setup->type && !*rest) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "its activations are '%s', which this release cannot run", text);
}
