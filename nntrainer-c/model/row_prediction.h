/* Predicts from the raw text of a table's row. */
#ifndef NNTC_MODEL_ROW_PREDICTION_H
#define NNTC_MODEL_ROW_PREDICTION_H

#include "nntrainer-c/model/model.h"

/* nntc/run.h has the rules, under nntc_model_predict_row. */
nntc_status nntc_predict_row(nntc_compiled_model *model, const char *text, float *const *outputs);

#endif
