/* Layers that change the shape and keep the order of the elements. */
#include <string.h>

#include "layers/layer.h"

static const nntc_bounds sample_axes = {1, 3, "from 1 to 3"};

/* A lone -1 leaves the shape's rank at 0. */
static nntc_status parse_target_shape(const nntc_key *key, char *text, nntc_region *region, void *field) {
  return strcmp(text, "-1") == 0 ? NNTC_OK : nntc_parse_shape_key(key, text, region, field);
}

typedef struct {
  int64_t start_dimension, end_dimension;
  nntc_shape target_shape;
} shaping_config;

static nntc_value merge_axes(nntc_builder *b, int first, int last) {
  nntc_shape shape = nntc_shape_of(b->graph, b->inputs[0]);
  shape.dims[last] = nntc_shape_product(&shape, first, last + 1);
  for (int axis = first; axis < last; axis++) shape.dims[axis] = 1;
  return nntc_reshape(b->graph, b->inputs[0], shape);
}

static const nntc_key flatten_keys[] = {
    {NNTC_KEY_INT(shaping_config, start_dimension), .bounds = &sample_axes, .fallback = "1",
     .help = "The first axis to merge."},
    {NNTC_KEY_INT(shaping_config, end_dimension), .bounds = &sample_axes, .fallback = "3",
     .help = "The last, which takes their product."},
    {NNTC_KEY(shaping_config, target_shape, parse_target_shape), .help = "Has no effect, as in NNTrainer."},
    {0},
};

static nntc_value flatten_lower(nntc_builder *b, const void *config) {
  const shaping_config *c = config;
  if (c->start_dimension > c->end_dimension) return NNTC_REFUSE(b, "start_dimension is after end_dimension");
  return merge_axes(b, (int)c->start_dimension, (int)c->end_dimension);
}

const nntc_layer_type nntc_layer_flatten = {
    .name = "flatten",
    .help = "Merges neighbouring axes into one.",
    .config_size = sizeof(shaping_config),
    .keys = flatten_keys,
    .lower = flatten_lower,
};

static const nntc_key reshape_keys[] = {
    {NNTC_KEY(shaping_config, target_shape, parse_target_shape), .required = true,
     .help = "C:H:W with as many elements as the input, or -1 to flatten."},
    {0},
};

static nntc_value reshape_lower(nntc_builder *b, const void *config) {
  nntc_shape shape = ((const shaping_config *)config)->target_shape;
  if (!shape.rank) return merge_axes(b, 1, 3);
  shape.dims[0] = nntc_shape_of(b->graph, b->inputs[0]).dims[0];
  return nntc_reshape(b->graph, b->inputs[0], shape);
}

const nntc_layer_type nntc_layer_reshape = {
    .name = "reshape",
    .help = "Gives each sample another shape.",
    .config_size = sizeof(shaping_config),
    .keys = reshape_keys,
    .lower = reshape_lower,
};
