#include "layers/layer.h"

typedef struct {
  nntc_weight_config weights;
  int64_t unit, lora_rank;
  double lora_alpha;
} dense_config;

static const nntc_key dense_keys[] = {
    {NNTC_KEY_INT(dense_config, unit), .bounds = &nntc_positive, .required = true,
     NNTC_HELP("Number of output features.")},
    {NNTC_KEY_INT(dense_config, lora_rank), .bounds = &nntc_positive,
     NNTC_HELP("Freezes the weight and bias, and trains LoRA adapters of this rank.")},
    {NNTC_KEY_REAL(dense_config, lora_alpha), .bounds = &nntc_positive,
     NNTC_HELP("The adapters' product is scaled by lora_alpha / lora_rank. Default: lora_rank.")},
    {0},
};

/* The LoRA pass adds the adapters. */
static void request_adapters(const nntc_builder *b, const dense_config *c, nntc_parameter_spec *matrix) {
  matrix->lora_rank = c->lora_rank;
  matrix->has_lora_alpha = c->lora_alpha > 0;
  matrix->lora_scale = matrix->has_lora_alpha ? (float)(c->lora_alpha / (double)c->lora_rank) : 1;
  matrix->has_frozen_adapters = b->frozen;
}

static nntc_value dense_lower(nntc_builder *b, const void *config) {
  const dense_config *c = config;
  const int64_t in = nntc_input_shape(b, 0).dims[3];
  if (c->lora_alpha > 0 && !c->lora_rank) return NNTC_REFUSE(b, "lora_alpha needs lora_rank");
  nntc_parameter_spec matrix = nntc_matrix_spec(&c->weights, (nntc_weight_names){"weight", "weight"}, c->unit, in);
  nntc_parameter_spec bias = nntc_bias_spec(&c->weights, (nntc_weight_names){"bias", "bias"}, c->unit);
  bias.nntrainer.type = NNTC_NNTRAINER_ACTIVATION_TYPE;
  matrix.frozen = bias.frozen = c->lora_rank > 0;
  if (c->lora_rank) request_adapters(b, c, &matrix);
  const nntc_value weight = nntc_weight(b, matrix);
  return nntc_linear(b->graph, b->inputs[0], weight, nntc_bias(b, &c->weights, bias));
}

const nntc_layer_type nntc_dense_layers[] = {
    {.name = "fully_connected",
     NNTC_HELP("Multiplies the last axis by a matrix and adds a bias. It does not flatten."),
     .config_size = sizeof(dense_config),
     .keys = dense_keys,
     .has_weight_keys = true,
     .lower = dense_lower},
    {0},
};
