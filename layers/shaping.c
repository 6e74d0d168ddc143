/* Layers that reshape or permute one input. */
#include <string.h>

#include "layers/layer.h"

/* A lone -1, also behind ones, leaves the shape's rank at 0. */
static nntc_status parse_target_shape(const nntc_key *key, char *text, nntc_region *region, void *field) {
  const char *last = text;
  while (strncmp(last, "1:", 2) == 0) last += 2;
  return strcmp(last, "-1") == 0 ? NNTC_OK : nntc_parse_shape_key(key, text, region, field);
}

typedef struct {
  int64_t start_dimension, end_dimension, split_number;
  nntc_integers direction;
  nntc_shape target_shape;
} shaping_config;

static nntc_value merge_axes(nntc_builder *b, int first, int last) {
  nntc_shape shape = nntc_input_shape(b, 0);
  shape.dims[last] = nntc_shape_product(&shape, first, last + 1);
  for (int axis = first; axis < last; axis++) shape.dims[axis] = 1;
  return nntc_reshape(b->graph, b->inputs[0], shape);
}

static const nntc_key flatten_keys[] = {
    {NNTC_KEY_INT(shaping_config, start_dimension), .bounds = &nntc_sample_axes, .default_value = "1",
     NNTC_HELP("The first axis to merge.")},
    {NNTC_KEY_INT(shaping_config, end_dimension), .bounds = &nntc_sample_axes, .default_value = "3",
     NNTC_HELP("The last axis to merge, which holds the result.")},
    {NNTC_KEY(shaping_config, target_shape, parse_target_shape), NNTC_HELP("Has no effect, as in NNTrainer.")},
    {0},
};

static nntc_value flatten_lower(nntc_builder *b, const void *config) {
  const shaping_config *c = config;
  if (c->start_dimension > c->end_dimension) return NNTC_REFUSE(b, "start_dimension is after end_dimension");
  return merge_axes(b, (int)c->start_dimension, (int)c->end_dimension);
}

static const nntc_key reshape_keys[] = {
    {NNTC_KEY(shaping_config, target_shape, parse_target_shape), .required = true,
     NNTC_HELP("C:H:W with as many elements as the input, or -1 to flatten.")},
    {0},
};

static nntc_value reshape_lower(nntc_builder *b, const void *config) {
  nntc_shape shape = ((const shaping_config *)config)->target_shape;
  if (!shape.rank) return merge_axes(b, 1, 3);
  shape.dims[0] = nntc_input_shape(b, 0).dims[0];
  return nntc_reshape(b->graph, b->inputs[0], shape);
}

static const nntc_key permute_keys[] = {
    {NNTC_KEY_INTS(shaping_config, direction), .bounds = &nntc_sample_axes, .required = true,
     NNTC_HELP("The input's axis for each of the output's: 2,3,1 gives H:W:C.")},
    {0},
};

static const nntc_key transpose_keys[] = {
    {NNTC_KEY_INTS(shaping_config, direction), .bounds = &nntc_sample_axes, .default_value = "2,1,3",
     NNTC_HELP("As for permute.")},
    {0},
};

static nntc_value permute_lower(nntc_builder *b, const void *config) {
  const nntc_integers *direction = &((const shaping_config *)config)->direction;
  const int64_t *axes = direction->items;
  if (direction->count != 3 || axes[0] == axes[1] || axes[0] == axes[2] || axes[1] == axes[2]) {
    return NNTC_REFUSE(b, "direction must list 1, 2 and 3, once each");
  }
  return nntc_permute(b->graph, b->inputs[0], (nntc_axes){{0, (int)axes[0], (int)axes[1], (int)axes[2]}});
}

static const nntc_key shuffle_keys[] = {
    {NNTC_KEY_INT(shaping_config, split_number), .bounds = &nntc_positive, .required = true,
     NNTC_HELP("Number of groups.")},
    {0},
};

static nntc_value shuffle_lower(nntc_builder *b, const void *config) {
  const nntc_shape x = nntc_input_shape(b, 0);
  const int64_t groups = ((const shaping_config *)config)->split_number;
  if (x.dims[1] % groups) return NNTC_REFUSE(b, "split_number must divide the %lld channels", (long long)x.dims[1]);
  const nntc_value grouped =
      nntc_reshape(b->graph, b->inputs[0], NNTC_SHAPE(x.dims[0], groups, x.dims[1] / groups, x.dims[2] * x.dims[3]));
  return nntc_reshape(b->graph, nntc_permute(b->graph, grouped, (nntc_axes){{0, 2, 1, 3}}), x);
}

const nntc_layer_type nntc_shaping_layers[] = {
    {.name = "flatten",
     NNTC_HELP("Merges neighbouring axes into one."),
     .config_size = sizeof(shaping_config),
     .keys = flatten_keys,
     .lower = flatten_lower},
    {.name = "reshape",
     NNTC_HELP("Gives each sample another shape."),
     .config_size = sizeof(shaping_config),
     .keys = reshape_keys,
     .lower = reshape_lower},
    {.name = "permute",
     NNTC_HELP("Puts the axes in another order."),
     .config_size = sizeof(shaping_config),
     .keys = permute_keys,
     .lower = permute_lower},
    {.name = "transpose",
     NNTC_HELP("A permute that by default swaps channels and height."),
     .config_size = sizeof(shaping_config),
     .keys = transpose_keys,
     .lower = permute_lower},
    {.name = "channel_shuffle",
     NNTC_HELP("Interleaves the channel groups: the first of each group, then the second of each."),
     .config_size = sizeof(shaping_config),
     .keys = shuffle_keys,
     .lower = shuffle_lower},
    {0},
};
