/* Layers that concatenate, split and forward their inputs. */
#include <inttypes.h>

#include "layers/layer.h"

enum { MAX_OUTPUTS = 1 << 16 };

typedef struct {
  int64_t axis, split_number, start_index, end_index;
} routing_config;

#define AXIS_KEY NNTC_KEY_INT(routing_config, axis), .bounds = &nntc_sample_axes

static const nntc_key concat_keys[] = {
    {AXIS_KEY, NNTC_HELP("The axis to concatenate along. Default: 3 if the first input has several channels, else 1.")},
    {0}};

static nntc_value concat_lower(nntc_builder *b, const void *config) {
  const int axis = (int)((const routing_config *)config)->axis, usual = nntc_input_shape(b, 0).dims[1] > 1 ? 3 : 1;
  return nntc_concat(b->graph, b->inputs, b->input_count, axis ? axis : usual);
}

static const nntc_key split_keys[] = {
    {AXIS_KEY, .alias = "split_dimension", .required = true, NNTC_HELP("The axis to cut.")},
    {NNTC_KEY_INT(routing_config, split_number), .bounds = &nntc_positive,
     NNTC_HELP("Number of parts. Default: its size.")},
    {0},
};

static nntc_value split_lower(nntc_builder *b, const void *config) {
  const routing_config *c = config;
  const int64_t size = nntc_input_shape(b, 0).dims[c->axis], parts = c->split_number ? c->split_number : size;
  if (size % parts) return NNTC_REFUSE(b, "%" PRId64 " parts do not divide a size of %" PRId64, parts, size);
  if (parts > MAX_OUTPUTS) return NNTC_REFUSE(b, "there are too many parts: the limit is %d", MAX_OUTPUTS);
  const nntc_value first = nntc_slice(b->graph, b->inputs[0], (int)c->axis, 0, size / parts);
  for (int64_t i = 1; i < parts; i++) {
    nntc_add_output(b, nntc_slice(b->graph, b->inputs[0], (int)c->axis, i * (size / parts), size / parts));
  }
  return first;
}

static const nntc_key slice_keys[] = {
    {AXIS_KEY, .required = true, NNTC_HELP("The axis to cut.")},
    {NNTC_KEY_INT(routing_config, start_index), .bounds = &nntc_positive, .required = true,
     NNTC_HELP("The first index to take, counted from 1.")},
    {NNTC_KEY_INT(routing_config, end_index), .bounds = &nntc_positive, .required = true,
     NNTC_HELP("The end index, which is excluded.")},
    {0},
};

static nntc_value slice_lower(nntc_builder *b, const void *config) {
  const routing_config *c = config;
  const int64_t size = nntc_input_shape(b, 0).dims[c->axis];
  if (c->end_index <= c->start_index || c->end_index > size + 1) {
    return NNTC_REFUSE(b, "end_index must be above start_index and at most %" PRId64, size + 1);
  }
  return nntc_slice(b->graph, b->inputs[0], (int)c->axis, c->start_index - 1, c->end_index - c->start_index);
}

static const nntc_key gather_keys[] = {
    {AXIS_KEY, .required = true, NNTC_HELP("The axis that the indices count along.")}, {0}};

static nntc_value gather_lower(nntc_builder *b, const void *config) {
  return nntc_gather(b->graph, b->inputs[0], b->inputs[1], (int)((const routing_config *)config)->axis);
}

static nntc_value multiout_lower(nntc_builder *b, const void *config) {
  for (size_t i = 1; i < b->outputs_read && i < MAX_OUTPUTS; i++) nntc_add_output(b, b->inputs[0]);
  return b->inputs[0];
}

static nntc_value identity_lower(nntc_builder *b, const void *config) {
  for (size_t i = 1; i < b->input_count; i++) nntc_add_output(b, b->inputs[i]);
  return b->inputs[0];
}

#define ROUTING_LAYER(its_keys) .config_size = sizeof(routing_config), .keys = (its_keys)

const nntc_layer_type nntc_routing_layers[] = {
    [NNTC_MULTIOUT_ROW] = {.name = "multiout",
                           .alias = "output",
                           NNTC_HELP(
                               "Each of its outputs is its input. Any output can have several readers without it."),
                           .lower = multiout_lower},
    {.name = "concat",
     NNTC_HELP("Concatenates any number of inputs in order."),
     ROUTING_LAYER(concat_keys),
     .max_inputs = NNTC_ANY_NUMBER,
     .lower = concat_lower},
    {.name = "split",
     NNTC_HELP("Splits its input into equal parts, which are its outputs."),
     ROUTING_LAYER(split_keys),
     .lower = split_lower},
    {.name = "slice", NNTC_HELP("Takes a range of one axis."), ROUTING_LAYER(slice_keys), .lower = slice_lower},
    {.name = "gather",
     NNTC_HELP(
         "Picks from its first input by the indices, from 0, in its second, as torch.gather does. The indices are "
         "broadcast along the other axes."),
     ROUTING_LAYER(gather_keys),
     .min_inputs = 2,
     .lower = gather_lower},
    {.name = "identity", NNTC_HELP("Output i is input i."), .max_inputs = NNTC_ANY_NUMBER, .lower = identity_lower},
    {0},
};
