/* Declaring weights, and the keys that layers with weights share. */
#include "layers/layer.h"

enum { NO_REGULARIZER, L2_NORM };
static const char *const regularizers[] = {[NO_REGULARIZER] = "none", [L2_NORM] = "l2norm", NULL};

const nntc_key nntc_weight_keys[] = {
    {NNTC_KEY_CHOICE(nntc_weight_config, weight_initializer), .choices = nntc_initializer_names,
     .fallback = "xavier_uniform", .help = "How the weight starts."},
    {NNTC_KEY_CHOICE(nntc_weight_config, bias_initializer), .choices = nntc_initializer_names, .fallback = "zeros",
     .help = "How the bias starts."},
    {NNTC_KEY_CHOICE(nntc_weight_config, weight_regularizer), .choices = regularizers, .fallback = "none",
     .help = "With l2norm, c / 2 times the weight's squared norm joins the loss."},
    {NNTC_KEY_REAL(nntc_weight_config, weight_regularizer_constant), .bounds = &nntc_non_negative, .fallback = "1",
     .help = "That c."},
    {NNTC_KEY_REAL(nntc_weight_config, weight_decay), .bounds = &nntc_non_negative, .fallback = "0",
     .help = "Adds this times the weight to its gradient, except under adamw."},
    {NNTC_KEY_REAL(nntc_weight_config, bias_decay), .bounds = &nntc_non_negative, .fallback = "0",
     .help = "The same for the bias."},
    {NNTC_KEY_BOOL(nntc_weight_config, disable_bias), .fallback = "false", .help = "Leaves out the bias."},
    {NNTC_KEY_BOOL(nntc_weight_config, print), .fallback = "false", .help = "Has no effect, as in NNTrainer."},
    {0},
};

nntc_value nntc_weight(nntc_builder *b, nntc_weight_spec spec) {
  const nntc_variable variable = {.spec = spec,
                                  .storage = b->storage,
                                  .frozen = b->frozen || spec.frozen,
                                  .max_gradient_norm = b->max_gradient_norm};
  return nntc_declare_variable(b->graph, b->variables, b->name, variable);
}

nntc_weight_spec nntc_main_weight_spec(const nntc_weight_config *config, nntc_role role, nntc_shape shape,
                                       nntc_shape classic_shape) {
  const double l2 = config->weight_regularizer == L2_NORM ? config->weight_regularizer_constant : 0;
  return (nntc_weight_spec){.name = "weight",
                            .shape = shape,
                            .role = role,
                            .initializer = config->weight_initializer,
                            .classic = {role == NNTC_ROLE_FILTER ? "filter" : "weight", classic_shape,
                                        .swaps_axes = role != NNTC_ROLE_FILTER},
                            .decay = config->weight_decay,
                            .l2 = l2};
}

nntc_value nntc_bias(nntc_builder *b, const nntc_weight_config *config, nntc_shape classic_shape, bool frozen) {
  if (config->disable_bias) return 0;
  return nntc_weight(b, (nntc_weight_spec){.name = "bias",
                                           .shape = NNTC_SHAPE(nntc_shape_elements(&classic_shape)),
                                           .role = NNTC_ROLE_VECTOR,
                                           .initializer = config->bias_initializer,
                                           .classic = {"bias", classic_shape},
                                           .decay = config->bias_decay,
                                           .frozen = frozen});
}
