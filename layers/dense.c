#include "layers/layer.h"

typedef struct {
  nntc_weight_config weights;
  int64_t unit;
} dense_config;

static const nntc_key dense_keys[] = {
    {NNTC_KEY_INT(dense_config, unit), .bounds = &nntc_positive, .required = true,
     .help = "Number of output features."},
    {0},
};

static nntc_value dense_lower(nntc_builder *b, const void *config) {
  const dense_config *c = config;
  const int64_t in = nntc_shape_of(b->graph, b->inputs[0]).dims[3];
  const nntc_value weight =
      nntc_main_weight(b, &c->weights, NNTC_ROLE_MATRIX, NNTC_SHAPE(c->unit, in), NNTC_SHAPE(1, 1, in, c->unit));
  return nntc_linear(b->graph, b->inputs[0], weight, nntc_bias(b, &c->weights, NNTC_SHAPE(1, 1, 1, c->unit)));
}

const nntc_layer_type nntc_layer_fully_connected = {
    .name = "fully_connected",
    .help = "Multiplies the last axis by a matrix and adds a bias. It does not flatten.",
    .config_size = sizeof(dense_config),
    .keys = dense_keys,
    .has_weight_keys = true,
    .lower = dense_lower,
};
