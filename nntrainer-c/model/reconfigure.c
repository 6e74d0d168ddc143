#include "nntrainer-c/model/reconfigure.h"

#include "base/text.h"
#include "nntrainer-c/runtime/budget.h"
#include "nntrainer-c/runtime/successor.h"

/* OpenBLAS allocates memory of its own, so it is given up for good. */
static nntc_status change_budget(nntc_engine *engine, int64_t budget) {
  nntc_device *device = &engine->blueprint.device;
  if (budget && device->blas_choice == NNTC_BLAS_REQUIRED) {
    return NNTC_FAIL(NNTC_BAD_CALL, "NNTC_GEMM=openblas cannot keep a memory budget");
  }
  NNTC_TRY(nntc_engine_fit(engine, budget, NULL));
  if (!budget) return NNTC_OK;
  device->blas_choice = NNTC_BLAS_NEVER;
  device->blas = NULL;
  engine->report.plan.gemm = "builtin";
  return NNTC_OK;
}

nntc_status nntc_engine_set(nntc_engine *engine, const char *section, const char *key, const char *value) {
  nntc_settings *settings = &engine->blueprint.settings;
  const bool is_budget = nntc_same_name(key, "memory_budget");
  if (!nntc_same_name(section, settings->model_section->name) ||
      (!is_budget && (!nntc_same_name(key, "epochs") || !value))) {
    return NNTC_FAIL(NNTC_BAD_CALL,
                     "the model is already compiled, so only [Model] epochs and memory_budget can be set");
  }
  nntc_model_config changed = {.epochs = settings->model.epochs};
  nntc_region work = {.context = engine->region.context};
  const nntc_status status =
      value ? nntc_key_assign(nntc_key_find(nntc_model_keys, key), value, &work, &changed) : NNTC_OK;
  nntc_region_release(&work);
  NNTC_TRY_IN(status, "[Model] %s", key);
  settings->model.epochs = changed.epochs;
  return is_budget ? change_budget(engine, changed.memory_budget) : NNTC_OK;
}

static void take_run_settings(nntc_engine *engine, const nntc_settings *wanted) {
  nntc_settings *settings = &engine->blueprint.settings;
  settings->model.epochs = wanted->model.epochs;
  settings->model.continue_train = wanted->model.continue_train;
  settings->model.save_path = wanted->model.save_path;
  settings->model.save_best_path = wanted->model.save_best_path;
  for (int split = 0; split < NNTC_SPLITS; split++) {
    nntc_dataset_close(&engine->datasets[split]);
    settings->data[split] = wanted->data[split];
  }
}

nntc_status nntc_engine_reconfigure(nntc_engine **engine, const nntc_document *document, nntc_region *region) {
  nntc_settings wanted;
  NNTC_TRY(nntc_settings_parse(&wanted, document, region));
  if (wanted.model.batch_size == (*engine)->blueprint.settings.model.batch_size) {
    take_run_settings(*engine, &wanted);
  } else {
    NNTC_TRY(nntc_engine_replace(engine, document, false));
  }
  nntc_engine_restart_epoch(*engine);
  return NNTC_OK;
}
