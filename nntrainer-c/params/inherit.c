/* Carrying the values of parameters over to a table with other dtypes or shapes. */
#include <string.h>

#include "base/sizes.h"
#include "nntrainer-c/params/base_checksum.h"
#include "nntrainer-c/params/store.h"
#include "nntrainer-c/params/values.h"
#include "tensor/quant/groups.h"

/* A weight's values, and behind them as many rows as are asked for, each the mean of its own. */
static nntc_status read_grown(void *self, int64_t first, int64_t count, float *values) {
  const nntc_parameter *old = self;
  const int64_t total = nntc_tensor_elements(&old->tensor), rows = old->tensor.shape.dims[0], width = total / rows;
  const int64_t kept = nntc_clamp(total - first, 0, count);
  if (kept) nntc_parameter_read(old, first, kept, values);
  for (int64_t i = kept; i < count; i++) {
    double sum = 0;
    for (int64_t row = 0; row < rows; row++) {
      nntc_parameter_read(old, row * width + (first + i) % width, 1, &values[i]);
      sum += values[i];
    }
    values[i] = (float)(sum / (double)rows);
  }
  return NNTC_OK;
}

static nntc_status inherit_values(const nntc_context *context, nntc_parameter *fresh, nntc_parameter *old) {
  fresh->was_trained = old->was_trained;

  fresh->provenance = old->provenance;
  fresh->adapter_file = old->adapter_file;
  const bool keeps_origin = nntc_keeps_origin(fresh) && nntc_shape_equal(&old->tensor.shape, &fresh->tensor.shape);
  if (!nntc_same_format(&old->tensor, &fresh->tensor)) {
    NNTC_TRY(nntc_parameter_assign(context, fresh, (nntc_source){read_grown, old}));
    return keeps_origin ? nntc_origin_of(old, &fresh->origin) : NNTC_OK;
  }
  memcpy(fresh->tensor.data, old->tensor.data, nntc_tensor_footprint(&fresh->tensor));
  nntc_parameter_release_pages(old);
  nntc_parameter_release_pages(fresh);
  if (keeps_origin) fresh->origin = old->origin;
  return NNTC_OK;
}

nntc_status nntc_store_inherit(nntc_store *store, const nntc_state *previous, bool with_optimizer) {
  nntc_state *state = &store->state;
  const nntc_parameters *theirs = &previous->parameters;
  NNTC_TRY(nntc_check_consistent(theirs));
  if (with_optimizer) state->steps = previous->steps;
  for (size_t i = 0, at; i < state->parameters.list.count; i++) {
    nntc_parameter *fresh = &state->parameters.list.items[i];
    if (fresh->spec.role == NNTC_ROLE_OPTIMIZER_STATE && !with_optimizer) continue;
    if (!nntc_name_index_find(&theirs->by_name, fresh->name, &at)) continue;
    nntc_parameter *old = &theirs->list.items[at];
    fresh->is_accepted = old->is_accepted;
    if (!previous->pool.data) continue; /* Both have their initial values. */
    NNTC_TRY_IN(inherit_values(store->context, fresh, old), "'%s'", fresh->name);
    if (with_optimizer && fresh->is_updated)
      state->missed_steps[i] = old->is_updated ? previous->missed_steps[at] : previous->steps;
  }
  return NNTC_OK;
}
