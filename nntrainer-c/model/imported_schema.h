/* An imported network's file may name its classes and columns, and say how a table's cells are encoded. */
#ifndef NNTC_MODEL_IMPORTED_SCHEMA_H
#define NNTC_MODEL_IMPORTED_SCHEMA_H

#include "nntrainer-c/model/model.h"

/* Makes that the schema of a new model, as if it had been loaded with weights, if the network takes the model's inputs.
 */
nntc_status nntc_adopt_imported_schema(nntc_compiled_model *model);

#endif
