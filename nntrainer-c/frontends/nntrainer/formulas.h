/* The choice between NNTrainer's formulas and the standard ones. Weights keep those that they were trained under. */
#ifndef NNTC_FRONTENDS_NNTRAINER_FORMULAS_H
#define NNTC_FRONTENDS_NNTRAINER_FORMULAS_H

#include "nntrainer-c/frontends/ini/model.h"
#include "nntrainer-c/params/weights.h"

/* Returns the formulas of a model that has loaded nothing. */
nntc_formulas nntc_initial_formulas(const nntc_settings *settings);

/* Finds the formulas that hold once the files, which are open, are loaded. Fails if that is ambiguous. A partial load
 * into a model that has trained must agree with its present formulas. */
nntc_status nntc_formulas_after_load(const nntc_ini_model *ini, nntc_paths paths, bool partial, bool has_trained,
                                     nntc_formulas *formulas);

/* Returns what a file records of weights that were trained under that set of NNTrainer's formulas. */
nntc_formula_record nntc_formula_record_of(const nntc_ini_model *ini, unsigned nntrainer);

/* Takes over the formulas that the text of such a record states. */
nntc_status nntc_apply_formula_record(const char *text, nntc_formulas *formulas);

/* Fails if a layer uses a standard formula without stating it, since a .bin file cannot record that. */
nntc_status nntc_check_formulas_fit_bin(const nntc_ini_model *ini, nntc_formulas formulas);

#endif
