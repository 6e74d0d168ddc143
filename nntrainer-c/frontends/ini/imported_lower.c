/* Lowers the nodes of an imported network, and converts values where they meet those of other layers. */
#include <inttypes.h>
#include <string.h>

#include "nntrainer-c/frontends/ini/imported.h"

nntc_value nntc_move_axis(nntc_graph *g, nntc_value x, int from, int to) {
  if (from == to || !nntc_require_axis(g, x, (int)nntc_max(from, to))) return x;
  nntc_axes order = {0};
  for (int axis = 0, next = 0; axis < nntc_shape_of(g, x).rank; axis++) {
    if (axis != to && next == from) next++;
    order.items[axis] = axis == to ? from : next++;
  }
  return nntc_permute(g, x, order);
}

static nntc_value with_sample_shape(nntc_graph *g, nntc_value x, const nntc_shape *sample) {
  nntc_shape shape = NNTC_SHAPE(nntc_shape_of(g, x).dims[0]);
  for (int axis = 0; axis < sample->rank; axis++) shape.dims[shape.rank++] = sample->dims[axis];
  return nntc_reshape(g, x, shape);
}

static nntc_value with_dtype(nntc_graph *g, nntc_value x, const nntc_dtype *dtype) {
  return nntc_tensor_of(g, x)->dtype == dtype ? x : nntc_cast(g, x, dtype);
}

static nntc_value convert_for_file(nntc_builder *b, const nntc_imported *imported, size_t index, nntc_value x) {
  nntc_graph *g = b->graph;
  const nntc_backbone_port *declared = &nntc_backbone_of(imported)->inputs.items[index];
  const nntc_imported_input *input = &imported->inputs[index];
  const nntc_shape shape = nntc_shape_of(g, x), sample = nntc_shape_without_first(&shape);
  nntc_shape fitted;
  if (!nntc_fit_sample(&sample, &input->sample, &fitted)) {
    return NNTC_REFUSE(b, "the file's input '%s' takes samples of %s, but gets %s", declared->name,
                       nntc_format_pattern(&input->sample).text, nntc_format_pattern(&sample).text);
  }
  return nntc_move_axis(g, with_dtype(g, with_sample_shape(g, x, &fitted), declared->dtype), 0, input->batch_axis);
}

static bool has_type(const nntc_node *node, const char *type) { return strcmp(node->type->name, type) == 0; }

/* PyTorch's layers tell which axes they mean by the rank alone, and INI layers by their place in C:H:W. */
static nntc_shape sample_for_layer(const nntc_node *reader, size_t input, nntc_shape sample) {
  nntc_shape fitted;
  if (reader->common.input_shape.count) {
    const nntc_shape stated = nntc_shape_without_first(&reader->common.input_shape.items[input]);
    if (nntc_fit_sample(&sample, &stated, &fitted)) return fitted;
  }
  if (sample.rank > 3) sample = nntc_shape_squeeze(&sample);
  if (sample.rank == 2 && has_type(reader, "conv1d")) return NNTC_SHAPE(sample.dims[0], 1, sample.dims[1]);
  if (sample.rank == 3 && has_type(reader, "fully_connected") && sample.dims[1] * sample.dims[2] == 1) {
    return NNTC_SHAPE(1, 1, sample.dims[0]);
  }
  return sample.rank > 3 ? sample : nntc_shape_with_rank(&sample, 3);
}

static nntc_value convert_for_layer(nntc_builder *b, const nntc_node *reader, size_t input, nntc_value x) {
  const nntc_shape shape = nntc_shape_of(b->graph, x);
  const nntc_shape sample = sample_for_layer(reader, input, nntc_shape_without_first(&shape));
  if (sample.rank > 3) {
    return NNTC_REFUSE(b, "input %zu has samples of %s, but a layer takes only three axes", input,
                       nntc_shape_format(&sample).text);
  }
  x = with_sample_shape(b->graph, x, &sample);
  return has_type(reader, "embedding") ? x : with_dtype(b->graph, x, &nntc_dtype_fp32);
}

/* In a graph of whole tensors, an input has its batch where the file has it. */
nntc_value nntc_convert_for_reader(nntc_builder *b, const nntc_node *reader, size_t input, const nntc_node *source,
                                   nntc_value x) {
  nntc_graph *g = b->graph;
  if (reader->type == &nntc_imported_output_layer) return x;
  if (source->type == &nntc_imported_input_layer) {
    const int axis = source->imported->inputs[source->imported_port].batch_axis;
    if (reader->imported == source->imported) return g->is_unbatched ? x : nntc_move_axis(g, x, 0, axis);
    if (g->is_unbatched) x = nntc_move_axis(g, x, axis, 0);
  }
  return reader->imported ? convert_for_file(b, reader->imported, input, x) : convert_for_layer(b, reader, input, x);
}

/* Returns the axis of the op's output that an axis of its input becomes, or 0 if there is none. */
static int axis_behind(const nntc_graph *g, const nntc_op *move, int axis) {
  const nntc_shape from = nntc_shape_of(g, move->in[0]), to = nntc_shape_of(g, move->out[0]);
  for (int found = to.rank - 1; axis && found > 0; found--) {
    if (!move->type->is_view && ((const nntc_axes *)move->params)->items[found] == axis) return found;
    const bool has_same_stride =
        nntc_shape_product(&to, found + 1, to.rank) == nntc_shape_product(&from, axis + 1, from.rank);
    if (move->type->is_view && has_same_stride && to.dims[found] == from.dims[axis]) return found;
  }
  return 0;
}

/* The ops that only move the probabilities are repeated on the logits. */
static nntc_logits find_logits(nntc_graph *g, nntc_value y, int activation, int depth) {
  enum { MAX_MOVES = 4 };
  const nntc_op *producer = g->status == NNTC_OK ? nntc_producer_of(g, y) : NULL;
  if (!producer) return (nntc_logits){y};
  if (activation == NNTC_SIGMOID && nntc_op_is_sigmoid(producer)) return (nntc_logits){producer->in[0]};
  if (activation == NNTC_SOFTMAX && nntc_op_is_softmax(producer)) {
    return (nntc_logits){producer->in[0], nntc_shape_of(g, y).rank - 1};
  }
  const bool moves = producer->type->is_view || strcmp(producer->type->name, "permute") == 0;
  if (!moves || depth == MAX_MOVES) return (nntc_logits){y};
  nntc_op move = *producer;
  const nntc_logits logits = find_logits(g, move.in[0], activation, depth + 1);
  if (logits.value == move.in[0]) return (nntc_logits){y};
  const int axis = axis_behind(g, &move, logits.class_axis);
  move.in[0] = logits.value;
  return (nntc_logits){nntc_emit_op(g, move).out[0], axis};
}

nntc_logits nntc_logits_behind(nntc_graph *g, nntc_value y, int activation) {
  return activation == NNTC_IDENTITY ? (nntc_logits){y} : find_logits(g, y, activation, 0);
}

static void mark_pretrained(nntc_parameters *table, size_t first, const nntc_pretrained *pretrained) {
  for (size_t i = first; i < table->list.count; i++) {
    table->list.items[i].pretrained = pretrained;
    table->list.items[i].provenance = NNTC_LOADED_OR_SET;
  }
}

static nntc_value with_batch_first(nntc_builder *b, const nntc_imported *imported, size_t index, nntc_value y) {
  const int axis = imported->outputs[index].batch_axis;
  const nntc_shape shape = nntc_shape_of(b->graph, y);
  if (axis < shape.rank && shape.dims[axis] == b->batch) return nntc_move_axis(b->graph, y, axis, 0);
  return NNTC_REFUSE(
      b, "the file's output '%s' has the shape %s for a batch of %" PRId64 "; export it with a free batch size",
      nntc_backbone_of(imported)->outputs.items[index].name, nntc_shape_format(&shape).text, b->batch);
}

static nntc_value network_lower(nntc_builder *b, const void *config) {
  const nntc_imported_call *call = config;
  const nntc_node *node = call->node;
  const nntc_imported *imported = node->imported;
  const nntc_backbone *backbone = nntc_backbone_of(imported);
  nntc_graph *g = b->graph;
  nntc_value *outputs = nntc_pass_array(g, backbone->outputs.count, sizeof *outputs);
  if (!outputs) return 0;
  const size_t first_parameter = b->parameters->table->list.count;
  nntc_builder inner = *b;
  inner.config = &imported->trainable_except;
  inner.prefix = imported->file->prefix;
  backbone->forward(backbone, &inner, outputs, call->layer_outputs + node->layer - backbone->layers.count);
  if (g->status != NNTC_OK) return 0;
  g->layer = node->name;
  mark_pretrained(b->parameters->table, first_parameter, &imported->file->pretrained);

  const nntc_node *reader = &call->network->nodes.items[node->readers.items[0].node];
  const bool keeps_axes = g->is_unbatched && reader->type == &nntc_imported_output_layer && !node->common.flatten;
  for (size_t i = 0; i < backbone->outputs.count; i++) {
    if (!keeps_axes) outputs[i] = with_batch_first(b, imported, i, outputs[i]);
    if (i) nntc_add_output(b, outputs[i]);
  }
  return outputs[0];
}

static nntc_value port_lower(nntc_builder *b, const void *config) { return b->inputs[0]; }

/* The path is no key of the type, so that moving the file changes no checksum. */
const nntc_layer_type nntc_imported_layer = {
    .name = "backbone", .keys = nntc_backbone_keys + 1, .max_inputs = NNTC_ANY_NUMBER, .lower = network_lower};
const nntc_layer_type nntc_imported_input_layer = {.name = "input", .lower = port_lower};
const nntc_layer_type nntc_imported_output_layer = {.name = "output", .lower = port_lower};
