#include <math.h>
#include <string.h>

#include "nntrainer-c/params/values.h"
#include "nntrainer-c/train/federated/update.h"
#include "nntrainer-c/train/finalize.h"

/* With one fp32 scale for this many elements, 8 bits take 26% of the bytes of fp32. */
enum { DEFAULT_GROUP_SIZE = 128 };

/* Even with 1 bit, the norm of a rounding error stays near that of a round's change. */
enum { MAX_RESIDUAL_RATIO = 4 };

typedef struct {
  nntc_trainer *trainer;
  const nntc_take_request *request;
  nntc_region region;
  nntc_format format;
  bool adds_residual;
  NNTC_LIST(nntc_file_entry) entries;
  nntc_metadata metadata;
  size_t bytes;
} taker;

/* One tensor of the update, and its place in the round's spill buffers. */
typedef struct {
  const taker *taker;
  nntc_source present;
  int64_t offset;
} round_tensor;

static nntc_status read_residual(void *self, int64_t first, int64_t count, float *values) {
  const round_tensor *tensor = self;
  const nntc_trainer *trainer = tensor->taker->trainer;
  const nntc_spill_use use = trainer->round.has_taken_delta ? NNTC_NEXT_RESIDUAL : NNTC_CARRIED_RESIDUAL;
  return nntc_round_read(&trainer->spills[use], tensor->offset + first, count, values);
}

static nntc_status read_delta(void *self, int64_t first, int64_t count, float *values) {
  const round_tensor *tensor = self;
  const nntc_spill_buffer *spills = tensor->taker->trainer->spills;
  float start[NNTC_ROUND_CHUNK], residual[NNTC_ROUND_CHUNK] = {0};
  NNTC_TRY(tensor->present.read(tensor->present.self, first, count, values));
  for (int64_t done = 0; done < count; done += NNTC_ROUND_CHUNK) {
    const int64_t part = nntc_min(count - done, NNTC_ROUND_CHUNK), offset = tensor->offset + first + done;
    NNTC_TRY(nntc_round_read(&spills[NNTC_ROUND_START], offset, part, start));
    if (tensor->taker->adds_residual) NNTC_TRY(nntc_round_read(&spills[NNTC_CARRIED_RESIDUAL], offset, part, residual));
    for (int64_t i = 0; i < part; i++) values[done + i] = values[done + i] - start[i] + residual[i];
  }
  return NNTC_OK;
}

static nntc_status parse_dtype(taker *t) {
  t->format = (nntc_format){.dtype = &nntc_dtype_fp32};
  if (!t->request->dtype) return NNTC_OK;
  if (nntc_parse_format(t->region.context, t->request->dtype, &t->format) != NNTC_OK) return NNTC_BAD_CALL;
  if (t->format.dtype->quantizer && !t->format.axis_is_given && !t->format.scheme.group_size) {
    t->format.scheme.group_size = DEFAULT_GROUP_SIZE;
  }
  return NNTC_OK;
}

/* A quantized tensor becomes one row, since a scale for each of an adapter's short rows would cost too many bytes. */
static nntc_status choose_format(const taker *t, const nntc_parameter *parameter, nntc_tensor *tensor) {
  const nntc_dtype *dtype = t->format.dtype;
  const int64_t elements = nntc_tensor_elements(&parameter->tensor);
  const bool is_matrix = parameter->spec->role != NNTC_ROLE_STATISTIC && parameter->tensor.shape.rank >= 2;
  *tensor = nntc_float_tensor(parameter->tensor.shape);
  if (!is_matrix || (nntc_dtype_is_self_contained(dtype) && elements % dtype->block_elements)) return NNTC_OK;
  const nntc_shape shape = nntc_dtype_is_float(dtype) ? tensor->shape : NNTC_SHAPE(1, elements);
  return nntc_tensor_in_format(&t->format, shape, NNTC_ROW_MAJOR, tensor);
}

static nntc_status list_entries(taker *t) {
  const nntc_parameters *parameters = nntc_parameters_of(t->trainer->model);
  const nntc_update_kind kind = t->request->kind;
  int64_t offset = 0;
  for (size_t i = 0; i < parameters->list.count; i++) {
    nntc_parameter *parameter = &parameters->list.items[i];
    if (!nntc_is_in_update(parameter)) continue;
    round_tensor *tensor = NNTC_NEW(&t->region, round_tensor, 1);
    if (!tensor) return NNTC_NO_MEMORY;
    *tensor = (round_tensor){t, nntc_source_of_parameter(parameter), offset};
    nntc_file_entry entry = {.name = parameter->name, .source = tensor->present};
    if (kind == NNTC_UPDATE_DELTA) entry.source = (nntc_source){read_delta, tensor};
    if (kind == NNTC_UPDATE_RESIDUAL) entry.source = (nntc_source){read_residual, tensor};
    NNTC_TRY_IN(choose_format(t, parameter, &entry.tensor), "'%s'", parameter->name);
    NNTC_TRY(NNTC_APPEND(&t->region, &t->entries, entry));
    offset += nntc_tensor_elements(&parameter->tensor);
  }
  return offset ? NNTC_OK : NNTC_FAIL(NNTC_BAD_CALL, "all weights are frozen, so there is nothing to update");
}

/* A far larger rounding error is left from a round that diverged, and would spoil this one too. */
static nntc_status decide_on_residual(taker *t) {
  const nntc_spill_buffer *carried = &t->trainer->spills[NNTC_CARRIED_RESIDUAL];
  if (t->request->kind != NNTC_UPDATE_DELTA || !t->request->data || !nntc_spill_is_open(carried)) return NNTC_OK;
  float change[NNTC_ROUND_CHUNK], residual[NNTC_ROUND_CHUNK];
  double change_squares = 0, residual_squares = 0;
  for (size_t at = 0; at < t->entries.count; at++) {
    const nntc_file_entry *entry = &t->entries.items[at];
    round_tensor *tensor = entry->source.self;
    for (int64_t first = 0, total = nntc_tensor_elements(&entry->tensor); first < total; first += NNTC_ROUND_CHUNK) {
      const int64_t count = nntc_min(total - first, NNTC_ROUND_CHUNK);
      NNTC_TRY(read_delta(tensor, first, count, change));
      NNTC_TRY(nntc_round_read(carried, tensor->offset + first, count, residual));
      for (int64_t i = 0; i < count; i++) {
        change_squares += (double)change[i] * change[i];
        residual_squares += (double)residual[i] * residual[i];
      }
    }
  }
  t->adds_residual = sqrt(residual_squares) <= MAX_RESIDUAL_RATIO * sqrt(change_squares);
  return NNTC_OK;
}

static nntc_status add_metadata(taker *t, const char *key, const char *text) {
  return NNTC_APPEND(&t->region, &t->metadata, (nntc_metadata_entry){key, text});
}

/* A delta says nothing of the client's data but the counts of samples and steps. */
static nntc_status describe(taker *t) {
  const nntc_round *round = &t->trainer->round;
  nntc_update_header header = {t->request->kind};
  const char *schema, *text;
  NNTC_TRY(nntc_round_describe_model(t->trainer, &t->region, &header.checksums, &schema));
  if (header.kind == NNTC_UPDATE_WEIGHTS) {
    header.steps = nntc_min(nntc_state_of(t->trainer->model)->summary.steps, NNTC_LARGEST_UPDATE_COUNT);
    header.checksums.start = 0;
    NNTC_TRY(add_metadata(t, NNTC_SCHEMA_KEY, schema));
    NNTC_TRY(nntc_record_input_shapes(nntc_module_of(t->trainer->model), &t->region, &t->metadata));
  } else {
    NNTC_TRY(nntc_round_check(round, &header.checksums));
  }
  if (header.kind == NNTC_UPDATE_DELTA) {
    header.samples = t->request->samples ? t->request->samples : round->samples;
    header.steps = round->steps;
    if (!header.samples) return NNTC_FAIL(NNTC_BAD_CALL, "the round has taken no step, and no samples are given");
  }
  NNTC_TRY(nntc_update_header_format(&header, &t->region, &text));
  NNTC_TRY(add_metadata(t, NNTC_UPDATE_KEY, text));
  NNTC_TRY(add_metadata(t, NNTC_VERSION_KEY, NNTC_UPDATE_FORMAT_VERSION));
  return add_metadata(t, NULL, NULL);
}

static bool copy_to_buffer(void *buffer, int64_t offset, const void *bytes, size_t count) {
  memcpy((char *)buffer + offset, bytes, count);
  return true;
}

static nntc_status write_file(taker *t, bool is_dry_run) {
  const nntc_destination buffer = nntc_to_callback(copy_to_buffer, t->request->data);
  nntc_output output = {
      .context = t->region.context, .path = "the update", .is_dry_run = is_dry_run, .stream = &buffer};
  NNTC_TRY(nntc_write_tensors(&output, t->entries.items, t->entries.count, t->metadata.items));
  t->bytes = (size_t)output.bytes;
  return NNTC_OK;
}

static nntc_status write_update(taker *t) {
  NNTC_TRY(write_file(t, true));
  if (!t->request->data) return NNTC_OK;
  if (t->bytes <= t->request->capacity) return write_file(t, false);
  return NNTC_FAIL(NNTC_BAD_CALL, "the update takes %zu bytes, but the buffer has %zu", t->bytes, t->request->capacity);
}

static nntc_status store_residual(const taker *t, const nntc_file_entry *entry, nntc_source sent) {
  const round_tensor *tensor = entry->source.self;
  float exact[NNTC_ROUND_CHUNK], rounded[NNTC_ROUND_CHUNK];
  for (int64_t first = 0, total = nntc_tensor_elements(&entry->tensor); first < total; first += NNTC_ROUND_CHUNK) {
    const int64_t count = nntc_min(total - first, NNTC_ROUND_CHUNK);
    NNTC_TRY(read_delta(entry->source.self, first, count, exact));
    NNTC_TRY(sent.read(sent.self, first, count, rounded));
    for (int64_t i = 0; i < count; i++) exact[i] -= rounded[i];
    NNTC_TRY(nntc_round_write(&t->trainer->spills[NNTC_NEXT_RESIDUAL], tensor->offset + first, count, exact));
  }
  return NNTC_OK;
}

/* Reads the delta back as the server will, and keeps what it lacks. */
static nntc_status keep_rounding_error(const taker *t) {
  NNTC_TRY(nntc_round_reserve(t->trainer, NNTC_NEXT_RESIDUAL, t->trainer->round.checksums.model));
  nntc_weight_file *file;
  NNTC_TRY(nntc_safetensors_open(t->region.context, nntc_file_in_buffer(t->request->data, t->bytes), &file));
  nntc_qparams_cache cache = {.memory.context = t->region.context};
  nntc_status status = NNTC_OK;
  for (size_t i = 0; status == NNTC_OK && i < t->entries.count; i++) {
    const nntc_stored_tensor *stored = nntc_safetensors_find(file, t->entries.items[i].name);
    if (!stored) continue;
    nntc_stored_source sent = {stored, &cache};
    status = store_residual(t, &t->entries.items[i], nntc_source_of_stored(&sent));
  }
  nntc_workspace_release(&cache.memory);
  nntc_safetensors_close(file);
  return status;
}

static nntc_status take(taker *t) {
  NNTC_TRY(parse_dtype(t));
  NNTC_TRY(nntc_trainer_update_statistics(t->trainer));
  NNTC_TRY(describe(t));
  NNTC_TRY(list_entries(t));
  NNTC_TRY(decide_on_residual(t));
  NNTC_TRY(write_update(t));
  if (t->request->kind != NNTC_UPDATE_DELTA || !t->request->data) return NNTC_OK;

  t->trainer->round.has_taken_delta = false;
  if (t->format.dtype == &nntc_dtype_fp32) {
    nntc_spill_close(&t->trainer->spills[NNTC_NEXT_RESIDUAL]);
  } else {
    NNTC_TRY(keep_rounding_error(t));
  }
  t->trainer->round.has_taken_delta = true;
  return NNTC_OK;
}

nntc_status nntc_take_update(nntc_trainer *trainer, const nntc_take_request *request, size_t *bytes) {
  taker t = {trainer, request, {.context = trainer->model->context}};
  const nntc_status status = take(&t);
  *bytes = t.bytes;
  nntc_region_release(&t.region);
  return status;
}
