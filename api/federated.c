#include "api/handles.h"
#include "nntrainer-c/train/federated/update.h"

#define REQUIRE_KIND(kind) NNTC_REQUIRE((unsigned)(kind) <= NNTC_UPDATE_RESIDUAL, "there is no such kind of update")
#define REQUIRE_IDLE(model) \
  NNTC_REQUIRE(!nntc_compiled(model) || !nntc_compiled(model)->is_training, "the model is training")

nntc_status nntc_model_begin_round(nntc_model *model) {
  NNTC_ENTER_COMPILED(model);
  REQUIRE_IDLE(model);
  return nntc_round_begin(&model->trainer);
}

nntc_status nntc_model_take_update(nntc_model *model, nntc_update_kind kind, const char *dtype, int64_t samples,
                                   void *data, size_t capacity, size_t *bytes) {
  NNTC_ENTER_COMPILED(model);
  REQUIRE_IDLE(model);
  REQUIRE_KIND(kind);
  NNTC_REQUIRE_GIVEN(bytes);
  NNTC_REQUIRE(samples >= 0 && samples <= NNTC_LARGEST_UPDATE_COUNT, "the count of samples is out of range");
  NNTC_REQUIRE(kind == NNTC_UPDATE_DELTA || (!dtype && !samples), "only a delta has a dtype and samples");
  const nntc_take_request request = {kind, dtype, samples, data, capacity};
  return nntc_take_update(&model->trainer, &request, bytes);
}

nntc_status nntc_model_apply_updates(nntc_model *model, nntc_update_kind kind, const nntc_file *updates, size_t count) {
  NNTC_ENTER_TO_LOAD(model);
  REQUIRE_IDLE(model);
  REQUIRE_KIND(kind);
  NNTC_REQUIRE(updates && count, "there are no updates");
  NNTC_REQUIRE(kind == NNTC_UPDATE_DELTA || count == 1, "only deltas can be averaged");
  if (kind == NNTC_UPDATE_WEIGHTS) NNTC_TRY(nntc_compile_for_files(model, (nntc_paths){.count = 1, .files = updates}));
  NNTC_REQUIRE_COMPILED(model);
  return nntc_apply_updates(&model->trainer, kind, updates, count);
}

nntc_status nntc_model_check_update(nntc_model *model, nntc_update_kind kind, const nntc_file *update,
                                    const nntc_update_info **info) {
  NNTC_REQUIRE_PLACE_FOR(info);
  NNTC_ENTER_COMPILED(model);
  REQUIRE_IDLE(model);
  REQUIRE_KIND(kind);
  NNTC_REQUIRE_GIVEN(update);
  NNTC_TRY(nntc_check_update(&model->trainer, kind, *update, &model->update));
  *info = &model->update;
  return NNTC_OK;
}
