#include "graph/module.h"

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

nntc_raw_tensor nntc_port_tensor(const nntc_port *port, int64_t samples) {
  nntc_shape shape = NNTC_SHAPE(samples);
  for (int axis = 0; axis < port->info.shape.rank; axis++) shape.dims[shape.rank++] = port->info.shape.dims[axis];
  return (nntc_raw_tensor){.shape = shape, .dtype = port->dtype};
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
  trace->inputs = NNTC_NEW(region, nntc_value, module->ports[NNTC_PORT_INPUT].count);
  trace->labels = NNTC_NEW(region, nntc_value, module->ports[NNTC_PORT_LABEL].count);
  trace->outputs = NNTC_NEW(region, nntc_value, module->ports[NNTC_PORT_OUTPUT].count);
  trace->layer_outputs = NNTC_NEW(region, nntc_value, module->layer_count);
  const bool has_arrays = trace->inputs && trace->labels && trace->outputs && trace->layer_outputs;
  if (nntc_graph_set_status(trace->graph, has_arrays ? NNTC_OK : NNTC_NO_MEMORY)) module->forward(module, trace);
}

/* Callers size their arrays by the module, but a forward function could emit anything. */
static void check_shapes(const nntc_module *module, const nntc_trace *trace) {
  nntc_graph *g = trace->graph;
  for (size_t i = 0; i < module->layer_count && g->status == NNTC_OK; i++) {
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
  check_shapes(module, trace);
}

static void set_port_types(nntc_ports ports, const nntc_graph *g, const nntc_value *values) {
  for (size_t i = 0; i < ports.count; i++) {
    const nntc_raw_tensor *tensor = nntc_tensor_of(g, values[i]);
    if (values[i]) nntc_port_set_type(&ports.items[i], nntc_shape_without_first(&tensor->shape), tensor->dtype);
  }
}

static void set_label_types(nntc_module *module, const nntc_trace *trace) {
  const nntc_ports labels = module->ports[NNTC_PORT_LABEL];
  for (size_t i = 0; i < labels.count; i++) {
    nntc_shape shape = module->ports[NNTC_PORT_OUTPUT].items[i].info.shape;
    const bool has_indices = labels.items[i].dtype == &nntc_dtype_int32;
    if (has_indices && shape.rank) shape.dims[--shape.rank] = 0;
    nntc_port_set_type(&labels.items[i], shape, has_indices ? &nntc_dtype_int32 : &nntc_dtype_fp32);
  }
  set_port_types(labels, trace->graph, trace->labels);
}

static nntc_status infer_shapes(nntc_module *module, nntc_phase phase, nntc_region *work) {
  nntc_graph g;
  NNTC_TRY(nntc_graph_init(&g, work));
  nntc_parameters table = {.region = work};
  nntc_trace trace = {&g, {.table = &table}, phase, module->max_batch};
  call_forward(module, &trace, work);
  NNTC_TRY(nntc_module_locate(module, g.status, g.layer, g.key_at_fault));

  for (size_t i = 0; i < module->layer_count; i++)
    module->layers[i].output_shape = nntc_shape_of(&g, trace.layer_outputs[i]);
  set_port_types(module->ports[NNTC_PORT_INPUT], &g, trace.inputs);
  set_port_types(module->ports[NNTC_PORT_OUTPUT], &g, trace.outputs);
  set_label_types(module, &trace);
  return NNTC_OK;
}

nntc_status nntc_module_infer_shapes(nntc_module *module, const nntc_context *context, nntc_phase phase) {
  const nntc_context silent = nntc_context_without_log(context); /* Compiling gives the warnings. */
  nntc_region work = {.context = &silent};
  const nntc_status status = infer_shapes(module, phase, &work);
  nntc_region_release(&work);
  return status;
}
