#include "graph/module.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

int64_t nntc_ports_elements(nntc_ports ports) {
  int64_t elements = 0;
  for (size_t i = 0; i < ports.count; i++) elements += ports.items[i].info.elements;
  return elements;
}

void nntc_port_set_type(nntc_port *port, nntc_shape sample, const nntc_dtype *dtype) {
  port->info.shape = sample;
  port->info.elements = nntc_shape_elements(&sample);
  port->info.dtype = dtype->name;
  port->dtype = dtype;
}

static bool is_length_axis(const nntc_port *port, int axis) { return (port->length_axes >> axis) & 1; }

static int64_t length_for_elements(const nntc_port *port, int64_t elements) {
  const nntc_shape *shape = &port->info.shape;
  int64_t fixed = 1;
  int length_axes = 0;
  for (int axis = 0; axis < shape->rank; axis++) {
    length_axes += is_length_axis(port, axis);
    if (!is_length_axis(port, axis)) fixed *= shape->dims[axis];
  }
  if (!length_axes || elements < 1 || elements % fixed) return 0;
  int64_t rest = elements / fixed;
  const int64_t length = length_axes == 1 ? rest : llround(pow((double)rest, 1.0 / length_axes));
  for (int i = 0; i < length_axes; i++) {
    if (rest % length) return 0;
    rest /= length;
  }
  return rest == 1 ? length : 0;
}

/* A flat sample would fit a sequence of any width that divides it, so the axes must match one by one. */
int64_t nntc_port_length(const nntc_port *port, const nntc_shape *sample) {
  const int64_t length = length_for_elements(port, nntc_shape_elements(sample));
  if (!length) return 0;
  nntc_shape expected = port->info.shape;
  for (int axis = 0; axis < expected.rank; axis++) {
    if (is_length_axis(port, axis)) expected.dims[axis] = length;
  }
  const nntc_shape have = nntc_shape_squeeze(sample), want = nntc_shape_squeeze(&expected);
  return nntc_shape_equal(&have, &want) ? length : 0;
}

nntc_port_shape_text nntc_port_format_shape(const nntc_port *port) {
  nntc_port_shape_text result = {""};
  size_t used = 0;
  for (int axis = 0; axis < port->info.shape.rank; axis++) {
    char digits[24];
    (void)snprintf(digits, sizeof digits, "%" PRId64, port->info.shape.dims[axis]);
    used += (size_t)snprintf(result.text + used, sizeof result.text - used, "%s%s", axis ? ":" : "",
                             is_length_axis(port, axis) ? "length" : digits);
  }
  return result;
}

nntc_tensor nntc_port_tensor(const nntc_port *port, int64_t samples) {
  assert(port->info.shape.rank < NNTC_MAX_RANK);
  nntc_shape shape = NNTC_SHAPE(samples);
  for (int axis = 0; axis < port->info.shape.rank; axis++) shape.dims[shape.rank++] = port->info.shape.dims[axis];
  return (nntc_tensor){.shape = shape, .dtype = port->dtype};
}

nntc_status nntc_module_locate(const nntc_module *module, nntc_status status, const char *layer, const char *key) {
  if (status != NNTC_OK && module->locate_error) module->locate_error(module, layer, key);
  return status;
}

size_t nntc_module_find_layer(const nntc_module *module, const char *name) {
  size_t index = 0;
  if (name) nntc_name_index_find(&module->layers_by_name, name, &index);
  return index;
}

static void call_forward(const nntc_module *module, nntc_trace *trace, nntc_region *region) {
  trace->graph->is_unbatched = module->is_unbatched;
  trace->inputs = NNTC_NEW(region, nntc_value, module->ports[NNTC_PORT_INPUT].count);
  trace->labels = NNTC_NEW(region, nntc_value, module->ports[NNTC_PORT_LABEL].count);
  trace->outputs = NNTC_NEW(region, nntc_value, module->ports[NNTC_PORT_OUTPUT].count);
  trace->layer_outputs = NNTC_NEW(region, nntc_value, module->layer_count);
  trace->axes_after_classes = NNTC_NEW(region, int, module->ports[NNTC_PORT_OUTPUT].count);
  const bool has_arrays =
      trace->inputs && trace->labels && trace->outputs && trace->layer_outputs && trace->axes_after_classes;
  if (nntc_graph_set_status(trace->graph, has_arrays ? NNTC_OK : NNTC_NO_MEMORY)) module->forward(module, trace);
}

/* Callers size their arrays by the module, but a forward function could emit anything. */
static void check_shapes(const nntc_module *module, const nntc_trace *trace) {
  nntc_graph *g = trace->graph;
  for (size_t i = 0; i < module->layer_count && g->status == NNTC_OK; i++) {
    if (module->layers[i].importer) continue;
    nntc_shape shape = nntc_shape_of(g, trace->layer_outputs[i]), expected = module->layers[i].output_shape;
    shape.dims[0] = expected.dims[0] = 1;
    if (nntc_shape_equal(&shape, &expected)) continue;
    g->layer = module->layers[i].name;
    (void)NNTC_GRAPH_FAIL(g, "a sample's shape must not depend on the mode or the batch size, but it is %s and %s",
                          nntc_shape_format(&expected).text, nntc_shape_format(&shape).text);
  }
}

void nntc_module_trace(const nntc_module *module, nntc_trace *trace, nntc_region *region) {
  call_forward(module, trace, region);
  if (trace->sizes.length == module->max_sizes.length && !module->is_unbatched) check_shapes(module, trace);
}

static void set_port_types(nntc_ports ports, const nntc_graph *g, const nntc_value *values) {
  for (size_t i = 0; i < ports.count; i++) {
    const nntc_tensor *tensor = nntc_tensor_of(g, values[i]);
    const nntc_shape shape = g->is_unbatched ? tensor->shape : nntc_shape_without_first(&tensor->shape);
    if (values[i]) nntc_port_set_type(&ports.items[i], shape, tensor->dtype);
  }
}

static void set_all_port_types(const nntc_ports *ports, const nntc_trace *trace) {
  set_port_types(ports[NNTC_PORT_INPUT], trace->graph, trace->inputs);
  set_port_types(ports[NNTC_PORT_OUTPUT], trace->graph, trace->outputs);
  const nntc_ports labels = ports[NNTC_PORT_LABEL];
  for (size_t i = 0; i < labels.count; i++) {
    nntc_shape shape = ports[NNTC_PORT_OUTPUT].items[i].info.shape;
    const bool has_indices = labels.items[i].dtype == &nntc_dtype_int32;
    if (has_indices && shape.rank) shape.dims[shape.rank - 1 - labels.items[i].axes_after_classes] = 1;
    nntc_port_set_type(&labels.items[i], shape, has_indices ? &nntc_dtype_int32 : &nntc_dtype_fp32);
  }
  set_port_types(labels, trace->graph, trace->labels);
  for (size_t i = 0; i < labels.count; i++) {
    nntc_port *port = &labels.items[i];
    if (!port->label) port->label = port->dtype == &nntc_dtype_int32 ? NNTC_LABEL_CATEGORICAL : NNTC_LABEL_REAL;
    if (nntc_port_has_class_indices(port)) {
      port->indices = nntc_port_class_layout(&ports[NNTC_PORT_OUTPUT].items[i]).classes;
    }
  }
}

static nntc_status copy_ports(nntc_ports *ports, nntc_region *region) {
  for (int kind = 0; kind <= NNTC_PORT_OUTPUT; kind++) {
    if (!ports[kind].count) continue;
    ports[kind].items = nntc_region_copy(region, ports[kind].items, ports[kind].count * sizeof(nntc_port));
    if (!ports[kind].items) return NNTC_NO_MEMORY;
  }
  return NNTC_OK;
}

nntc_status nntc_trace_ports(const nntc_module *module, const nntc_trace *trace, nntc_region *region,
                             nntc_ports *ports) {
  for (int kind = 0; kind <= NNTC_PORT_OUTPUT; kind++) ports[kind] = module->ports[kind];
  if (trace->sizes.length == module->max_sizes.length) return NNTC_OK;
  NNTC_TRY(copy_ports(ports, region));
  set_all_port_types(ports, trace);
  return NNTC_OK;
}

/* A trace that only looks at shapes. It has parameters of its own, and gives no warnings, since compiling does. */
typedef struct {
  nntc_context silent;
  nntc_region work;
  nntc_graph graph;
  nntc_parameters parameters;
  nntc_trace trace;
} shape_trace;

/* The caller releases the work region, even after a failure. */
static nntc_status trace_shapes(shape_trace *t, const nntc_module *module, const nntc_context *context,
                                nntc_phase phase, int64_t length) {
  *t = (shape_trace){.silent = nntc_context_without_log(context), .work.context = &t->silent};
  t->parameters =
      (nntc_parameters){.region = &t->work, .for_training = phase == NNTC_PHASE_TRAIN, .is_provisional = true};
  t->trace = (nntc_trace){&t->graph, {.table = &t->parameters}, phase, {module->max_sizes.batch, length}};
  NNTC_TRY(nntc_graph_init(&t->graph, &t->work, &t->work));
  call_forward(module, &t->trace, &t->work);
  return nntc_module_locate(module, t->graph.status, t->graph.layer, t->graph.error_key);
}

static void record_shapes(nntc_module *module, const nntc_trace *trace) {
  for (size_t i = 0; i < module->layer_count; i++) {
    module->layers[i].output_shape = nntc_shape_of(trace->graph, trace->layer_outputs[i]);
  }
  for (int kind = NNTC_PORT_LABEL; kind <= NNTC_PORT_OUTPUT; kind++) {
    const nntc_ports ports = module->ports[kind];
    for (size_t i = 0; i < ports.count; i++) ports.items[i].axes_after_classes = trace->axes_after_classes[i];
  }
  set_all_port_types(module->ports, trace);
}

static nntc_status compare_parameters(const nntc_module *module, const shape_trace *longest,
                                      const shape_trace *shorter) {
  for (size_t i = 0; i < shorter->parameters.list.count; i++) {
    const nntc_parameter *parameter = &shorter->parameters.list.items[i];
    size_t index;
    if (!nntc_name_index_find(&longest->parameters.by_name, parameter->name, &index)) continue;
    const nntc_shape *expected = &longest->parameters.list.items[index].spec->shape;
    if (nntc_shape_equal(expected, &parameter->spec->shape)) continue;
    nntc_error_set("the shape of '%s' would depend on the length: %s at %" PRId64 ", but %s at %" PRId64
                   "; apply the layer to each step, or first reduce the sequence with reduce_mean or global pooling",
                   parameter->name, nntc_shape_format(expected).text, longest->trace.sizes.length,
                   nntc_shape_format(&parameter->spec->shape).text, shorter->trace.sizes.length);
    return nntc_module_locate(module, NNTC_BAD_MODEL, parameter->layer, NULL);
  }
  return NNTC_OK;
}

/* A stride can hide a small change of the length, so this goes down in steps that double. A module may refuse some of
 * those lengths, as a convolution does one below its kernel's size, but not all. */
static nntc_status check_shorter_lengths(const nntc_module *module, const shape_trace *longest) {
  const int64_t max_length = module->max_sizes.length;
  bool accepts_any = false;
  for (int64_t length = max_length, step = 1; length > 1; step *= 2) {
    shape_trace shorter;
    length = nntc_max(max_length - step, 1);
    nntc_status status = trace_shapes(&shorter, module, &longest->silent, NNTC_PHASE_PREDICT, length);
    accepts_any |= status == NNTC_OK;
    if (status != NNTC_NO_MEMORY) status = compare_parameters(module, longest, &shorter);
    nntc_region_release(&shorter.work);
    NNTC_TRY(status);
  }
  if (accepts_any || max_length < 2) return NNTC_OK;

  /* This leaves the message of the nearest length. */
  shape_trace nearest;
  const nntc_status status = trace_shapes(&nearest, module, &longest->silent, NNTC_PHASE_PREDICT, max_length - 1);
  nntc_region_release(&nearest.work);
  NNTC_TRY_IN(status, "the model takes no length below max_length, such as %" PRId64, max_length - 1);
  return NNTC_OK;
}

nntc_status nntc_module_infer_shapes(nntc_module *module, const nntc_context *context, nntc_phase phase) {
  shape_trace longest;
  nntc_status status = trace_shapes(&longest, module, context, phase, module->max_sizes.length);
  if (status == NNTC_OK) {
    record_shapes(module, &longest.trace);
    status = check_shorter_lengths(module, &longest);
  }
  nntc_region_release(&longest.work);
  return status;
}

nntc_status nntc_module_at_length(const nntc_module *module, int64_t length, nntc_region *region, nntc_module *result) {
  *result = *module;
  if (length == module->max_sizes.length) return NNTC_OK;
  if (length > module->max_sizes.length) {
    return NNTC_FAIL(NNTC_BAD_DATA,
                     "the length is %" PRId64 ", but max_length is %" PRId64 "; raise that, or cut the sequences",
                     length, module->max_sizes.length);
  }
  result->max_sizes.length = length;
  result->layers = nntc_region_copy(region, module->layers, module->layer_count * sizeof *module->layers);
  if (!result->layers) return NNTC_NO_MEMORY;
  NNTC_TRY(copy_ports(result->ports, region));

  const nntc_phase phase = module->ports[NNTC_PORT_LABEL].count ? NNTC_PHASE_EVALUATE : NNTC_PHASE_PREDICT;
  shape_trace shorter;
  const nntc_status status = trace_shapes(&shorter, module, region->context, phase, length);
  if (status == NNTC_OK) record_shapes(result, &shorter.trace);
  nntc_region_release(&shorter.work);
  if (status != NNTC_BAD_MODEL) return status;
  nntc_error_context("the model does not take a length of %" PRId64, length);
  return NNTC_BAD_DATA;
}
