/* The calls of nntc/federated.h in a build without -Dfederated. */
#include "base/error.h"
#include "nntc/federated.h"

static nntc_status refuse(void) {
  return NNTC_FAIL(NNTC_BAD_CALL, "this build has no federated learning; build with -Dfederated=enabled");
}

nntc_status nntc_model_begin_round(nntc_model *model) { return refuse(); }

nntc_status nntc_model_take_update(nntc_model *model, nntc_update_kind kind, const char *dtype, int64_t samples,
                                   void *data, size_t capacity, size_t *bytes) {
  return refuse();
}

nntc_status nntc_model_apply_updates(nntc_model *model, nntc_update_kind kind, const nntc_file *updates, size_t count) {
  return refuse();
}

nntc_status nntc_model_check_update(nntc_model *model, nntc_update_kind kind, const nntc_file *update,
                                    const nntc_update_info **info) {
  if (info) *info = NULL;
  return refuse();
}
