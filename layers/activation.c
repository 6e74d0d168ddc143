#include "layers/activation.h"

#include <float.h>

#include "layers/layer.h"

const char *const nntc_activation_names[] = {
    [NNTC_IDENTITY] = "none",
    [NNTC_RELU] = "relu",
    [NNTC_LEAKY_RELU] = "leaky_relu",
    [NNTC_SIGMOID] = "sigmoid",
    [NNTC_TANH] = "tanh",
    [NNTC_SWISH] = "swish",
    [NNTC_GELU] = "gelu",
    [NNTC_TANH_GELU] = "tanh_gelu",
    [NNTC_SIGMOID_GELU] = "sigmoid_gelu",
    [NNTC_SOFTPLUS] = "softplus",
    [NNTC_ELU] = "elu",
    [NNTC_SELU] = "selu",
    [NNTC_MISH] = "mish",
    [NNTC_HARD_SIGMOID] = "hardsigmoid",
    [NNTC_HARD_SWISH] = "hardswish",
    [NNTC_SOFTMAX] = "softmax",
    [NNTC_RELU6] = "relu6",
    NULL,
};

nntc_value nntc_apply_activation(nntc_graph *g, nntc_value x, int choice) {
  if (choice == NNTC_RELU6) return nntc_clip(g, x, (nntc_interval){0, 6});
  return choice == NNTC_SOFTMAX ? nntc_softmax(g, x) : nntc_activate(g, x, (nntc_activation)choice);
}

static nntc_value pass_through(nntc_builder *b, const void *config) { return b->inputs[0]; }

typedef struct {
  double min, max;
} clip_config;

static const nntc_bounds any_float = {-FLT_MAX, FLT_MAX, "within the range of fp32"};

static const nntc_key clip_keys[] = {
    {NNTC_KEY_REAL(clip_config, min), .bounds = &any_float, .default_value = "-3.4e38", NNTC_HELP("The lower bound.")},
    {NNTC_KEY_REAL(clip_config, max), .bounds = &any_float, .default_value = "3.4e38", NNTC_HELP("The upper bound.")},
    {0},
};

static nntc_value clip_lower(nntc_builder *b, const void *config) {
  const clip_config *c = config;
  if (c->min > c->max) return NNTC_REFUSE(b, "min is above max");
  return nntc_clip(b->graph, b->inputs[0], (nntc_interval){(float)c->min, (float)c->max});
}

const nntc_layer_type nntc_activation_layers[] = {
    [NNTC_ACTIVATION_ROW] = {.name = "activation",
                             NNTC_HELP("Does nothing but apply its `activation` key."),
                             .lower = pass_through},
    {.name = "clip",
     NNTC_HELP("Keeps values within bounds."),
     .config_size = sizeof(clip_config),
     .keys = clip_keys,
     .lower = clip_lower},
    {0},
};
