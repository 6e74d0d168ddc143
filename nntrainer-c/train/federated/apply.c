#include <math.h>
#include <string.h>

#include "nntrainer-c/params/values.h"
#include "nntrainer-c/train/federated/update.h"

typedef struct {
  nntc_weight_file *file;
  nntc_update_header header;
  nntc_qparams_cache cache;
  nntc_stored_source tensor; /* The one that is being read. */
} open_update;

typedef struct {
  nntc_trainer *trainer;
  nntc_update_kind kind;
  nntc_region region;
  nntc_update_checksums checksums; /* The model's. */
  nntc_schema schema;              /* The one that weights bring. */
  open_update *updates;
  size_t count;
  double squared_norm; /* Of the last update that was checked. */
} applier;

/* Gives a tensor's new values: the weighted average of the updates, on top of the round's start for deltas. */
typedef struct {
  const applier *applier;
  open_update *updates;
  size_t count;
  int64_t offset; /* In the round's spill buffers. */
} average;

static nntc_status average_chunk(const average *a, int64_t first, int64_t count, float *values) {
  const bool are_deltas = a->applier->kind == NNTC_UPDATE_DELTA;
  float start[NNTC_ROUND_CHUNK] = {0};
  double sums[NNTC_ROUND_CHUNK] = {0}, total_weight = 0;
  if (are_deltas) {
    NNTC_TRY(nntc_round_read(&a->applier->trainer->spills[NNTC_ROUND_START], a->offset + first, count, start));
  }
  for (open_update *update = a->updates; update < a->updates + a->count; update++) {
    const nntc_source source = nntc_source_of_stored(&update->tensor);
    const double weight = are_deltas ? (double)update->header.samples : 1;
    NNTC_TRY(source.read(source.self, first, count, values));
    /* Averaging whole values, not deltas, keeps a variance from being rounded below zero. */
    for (int64_t i = 0; i < count; i++) sums[i] += weight * (start[i] + values[i]);
    total_weight += weight;
  }
  for (int64_t i = 0; i < count; i++) values[i] = (float)(sums[i] / total_weight);
  return NNTC_OK;
}

static nntc_status read_average(void *self, int64_t first, int64_t count, float *values) {
  for (int64_t done = 0; done < count; done += NNTC_ROUND_CHUNK) {
    NNTC_TRY(average_chunk(self, first + done, nntc_min(count - done, NNTC_ROUND_CHUNK), values + done));
  }
  return NNTC_OK;
}

static nntc_status select_tensor(open_update *update, const nntc_parameter *parameter) {
  const nntc_stored_tensor *stored = nntc_safetensors_find(update->file, parameter->name);
  if (!stored) return NNTC_FAIL(NNTC_BAD_DATA, "it is missing");
  const nntc_shape *shape = &parameter->tensor.shape, row = NNTC_SHAPE(1, nntc_shape_elements(shape));
  NNTC_TRY(nntc_check_readable(stored));
  if ((!nntc_shape_equal(&stored->info.shape, shape) && !nntc_shape_equal(&stored->info.shape, &row)) ||
      stored->tensor.layout != NNTC_ROW_MAJOR || stored->is_qparam) {
    return NNTC_FAIL(NNTC_BAD_DATA, "its shape is %s, not %s", nntc_shape_format(&stored->info.shape).text,
                     nntc_shape_format(shape).text);
  }
  update->tensor = (nntc_stored_source){stored, &update->cache};
  return NNTC_OK;
}

static nntc_status check_tensor(applier *a, open_update *update, const nntc_parameter *parameter, int64_t offset) {
  NNTC_TRY(select_tensor(update, parameter));
  const nntc_source source = nntc_source_of_stored(&update->tensor);
  float chunk[NNTC_ROUND_CHUNK];
  for (int64_t first = 0, total = nntc_tensor_elements(&parameter->tensor); first < total; first += NNTC_ROUND_CHUNK) {
    const int64_t count = nntc_min(total - first, NNTC_ROUND_CHUNK);
    NNTC_TRY(source.read(source.self, first, count, chunk));
    NNTC_TRY(nntc_check_encodable(parameter->tensor.dtype, first, count, chunk));
    for (int64_t i = 0; i < count; i++) a->squared_norm += (double)chunk[i] * chunk[i];
  }
  if (a->kind == NNTC_UPDATE_RESIDUAL) return NNTC_OK;
  average alone = {a, update, 1, offset};
  return nntc_parameter_stream(parameter, (nntc_source){read_average, &alone}, false);
}

static nntc_status check_checksums(const applier *a, const nntc_update_checksums *theirs) {
  const nntc_update_checksums *ours = &a->checksums;
  if (theirs->model != ours->model) {
    return NNTC_FAIL(NNTC_BAD_DATA, "it is for another model, or for one in which other weights train");
  }
  if (theirs->base != ours->base) return NNTC_FAIL(NNTC_BAD_DATA, "it was trained over other frozen weights");
  if (a->kind != NNTC_UPDATE_DELTA) return NNTC_OK;
  if (theirs->schema != ours->schema) {
    return NNTC_FAIL(NNTC_BAD_DATA, "it was trained with other classes or preprocessing");
  }
  if (theirs->start == ours->start) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "it is from another round, which began with other weights");
}

static nntc_status read_schema(applier *a, const nntc_weight_file *file) {
  const char *text = nntc_safetensors_metadata(file, NNTC_SCHEMA_KEY);
  a->checksums.schema = nntc_schema_checksum(text);
  return text ? nntc_schema_parse(&a->schema, text) : NNTC_OK;
}

static nntc_status check_update(applier *a, open_update *update) {
  const nntc_parameters *parameters = nntc_parameters_of(a->trainer->model);
  NNTC_TRY(nntc_update_header_read(update->file, a->kind, &update->header));
  NNTC_TRY(check_checksums(a, &update->header.checksums));
  if (a->kind == NNTC_UPDATE_WEIGHTS) NNTC_TRY(read_schema(a, update->file));
  a->squared_norm = 0;
  int64_t offset = 0;
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    if (!nntc_is_in_update(parameter)) continue;
    NNTC_TRY_IN(check_tensor(a, update, parameter, offset), "'%s'", parameter->name);
    offset += nntc_tensor_elements(&parameter->tensor);
  }
  return NNTC_OK;
}

/* Weights bring their own schema, so the model's is not fitted to its data for them. */
static nntc_status describe_model(applier *a) {
  nntc_compiled_model *model = a->trainer->model;
  const char *schema;
  if (a->kind == NNTC_UPDATE_DELTA) {
    NNTC_TRY(nntc_round_describe_model(a->trainer, &a->region, &a->checksums, &schema));
    return nntc_round_check(&a->trainer->round, &a->checksums);
  }
  NNTC_TRY(nntc_session_start(&model->session));
  a->checksums.model = nntc_trained_layout_checksum(model);
  return nntc_frozen_base_checksum(model, &a->checksums.base);
}

static nntc_status open_and_check(applier *a, const nntc_file *files, size_t count) {
  NNTC_TRY(describe_model(a));
  a->updates = NNTC_NEW(&a->region, open_update, count);
  if (!a->updates) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < count; i++) {
    open_update *update = &a->updates[a->count++];
    nntc_file file = files[i];
    if (!file.name && file.kind != NNTC_AT_PATH) file.name = "the update";
    update->cache.memory.context = a->region.context;
    nntc_status status = nntc_safetensors_open(a->region.context, file, &update->file);
    if (status == NNTC_OK) {
      status = check_update(a, update);
      if (status != NNTC_OK) nntc_error_context("%s", file.name);
    }
    if (status != NNTC_OK && count > 1) nntc_error_context("index %zu", i);
    NNTC_TRY(status);
  }
  return NNTC_OK;
}

static nntc_status write_residual(const applier *a, average *values, int64_t total) {
  float chunk[NNTC_ROUND_CHUNK];
  for (int64_t first = 0; first < total; first += NNTC_ROUND_CHUNK) {
    const int64_t count = nntc_min(total - first, NNTC_ROUND_CHUNK);
    NNTC_TRY(average_chunk(values, first, count, chunk));
    NNTC_TRY(nntc_round_write(&a->trainer->spills[NNTC_CARRIED_RESIDUAL], values->offset + first, count, chunk));
  }
  return NNTC_OK;
}

static nntc_status write_weight(const applier *a, average *values, nntc_parameter *parameter) {
  nntc_store_unmap(a->trainer->model->store, parameter, true);
  NNTC_TRY(nntc_parameter_assign(a->region.context, parameter, (nntc_source){read_average, values}));
  parameter->provenance = NNTC_LOADED_OR_SET;
  return NNTC_OK;
}

static nntc_status write_tensors(const applier *a) {
  const nntc_parameters *parameters = nntc_parameters_of(a->trainer->model);
  average values = {a, a->updates, a->count};
  for (size_t i = 0; i < parameters->list.count; i++) {
    nntc_parameter *parameter = &parameters->list.items[i];
    if (!nntc_is_in_update(parameter)) continue;
    const int64_t elements = nntc_tensor_elements(&parameter->tensor);
    for (size_t u = 0; u < a->count; u++) NNTC_TRY(select_tensor(&a->updates[u], parameter));
    NNTC_TRY_IN(
        a->kind == NNTC_UPDATE_RESIDUAL ? write_residual(a, &values, elements) : write_weight(a, &values, parameter),
        "'%s'", parameter->name);
    values.offset += elements;
  }
  return NNTC_OK;
}

static nntc_status apply_residual(const applier *a) {
  NNTC_TRY(nntc_round_reserve(a->trainer, NNTC_CARRIED_RESIDUAL, a->checksums.model));
  a->trainer->round.has_taken_delta = false;
  const nntc_status status = write_tensors(a);
  if (status != NNTC_OK) nntc_spill_close(&a->trainer->spills[NNTC_CARRIED_RESIDUAL]);
  return status;
}

/* The count never falls, since the order of samples and the dropout masks of each round follow from it. */
static int64_t count_steps(const applier *a) {
  const int64_t own = nntc_state_of(a->trainer->model)->summary.steps;
  int64_t most = 0;
  for (size_t i = 0; i < a->count; i++) most = nntc_max(most, a->updates[i].header.steps);
  return a->kind == NNTC_UPDATE_DELTA ? nntc_min(own + most, NNTC_LARGEST_UPDATE_COUNT) : nntc_max(own, most);
}

static nntc_status apply_to_weights(applier *a) {
  nntc_compiled_model *model = a->trainer->model;
  const bool begins_round = a->kind == NNTC_UPDATE_DELTA || nntc_session_trains(&model->session);
  if (begins_round) NNTC_TRY(nntc_round_reserve(a->trainer, NNTC_ROUND_START, a->checksums.model));
  const nntc_status status = write_tensors(a);
  nntc_parameters_of(model)->is_inconsistent |= status != NNTC_OK;
  NNTC_TRY(status);

  if (a->kind == NNTC_UPDATE_WEIGHTS) {
    a->schema.input_ranges = model->store->schema.input_ranges;
    nntc_splits_adopt_schema(nntc_splits_of(model), &a->schema);
  }
  nntc_state_of(model)->summary = (nntc_training_summary){.steps = count_steps(a)};
  nntc_store_zero_optimizer(model->store);
  a->trainer->position = (nntc_position){0};
  nntc_trainer_on_load(a->trainer);
  /* A model for inference takes the copy only once it has been asked to begin a round. */
  return nntc_spill_is_open(&a->trainer->spills[NNTC_ROUND_START]) ? nntc_round_snapshot(a->trainer, a->checksums)
                                                                   : NNTC_OK;
}

static applier make_applier(nntc_trainer *trainer, nntc_update_kind kind) {
  const nntc_context *context = trainer->model->context;
  return (applier){trainer, kind, {.context = context}, .schema.region.context = context};
}

static void release_applier(applier *a) {
  for (size_t i = 0; i < a->count; i++) {
    nntc_workspace_release(&a->updates[i].cache.memory);
    nntc_safetensors_close(a->updates[i].file);
  }
  nntc_schema_clear(&a->schema);
  nntc_region_release(&a->region);
}

nntc_status nntc_check_update(nntc_trainer *trainer, nntc_update_kind kind, nntc_file file, nntc_update_info *info) {
  applier a = make_applier(trainer, kind);
  const nntc_status status = open_and_check(&a, &file, 1);
  if (status == NNTC_OK)
    *info = (nntc_update_info){a.updates->header.samples, a.updates->header.steps, sqrt(a.squared_norm)};
  release_applier(&a);
  return status;
}

nntc_status nntc_apply_updates(nntc_trainer *trainer, nntc_update_kind kind, const nntc_file *files, size_t count) {
  applier a = make_applier(trainer, kind);
  nntc_status status = open_and_check(&a, files, count);
  if (status == NNTC_OK) status = kind == NNTC_UPDATE_RESIDUAL ? apply_residual(&a) : apply_to_weights(&a);
  release_applier(&a);
  return status;
}
