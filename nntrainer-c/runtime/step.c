#include "nntrainer-c/runtime/step.h"

#include <string.h>

/* Copying a state of up to this size takes no time beside its step. */
enum { SMALL_STATE_BYTES = 4096 };

bool nntc_is_unlabeled(const float *row, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    if (row[i] != 0) return false;
  }
  return true;
}

static bool has_label(const nntc_ports *ports, const nntc_program *program, int64_t sample) {
  for (size_t i = 0; i < ports->count; i++) {
    const int64_t size = ports->items[i].info.elements;
    if (ports->items[i].label != NNTC_LABEL_CATEGORICAL) return true;
    if (!nntc_is_unlabeled(nntc_program_floats(program, program->labels[i]) + sample * size, size)) return true;
  }
  return false;
}

static nntc_status run_training_step(nntc_engine *engine, nntc_program *program, nntc_step step) {
  nntc_parameters *parameters = &engine->blueprint.parameters;
  const size_t *not_finite = NULL;
  const bool is_small = engine->state_bytes <= SMALL_STATE_BYTES;
  unsigned char backup[SMALL_STATE_BYTES];
  if (is_small) memcpy(backup, engine->pool.state, engine->state_bytes);
  step.not_finite = &not_finite;
  NNTC_TRY(nntc_program_run(program, &step, engine->hooks));
  if (!not_finite) return NNTC_OK;
  if (is_small) {
    memcpy(engine->pool.state, backup, engine->state_bytes);
  } else {
    nntc_mark_trained(parameters->list.items, parameters->list.count);
  }
  return NNTC_FAIL(NNTC_NOT_FINITE, "the gradient or the update of '%s' is NaN or infinite",
                   parameters->list.items[*not_finite].name);
}

nntc_status nntc_engine_run_step(nntc_engine *engine, nntc_program *program, nntc_step step) {
  const bool trains = program->phase == NNTC_PHASE_TRAIN;
  for (int64_t sample = 0; (trains || program->phase == NNTC_PHASE_EVALUATE) && sample < program->batch; sample++) {
    step.unlabeled_samples += !has_label(&engine->report.ports[NNTC_PORT_LABEL], program, sample);
  }
  engine->report.labeled_samples = program->batch - step.unlabeled_samples;
  return trains ? run_training_step(engine, program, step) : nntc_program_run(program, &step, engine->hooks);
}
