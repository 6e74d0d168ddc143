#include "nntrainer-c/runtime/predictions.h"

int64_t nntc_class_of(const float *row, int64_t width) {
  int64_t best = 0;
  for (int64_t i = 1; i < width; i++) best = row[i] > row[best] ? i : best;
  return width == 1 ? row[0] > 0.5f : best;
}

void nntc_show_predictions(nntc_audience audience, const nntc_engine *engine, const nntc_program *program,
                           const nntc_dataset *dataset, int64_t first, const float *labels) {
  const nntc_port_info *port = &engine->report.ports[NNTC_PORT_OUTPUT].items->info;
  const int64_t width = nntc_shape_last(&port->shape);
  const nntc_data_kind *kind = dataset->source.kind;
  for (int64_t at = 0; audience.see && at < program->batch * port->elements; at += width) {
    const int64_t sample = first + at / port->elements;
    const float *values = nntc_program_result(program, NNTC_RESULT_OUTPUTS) + at;
    audience.see(
        audience.user_data,
        &(nntc_prediction){sample, kind->name_sample ? kind->name_sample(dataset, sample) : NULL, values, width,
                           nntc_class_of(values, width), labels ? nntc_class_of(labels + at, width) : -1});
  }
}
