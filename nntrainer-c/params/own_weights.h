/* The weights that come with a model, from its bundle or the files that it imports, as sources of a load. */
#ifndef NNTC_PARAMS_OWN_WEIGHTS_H
#define NNTC_PARAMS_OWN_WEIGHTS_H

#include "nntrainer-c/params/weight_sources.h"

nntc_status nntc_check_own_files_unchanged(const nntc_weight_sources *s, const nntc_parameters *parameters);

/* Takes from the model's own file the weights that neither the files supply, nor the memory under a load on top. */
nntc_status nntc_supply_own_weights(nntc_weight_sources *s, const nntc_parameters *parameters, bool partial);

#endif
