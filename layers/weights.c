/* Declaring weights, and the keys that layers with weights share. */
#include "layers/layer.h"

enum { NO_REGULARIZER, L2_NORM };
static const char *const regularizers[] = {[NO_REGULARIZER] = "none", [L2_NORM] = "l2norm", NULL};

const nntc_key nntc_weight_keys[] = {
    {NNTC_KEY_CHOICE(nntc_weight_config, weight_initializer), .choices = nntc_initializer_names,
     .default_value = "xavier_uniform", NNTC_HELP("How the weight starts.")},
    {NNTC_KEY_CHOICE(nntc_weight_config, bias_initializer), .choices = nntc_initializer_names, .default_value = "zeros",
     NNTC_HELP("How the bias starts.")},
    {NNTC_KEY_CHOICE(nntc_weight_config, weight_regularizer), .choices = regularizers, .default_value = "none",
     NNTC_HELP("With l2norm, c / 2 times the weight's squared norm joins the loss.")},
    {NNTC_KEY_REAL(nntc_weight_config, weight_regularizer_constant), .bounds = &nntc_non_negative, .default_value = "1",
     NNTC_HELP("That c.")},
    {NNTC_KEY_REAL(nntc_weight_config, weight_decay), .bounds = &nntc_non_negative, .default_value = "0",
     NNTC_HELP("Adds this times the weight to its gradient, except under adamw.")},
    {NNTC_KEY_REAL(nntc_weight_config, bias_decay), .bounds = &nntc_non_negative, .default_value = "0",
     NNTC_HELP("The same for the bias.")},
    {NNTC_KEY_BOOL(nntc_weight_config, disable_bias), .default_value = "false", NNTC_HELP("Leaves out the bias.")},
    {NNTC_KEY_PRINT(nntc_weight_config)},
    {0},
};

nntc_value nntc_weight(nntc_builder *b, nntc_parameter_spec spec) {
  const nntc_parameter parameter = {.layer = b->owner,
                                    .spec = &spec,
                                    .storage = &b->storage,
                                    .frozen = b->frozen || spec.frozen,
                                    .max_gradient_norm = b->max_gradient_norm};
  return nntc_declare_parameter(b->graph, b->parameters, b->prefix, parameter);
}

nntc_parameter_spec nntc_main_weight_spec(const nntc_weight_config *config, nntc_weight_names names, nntc_role role,
                                          nntc_shape shape, nntc_shape nntrainer_shape) {
  return (nntc_parameter_spec){.name = names.own,
                               .shape = shape,
                               .role = role,
                               .initializer = config->weight_initializer,
                               .nntrainer = {names.nntrainer, nntrainer_shape},
                               .decay = config->weight_decay,
                               .l2 = config->weight_regularizer == L2_NORM ? config->weight_regularizer_constant : 0};
}

nntc_parameter_spec nntc_matrix_spec(const nntc_weight_config *config, nntc_weight_names names, int64_t out,
                                     int64_t in) {
  nntc_parameter_spec spec =
      nntc_main_weight_spec(config, names, NNTC_ROLE_MATRIX, NNTC_SHAPE(out, in), NNTC_SHAPE(1, 1, in, out));
  spec.nntrainer.swaps_axes = true;
  return spec;
}

nntc_parameter_spec nntc_bias_spec(const nntc_weight_config *config, nntc_weight_names names, int64_t size) {
  return (nntc_parameter_spec){.name = names.own,
                               .shape = NNTC_SHAPE(size),
                               .role = NNTC_ROLE_VECTOR,
                               .initializer = config->bias_initializer,
                               .nntrainer = {names.nntrainer, NNTC_SHAPE(1, 1, 1, size)},
                               .decay = config->bias_decay};
}

nntc_value nntc_bias(nntc_builder *b, const nntc_weight_config *config, nntc_parameter_spec spec) {
  return config->disable_bias ? 0 : nntc_weight(b, spec);
}
