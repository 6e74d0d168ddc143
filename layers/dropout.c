#include "base/text.h"
#include "layers/layer.h"

typedef struct {
  double dropout_rate;
} dropout_config;

static const nntc_key dropout_keys[] = {
    {NNTC_KEY_REAL(dropout_config, dropout_rate), .alias = "dropout", .bounds = &nntc_zero_to_one, .fallback = "0",
     .help = "The chance that a value is zeroed. Up to 0.001 it counts as 0."},
    {0},
};

static nntc_value dropout_lower(nntc_builder *b, const void *config) {
  const dropout_config *c = config;
  if (!b->training || c->dropout_rate <= 0.001) return b->inputs[0];
  return nntc_dropout(b->graph, b->inputs[0], c->dropout_rate, nntc_hash_name(b->name));
}

const nntc_layer_type nntc_layer_dropout = {
    .name = "dropout",
    .help = "In training, zeroes values at random and scales up the others to keep the mean.",
    .config_size = sizeof(dropout_config),
    .keys = dropout_keys,
    .lower = dropout_lower,
};
