#include "nntrainer-c/params/store.h"

#include <assert.h>
#include <string.h>

#include "base/random.h"
#include "base/scratch_file.h"
#include "base/sizes.h"
#include "memory/planner.h"
#include "nntrainer-c/formats/io.h"
#include "nntrainer-c/params/base_checksum.h"
#include "nntrainer-c/params/values.h"
#include "nntrainer-c/params/weights.h"
#include "tensor/quant/groups.h"

static nntc_status init_state(nntc_state *state, const nntc_context *context, uint64_t seed) {
  nntc_region region = {.context = context};
  nntc_region *own =
      NNTC_NEW(&region, nntc_region, 1); /* The region lives in itself, so that the state can be moved. */
  if (!own) return NNTC_NO_MEMORY;
  *own = region;
  *state = (nntc_state){.parameters = {.region = own, .seed = seed}, .pool.context = context};
  return NNTC_OK;
}

void nntc_state_release(nntc_state *state) {
  for (size_t i = 0; i < state->parameters.list.count; i++) {
    nntc_mapping_release(state->parameters.list.items[i].mapping);
  }
  nntc_pool_release(&state->pool);
  if (state->parameters.region) nntc_region_release(state->parameters.region);
  *state = (nntc_state){0};
}

nntc_status nntc_store_init(nntc_store *store, const nntc_context *context, uint64_t seed) {
  *store = (nntc_store){.context = context,
                        .silent = nntc_context_without_log(context),
                        .seed = seed,
                        .shuffle_seed = seed,
                        .hold_out_seed = seed,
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
  assert(!state->pool.data);
  nntc_request *requests = NNTC_NEW(state->parameters.region, nntc_request, count);
  state->offsets = NNTC_NEW(state->parameters.region, size_t, count);
  state->skipped_steps = NNTC_NEW(state->parameters.region, int64_t, count);
  if (!requests || !state->offsets || !state->skipped_steps) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < count; i++) {
    requests[i].bytes = nntc_tensor_footprint(&state->parameters.list.items[i].tensor);
    requests[i].alignment = nntc_alignment_for(requests[i].bytes, sizeof(float));
  }
  nntc_placement placement;
  NNTC_TRY(nntc_plan_offsets(&nntc_planner_no_reuse, store->context, requests, count, state->offsets, &placement));
  nntc_region_free(state->parameters.region, requests, count * sizeof *requests);
  state->bytes = nntc_align(placement.bytes, NNTC_VECTOR_ALIGNMENT);
  return NNTC_OK;
}

static size_t offset_of(const nntc_state *state, const nntc_parameter *parameter) {
  return state->offsets[parameter - state->parameters.list.items];
}

static void unmap(nntc_state *state, nntc_parameter *parameter, bool keeps_values) {
  if (!parameter->mapping) return;
  void *place = state->pool.data + offset_of(state, parameter);
  const size_t bytes = nntc_tensor_bytes(&parameter->tensor);
  if (keeps_values) memcpy(place, parameter->tensor.data, bytes);
  nntc_mapping_release_pages(parameter->mapping, parameter->tensor.data, bytes);
  nntc_mapping_release(parameter->mapping);
  parameter->mapping = NULL;
  parameter->tensor.data = place;
}

void nntc_store_unmap(nntc_store *store, nntc_parameter *parameter, bool keeps_values) {
  if (parameter->mapping) store->generation++;
  unmap(&store->state, parameter, keeps_values);
}

bool nntc_store_can_map(const nntc_store *store, const nntc_parameter *parameter) {
  const nntc_parameter_spec *spec = parameter->spec;
  if (spec->role == NNTC_ROLE_STATISTIC || spec->role == NNTC_ROLE_OPTIMIZER_STATE || spec->is_range) return false;
  return parameter->frozen || !store->state.parameters.for_training;
}

/* Paged state leaves nothing in memory. And a watched file was mapped only for paging, unasked. */
static bool may_keep(const nntc_mapping *mapping, bool is_paged) {
  return is_paged ? mapping->kind == NNTC_MAPPED_FILE : !mapping->watched;
}

static nntc_status check_mapped_files(const nntc_parameters *parameters) {
  const nntc_mapping *checked = NULL;
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_mapping *mapping = parameters->list.items[i].mapping;
    if (mapping && mapping != checked) NNTC_TRY(nntc_mapping_check(checked = mapping));
  }
  return NNTC_OK;
}

void nntc_store_map(nntc_store *store, nntc_parameter *parameter, nntc_mapping *mapping, void *payload) {
  const nntc_state *state = &store->state;
  nntc_mapping_retain(mapping);
  nntc_store_unmap(store, parameter, false);
  nntc_pool_discard(&state->pool, offset_of(state, parameter), nntc_tensor_bytes(&parameter->tensor));
  parameter->mapping = mapping;
  parameter->tensor.data = payload;
  store->generation++;
}

/* Weights that may not stay mapped return to the pool while that is in memory. */
static void unmap_unsuited(nntc_state *state, bool is_paged) {
  for (size_t i = 0; i < state->parameters.list.count; i++) {
    nntc_parameter *parameter = &state->parameters.list.items[i];
    if (parameter->mapping && !may_keep(parameter->mapping, is_paged)) unmap(state, parameter, true);
  }
}

static nntc_status move_state(nntc_state *state, const char *swap_folder, nntc_span external) {
  if (swap_folder) {
    unmap_unsuited(state, true);
  } else {
    NNTC_TRY(check_mapped_files(&state->parameters));
  }
  NNTC_TRY(nntc_pool_place(&state->pool, state->bytes, swap_folder, external));
  for (size_t i = 0; i < state->parameters.list.count; i++) {
    nntc_parameter *parameter = &state->parameters.list.items[i];
    void *payload = parameter->tensor.data;
    nntc_place_tensor(&parameter->tensor, state->pool.data + state->offsets[i]);
    const bool was_in_file = parameter->is_in_file;
    parameter->is_in_file = state->pool.file.start != NULL;
    if (!parameter->mapping) continue;
    parameter->tensor.data = payload;
    if (was_in_file) nntc_pool_discard(&state->pool, state->offsets[i], nntc_tensor_bytes(&parameter->tensor));
    nntc_parameter_release_pages(parameter);
  }
  if (!swap_folder) unmap_unsuited(state, false);
  return NNTC_OK;
}

nntc_status nntc_store_place(nntc_store *store, const char *swap_folder) {
  store->generation++;
  return move_state(&store->state, swap_folder, store->external);
}

static nntc_status load_pretrained(nntc_store *store) {
  nntc_schema schema = {.region.context = store->context};
  const nntc_status status =
      nntc_weights_load(store, (nntc_paths){.maps = store->maps_pretrained}, true, NULL, &schema);
  nntc_schema_clear(&schema);
  return status;
}

nntc_status nntc_store_initialize(nntc_store *store) {
  nntc_parameters *parameters = &store->state.parameters;
  if (parameters->has_values) return store->state.pool.file.start ? check_mapped_files(parameters) : NNTC_OK;
  if (store->bundle || nntc_has_pretrained(parameters)) return load_pretrained(store);
  nntc_pool_advise_huge_pages(&store->state.pool);
  NNTC_TRY(nntc_initialize_parameters(parameters));
  parameters->has_values = true;
  return NNTC_OK;
}

nntc_status nntc_state_page_out(nntc_state *state, const char *folder) {
  return state->pool.data ? move_state(state, nntc_temporary_folder(folder), (nntc_span){0}) : NNTC_OK;
}

void nntc_store_set_steps(nntc_store *store, int64_t steps) {
  nntc_state *state = &store->state;
  state->steps = steps;
  memset(state->skipped_steps, 0, state->parameters.list.count * sizeof *state->skipped_steps);
}

void nntc_store_zero_optimizer(nntc_store *store) {
  const nntc_parameters *parameters = &store->state.parameters;
  const bool has_moments = store->state.steps || parameters->is_inconsistent;
  for (size_t i = 0; has_moments && i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    if (parameter->spec->role != NNTC_ROLE_OPTIMIZER_STATE) continue;
    memset(parameter->tensor.data, 0, nntc_tensor_bytes(&parameter->tensor));
    nntc_parameter_release_pages(parameter);
  }
  nntc_store_set_steps(store, 0);
}

void nntc_store_reset_optimizer(nntc_store *store) {
  nntc_store_zero_optimizer(store);
  nntc_known_files_start_run(&store->known_files);
}

uint64_t nntc_store_run_seed(const nntc_store *store, uint64_t seed) {
  const int64_t earlier_steps = store->state.summary.steps - store->state.steps;
  return earlier_steps > 0 ? nntc_random_bits(seed, (uint64_t)earlier_steps) : seed;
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

/* Reads a weight's values, followed by any number of new rows, each the mean of the old rows. */
static nntc_status read_with_new_rows(void *self, int64_t first, int64_t count, float *values) {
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

static void inherit_bytes(nntc_store *store, nntc_parameter *fresh, const nntc_parameter *old) {
  const nntc_tensor *from = &old->tensor;
  if (old->mapping && nntc_store_can_map(store, fresh) && may_keep(old->mapping, fresh->is_in_file)) {
    nntc_store_map(store, fresh, old->mapping, from->data);
  } else {
    memcpy(fresh->tensor.data, from->data, nntc_tensor_bytes(from));
    if (old->mapping) nntc_mapping_release_pages(old->mapping, from->data, nntc_tensor_bytes(from));
  }
  if (from->scales) memcpy(fresh->tensor.scales, from->scales, nntc_qparams_bytes(from));
  nntc_parameter_release_pages(old);
  nntc_parameter_release_pages(fresh);
}

static void inherit_history(nntc_parameter *fresh, const nntc_parameter *old) {
  fresh->was_trained = old->was_trained;
  fresh->provenance = old->provenance;
  fresh->base_location = old->base_location;
  fresh->base_file = old->base_file;
  fresh->adapter_file = old->adapter_file;
  fresh->spec->initializer = old->spec->initializer; /* It tells which adapter of a pair started at zero. */
}

static nntc_status inherit_values(nntc_store *store, nntc_parameter *fresh, nntc_parameter *old) {
  inherit_history(fresh, old);
  const bool has_grown = !nntc_shape_equal(&old->tensor.shape, &fresh->tensor.shape);
  /* No base holds the new rows, so a file of what was trained must, even if the weight is frozen. */
  fresh->was_trained |= has_grown && old->provenance != NNTC_INITIALIZED;
  const bool keeps_origin = nntc_keeps_origin(fresh) && !has_grown;
  if (!nntc_same_format(&old->tensor, &fresh->tensor)) {
    NNTC_TRY(nntc_parameter_assign(store->context, fresh, (nntc_source){read_with_new_rows, old}));
    return keeps_origin ? nntc_origin_of(old, &fresh->origin) : NNTC_OK;
  }
  inherit_bytes(store, fresh, old);
  if (keeps_origin) fresh->origin = old->origin;
  return NNTC_OK;
}

static nntc_status initialize_one(const nntc_store *store, const nntc_parameter *parameter) {
  nntc_workspace workspace = {.context = store->context};
  const nntc_status status = nntc_initialize_parameter(parameter, store->state.parameters.seed, &workspace);
  nntc_workspace_release(&workspace);
  nntc_parameter_release_pages(parameter);
  return status;
}

/* Without values in the previous state, the store stays without values too. */
nntc_status nntc_store_copy_from(nntc_store *store, const nntc_state *previous, bool with_optimizer) {
  nntc_state *state = &store->state;
  const nntc_parameters *theirs = &previous->parameters;
  NNTC_TRY(nntc_check_consistent(theirs));
  NNTC_TRY(check_mapped_files(theirs));
  if (with_optimizer) state->steps = previous->steps;
  for (size_t i = 0, at; i < state->parameters.list.count; i++) {
    nntc_parameter *fresh = &state->parameters.list.items[i];
    const bool is_wanted = fresh->spec->role != NNTC_ROLE_OPTIMIZER_STATE || with_optimizer;
    if (!is_wanted || !nntc_name_index_find(&theirs->by_name, fresh->name, &at)) {
      if (!theirs->has_values) continue;
      NNTC_TRY(initialize_one(store, fresh));
      fresh->provenance = NNTC_INITIALIZED;
      continue;
    }
    nntc_parameter *old = &theirs->list.items[at];
    fresh->is_accepted = old->is_accepted;
    if (!theirs->has_values) continue;
    NNTC_TRY_IN(inherit_values(store, fresh, old), "'%s'", fresh->name);
    if (with_optimizer && fresh->is_updated) {
      state->skipped_steps[i] = old->is_updated ? previous->skipped_steps[at] : previous->steps;
    }
  }
  state->parameters.has_values = theirs->has_values;
  return NNTC_OK;
}

bool nntc_store_has_layout_of(const nntc_store *store, const nntc_state *previous) {
  const nntc_parameters *ours = &store->state.parameters, *theirs = &previous->parameters;
  if (ours->list.count != theirs->list.count) return false;
  for (size_t i = 0; i < ours->list.count; i++) {
    const nntc_parameter *fresh = &ours->list.items[i], *old = &theirs->list.items[i];
    if (strcmp(fresh->name, old->name) != 0 || fresh->frozen != old->frozen) return false;
    if (!nntc_same_format(&fresh->tensor, &old->tensor) || fresh->tensor.layout != old->tensor.layout) return false;
  }
  return true;
}

void nntc_store_move_from(nntc_store *store, nntc_state *previous) {
  nntc_state *state = &store->state;
  assert(!state->pool.data && state->bytes == previous->bytes);
  for (size_t i = 0; i < state->parameters.list.count; i++) {
    nntc_parameter *fresh = &state->parameters.list.items[i], *old = &previous->parameters.list.items[i];
    inherit_history(fresh, old);
    fresh->tensor = old->tensor;
    fresh->origin = old->origin;
    fresh->is_accepted = old->is_accepted;
    fresh->is_in_file = old->is_in_file;
    fresh->mapping = old->mapping;
    old->mapping = NULL;
    state->skipped_steps[i] = previous->skipped_steps[i];
  }
  state->steps = previous->steps;
  state->parameters.has_values = previous->parameters.has_values;
  state->pool = previous->pool;
  previous->pool = (nntc_pool){.context = store->context};
  store->generation++;
}
