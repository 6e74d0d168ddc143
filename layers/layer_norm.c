/* Normalization within each sample. */
#include "layers/layer.h"

typedef struct {
  nntc_integers axis;
  double epsilon, weight_decay, bias_decay;
  int gamma_initializer, beta_initializer;
} layer_norm_config;

#define EPSILON_KEY NNTC_KEY_REAL(layer_norm_config, epsilon), .bounds = &nntc_positive, .default_value = "0.001"
#define GAMMA_KEY                                                                                                    \
  NNTC_KEY_CHOICE(layer_norm_config, gamma_initializer), .choices = nntc_initializer_names, .default_value = "ones", \
                                                         NNTC_HELP("How the scale starts.")
#define DECAY_KEY                                         \
  NNTC_KEY_REAL(layer_norm_config, weight_decay),         \
      .bounds = &nntc_non_negative, .default_value = "0", \
      NNTC_HELP("Adds this times the scale to its gradient, except under adamw.")

static const nntc_key layer_norm_keys[] = {
    {NNTC_KEY_INTS(layer_norm_config, axis), .bounds = &nntc_sample_axes, .required = true,
     NNTC_HELP("The axes that the statistics are taken over. The scale and the shift span them.")},
    {EPSILON_KEY, NNTC_HELP("Added to the variance.")},
    {GAMMA_KEY},
    {NNTC_KEY_CHOICE(layer_norm_config, beta_initializer), .choices = nntc_initializer_names, .default_value = "zeros",
     NNTC_HELP("How the shift starts.")},
    {DECAY_KEY},
    {NNTC_KEY_REAL(layer_norm_config, bias_decay), .bounds = &nntc_non_negative, .default_value = "0",
     NNTC_HELP("The same for the shift.")},
    {0},
};

static const nntc_key rms_norm_keys[] = {
    {EPSILON_KEY, NNTC_HELP("Added to the mean square.")}, {GAMMA_KEY}, {DECAY_KEY}, {0}};

static nntc_value layer_norm_lower(nntc_builder *b, const void *config) {
  const layer_norm_config *c = config;
  const nntc_shape shape = nntc_input_shape(b, 0);
  const bool centered = c->axis.count;
  bool is_listed[4] = {[3] = !centered};
  for (size_t i = 0; i < c->axis.count; i++) is_listed[c->axis.items[i]] = true;

  /* The op normalizes trailing axes, so the listed ones are brought there. */
  nntc_parameter_spec spec = {"weight", .role = NNTC_ROLE_VECTOR, .initializer = c->gamma_initializer,
                              .nntrainer = {"gamma", NNTC_SHAPE(1, 1, 1, 1)}, .decay = c->weight_decay};
  nntc_axes order = {0};
  int placed = 0;
  for (int axis = 0; axis < 4; axis++) {
    if (!is_listed[axis]) order.items[placed++] = axis;
  }
  for (int axis = 0; axis < 4; axis++) {
    if (!is_listed[axis]) continue;
    order.items[placed++] = axis;
    spec.shape.dims[spec.shape.rank++] = spec.nntrainer.shape.dims[axis] = shape.dims[axis];
  }

  const nntc_value gamma = nntc_weight(b, spec);
  spec.name = "bias";
  spec.nntrainer.name = "beta";
  spec.initializer = c->beta_initializer;
  spec.decay = c->bias_decay;
  const nntc_value beta = centered ? nntc_weight(b, spec) : 0, x = nntc_permute(b->graph, b->inputs[0], order);
  return nntc_permute(b->graph, nntc_layer_norm(b->graph, x, gamma, beta, c->epsilon, centered),
                      nntc_inverse_permutation(order, 4));
}

const nntc_layer_type nntc_layer_norm_layers[] = {
    {.name = "layer_normalization",
     NNTC_HELP("Normalizes each sample by its own mean and biased variance."),
     .config_size = sizeof(layer_norm_config),
     .keys = layer_norm_keys,
     .lower = layer_norm_lower},
    {.name = "rmsnorm",
     NNTC_HELP("Divides each row by its root mean square, and scales it."),
     .config_size = sizeof(layer_norm_config),
     .keys = rms_norm_keys,
     .lower = layer_norm_lower},
    {0},
};
