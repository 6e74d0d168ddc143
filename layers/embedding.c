#include "layers/layer.h"

typedef struct {
  nntc_weight_config weights;
  int64_t in_dim, out_dim;
} embedding_config;

static const nntc_key embedding_keys[] = {
    {NNTC_KEY_INT(embedding_config, in_dim), .bounds = &(const nntc_bounds){1, INT32_MAX, "from 1 to 2147483647"},
     .required = true, NNTC_HELP("Size of the vocabulary. Indices count from 0.")},
    {NNTC_KEY_INT(embedding_config, out_dim), .bounds = &nntc_positive, .required = true, NNTC_HELP("Width of a row.")},
    {0},
};

static nntc_value embedding_lower(nntc_builder *b, const void *config) {
  const embedding_config *c = config;
  if (!nntc_require_layout(b, 0, "the row of indices", NNTC_LAYOUT_VECTOR)) return 0;
  const nntc_parameter_spec spec =
      nntc_main_weight_spec(&c->weights, (nntc_weight_names){"weight", "Embedding"}, NNTC_ROLE_EMBEDDING,
                            NNTC_SHAPE(c->in_dim, c->out_dim), NNTC_SHAPE(1, 1, c->in_dim, c->out_dim));
  const nntc_value table = nntc_weight(b, spec);
  const nntc_shape rows = NNTC_SHAPE(nntc_input_shape(b, 0).dims[0], 1, nntc_input_shape(b, 0).dims[3]);
  return nntc_embed(b->graph, nntc_reshape(b->graph, b->inputs[0], rows), table);
}

const nntc_layer_type nntc_embedding_layers[] = {
    {.name = "embedding",
     NNTC_HELP(
         "Turns each index of 1:1:L into a row of its table, giving 1:L:out_dim. It has no bias. Under sgd without "
         "momentum, decay or clipping, a step touches only the rows that it used."),
     .config_size = sizeof(embedding_config),
     .keys = embedding_keys,
     .has_weight_keys = true,
     .lower = embedding_lower},
    {0},
};
