#include "nntrainer-c/model/predictions.h"

#include "nntrainer-c/data/array.h"
#include "nntrainer-c/data/splits.h"
#include "nntrainer-c/formats/array_header.h"
#include "nntrainer-c/formats/io.h"
#include "nntrainer-c/model/destinations.h"
#include "nntrainer-c/model/model.h"
#include "nntrainer-c/model/run_once.h"
#include "tensor/views/handle.h"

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
  const nntc_tensor *output = nntc_program_result_tensor(program, NNTC_RESULT_OUTPUTS);
  const bool is_float = output->dtype == &nntc_dtype_fp32, copies = layout.stride > 1 || !is_float;
  float *buffer = copies ? nntc_allocate(model->context, (size_t)width * sizeof *buffer) : NULL;
  if (copies && !buffer) return NNTC_NO_MEMORY;
  for (int64_t row = 0; row < program->sizes.batch * sample_rows && !nntc_hooks_are_stopped(model->hooks); row++) {
    const int64_t sample = first + row / sample_rows;
    if (!is_float) nntc_tensor_decode(output, row * width, width, buffer);
    const float *values = is_float ? nntc_gather_row(layout, nntc_floats(output), row, buffer) : buffer;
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
 * that grows with the length stays, and so do all those of an imported network. */
static nntc_shape file_shape(int64_t samples, const nntc_shape *sample, const nntc_port_info *longest) {
  nntc_shape shape = NNTC_SHAPE(samples);
  for (int axis = 0; axis < sample->rank; axis++) {
    if (longest->is_imported || shape.rank > 1 || longest->shape.dims[axis] > 1 || axis + 1 == sample->rank) {
      shape.dims[shape.rank++] = sample->dims[axis];
    }
  }
  return shape;
}

static nntc_status begin_output(const predictor *p, size_t i, nntc_shape shape) {
  char header[NNTC_LARGEST_ARRAY_HEADER];
  const uint64_t bytes = (uint64_t)nntc_shape_elements(&shape) * sizeof(float);
  p->outputs[i] = (nntc_output){p->model->context, p->paths[i], NNTC_OUTPUT_ARRAY, .bytes = bytes};
  NNTC_TRY(nntc_output_open(&p->outputs[i]));
  return nntc_atomic_file_append(&p->outputs[i].file, header, nntc_format_npy_header(&shape, header));
}

static nntc_status append_floats(nntc_output *output, const nntc_tensor *tensor) {
  if (tensor->dtype == &nntc_dtype_fp32) {
    return nntc_atomic_file_append(&output->file, tensor->data, nntc_tensor_bytes(tensor));
  }
  float chunk[NNTC_CHUNK_FLOATS];
  for (int64_t first = 0, total = nntc_tensor_elements(tensor); first < total; first += NNTC_CHUNK_FLOATS) {
    const int64_t count = nntc_min(total - first, NNTC_CHUNK_FLOATS);
    nntc_tensor_decode(tensor, first, count, chunk);
    NNTC_TRY(nntc_atomic_file_append(&output->file, chunk, (size_t)count * sizeof *chunk));
  }
  return NNTC_OK;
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
    NNTC_TRY_IN(append_floats(&p->outputs[i], nntc_program_result_tensor(program, NNTC_RESULT_OUTPUTS + i)), "%s",
                p->paths[i]);
  }
  return NNTC_OK;
}

static nntc_status predict_all(const predictor *p) {
  const int64_t batch_size = p->model->session.plan.batch_size;
  for (size_t i = 0; i < p->ports.count; i++) {
    const nntc_port_info *longest = &nntc_module_of(p->model)->ports[NNTC_PORT_OUTPUT].items[i].info;
    NNTC_TRY_IN(begin_output(p, i, file_shape(p->dataset.samples, &p->ports.items[i].info.shape, longest)), "%s",
                p->paths[i]);
  }
  for (int64_t first = 0; first < p->dataset.samples; first += batch_size) {
    NNTC_TRY(predict_batch(p, first, nntc_min(batch_size, p->dataset.samples - first)));
  }
  for (size_t i = 0; i < p->ports.count; i++) NNTC_TRY_IN(nntc_output_commit(&p->outputs[i]), "%s", p->paths[i]);
  return NNTC_OK;
}

static nntc_status read_whole_array(const nntc_array *array, const nntc_port *port, const nntc_context *context,
                                    nntc_tensor **tensor) {
  nntc_shape shape = NNTC_SHAPE(array->samples);
  for (int axis = 0; axis < array->sample_shape.rank; axis++) shape.dims[shape.rank++] = array->sample_shape.dims[axis];
  if (!port->info.shape.rank && nntc_shape_elements(&shape) == 1) shape = (nntc_shape){0};
  nntc_handle *handle = NULL;
  NNTC_TRY(nntc_handle_create(context, &(nntc_tensor){shape, &nntc_dtype_fp32}, &handle));
  *tensor = nntc_handle_tensor(handle);
  return nntc_elements_read(&array->elements, 0, nntc_shape_elements(&shape), (*tensor)->data);
}

/* The tensors are the inputs and then the outputs. */
static nntc_status predict_whole_arrays(const predictor *p, const char *const *input_paths, nntc_tensor **tensors) {
  const nntc_ports inputs = nntc_module_of(p->model)->ports[NNTC_PORT_INPUT];
  for (size_t i = 0; i < inputs.count; i++) {
    nntc_array array = {0};
    nntc_status status = nntc_array_open(&array, p->model->context, input_paths[i]);
    if (status == NNTC_OK) status = read_whole_array(&array, &inputs.items[i], p->model->context, &tensors[i]);
    nntc_array_close(&array);
    NNTC_TRY(status);
  }
  nntc_tensor **results = tensors + inputs.count;
  NNTC_TRY(nntc_run_once(p->model, (const nntc_tensor *const *)tensors, results));
  for (size_t i = 0; i < p->ports.count; i++) {
    NNTC_TRY_IN(begin_output(p, i, results[i]->shape), "%s", p->paths[i]);
    NNTC_TRY_IN(append_floats(&p->outputs[i], results[i]), "%s", p->paths[i]);
  }
  for (size_t i = 0; i < p->ports.count; i++) NNTC_TRY_IN(nntc_output_commit(&p->outputs[i]), "%s", p->paths[i]);
  return NNTC_OK;
}

/* Without a batch axis there are no samples, so each file is one tensor. */
static nntc_status predict_unbatched(predictor *p, const char *const *input_paths) {
  if (!p->paths) {
    return NNTC_FAIL(NNTC_BAD_CALL,
                     "the model has no batch axis, so it has no samples to list; name files for its outputs");
  }
  const size_t count = nntc_module_of(p->model)->ports[NNTC_PORT_INPUT].count + p->ports.count;
  nntc_region work = {.context = p->model->context};
  nntc_tensor **tensors = NNTC_NEW(&work, nntc_tensor *, count);
  p->outputs = NNTC_NEW(&work, nntc_output, p->ports.count);
  const nntc_status status = tensors && p->outputs ? predict_whole_arrays(p, input_paths, tensors) : NNTC_NO_MEMORY;
  for (size_t i = 0; p->outputs && i < p->ports.count; i++) nntc_output_close(&p->outputs[i]);
  for (size_t i = 0; tensors && i < count; i++) nntc_handle_destroy(nntc_handle_of(tensors[i]));
  nntc_region_release(&work);
  return status;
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
  if (nntc_module_of(model)->is_unbatched) return predict_unbatched(&p, input_paths);
  NNTC_TRY(nntc_splits_open_inputs(nntc_splits_of(model), input_paths, &p.dataset));
  p.ports.items = p.dataset.source.module->ports[NNTC_PORT_OUTPUT].items;
  p.outputs = NNTC_NEW(&p.dataset.region, nntc_output, p.ports.count);
  const nntc_status status = p.outputs ? predict_all(&p) : NNTC_NO_MEMORY;
  for (size_t i = 0; p.outputs && i < p.ports.count; i++) nntc_output_close(&p.outputs[i]);
  nntc_dataset_close(&p.dataset);
  return status;
}
