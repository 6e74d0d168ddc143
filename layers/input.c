#include "layers/layer.h"

typedef struct {
  bool normalization, standardization, unit_variance;
} input_config;

static const nntc_key input_keys[] = {
    {NNTC_KEY_BOOL(input_config, normalization), .fallback = "false",
     .help = "Maps the smallest value of the whole batch to 0 and the largest to 1."},
    {NNTC_KEY_BOOL(input_config, standardization), .fallback = "false",
     .help = "Then gives each sample of n values a mean of 0 and, as in NNTrainer, a variance of n."},
    {NNTC_KEY_BOOL(input_config, unit_variance), .fallback = "false",
     .help = "Makes that variance 1. Use it unless the weights come from NNTrainer."},
    {0},
};

static nntc_value input_lower(nntc_builder *b, const void *config) {
  const input_config *c = config;
  if (c->unit_variance && !c->standardization) return NNTC_REFUSE(b, "unit_variance needs standardization = true");
  const nntc_value x = c->normalization ? nntc_rescale_to_unit(b->graph, b->inputs[0]) : b->inputs[0];
  return c->standardization ? nntc_standardize(b->graph, x, c->unit_variance) : x;
}

const nntc_layer_type nntc_layer_input = {
    .name = "input",
    .help = "Passes a model input on, rescaled if asked.",
    .config_size = sizeof(input_config),
    .keys = input_keys,
    .lower = input_lower,
};
