#include "nntrainer-c/model/run_once.h"

#include <inttypes.h>
#include <math.h>

#include "nntrainer-c/frontends/ini/imported.h"
#include "tensor/views/handle.h"

static nntc_status refuse_shape(const nntc_shape *given, const char *start, const char *wanted) {
  return NNTC_FAIL(NNTC_BAD_CALL, "its shape is %s, but must be %s%s", nntc_format_pattern(given).text, start, wanted);
}

/* The file's own declaration decides, but for a batch size that has proved to be free. */
static nntc_status measure_imported(const nntc_node *node, const nntc_port *port, const nntc_shape *given,
                                    nntc_sizes *sizes) {
  const nntc_imported *imported = node->imported;
  const int batch_axis = imported->inputs[node->imported_port].batch_axis;
  nntc_shape declared = nntc_backbone_of(imported)->inputs.items[node->imported_port].shape;
  if (!imported->is_unbatched && !imported->fixed_batch) declared.dims[batch_axis] = NNTC_FREE_BATCH;
  bool fits = given->rank == declared.rank;
  unsigned length_axes = port->length_axes; /* They do not count the batch. */
  for (int axis = 0; fits && axis < declared.rank; axis++) {
    fits = declared.dims[axis] < 0 || declared.dims[axis] == given->dims[axis];
    if (axis == batch_axis) continue;
    if (length_axes & 1) sizes->length = given->dims[axis];
    length_axes >>= 1;
  }
  if (!fits) return refuse_shape(given, "", nntc_format_pattern(&declared).text);
  sizes->batch = given->rank ? given->dims[batch_axis] : 1;
  return NNTC_OK;
}

/* Gives the tensor's shape as N:C:H:W. */
static nntc_status measure_ini(const nntc_module *module, const nntc_port *port, nntc_shape *shape, nntc_sizes *sizes) {
  const nntc_shape sample = nntc_shape_without_first(shape);
  const int64_t length =
      port->length_axes ? nntc_port_length(port, &sample) : nntc_shapes_are_alike(&sample, &port->info.shape);
  if (!shape->rank || !length) return refuse_shape(shape, "N:", nntc_port_format_shape(port).text);
  if (port->length_axes && length > module->max_sizes.length) {
    return NNTC_FAIL(NNTC_BAD_DATA, "the length is %" PRId64 ", but max_length is %" PRId64, length,
                     module->max_sizes.length);
  }
  sizes->batch = shape->dims[0];
  if (port->length_axes) sizes->length = length;
  *shape = nntc_port_tensor(port, sizes->batch).shape;
  for (int axis = 1; axis < shape->rank; axis++) {
    if (port->length_axes & NNTC_AXIS(axis - 1)) shape->dims[axis] = length;
  }
  return NNTC_OK;
}

static nntc_status measure(const nntc_compiled_model *model, size_t index, const nntc_tensor *tensor, nntc_port *port,
                           nntc_sizes *sizes) {
  const nntc_network *network = nntc_network_of(model);
  const nntc_node *node = &network->nodes.items[network->inputs.items[index]];
  if (!tensor || !nntc_view_of(tensor)->raw->data) {
    return NNTC_FAIL(NNTC_BAD_CALL, "it is null, or its pool is not allocated");
  }
  const nntc_tensor *base = nntc_view_of(tensor)->raw;
  if (base->dtype->quantizer && !base->scales && base->dtype->kind != 'u') {
    return NNTC_FAIL(NNTC_BAD_CALL, "it is %s, but has no scales", base->dtype->name);
  }
  nntc_shape shape = tensor->shape;
  NNTC_TRY(node->imported ? measure_imported(node, port, &shape, sizes)
                          : measure_ini(nntc_module_of(model), port, &shape, sizes));
  nntc_port_set_type(port, shape, port->dtype);
  return NNTC_OK;
}

/* Makes a module whose input ports have the tensors' whole shapes. */
static nntc_status specialize(const nntc_compiled_model *model, const nntc_tensor *const *inputs, nntc_region *work,
                              nntc_module *module, int64_t *samples) {
  *module = *nntc_module_of(model);
  nntc_ports *ports = &module->ports[NNTC_PORT_INPUT];
  if (ports->count) ports->items = nntc_region_copy(work, ports->items, ports->count * sizeof *ports->items);
  if (ports->count && !ports->items) return NNTC_NO_MEMORY;
  nntc_sizes sizes = {1, module->max_sizes.length};
  for (size_t i = 0; i < ports->count; i++) {
    NNTC_TRY_IN(measure(model, i, inputs[i], &ports->items[i], &sizes), "the input '%s'", ports->items[i].info.layer);
    if (i && sizes.batch != *samples && !module->is_unbatched) {
      return NNTC_FAIL(NNTC_BAD_CALL, "the input '%s' has %" PRId64 " samples, but the first has %" PRId64,
                       ports->items[i].info.layer, sizes.batch, *samples);
    }
    *samples = sizes.batch;
  }
  module->is_unbatched = true;
  module->max_sizes = (nntc_sizes){1, sizes.length};
  return NNTC_OK;
}

static nntc_status read_whole_numbers(const nntc_view *view, int64_t first, int64_t count, int64_t *integers) {
  if (nntc_dtype_holds_integers(view->raw->dtype)) {
    nntc_view_read_integers(view, first, count, integers);
    return NNTC_OK;
  }
  float values[NNTC_CHUNK_INTEGERS];
  nntc_view_read(view, first, count, values);
  for (int64_t i = 0; i < count; i++) {
    if (!(fabsf(values[i]) < NNTC_FIRST_INEXACT_FLOAT) || values[i] != floorf(values[i])) {
      return NNTC_FAIL(NNTC_BAD_DATA, "element %" PRId64 " is %.10g; give integers", first + i, values[i]);
    }
    integers[i] = (int64_t)values[i];
  }
  return NNTC_OK;
}

static nntc_status fill_exactly(const nntc_tensor *into, const nntc_view *view) {
  const nntc_dtype *dtype = into->dtype;
  const int64_t total = nntc_tensor_elements(into);
  if (dtype == &nntc_dtype_fp32) {
    nntc_view_read(view, 0, total, into->data);
    return NNTC_OK;
  }
  int64_t integers[NNTC_CHUNK_INTEGERS];
  for (int64_t first = 0; first < total; first += NNTC_CHUNK_INTEGERS) {
    const int64_t count = nntc_min(total - first, NNTC_CHUNK_INTEGERS);
    NNTC_TRY(read_whole_numbers(view, first, count, integers));
    for (int64_t i = 0; i < count; i++) {
      if (integers[i] >= dtype->min_integer && integers[i] <= dtype->max_integer) continue;
      return NNTC_FAIL(NNTC_BAD_DATA, "element %" PRId64 " is %" PRId64 ", which the model's %s cannot hold", first + i,
                       integers[i], dtype->name);
    }
    dtype->write_integers((char *)into->data + (size_t)first * dtype->block_bytes, integers, count);
  }
  return NNTC_OK;
}

static bool has_batch_on_axis_1(const nntc_network *network) {
  for (size_t i = 0; i < network->inputs.count; i++) {
    const nntc_node *node = &network->nodes.items[network->inputs.items[i]];
    if (node->imported && node->imported->inputs[node->imported_port].batch_axis) return true;
  }
  return false;
}

/* The inputs of INI layers are checked and converted as in every other call. Ports then describe one sample. */
static nntc_status fill_inputs(nntc_compiled_model *model, const nntc_module *module, const nntc_tensor *const *inputs,
                               int64_t samples) {
  const nntc_ports ports = module->ports[NNTC_PORT_INPUT];
  const nntc_tensor *batches = model->session.inputs;
  const bool has_samples = !nntc_module_of(model)->is_unbatched;
  for (size_t i = 0; i < ports.count; i++) {
    nntc_port *port = &ports.items[i];
    if (has_samples) nntc_port_set_type(port, nntc_shape_without_first(&port->info.shape), port->dtype);
    if (port->info.is_imported) {
      NNTC_TRY_IN(fill_exactly(&batches[i], nntc_view_of(inputs[i])), "the input '%s'", port->info.layer);
    } else {
      NNTC_TRY(nntc_fill_port(port, nntc_view_of(inputs[i]), 0, batches[i].data));
    }
  }
  if (!has_samples || !ports.count) return NNTC_OK;
  NNTC_TRY(nntc_splits_fit_preprocessing(nntc_splits_of(model)));
  const nntc_schema *schema = &model->store->schema;
  if (!nntc_schema_normalizes_arrays(schema) && !schema->column_mean.count) return NNTC_OK;
  if (has_batch_on_axis_1(nntc_network_of(model))) {
    return NNTC_FAIL(NNTC_BAD_CALL, "the model preprocesses each sample, so give the batch first, to nntc_model_run");
  }
  for (int64_t sample = 0; sample < samples; sample++) {
    NNTC_TRY(nntc_preprocess_row(schema, ports, NULL, sample, sample, batches));
  }
  return NNTC_OK;
}

static nntc_status copy_outputs(const nntc_context *context, const nntc_program *program, nntc_tensor **outputs) {
  for (size_t i = 0; i < program->ports[NNTC_PORT_OUTPUT].count; i++) {
    const nntc_tensor *result = nntc_program_result_tensor(program, NNTC_RESULT_OUTPUTS + i);
    const nntc_dtype *dtype = nntc_dtype_is_discrete(result->dtype) ? result->dtype : &nntc_dtype_fp32;
    if (program->ports[NNTC_PORT_OUTPUT].items[i].info.is_int64) dtype = &nntc_dtype_int64;
    nntc_handle *handle = NULL;
    NNTC_TRY(nntc_handle_create(context, &(nntc_tensor){result->shape, dtype}, &handle));
    outputs[i] = nntc_handle_tensor(handle);
    const nntc_view values = nntc_whole_view(result);
    nntc_view_assign(&handle->view, &values);
  }
  return NNTC_OK;
}

static nntc_status run(nntc_compiled_model *model, const nntc_tensor *const *inputs, nntc_region *work,
                       nntc_tensor **outputs) {
  nntc_module module;
  nntc_program *program;
  int64_t samples = 1;
  NNTC_TRY(nntc_check_port_order(nntc_network_of(model), nntc_settings_of(model), false));
  NNTC_TRY(specialize(model, inputs, work, &module, &samples));
  NNTC_TRY(nntc_session_prepare_whole(&model->session, &module, &program));
  NNTC_TRY(fill_inputs(model, &module, inputs, samples));
  NNTC_TRY(nntc_session_run(&model->session, program));
  return copy_outputs(model->context, program, outputs);
}

nntc_status nntc_run_once(nntc_compiled_model *model, const nntc_tensor *const *inputs, nntc_tensor **outputs) {
  const size_t count = nntc_module_of(model)->ports[NNTC_PORT_OUTPUT].count;
  nntc_region work = {.context = model->context};
  const nntc_status status = run(model, inputs, &work, outputs);
  nntc_region_release(&work);
  for (size_t i = 0; status != NNTC_OK && i < count; i++) {
    nntc_handle_destroy(nntc_handle_of(outputs[i]));
    outputs[i] = NULL;
  }
  return status;
}
