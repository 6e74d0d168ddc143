/* What a weight file records of the formulas that its weights were trained under. */
#ifndef NNTC_PARAMS_FORMULA_RECORD_H
#define NNTC_PARAMS_FORMULA_RECORD_H

/* Its text is words such as "unit_variance=true final_states=false". */
#define NNTC_FORMULAS_KEY "nntc.formulas"

typedef struct {
  char text[80];
  const char *version; /* The format version that the file needs for them, or null if any will do. */
} nntc_formula_record;

#endif
