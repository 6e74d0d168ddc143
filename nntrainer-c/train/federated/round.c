#include <float.h>
#include <math.h>
#include <string.h>
#include <zlib.h>

#include "nntrainer-c/params/values.h"
#include "nntrainer-c/train/federated/update.h"
#include "nntrainer-c/train/finalize.h"

nntc_status nntc_round_read(const nntc_spill_buffer *spill, int64_t offset, int64_t count, float *values) {
  const size_t bytes = (size_t)count * sizeof *values;
  if (nntc_spill_is_open(spill)) return nntc_spill_read(spill, (size_t)offset * sizeof *values, values, bytes);
  memset(values, 0, bytes);
  return NNTC_OK;
}

nntc_status nntc_round_write(const nntc_spill_buffer *spill, int64_t offset, int64_t count, const float *values) {
  return nntc_spill_write(spill, (size_t)offset * sizeof *values, values, (size_t)count * sizeof *values);
}

nntc_status nntc_round_describe_model(nntc_trainer *trainer, nntc_region *region, nntc_update_checksums *checksums,
                                      const char **schema) {
  nntc_compiled_model *model = trainer->model;
  NNTC_TRY(nntc_splits_complete_schema(nntc_splits_of(model), (nntc_paths){0}, false, false));
  NNTC_TRY(nntc_schema_format(&model->store->schema, region, schema));
  NNTC_TRY(nntc_session_start(&model->session));
  *checksums = (nntc_update_checksums){.model = nntc_trained_layout_checksum(model),
                                       .schema = nntc_schema_checksum(*schema),
                                       .start = trainer->round.checksums.start};
  return nntc_frozen_base_checksum(model, &checksums->base);
}

nntc_status nntc_round_check(const nntc_round *round, const nntc_update_checksums *now) {
  if (!round->has_begun) {
    return NNTC_FAIL(NNTC_BAD_CALL,
                     "no round has begun; begin one, or apply the server's weights to a model that trains");
  }
  if (round->checksums.model != now->model || round->checksums.base != now->base) {
    return NNTC_FAIL(NNTC_BAD_CALL, "the layers, the frozen weights or what trains have changed since the round began");
  }
  if (round->checksums.schema == now->schema) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA,
                   "this model's data has other classes or preprocessing than the round began with; the server's model "
                   "must start with all of them, from its weights or its [train_set]");
}

nntc_status nntc_round_reserve(nntc_trainer *trainer, nntc_spill_use use, int64_t model_checksum) {
  nntc_round *round = &trainer->round;
  if (round->checksums.model != model_checksum) {
    nntc_trainer_end_rounds(trainer);
    round->checksums.model = model_checksum;
  }
  if (nntc_spill_is_open(&trainer->spills[use])) return NNTC_OK;
  const nntc_parameters *parameters = nntc_parameters_of(trainer->model);
  size_t bytes = 0;
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    if (nntc_is_in_update(parameter)) bytes += (size_t)nntc_tensor_elements(&parameter->tensor) * sizeof(float);
  }
  if (!bytes) return NNTC_FAIL(NNTC_BAD_CALL, "all weights are frozen, so there is nothing to update");
  return nntc_trainer_open_spill(trainer, use, bytes, bytes <= nntc_trainer_free_budget(trainer));
}

static nntc_status copy_to_start(nntc_trainer *trainer, nntc_parameter *parameter, int64_t offset, uint32_t *crc) {
  const nntc_source source = nntc_source_of_parameter(parameter);
  float chunk[NNTC_ROUND_CHUNK];
  for (int64_t first = 0, total = nntc_tensor_elements(&parameter->tensor); first < total; first += NNTC_ROUND_CHUNK) {
    const int64_t count = nntc_min(total - first, NNTC_ROUND_CHUNK);
    NNTC_TRY(source.read(source.self, first, count, chunk));
    NNTC_TRY(nntc_round_write(&trainer->spills[NNTC_ROUND_START], offset + first, count, chunk));
    /* On the way to a client, -0 becomes 0, and so do subnormals on a CPU that flushes them. */
    for (int64_t i = 0; i < count; i++) chunk[i] = fabsf(chunk[i]) < FLT_MIN ? 0 : chunk[i];
    *crc = (uint32_t)crc32(*crc, (const Bytef *)chunk, (uInt)((size_t)count * sizeof *chunk));
  }
  return NNTC_OK;
}

/* The last delta's rounding error is added to the deltas of the round that now begins. */
static void carry_residual(nntc_trainer *trainer) {
  if (!trainer->round.has_taken_delta) return;
  nntc_spill_close(&trainer->spills[NNTC_CARRIED_RESIDUAL]);
  trainer->spills[NNTC_CARRIED_RESIDUAL] = trainer->spills[NNTC_NEXT_RESIDUAL];
  trainer->spills[NNTC_NEXT_RESIDUAL] = (nntc_spill_buffer){0};
}

nntc_status nntc_round_snapshot(nntc_trainer *trainer, nntc_update_checksums checksums) {
  const nntc_parameters *parameters = nntc_parameters_of(trainer->model);
  carry_residual(trainer);
  trainer->round = (nntc_round){.checksums = checksums};
  uint32_t crc = 0;
  int64_t offset = 0;
  for (size_t i = 0; i < parameters->list.count; i++) {
    nntc_parameter *parameter = &parameters->list.items[i];
    if (!nntc_is_in_update(parameter)) continue;
    NNTC_TRY_IN(copy_to_start(trainer, parameter, offset, &crc), "'%s'", parameter->name);
    offset += nntc_tensor_elements(&parameter->tensor);
  }
  trainer->round.checksums.start = crc;
  trainer->round.has_begun = true;
  return NNTC_OK;
}

nntc_status nntc_round_begin(nntc_trainer *trainer) {
  NNTC_TRY(nntc_trainer_update_statistics(trainer));
  nntc_region region = {.context = trainer->model->context};
  nntc_update_checksums checksums;
  const char *schema;
  const nntc_status status = nntc_round_describe_model(trainer, &region, &checksums, &schema);
  nntc_region_release(&region);
  NNTC_TRY(status);
  NNTC_TRY(nntc_round_reserve(trainer, NNTC_ROUND_START, checksums.model));
  return nntc_round_snapshot(trainer, checksums);
}
