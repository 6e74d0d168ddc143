#include "layers/layer.h"

typedef struct {
  nntc_weight_config weights;
  int64_t unit, lora_rank;
  double lora_alpha;
} dense_config;

static const nntc_key dense_keys[] = {
    {NNTC_KEY_INT(dense_config, unit), .bounds = &nntc_positive, .required = true,
     .help = "Number of output features."},
    {NNTC_KEY_INT(dense_config, lora_rank), .bounds = &nntc_positive,
     .help = "Freezes the weight and bias, and trains a pair of matrices of this rank beside them."},
    {NNTC_KEY_REAL(dense_config, lora_alpha), .bounds = &nntc_positive,
     .help = "That pair's product is scaled by lora_alpha / lora_rank. Default: lora_rank."},
    {0},
};

static nntc_weight_spec matrix_spec(const dense_config *c, nntc_role role, int64_t out, int64_t in) {
  return nntc_main_weight_spec(&c->weights, role, NNTC_SHAPE(out, in), NNTC_SHAPE(1, 1, in, out));
}

static float lora_scale(const dense_config *c) {
  return c->lora_alpha > 0 ? (float)(c->lora_alpha / (double)c->lora_rank) : 1;
}

static nntc_value adapter(nntc_builder *b, const dense_config *c, const char *name, int initializer, int64_t out,
                          int64_t in) {
  nntc_weight_spec spec = matrix_spec(c, NNTC_ROLE_ADAPTER, out, in);
  spec.name = name;
  spec.initializer = initializer;
  spec.lora_scale = lora_scale(c);
  return nntc_weight(b, spec);
}

/* The pair starts as NNTrainer's does, with zeros first, so that at first it adds nothing. */
static nntc_value lora_lower(nntc_builder *b, const dense_config *c, int64_t in) {
  nntc_graph *g = b->graph;
  nntc_weight_spec base = matrix_spec(c, NNTC_ROLE_MATRIX, c->unit, in);
  base.frozen = true;
  base.lora_scale = lora_scale(c);
  const nntc_value x = b->inputs[0], weight = nntc_weight(b, base);
  const nntc_value down = adapter(b, c, NNTC_LORA_DOWN, NNTC_ZEROS, c->lora_rank, in);
  const nntc_value up = adapter(b, c, NNTC_LORA_UP, NNTC_LECUN_NORMAL, c->unit, c->lora_rank);
  const nntc_value y = nntc_linear(g, x, weight, nntc_bias(b, &c->weights, NNTC_SHAPE(1, 1, 1, c->unit), true));
  return nntc_add(g, y, nntc_linear(g, nntc_scale(g, nntc_linear(g, x, down, 0), base.lora_scale), up, 0));
}

static nntc_value dense_lower(nntc_builder *b, const void *config) {
  const dense_config *c = config;
  const int64_t in = nntc_shape_of(b->graph, b->inputs[0]).dims[3];
  if (c->lora_rank) return lora_lower(b, c, in);
  if (c->lora_alpha > 0) return NNTC_REFUSE(b, "lora_alpha needs lora_rank");
  const nntc_value weight = nntc_weight(b, matrix_spec(c, NNTC_ROLE_MATRIX, c->unit, in));
  return nntc_linear(b->graph, b->inputs[0], weight, nntc_bias(b, &c->weights, NNTC_SHAPE(1, 1, 1, c->unit), false));
}

const nntc_layer_type nntc_layer_fully_connected = {
    .name = "fully_connected",
    .help = "Multiplies the last axis by a matrix and adds a bias. It does not flatten.",
    .config_size = sizeof(dense_config),
    .keys = dense_keys,
    .has_weight_keys = true,
    .lower = dense_lower,
};
