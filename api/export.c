#include "nntrainer-c/model/export.h"

#include "api/handles.h"
#include "nntrainer-c/train/finalize.h"

nntc_status nntc_model_export(nntc_model *model, const char *path, const char *format) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE_GIVEN(path);
  if (nntc_exports_bundle(path, format)) {
    return nntc_trainer_save(&model->trainer, nntc_to_path(path), NULL, NNTC_SAVE_MODEL);
  }
  NNTC_TRY(nntc_check_consistent(nntc_parameters_of(nntc_compiled(model))));
  NNTC_TRY(nntc_check_has_weights(nntc_compiled(model)));
  NNTC_TRY(nntc_trainer_update_statistics(&model->trainer));
  return nntc_export_model(nntc_compiled(model), path, (nntc_export_options){format});
}
