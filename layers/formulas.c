#include "layers/formulas.h"

#include <assert.h>

#include "layers/layer.h"

const char *const nntc_formula_choices[] = {"true", "false", NULL};

const char *nntc_formula_name(unsigned formulas) {
  static const char *const names[] = {"unit_variance", "per_sample", "final_states", "declared_order"};
  assert(formulas && formulas <= NNTC_ALL_FORMULAS);
  return names[__builtin_ctz(formulas)];
}

nntc_status nntc_parse_formula_key(const nntc_key *key, char *text, nntc_region *region, void *field) {
  bool is_standard;
  NNTC_TRY(nntc_parse_bool_key(key, text, region, &is_standard));
  *(int *)field = is_standard ? NNTC_FORMULA_STANDARD : NNTC_FORMULA_NNTRAINER;
  return NNTC_OK;
}

bool nntc_uses_standard_formula(const nntc_builder *b, unsigned formula, int key) {
  b->used_formulas[key] |= formula;
  return key == NNTC_FORMULA_UNSTATED ? !(b->nntrainer_formulas & formula) : key == NNTC_FORMULA_STANDARD;
}
