#include "nntrainer-c/model/batches.h"

#include <float.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "nntrainer-c/data/classes.h"
#include "nntrainer-c/data/images/frames.h"
#include "tensor/views/handle.h"

/* The caller's samples for the ports of one kind: arrays, tensors, frames or the classes of frames. */
typedef struct {
  const float *const *arrays;
  const nntc_tensor *const *tensors;
  const nntc_frame *frames;
  const int32_t *classes;
} sample_source;

static nntc_view samples_of(const nntc_tensor *tensor, nntc_range samples) {
  nntc_view view = *nntc_view_of(tensor);
  view.shape.dims[0] = nntc_length(samples);
  view.offset += samples.begin * view.strides[0];
  return view;
}

/* The port is the only one of its kind. */
static nntc_status stage_frames(nntc_splits *splits, const nntc_port *port, sample_source from, nntc_range samples,
                                const nntc_tensor *batch) {
  NNTC_TRY(nntc_splits_fit_image_preprocessing(splits));
  for (int64_t sample = samples.begin; sample < samples.end; sample++) {
    void *row = nntc_sample_of(batch, sample - samples.begin);
    if (from.frames) {
      NNTC_TRY(nntc_convert_frame(splits, 0, &from.frames[sample], row));
    } else if (port->dtype == &nntc_dtype_fp32) {
      nntc_write_class_label(port, from.classes[sample], row);
    } else {
      *(int32_t *)row = from.classes[sample];
    }
  }
  return NNTC_OK;
}

typedef struct {
  const nntc_kernels *kernels;
  float *to;
  const float *from;
  atomic_bool *is_finite;
} copy_job;

static void copy_range(const void *context, int64_t begin, int64_t end) {
  const copy_job *job = context;
  memcpy(job->to + begin, job->from + begin, (size_t)(end - begin) * sizeof *job->to);
  if (!job->kernels->all_within(job->to + begin, end - begin, FLT_MAX)) atomic_store(job->is_finite, false);
}

/* An input of finite floats needs no other check. Each thread copies the part that it will be the first to read. */
static bool copy_if_finite(const nntc_device *device, float *to, const float *from, int64_t count) {
  atomic_bool is_finite = true;
  nntc_threads_split(device->threads, count, 2, copy_range, &(copy_job){device->kernels, to, from, &is_finite});
  return atomic_load(&is_finite);
}

static nntc_status stage(const nntc_program *program, nntc_port_kind kind, sample_source from, size_t index,
                         nntc_range samples, void *rows) {
  const nntc_port *port = &program->ports[kind].items[index];
  const int64_t size = port->info.elements;
  if (from.arrays && from.arrays[index] && kind == NNTC_PORT_INPUT && port->dtype == &nntc_dtype_fp32 &&
      copy_if_finite(&program->device, rows, from.arrays[index] + samples.begin * size, nntc_length(samples) * size)) {
    return NNTC_OK;
  }
  if (from.arrays) return nntc_fill_port_from_array(port, from.arrays[index], samples, rows);
  const nntc_view view = samples_of(from.tensors[index], samples);
  return nntc_fill_port(port, &view, samples.begin, rows);
}

static nntc_status stage_all(nntc_compiled_model *model, const nntc_program *program, nntc_port_kind kind,
                             sample_source from, nntc_range samples) {
  const nntc_ports ports = program->ports[kind];
  const nntc_tensor *batches = kind == NNTC_PORT_LABEL ? model->session.labels : model->session.inputs;
  if (from.frames || from.classes) {
    NNTC_TRY(stage_frames(nntc_splits_of(model), ports.items, from, samples, batches));
  } else {
    for (size_t i = 0; i < ports.count; i++) NNTC_TRY(stage(program, kind, from, i, samples, batches[i].data));
  }
  if (kind == NNTC_PORT_LABEL) return NNTC_OK;
  NNTC_TRY(nntc_splits_fit_preprocessing(nntc_splits_of(model)));
  for (int64_t sample = samples.begin; sample < samples.end; sample++) {
    NNTC_TRY(nntc_preprocess_row(&model->store->schema, ports, NULL, sample, sample - samples.begin, batches));
  }
  return NNTC_OK;
}

static nntc_status stage_training(nntc_compiled_model *model, nntc_sizes sizes, sample_source inputs,
                                  sample_source labels, nntc_program **program) {
  const int64_t batch_size = model->session.plan.batch_size;
  if (sizes.batch < 1 || sizes.batch > batch_size) {
    return NNTC_FAIL(NNTC_BAD_CALL, "a batch has 1 to %" PRId64 " samples, not %" PRId64, batch_size, sizes.batch);
  }
  NNTC_TRY(nntc_prepare_program(model, NNTC_PHASE_TRAIN, sizes, program));
  NNTC_TRY(stage_all(model, *program, NNTC_PORT_INPUT, inputs, (nntc_range){0, sizes.batch}));
  return stage_all(model, *program, NNTC_PORT_LABEL, labels, (nntc_range){0, sizes.batch});
}

nntc_status nntc_stage_training_batch(nntc_compiled_model *model, int64_t samples, const float *const *inputs,
                                      const float *const *labels, nntc_program **program) {
  return stage_training(model, nntc_batch_of(model, samples), (sample_source){inputs}, (sample_source){labels},
                        program);
}

nntc_status nntc_stage_training_frames(nntc_compiled_model *model, int64_t count, const nntc_frame *frames,
                                       const int32_t *classes, nntc_program **program) {
  return stage_training(model, nntc_batch_of(model, count), (sample_source){.frames = frames},
                        (sample_source){.classes = classes}, program);
}

static nntc_status predict_to_arrays(nntc_compiled_model *model, int64_t samples, sample_source inputs,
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
    NNTC_TRY(stage_all(model, program, NNTC_PORT_INPUT, inputs, (nntc_range){first, first + count}));
    NNTC_TRY(nntc_session_run(&model->session, program));
    for (size_t i = 0; i < ports->count; i++) {
      const int64_t size = ports->items[i].info.elements;
      nntc_tensor_decode(nntc_program_result_tensor(program, NNTC_RESULT_OUTPUTS + i), 0, count * size,
                         outputs[i] + first * size);
    }
  }
  return NNTC_OK;
}

nntc_status nntc_predict(nntc_compiled_model *model, int64_t samples, const float *const *inputs,
                         float *const *outputs) {
  return predict_to_arrays(model, samples, (sample_source){inputs}, outputs);
}

nntc_status nntc_predict_frames(nntc_compiled_model *model, int64_t count, const nntc_frame *frames,
                                float *const *outputs) {
  return predict_to_arrays(model, count, (sample_source){.frames = frames}, outputs);
}

static const char *const port_kind_names[] = {
    [NNTC_PORT_INPUT] = "input", [NNTC_PORT_LABEL] = "label", [NNTC_PORT_OUTPUT] = "output"};

static nntc_status check_has_values(const nntc_tensor *tensor) {
  if (!tensor) return NNTC_FAIL(NNTC_BAD_CALL, "it is null");
  const nntc_tensor *base = nntc_view_of(tensor)->raw;
  if (!base->data) return NNTC_FAIL(NNTC_BAD_CALL, "its pool is not allocated");
  if (!tensor->shape.rank) return NNTC_FAIL(NNTC_BAD_CALL, "it has no axes, but the first must count the samples");
  /* Without scales, an unsigned dtype holds plain numbers, such as pixels. */
  if (!base->dtype->quantizer || base->scales || base->dtype->kind == 'u') return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_CALL, "it is %s, but has no scales", base->dtype->name);
}

static nntc_status check_shape(const nntc_port *port, nntc_port_kind kind, const nntc_shape *shape, int64_t samples) {
  const nntc_shape sample = nntc_shape_without_first(shape), other = nntc_other_label_shape(port);
  const bool is_label = kind == NNTC_PORT_LABEL;
  const bool fits =
      is_label ? nntc_port_accepts_label(port, &sample) : nntc_shapes_are_alike(&sample, &port->info.shape);
  if (fits && shape->dims[0] == samples) return NNTC_OK;
  const nntc_shape_text given = nntc_shape_format(shape);
  if (fits) {
    return NNTC_FAIL(NNTC_BAD_CALL, "its shape is %s, but the first input has %" PRId64 " samples", given.text,
                     samples);
  }
  if (!is_label) {
    return NNTC_FAIL(NNTC_BAD_CALL, "its shape is %s, but must be N:%s for N samples; axes of size 1 may be left out",
                     given.text, nntc_shape_format(&port->info.shape).text);
  }
  const bool has_indices = nntc_port_has_class_indices(port);
  return NNTC_FAIL(NNTC_BAD_CALL,
                   "its shape is %s, but must be N:%s like the output, or N:%s for class indices; axes of size 1 may "
                   "be left out",
                   given.text, nntc_shape_format(has_indices ? &other : &port->info.shape).text,
                   nntc_shape_format(has_indices ? &port->info.shape : &other).text);
}

static nntc_status check_tensor(const nntc_port *port, nntc_port_kind kind, const nntc_tensor *tensor,
                                int64_t samples) {
  NNTC_TRY(check_has_values(tensor));
  NNTC_TRY(check_shape(port, kind, &tensor->shape, samples));
  const nntc_dtype *dtype = tensor->dtype;
  const bool holds_integers = nntc_dtype_holds_integers(port->dtype) && dtype->max_integer >= port->dtype->max_integer;
  if (kind != NNTC_PORT_OUTPUT || nntc_dtype_is_float(dtype) || holds_integers) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_CALL, "%s cannot take its %s values; give a tensor of floats", dtype->name,
                   port->dtype->name);
}

static nntc_status check_tensors(const nntc_ports *ports, nntc_port_kind kind, const nntc_tensor *const *tensors,
                                 int64_t samples) {
  for (size_t i = 0; i < ports[kind].count; i++) {
    const nntc_port *port = &ports[kind].items[i];
    NNTC_TRY_IN(check_tensor(port, kind, tensors[i], samples), "the %s for layer '%s'", port_kind_names[kind],
                port->info.layer);
  }
  return NNTC_OK;
}

static nntc_status find_length(const nntc_port *port, const nntc_tensor *tensor, int64_t *length) {
  NNTC_TRY(check_has_values(tensor));
  const nntc_shape sample = nntc_shape_without_first(&tensor->shape);
  *length = nntc_port_length(port, &sample);
  if (*length) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_CALL, "its shape is %s, but must be N:%s for N samples; axes of size 1 may be left out",
                   nntc_shape_format(&tensor->shape).text, nntc_port_format_shape(port).text);
}

/* Checks the inputs, and gives their sizes and the ports at that length, which last until a program is next prepared.
 * The first input that has a length sets it. */
static nntc_status measure_inputs(nntc_compiled_model *model, nntc_phase phase, const nntc_tensor *const *inputs,
                                  nntc_sizes *sizes, const nntc_ports **ports) {
  const nntc_module *module = nntc_module_of(model);
  const nntc_ports longest = module->ports[NNTC_PORT_INPUT];
  if (!longest.count) return NNTC_FAIL(NNTC_BAD_CALL, "the model has no input to count the samples by");
  *sizes = nntc_batch_of(model, inputs[0] ? inputs[0]->shape.dims[0] : 0);
  *ports = module->ports;
  for (size_t i = 0; i < longest.count; i++) {
    const nntc_port *port = &longest.items[i];
    if (!port->length_axes) continue;
    NNTC_TRY_IN(find_length(port, inputs[i], &sizes->length), "the input for layer '%s'", port->info.layer);
    break;
  }
  if (sizes->length != module->max_sizes.length) {
    const nntc_sizes first_batch = {nntc_clamp(sizes->batch, 1, module->max_sizes.batch), sizes->length};
    nntc_program *program;
    NNTC_TRY(nntc_prepare_program(model, phase, first_batch, &program));
    *ports = program->ports;
  }
  return check_tensors(*ports, NNTC_PORT_INPUT, inputs, sizes->batch);
}

nntc_status nntc_measure_labeled_tensors(nntc_compiled_model *model, nntc_phase phase, const nntc_tensor *const *inputs,
                                         const nntc_tensor *const *labels, nntc_sizes *sizes) {
  const nntc_ports *ports;
  NNTC_TRY(measure_inputs(model, phase, inputs, sizes, &ports));
  return check_tensors(ports, NNTC_PORT_LABEL, labels, sizes->batch);
}

nntc_status nntc_open_input_tensors(nntc_compiled_model *model, const nntc_tensor *const *inputs,
                                    nntc_dataset *dataset) {
  nntc_sizes sizes;
  const nntc_ports *ports;
  NNTC_TRY(measure_inputs(model, NNTC_PHASE_PREDICT, inputs, &sizes, &ports));
  NNTC_TRY(nntc_splits_fit_preprocessing(nntc_splits_of(model)));
  const nntc_data_source source = {&nntc_data_application, nntc_module_of(model)->ports[NNTC_PORT_INPUT],
                                   .options = &nntc_default_data_options, .module = nntc_module_of(model),
                                   .schema = &model->store->schema};
  const nntc_app_samples samples = {sizes.batch, .input_tensors = inputs, .length = sizes.length};
  return nntc_open_app_samples(dataset, model->context, &source, &samples);
}

nntc_status nntc_stage_training_tensors(nntc_compiled_model *model, const nntc_tensor *const *inputs,
                                        const nntc_tensor *const *labels, nntc_program **program) {
  nntc_sizes sizes;
  NNTC_TRY(nntc_measure_labeled_tensors(model, NNTC_PHASE_TRAIN, inputs, labels, &sizes));
  return stage_training(model, sizes, (sample_source){.tensors = inputs}, (sample_source){.tensors = labels}, program);
}

nntc_status nntc_inputs_to_arrays(const nntc_program *program, const nntc_tensor *const *inputs, nntc_region *region,
                                  float ***arrays) {
  const nntc_ports ports = program->ports[NNTC_PORT_INPUT];
  *arrays = NNTC_NEW(region, float *, ports.count);
  if (!*arrays) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < ports.count; i++) {
    nntc_port port = ports.items[i];
    port.dtype = &nntc_dtype_fp32;
    (*arrays)[i] = NNTC_NEW(region, float, (size_t)nntc_tensor_elements(inputs[i]));
    if (!(*arrays)[i]) return NNTC_NO_MEMORY;
    NNTC_TRY(nntc_fill_port(&port, nntc_view_of(inputs[i]), 0, (*arrays)[i]));
  }
  return NNTC_OK;
}

static nntc_status run_batches(nntc_compiled_model *model, nntc_sizes sizes, const nntc_tensor *const *inputs,
                               nntc_tensor *const *outputs) {
  for (nntc_range samples = {0}; samples.end < sizes.batch;) {
    samples = (nntc_range){samples.end, nntc_min(samples.end + model->session.plan.batch_size, sizes.batch)};
    nntc_program *program;
    NNTC_TRY(
        nntc_prepare_program(model, NNTC_PHASE_PREDICT, (nntc_sizes){nntc_length(samples), sizes.length}, &program));
    NNTC_TRY(stage_all(model, program, NNTC_PORT_INPUT, (sample_source){.tensors = inputs}, samples));
    NNTC_TRY(nntc_session_run(&model->session, program));
    for (size_t i = 0; i < program->ports[NNTC_PORT_OUTPUT].count; i++) {
      const nntc_view target = samples_of(outputs[i], samples);
      const nntc_view result = nntc_whole_view(nntc_program_result_tensor(program, NNTC_RESULT_OUTPUTS + i));
      nntc_view_assign(&target, &result);
    }
  }
  return NNTC_OK;
}

/* An output would overwrite the inputs of a later batch. */
static nntc_status check_no_overlap(const nntc_ports *ports, const nntc_tensor *const *inputs,
                                    nntc_tensor *const *outputs) {
  for (size_t out = 0; out < ports[NNTC_PORT_OUTPUT].count; out++) {
    for (size_t in = 0; in < ports[NNTC_PORT_INPUT].count; in++) {
      if (!nntc_views_overlap(nntc_view_of(inputs[in]), nntc_view_of(outputs[out]))) continue;
      return NNTC_FAIL(
          NNTC_BAD_CALL,
          "the output for layer '%s' shares memory with an input, which only works up to batch_size samples",
          ports[NNTC_PORT_OUTPUT].items[out].info.layer);
    }
  }
  return NNTC_OK;
}

static nntc_status create_outputs(const nntc_context *context, nntc_ports ports, int64_t samples,
                                  nntc_tensor **outputs) {
  for (size_t i = 0; i < ports.count; i++) {
    const nntc_tensor tensor = nntc_port_tensor(&ports.items[i], samples);
    nntc_handle *handle = NULL;
    if (nntc_tensor_check_size(&tensor) != NNTC_OK) return NNTC_NO_MEMORY;
    NNTC_TRY(nntc_handle_create(context, &tensor, &handle));
    outputs[i] = nntc_handle_tensor(handle);
  }
  return NNTC_OK;
}

nntc_status nntc_run_tensors(nntc_compiled_model *model, const nntc_tensor *const *inputs, nntc_tensor **outputs) {
  nntc_sizes sizes;
  const nntc_ports *ports;
  NNTC_TRY(measure_inputs(model, NNTC_PHASE_PREDICT, inputs, &sizes, &ports));
  const size_t count = ports[NNTC_PORT_OUTPUT].count;
  bool are_given = false;
  for (size_t i = 0; i < count; i++) are_given |= outputs[i] != NULL;
  if (are_given) {
    NNTC_TRY(check_tensors(ports, NNTC_PORT_OUTPUT, (const nntc_tensor *const *)outputs, sizes.batch));
    if (sizes.batch > model->session.plan.batch_size) NNTC_TRY(check_no_overlap(ports, inputs, outputs));
    return run_batches(model, sizes, inputs, outputs);
  }

  const nntc_context *context = nntc_handle_of(inputs[0])->storage->context;
  nntc_status status = create_outputs(context, ports[NNTC_PORT_OUTPUT], sizes.batch, outputs);
  if (status == NNTC_OK) status = run_batches(model, sizes, inputs, outputs);
  for (size_t i = 0; status != NNTC_OK && i < count; i++) {
    nntc_handle_destroy(nntc_handle_of(outputs[i]));
    outputs[i] = NULL;
  }
  return status;
}
