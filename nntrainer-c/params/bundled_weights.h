/* Which of a model's weights its bundle supplies. The model's keys may have been changed since it was exported. */
#ifndef NNTC_PARAMS_BUNDLED_WEIGHTS_H
#define NNTC_PARAMS_BUNDLED_WEIGHTS_H

#include "graph/parameter.h"
#include "nntrainer-c/formats/bundle.h"

/* Returns null unless the bundle has the parameter in its shape. The bundle may be null. */
const nntc_stored_tensor *nntc_find_bundled_weight(const nntc_bundle *bundle, const nntc_parameter *parameter);

/* Marks the parameters of a new table that will get their values from the bundle. */
void nntc_mark_bundled_weights(const nntc_bundle *bundle, const nntc_parameters *parameters);

/* Fails if the model would drop an adapter of a weight that it has, and warns of other weights that it leaves out. */
nntc_status nntc_check_bundled_weights(const nntc_bundle *bundle, const nntc_parameters *parameters, nntc_region *work);

#endif
