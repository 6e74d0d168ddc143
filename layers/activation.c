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
    [NNTC_SOFTMAX] = "softmax",
    [NNTC_RELU6] = "relu6",
    NULL,
};

nntc_value nntc_apply_activation(nntc_graph *g, nntc_value x, int choice) {
  if (choice == NNTC_RELU6) return nntc_clip(g, x, (nntc_interval){0, 6});
  return choice == NNTC_SOFTMAX ? nntc_softmax(g, x) : nntc_activate(g, x, (nntc_activation)choice);
}

static nntc_value pass_through(nntc_builder *b, const void *config) { return b->inputs[0]; }

const nntc_layer_type nntc_activation_layers[] = {
    [NNTC_ACTIVATION_ROW] = {.name = "activation",
                             .help = "Does nothing but apply its `activation` key.",
                             .lower = pass_through},
    {0},
};
