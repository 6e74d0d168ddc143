#include "layers/layer.h"

typedef struct {
  bool print;
} arithmetic_config;

static const nntc_key arithmetic_keys[] = {
    {NNTC_KEY_BOOL(arithmetic_config, print), .fallback = "false", .help = "Has no effect, as in NNTrainer."},
    {0},
};

static nntc_value addition_lower(nntc_builder *b, const void *config) {
  nntc_value sum = b->inputs[0];
  for (size_t i = 1; i < b->input_count; i++) sum = nntc_add(b->graph, sum, b->inputs[i]);
  return sum;
}

const nntc_layer_type nntc_layer_addition = {
    .name = "addition",
    .help = "Sums any number of inputs. Those after the first are stretched along axes of size 1.",
    .config_size = sizeof(arithmetic_config),
    .keys = arithmetic_keys,
    .takes_many_inputs = true,
    .lower = addition_lower,
};
