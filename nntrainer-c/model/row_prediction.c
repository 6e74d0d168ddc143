#include "nntrainer-c/model/row_prediction.h"

#include <inttypes.h>

static nntc_status predict_last_sample(nntc_compiled_model *model, const nntc_dataset *dataset, float *const *outputs) {
  if (dataset->samples > 1 && !model->store->schema.table.window && !dataset->source.options->window) {
    return NNTC_FAIL(NNTC_BAD_DATA, "the text has %" PRId64 " rows of data, but the model takes one", dataset->samples);
  }
  nntc_program *program;
  NNTC_TRY(nntc_prepare_program(model, NNTC_PHASE_PREDICT, nntc_dataset_sizes(dataset, 1), &program));
  NNTC_TRY(nntc_dataset_read(dataset, dataset->samples - 1, 0, model->session.inputs, NULL));
  NNTC_TRY(nntc_session_run(&model->session, program));
  const nntc_ports ports = program->ports[NNTC_PORT_OUTPUT];
  for (size_t i = 0; i < ports.count; i++) {
    nntc_tensor_decode(nntc_program_result_tensor(program, NNTC_RESULT_OUTPUTS + i), 0, ports.items[i].info.elements,
                       outputs[i]);
  }
  return NNTC_OK;
}

nntc_status nntc_predict_row(nntc_compiled_model *model, const char *text, float *const *outputs) {
  const nntc_ports ports = nntc_module_of(model)->ports[NNTC_PORT_OUTPUT];
  for (size_t i = 0; i < ports.count; i++) {
    if (!outputs[i]) return NNTC_FAIL(NNTC_BAD_CALL, "the output for layer '%s' is null", ports.items[i].info.layer);
  }
  nntc_dataset dataset = {0};
  NNTC_TRY(nntc_splits_open_text(nntc_splits_of(model), text, &dataset));
  const nntc_status status = predict_last_sample(model, &dataset, outputs);
  nntc_dataset_close(&dataset);
  return status;
}
