#include "nntrainer-c/model/predictions.h"

#include "nntrainer-c/data/splits.h"
#include "nntrainer-c/formats/array_header.h"
#include "nntrainer-c/formats/io.h"
#include "nntrainer-c/model/destinations.h"
#include "nntrainer-c/model/model.h"

int64_t nntc_argmax_class(const float *row, int64_t width) {
  int64_t best = 0;
  for (int64_t i = 1; i < width; i++) best = row[i] > row[best] ? i : best;
  return width == 1 ? row[0] > 0.5f : best;
}

int64_t nntc_class_of_label(const nntc_tensor *labels, int64_t row, int64_t width) {
  if (labels->dtype == &nntc_dtype_int32) return nntc_max(((const int32_t *)labels->data)[row], -1);
  const float *values = nntc_floats(labels) + row * width;
  return width > 1 && nntc_is_unlabeled(values, width) ? -1 : nntc_argmax_class(values, width);
}

nntc_status nntc_report_predictions(nntc_prediction_callback callback, const nntc_compiled_model *model,
                                    const nntc_program *program, const nntc_dataset *dataset, int64_t first,
                                    const nntc_tensor *labels) {
  if (!callback.on_row) return NNTC_OK;
  const nntc_port *port = program->ports[NNTC_PORT_OUTPUT].items;
  const nntc_class_layout layout = nntc_port_rows(port);
  const int64_t width = layout.classes, sample_rows = port->info.elements / width;
  const nntc_data_kind *kind = dataset->source.kind;
  float *buffer = layout.stride > 1 ? nntc_allocate(model->context, (size_t)width * sizeof *buffer) : NULL;
  if (layout.stride > 1 && !buffer) return NNTC_NO_MEMORY;
  for (int64_t row = 0; row < program->sizes.batch * sample_rows && !nntc_hooks_are_stopped(model->hooks); row++) {
    const int64_t sample = first + row / sample_rows;
    const float *values = nntc_gather_row(layout, nntc_program_result(program, NNTC_RESULT_OUTPUTS), row, buffer);
    callback.on_row(
        callback.user_data,
        &(nntc_prediction){sample, kind->name_sample ? kind->name_sample(dataset, sample) : NULL, values, width,
                           nntc_argmax_class(values, width), labels ? nntc_class_of_label(labels, row, width) : -1});
  }
  nntc_release(model->context, buffer);
  return NNTC_OK;
}

typedef struct {
  nntc_compiled_model *model;
  nntc_ports ports;
  const char *const *paths;
  nntc_output *outputs;
  nntc_dataset dataset;
  nntc_prediction_callback callback;
} predictor;

/* Leading axes of size 1 are left out, so that a classifier's output is samples by classes. An axis
 * that grows with the length stays. */
static nntc_shape file_shape(int64_t samples, const nntc_shape *sample, const nntc_shape *longest) {
  nntc_shape shape = NNTC_SHAPE(samples);
  for (int axis = 0; axis < sample->rank; axis++) {
    if (shape.rank > 1 || longest->dims[axis] > 1 || axis + 1 == sample->rank) {
      shape.dims[shape.rank++] = sample->dims[axis];
    }
  }
  return shape;
}

static nntc_status begin_output(const predictor *p, size_t i) {
  char header[NNTC_LARGEST_ARRAY_HEADER];
  const nntc_shape *longest = &nntc_module_of(p->model)->ports[NNTC_PORT_OUTPUT].items[i].info.shape;
  const nntc_shape shape = file_shape(p->dataset.samples, &p->ports.items[i].info.shape, longest);
  const uint64_t bytes = (uint64_t)nntc_shape_elements(&shape) * sizeof(float);
  p->outputs[i] = (nntc_output){p->model->context, p->paths[i], NNTC_OUTPUT_ARRAY, .bytes = bytes};
  NNTC_TRY(nntc_output_open(&p->outputs[i]));
  return nntc_atomic_file_append(&p->outputs[i].file, header, nntc_format_npy_header(&shape, header));
}

static nntc_status predict_batch(const predictor *p, int64_t first, int64_t count) {
  nntc_program *program;
  NNTC_TRY(nntc_prepare_program(p->model, NNTC_PHASE_PREDICT, nntc_dataset_sizes(&p->dataset, count), &program));
  for (int64_t row = 0; row < count; row++) {
    NNTC_TRY(nntc_dataset_read(&p->dataset, first + row, row, p->model->session.inputs, NULL));
  }
  NNTC_TRY(nntc_session_run(&p->model->session, program));
  NNTC_TRY(nntc_report_predictions(p->callback, p->model, program, &p->dataset, first, NULL));
  for (size_t i = 0; i < p->ports.count; i++) {
    const size_t bytes = (size_t)(count * p->ports.items[i].info.elements) * sizeof(float);
    NNTC_TRY_IN(
        nntc_atomic_file_append(&p->outputs[i].file, nntc_program_result(program, NNTC_RESULT_OUTPUTS + i), bytes),
        "%s", p->paths[i]);
  }
  return NNTC_OK;
}

static nntc_status predict_all(const predictor *p) {
  const int64_t batch_size = p->model->session.plan.batch_size;
  for (size_t i = 0; i < p->ports.count; i++) NNTC_TRY_IN(begin_output(p, i), "%s", p->paths[i]);
  for (int64_t first = 0; first < p->dataset.samples; first += batch_size) {
    NNTC_TRY(predict_batch(p, first, nntc_min(batch_size, p->dataset.samples - first)));
  }
  for (size_t i = 0; i < p->ports.count; i++) NNTC_TRY_IN(nntc_output_commit(&p->outputs[i]), "%s", p->paths[i]);
  return NNTC_OK;
}

static nntc_status check_paths(const char *const *paths, nntc_ports ports) {
  for (size_t i = 0; i < ports.count; i++) {
    if (!paths[i]) return NNTC_FAIL(NNTC_BAD_CALL, "the path for layer '%s' is null", ports.items[i].info.layer);
  }
  return NNTC_OK;
}

static nntc_status check_output(const predictor *p, size_t index, const char *const *input_paths) {
  const char *path = p->paths[index];
  for (size_t i = 0; i < nntc_module_of(p->model)->ports[NNTC_PORT_INPUT].count; i++) {
    NNTC_TRY(nntc_check_distinct(input_paths[i], path, "it is an input too"));
  }
  for (size_t i = 0; i < index; i++) {
    if (nntc_is_same_destination(p->paths[i], path)) return NNTC_FAIL(NNTC_BAD_CALL, "it is named for two outputs");
  }
  return nntc_check_destination(p->model, path, NULL);
}

nntc_status nntc_predict_files(nntc_compiled_model *model, const char *const *input_paths,
                               const char *const *output_paths, nntc_prediction_callback callback) {
  const nntc_ports inputs = nntc_module_of(model)->ports[NNTC_PORT_INPUT];
  predictor p = {.model = model,
                 .ports = nntc_module_of(model)->ports[NNTC_PORT_OUTPUT],
                 .paths = output_paths,
                 .callback = callback};
  if (!output_paths) p.ports.count = 0;
  NNTC_TRY(check_paths(input_paths, inputs));
  NNTC_TRY(check_paths(output_paths, p.ports));
  for (size_t i = 0; i < p.ports.count; i++) NNTC_TRY_IN(check_output(&p, i, input_paths), "%s", output_paths[i]);
  NNTC_TRY(nntc_splits_open_inputs(nntc_splits_of(model), input_paths, &p.dataset));
  p.ports.items = p.dataset.source.module->ports[NNTC_PORT_OUTPUT].items;
  p.outputs = NNTC_NEW(&p.dataset.region, nntc_output, p.ports.count);
  const nntc_status status = p.outputs ? predict_all(&p) : NNTC_NO_MEMORY;
  for (size_t i = 0; p.outputs && i < p.ports.count; i++) nntc_output_close(&p.outputs[i]);
  nntc_dataset_close(&p.dataset);
  return status;
}
