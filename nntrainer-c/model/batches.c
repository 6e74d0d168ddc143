#include "nntrainer-c/model/batches.h"

#include <inttypes.h>
#include <string.h>

#include "nntrainer-c/data/splits.h"

static nntc_status stage(const nntc_port *port, bool is_label, const float *all, nntc_range samples, float *batch) {
  const char *what = is_label ? "label" : "input";
  const int64_t size = port->info.elements, count = (samples.end - samples.begin) * size;
  if (!all) return NNTC_FAIL(NNTC_BAD_CALL, "the %s for layer '%s' is null", what, port->info.layer);
  memcpy(batch, all + samples.begin * size, (size_t)count * sizeof *batch);
  return nntc_check_samples(port, is_label, samples.begin, samples.end - samples.begin, batch);
}

static nntc_status stage_all(nntc_compiled_model *model, nntc_port_kind kind, const float *const *arrays,
                             nntc_range samples) {
  const nntc_ports *ports = &nntc_module_of(model)->ports[kind];
  const nntc_raw_tensor *batches = kind == NNTC_PORT_LABEL ? model->session.labels : model->session.inputs;
  for (size_t i = 0; i < ports->count; i++) {
    NNTC_TRY(stage(&ports->items[i], kind == NNTC_PORT_LABEL, arrays[i], samples, batches[i].data));
  }
  if (kind == NNTC_PORT_LABEL) return NNTC_OK;
  NNTC_TRY(nntc_splits_need_standardization(nntc_splits_of(model)));
  for (int64_t sample = samples.begin; sample < samples.end; sample++) {
    NNTC_TRY(nntc_preprocess_row(&model->store->schema, *ports, NULL, sample, sample - samples.begin, batches));
  }
  return NNTC_OK;
}

nntc_status nntc_stage_training_batch(nntc_compiled_model *model, int64_t samples, const float *const *inputs,
                                      const float *const *labels, nntc_program **program) {
  const int64_t batch_size = model->session.plan.batch_size;
  if (samples < 1 || samples > batch_size) {
    return NNTC_FAIL(NNTC_BAD_CALL, "a batch has 1 to %" PRId64 " samples, not %" PRId64, batch_size, samples);
  }
  NNTC_TRY(nntc_prepare_program(model, NNTC_PHASE_TRAIN, nntc_batch_of(model, samples), program));
  NNTC_TRY(stage_all(model, NNTC_PORT_INPUT, inputs, (nntc_range){0, samples}));
  return stage_all(model, NNTC_PORT_LABEL, labels, (nntc_range){0, samples});
}

nntc_status nntc_predict(nntc_compiled_model *model, int64_t samples, const float *const *inputs,
                         float *const *outputs) {
  const nntc_ports *ports = &nntc_module_of(model)->ports[NNTC_PORT_OUTPUT];
  if (samples < 0) return NNTC_FAIL(NNTC_BAD_CALL, "the number of samples is negative");
  for (size_t i = 0; i < ports->count; i++) {
    if (!outputs[i]) return NNTC_FAIL(NNTC_BAD_CALL, "the output for layer '%s' is null", ports->items[i].info.layer);
  }
  for (int64_t first = 0, count; first < samples; first += count) {
    nntc_program *program;
    count = nntc_min(model->session.plan.batch_size, samples - first);
    NNTC_TRY(nntc_prepare_program(model, NNTC_PHASE_PREDICT, nntc_batch_of(model, count), &program));
    NNTC_TRY(stage_all(model, NNTC_PORT_INPUT, inputs, (nntc_range){first, first + count}));
    NNTC_TRY(nntc_session_run(&model->session, program));
    for (size_t i = 0; i < ports->count; i++) {
      const int64_t size = ports->items[i].info.elements;
      memcpy(outputs[i] + first * size, nntc_program_result(program, NNTC_RESULT_OUTPUTS + i),
             (size_t)(count * size) * sizeof(float));
    }
  }
  return NNTC_OK;
}
