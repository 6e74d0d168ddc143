#include "api/handles.h"
#include "nntrainer-c/model/row_prediction.h"
#include "nntrainer-c/train/finalize.h"

nntc_status nntc_model_predict_row(nntc_model *model, const char *text, float *const *outputs) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE_GIVEN(text);
  NNTC_REQUIRE_GIVEN(outputs);
  NNTC_TRY(nntc_check_consistent(nntc_parameters_of(nntc_compiled(model))));
  NNTC_TRY(nntc_check_has_weights(nntc_compiled(model)));
  NNTC_TRY(nntc_trainer_update_statistics(&model->trainer));
  return nntc_predict_row(nntc_compiled(model), text, outputs);
}
