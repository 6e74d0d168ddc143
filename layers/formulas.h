/* Where NNTrainer computes something other than the standard formula. A layer's key chooses between the two. Without
 * the key, the model's weights decide. */
#ifndef NNTC_LAYERS_FORMULAS_H
#define NNTC_LAYERS_FORMULAS_H

#include "base/keys.h"

/* Bits of a set. */
enum {
  NNTC_UNIT_VARIANCE = 1,
  NNTC_PER_SAMPLE = 2,
  NNTC_FINAL_STATES = 4,
  NNTC_LAYER_FORMULAS = 7,
  NNTC_DECLARED_ORDER = 8, /* The order of several inputs or labels. */
  NNTC_ALL_FORMULAS = 15,
};

/* The name of the lowest formula of a set, which is also that of its key. */
const char *nntc_formula_name(unsigned formulas);

/* The field of such a key is an int that holds one of these. */
enum { NNTC_FORMULA_UNSTATED, NNTC_FORMULA_STANDARD, NNTC_FORMULA_NNTRAINER };

nntc_key_parser nntc_parse_formula_key;
extern const char *const nntc_formula_choices[];
#define NNTC_KEY_FORMULA(config, field) \
  NNTC_KEY(config, field, nntc_parse_formula_key), NNTC_CHOICES(nntc_formula_choices)

#endif
