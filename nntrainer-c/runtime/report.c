#include "nntrainer-c/runtime/report.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "layers/activation.h"
#include "nntrainer-c/frontends/ini/lint.h"
#include "nntrainer-c/runtime/masks.h"
#include "tensor/quant/groups.h"

static nntc_status report_layers(nntc_report *report, const nntc_blueprint *blueprint, const nntc_program *program,
                                 nntc_region *region) {
  const nntc_network *network = &blueprint->network;
  for (size_t i = 0; i < network->nodes.count; i++) {
    const nntc_node *node = &network->nodes.items[i];
    const nntc_raw_tensor *output = nntc_tensor_of(&program->graph, program->node_outputs[i]);
    const nntc_layer_info layer = {node->name, node->type->name, output->shape,
                                   .output_bytes = nntc_tensor_bytes(output)};
    NNTC_TRY(NNTC_APPEND(region, &report->layers, layer));
  }
  for (size_t i = 0; i < blueprint->parameters.list.count; i++) {
    const nntc_parameter *parameter = &blueprint->parameters.list.items[i];
    nntc_layer_info *layer = &report->layers.items[nntc_node_index(network, parameter->layer)];
    const int64_t elements = nntc_tensor_elements(&parameter->tensor);
    layer->state_bytes += nntc_tensor_footprint(&parameter->tensor);
    if (parameter->spec.role != NNTC_ROLE_OPTIMIZER_STATE && parameter->spec.role != NNTC_ROLE_STATISTIC) {
      layer->parameters += elements;
    }
    if (nntc_parameter_is_trained(parameter)) layer->trainable_parameters += elements;
  }
  return NNTC_OK;
}

static nntc_buffer_info describe_buffer(const nntc_graph *g, const nntc_buffer *buffer) {
  static const char *const roles[] = {[NNTC_VALUE_ACTIVATION] = "activation",
                                      [NNTC_VALUE_GRADIENT] = "gradient",
                                      [NNTC_VALUE_BATCH] = "batch",
                                      [NNTC_VALUE_STATE_COPY] = "weight"};
  const nntc_request *request = &buffer->request;
  const nntc_value_info *value = &g->values.items[buffer->value];
  const char *layer = buffer->value ? value->layer : g->ops.items[request->first].layer;
  return (nntc_buffer_info){
      .name = value->kind == NNTC_VALUE_BATCH ? "samples" : g->ops.items[request->first].type->name,
      .layer = layer ? layer : "",
      .role = buffer->value ? roles[value->kind] : "scratch",
      .dtype = (buffer->value ? value->tensor.dtype : &nntc_dtype_fp32)->name,
      .offset = buffer->offset,
      .bytes = request->bytes,
      .first_op = request->first,
      .last_op = request->last};
}

static nntc_status report_buffers(nntc_report *report, const nntc_parameters *parameters, const nntc_program *program,
                                  const size_t *state_offsets, nntc_region *region) {
  const int32_t last_op = (int32_t)nntc_max(report->plan.op_count - 1, 0);
  memset(&report->buffers, 0, sizeof report->buffers);
  for (size_t i = 0; state_offsets && i < parameters->list.count; i++) {
    const nntc_parameter *v = &parameters->list.items[i];
    const char *role = v->spec.role == NNTC_ROLE_OPTIMIZER_STATE ? "moment" : "weight";
    const nntc_buffer_info info = {
        v->name, v->layer, role, v->tensor.dtype->name, state_offsets[i], nntc_tensor_footprint(&v->tensor),
        0,       last_op};
    NNTC_TRY(NNTC_APPEND(region, &report->buffers, info));
  }
  for (size_t i = 0; i < program->buffers.list.count; i++) {
    nntc_buffer_info info = describe_buffer(&program->graph, &program->buffers.list.items[i]);
    info.offset += report->plan.state_bytes;
    info.last_op = (int32_t)nntc_min(info.last_op, last_op);
    NNTC_TRY(NNTC_APPEND(region, &report->buffers, info));
  }
  return NNTC_OK;
}

static nntc_port port_of(const nntc_program *program, const nntc_node *node, nntc_value value) {
  const nntc_shape sample = nntc_shape_without_first(&nntc_tensor_of(&program->graph, value)->shape);
  return (nntc_port){{node->name, sample, nntc_shape_elements(&sample)}, nntc_node_label(node)};
}

/* Of the embedding that an input is, or that alone reads it. */
static int64_t count_indices(const nntc_network *network, const nntc_node *node) {
  int64_t count = 0;
  if (node->type == &nntc_source_layers[NNTC_INPUT_ROW] && node->readers.count == 1) {
    node = &network->nodes.items[node->readers.items[0].node];
  }
  if (strcmp(node->type->name, "embedding") != 0) return 0;
  return nntc_parse_integer(nntc_section_find(node->section, "in_dim")->value, &count) ? count : 0;
}

static nntc_status report_ports(nntc_report *report, const nntc_network *network, const nntc_program *program,
                                nntc_region *region) {
  nntc_port *inputs = NNTC_NEW(region, nntc_port, network->inputs.count);
  nntc_port *outputs = NNTC_NEW(region, nntc_port, network->outputs.count);
  if (!inputs || !outputs) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < network->inputs.count; i++) {
    inputs[i] = port_of(program, &network->nodes.items[network->inputs.items[i]], program->inputs[i]);
    inputs[i].indices = count_indices(network, &network->nodes.items[network->inputs.items[i]]);
  }
  NNTC_TRY(nntc_find_masks(network, region, inputs));
  for (size_t i = 0; i < network->outputs.count; i++) {
    const size_t node = network->outputs.items[i];
    outputs[i] = port_of(program, &network->nodes.items[node], program->node_outputs[node]);
    const nntc_node *activated = nntc_last_activated(network, &network->nodes.items[node]);
    const int activation = activated ? activated->common.activation : NNTC_IDENTITY;
    outputs[i].reach = nntc_activation_reach(outputs[i].label == NNTC_LABEL_ANY ? activation : NNTC_SIGMOID);
  }
  report->ports[NNTC_PORT_INPUT] = (nntc_ports){inputs, network->inputs.count};
  report->ports[NNTC_PORT_LABEL] = (nntc_ports){outputs, network->label_count};
  report->ports[NNTC_PORT_OUTPUT] = (nntc_ports){outputs, network->outputs.count};
  return NNTC_OK;
}

nntc_status nntc_report_model(nntc_report *report, const nntc_blueprint *blueprint, const nntc_program *draft,
                              nntc_region *region) {
  NNTC_TRY(report_layers(report, blueprint, draft, region));
  return report_ports(report, &blueprint->network, draft, region);
}

/* Null when out of memory. */
static const char *describe_measures(nntc_program *program) {
  const nntc_graph *graph = &program->graph;
  int64_t repeats = 0;
  for (size_t i = 0; i < graph->ops.count; i++) repeats += graph->ops.items[i].is_recomputed;

  char text[160] = ", ", *end = text; /* Room for all, whatever the numbers. The first comma is cut off. */
  if (program->variant.is_lean) end += sprintf(end, ", lean kernels");
  if (repeats) end += sprintf(end, ", %" PRId64 " op%s recomputed", repeats, repeats == 1 ? "" : "s");
  if (program->variant.time_pieces > 1) {
    end += sprintf(end, ", sequences in %" PRId64 " pieces", program->variant.time_pieces);
  }
  if (graph->slices > 1) {
    sprintf(end,
            program->variant.slices > 1 ? ", %" PRId64 " micro-batches" : ", the widest layers in %" PRId64 " slices",
            graph->slices);
  }
  return nntc_region_text(&program->region, text + 2, strlen(text + 2));
}

nntc_status nntc_report_program(nntc_report *report, const nntc_blueprint *blueprint, nntc_program *program,
                                const size_t *state_offsets) {
  nntc_plan_info *plan = &report->plan;
  plan->batch_size = program->batch;
  plan->op_count = (int32_t)program->graph.ops.count;
  plan->threads = blueprint->device.thread_count;
  plan->isa = blueprint->device.kernels->name;
  plan->gemm = blueprint->device.blas_choice == NNTC_BLAS_NEVER ? "builtin" : "openblas";
  plan->extra_work = program->extra_work;
  plan->measures = describe_measures(program);
  const bool uses_integers = blueprint->integer.type != NNTC_FLOAT_CODES;
  plan->activations = uses_integers ? nntc_integer_setup_text(&blueprint->integer, &program->region) : NULL;
  if (!plan->measures || (uses_integers && !plan->activations)) return NNTC_NO_MEMORY;
  return report_buffers(report, &blueprint->parameters, program, state_offsets, &program->region);
}
