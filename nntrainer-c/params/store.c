#include "nntrainer-c/params/store.h"

#include <string.h>

#include "base/random.h"
#include "base/scratch_file.h"
#include "base/sizes.h"
#include "memory/planner.h"
#include "nntrainer-c/formats/io.h"
#include "nntrainer-c/params/base_checksum.h"
#include "nntrainer-c/params/values.h"
#include "tensor/quant/groups.h"

static nntc_status init_state(nntc_state *state, const nntc_context *context, uint64_t seed) {
  nntc_region region = {.context = context};
  nntc_region *own = NNTC_NEW(&region, nntc_region, 1); /* In itself, so that the state can be moved. */
  if (!own) return NNTC_NO_MEMORY;
  *own = region;
  *state = (nntc_state){.parameters = {.region = own, .seed = seed}, .pool.context = context};
  return NNTC_OK;
}

void nntc_state_release(nntc_state *state) {
  nntc_pool_release(&state->pool);
  if (state->parameters.region) nntc_region_release(state->parameters.region);
  *state = (nntc_state){0};
}

nntc_status nntc_store_init(nntc_store *store, const nntc_context *context, uint64_t seed) {
  *store = (nntc_store){.context = context,
                        .silent = nntc_context_without_log(context),
                        .seed = seed,
                        .schema.region.context = context,
                        .known_files.region.context = context};
  return init_state(&store->state, context, seed);
}

void nntc_store_release(nntc_store *store) {
  nntc_state_release(&store->state);
  nntc_schema_clear(&store->schema);
  nntc_region_release(&store->known_files.region);
}

nntc_status nntc_store_plan(nntc_store *store) {
  nntc_state *state = &store->state;
  const size_t count = state->parameters.list.count;
  nntc_request *requests = NNTC_NEW(state->parameters.region, nntc_request, count);
  state->offsets = NNTC_NEW(state->parameters.region, size_t, count);
  state->missed_steps = NNTC_NEW(state->parameters.region, int64_t, count);
  if (!requests || !state->offsets || !state->missed_steps) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < count; i++) {
    requests[i].bytes = nntc_tensor_footprint(&state->parameters.list.items[i].tensor);
    requests[i].alignment = nntc_alignment_for(requests[i].bytes, sizeof(float));
  }
  nntc_placement placement;
  NNTC_TRY(nntc_plan_offsets(&nntc_planner_no_reuse, store->context, requests, count, state->offsets, &placement));
  state->bytes = nntc_align(placement.bytes, NNTC_VECTOR_ALIGNMENT);
  return NNTC_OK;
}

static nntc_status move_state(nntc_state *state, const char *swap_folder, nntc_span external) {
  NNTC_TRY(nntc_pool_place(&state->pool, state->bytes, swap_folder, external));
  for (size_t i = 0; i < state->parameters.list.count; i++) {
    nntc_parameter *parameter = &state->parameters.list.items[i];
    nntc_place_tensor(&parameter->tensor, state->pool.data + state->offsets[i]);
    parameter->is_in_file = state->pool.file.start != NULL;
  }
  return NNTC_OK;
}

nntc_status nntc_store_place(nntc_store *store, const char *swap_folder) {
  nntc_state *state = &store->state;
  const bool is_first_use = !state->pool.data;
  NNTC_TRY(move_state(state, swap_folder, store->external));
  store->generation++;
  const nntc_status status = is_first_use ? nntc_initialize_parameters(&state->parameters) : NNTC_OK;
  if (status != NNTC_OK) nntc_pool_release(&state->pool);
  return status;
}

nntc_status nntc_state_page_out(nntc_state *state, const char *folder) {
  return state->pool.data ? move_state(state, nntc_temporary_folder(folder), (nntc_span){0}) : NNTC_OK;
}

void nntc_store_set_steps(nntc_store *store, int64_t steps) {
  nntc_state *state = &store->state;
  state->steps = steps;
  memset(state->missed_steps, 0, state->parameters.list.count * sizeof *state->missed_steps);
}

void nntc_store_reset_optimizer(nntc_store *store) {
  const nntc_parameters *parameters = &store->state.parameters;
  const bool has_moments = store->state.steps || parameters->is_inconsistent;
  for (size_t i = 0; has_moments && i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    if (parameter->spec.role != NNTC_ROLE_OPTIMIZER_STATE) continue;
    memset(parameter->tensor.data, 0, nntc_tensor_bytes(&parameter->tensor));
    nntc_parameter_release_pages(parameter);
  }
  nntc_store_set_steps(store, 0);
  nntc_known_files_start_run(&store->known_files);
}

uint64_t nntc_store_run_seed(const nntc_store *store) {
  const int64_t earlier_steps = store->state.summary.steps - store->state.steps;
  return earlier_steps > 0 ? nntc_random_bits(store->seed, (uint64_t)earlier_steps) : store->seed;
}

nntc_status nntc_store_detach(nntc_store *store, nntc_state *previous) {
  nntc_state empty;
  NNTC_TRY(init_state(&empty, store->context, store->state.parameters.seed));
  empty.summary = store->state.summary;
  *previous = store->state;
  store->state = empty;
  return NNTC_OK;
}

void nntc_store_restore(nntc_store *store, nntc_state *previous) {
  nntc_state_release(&store->state);
  store->state = *previous;
  store->generation++;
  *previous = (nntc_state){0};
}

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
