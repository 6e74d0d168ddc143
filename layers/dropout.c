#include "layers/layer.h"

typedef struct {
  double dropout_rate;
} dropout_config;

static const nntc_key dropout_keys[] = {
    {NNTC_KEY_DROPOUT(dropout_config),
     NNTC_HELP("The probability that a value is zeroed. Up to 0.001 it counts as 0.")},
    {0},
};

static nntc_value drop(nntc_builder *b, size_t input, double rate) {
  return rate > 0 ? nntc_dropout(b->graph, b->inputs[input], rate, nntc_random_stream(b, input)) : b->inputs[input];
}

static nntc_value dropout_lower(nntc_builder *b, const void *config) {
  const double rate = nntc_dropout_rate(b, ((const dropout_config *)config)->dropout_rate);
  for (size_t i = 1; i < b->input_count; i++) nntc_add_output(b, drop(b, i, rate));
  return drop(b, 0, rate);
}

const nntc_layer_type nntc_dropout_layers[] = {
    {.name = "dropout",
     NNTC_HELP("In training, zeroes values at random and scales up the others to keep the mean. Output i comes from "
               "input i."),
     .config_size = sizeof(dropout_config),
     .keys = dropout_keys,
     .max_inputs = NNTC_ANY_NUMBER,
     .lower = dropout_lower},
    {0},
};
