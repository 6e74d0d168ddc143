/* The formulas that a save records. */
#ifndef NNTC_MODEL_FORMULAS_H
#define NNTC_MODEL_FORMULAS_H

#include "nntrainer-c/model/model.h"

/* Gives the record and from->computations for a save, dry or not, of the weights in those files or else in the model.
 * For a .bin file, a model that has only its initial weights changes to NNTrainer's formulas; any other that needs a
 * standard formula is refused. */
nntc_status nntc_formulas_to_save(nntc_compiled_model *model, nntc_paths *from, bool as_bin,
                                  nntc_formula_record *record);

#endif
