/* Batch, layer, group and RMS normalization. */
#include "layers/normalization.h"

#include "graph/ops/running_statistics.h"

typedef struct {
  double epsilon, momentum, weight_decay, bias_decay;
  int64_t axis;
  int moving_mean_initializer, moving_variance_initializer, gamma_initializer, beta_initializer;
} batch_norm_config;

static const double NNTRAINER_MOMENTUM = 0.99;

static const nntc_key batch_norm_keys[] = {
    {NNTC_KEY_REAL(batch_norm_config, epsilon), .bounds = &nntc_positive, .default_value = "0.001",
     NNTC_HELP("Added to the variance.")},
    {NNTC_KEY_REAL(batch_norm_config, momentum), .bounds = &nntc_inside_zero_to_one,
     NNTC_HELP("Makes loaded [running statistics](training.md#running-statistics) a moving average, of which each step "
               "keeps this fraction: 1 minus PyTorch's momentum. For those of a .bin file it defaults to 0.99.")},
    {NNTC_KEY_INT(batch_norm_config, axis), .bounds = &nntc_sample_axes,
     NNTC_HELP("The axis with one statistic for each index. Default: 1 if there are several channels, else 3.")},
    {NNTC_KEY_CHOICE(batch_norm_config, gamma_initializer), NNTC_CHOICES(nntc_initializer_names),
     .default_value = "ones", NNTC_HELP("Initializer of the scale.")},
    {NNTC_KEY_CHOICE(batch_norm_config, beta_initializer), NNTC_CHOICES(nntc_initializer_names),
     .default_value = "zeros", NNTC_HELP("Initializer of the shift.")},
    {NNTC_KEY_CHOICE(batch_norm_config, moving_mean_initializer), NNTC_CHOICES(nntc_initializer_names),
     .default_value = "zeros", NNTC_HELP("Initializer of the running mean.")},
    {NNTC_KEY_CHOICE(batch_norm_config, moving_variance_initializer), NNTC_CHOICES(nntc_initializer_names),
     .default_value = "ones", NNTC_HELP("Initializer of the running variance.")},
    {NNTC_KEY_REAL(batch_norm_config, weight_decay), .bounds = &nntc_non_negative, .default_value = "0",
     NNTC_HELP("Adds this times the scale to its gradient, except under adamw.")},
    {NNTC_KEY_REAL(batch_norm_config, bias_decay), .bounds = &nntc_non_negative, .default_value = "0",
     NNTC_HELP("Adds this times the shift to its gradient, except under adamw.")},
    {0},
};

/* A weight with one value for each index of the axis. */
static nntc_value weight_along(nntc_builder *b, int axis, nntc_role role, nntc_parameter_spec spec) {
  spec.role = role;
  spec.shape = NNTC_SHAPE(nntc_input_shape(b, 0).dims[axis]);
  spec.nntrainer.shape = NNTC_SHAPE(1, 1, 1, 1);
  spec.nntrainer.shape.dims[axis] = spec.shape.dims[0];
  return nntc_weight(b, spec);
}

nntc_value nntc_normalize_batch(const nntc_builder *b, nntc_value x, nntc_statistics running, nntc_value gamma,
                                nntc_value beta, nntc_batch_normalization settings) {
  nntc_graph *g = b->graph;
  const nntc_shape shape = nntc_shape_of(g, x);
  if (!(b->training || b->updates_statistics) || nntc_value_is_frozen(g, b->parameters, running.mean)) {
    return nntc_batch_norm(g, x, running, gamma, beta, settings.epsilon);
  }
  const int64_t count = nntc_shape_elements(&shape) / shape.dims[1];
  if (count == 1 && b->full_batch == 1 && !b->parameters->table->is_provisional) {
    return NNTC_REFUSE(b,
                       "batch normalization cannot train on one value per channel; raise [Model] batch_size, "
                       "freeze the layer, or use layer_normalization");
  }
  const nntc_statistics batch = nntc_batch_statistics(g, x);
  /* An infinite variance would zero the output, so the loss would not show it. */
  nntc_require_finite(g, batch.variance, "the batch's variance");
  /* Later layers must measure what inference will give them, which a small batch's own statistics would distort. */
  const nntc_statistics used = b->updates_statistics ? nntc_pooled_statistics(g, running, batch, b->batch) : batch;
  const double correction = settings.is_unbiased && count > 1 ? (double)count / (double)(count - 1) : 1;
  nntc_update_statistics(g, running, batch, b->batch, settings.momentum, correction);
  return nntc_batch_norm(g, x, used, gamma, beta, settings.epsilon);
}

static nntc_value batch_norm_lower(nntc_builder *b, const void *config) {
  const batch_norm_config *c = config;
  nntc_graph *g = b->graph;
  const nntc_shape shape = nntc_input_shape(b, 0);
  const int axis = c->axis ? (int)c->axis : (shape.dims[1] > 1 ? 1 : 3);
  const bool has_one_value_per_sample = nntc_shape_product(&shape, 1, 4) == shape.dims[axis];
  const nntc_parameter_spec mean = {.name = "running_mean",
                                    .nntrainer.name = "moving_mean",
                                    .initializer = c->moving_mean_initializer,
                                    .is_running_mean = true,
                                    .has_explicit_momentum = c->momentum > 0,
                                    .needs_two_samples = has_one_value_per_sample};
  const nntc_parameter_spec variance = {.name = "running_var",
                                        .nntrainer.name = "moving_variance",
                                        .initializer = c->moving_variance_initializer,
                                        .non_negative = true};
  const nntc_parameter_spec scale = {
      .name = "weight", .nntrainer.name = "gamma", .initializer = c->gamma_initializer, .decay = c->weight_decay};
  const nntc_parameter_spec shift = {
      .name = "bias", .nntrainer.name = "beta", .initializer = c->beta_initializer, .decay = c->bias_decay};

  nntc_statistics running = {0};
  running.mean = weight_along(b, axis, NNTC_ROLE_STATISTIC, mean);
  running.variance = weight_along(b, axis, NNTC_ROLE_STATISTIC, variance);
  const nntc_value gamma = weight_along(b, axis, NNTC_ROLE_VECTOR, scale);
  const nntc_value beta = weight_along(b, axis, NNTC_ROLE_VECTOR, shift);

  /* The op normalizes axis 1, so any other axis is brought there. */
  const nntc_shape moved =
      NNTC_SHAPE(nntc_shape_product(&shape, 0, axis), shape.dims[axis], 1, nntc_shape_product(&shape, axis + 1, 4));
  const nntc_value x = nntc_reshape(g, b->inputs[0], axis == 1 ? shape : moved);
  const nntc_batch_normalization settings = {c->epsilon, c->momentum > 0 ? c->momentum : NNTRAINER_MOMENTUM};
  return nntc_reshape(g, nntc_normalize_batch(b, x, running, gamma, beta, settings), shape);
}

const nntc_layer_type nntc_batch_norm_layers[] = {
    {.name = "batch_normalization",
     NNTC_HELP("Normalizes by the batch's mean and biased variance in training, and by running statistics in "
               "evaluation or when frozen."),
     .config_size = sizeof(batch_norm_config),
     .keys = batch_norm_keys,
     .may_mix_samples = true,
     .lower = batch_norm_lower},
    {0},
};

typedef struct {
  nntc_integers axis;
  int64_t groups;
  double epsilon, weight_decay, bias_decay;
  int gamma_initializer, beta_initializer;
} layer_norm_config;

#define EPSILON_KEY NNTC_KEY_REAL(layer_norm_config, epsilon), .bounds = &nntc_positive, .default_value = "0.001"
#define GAMMA_KEY                                                                              \
  NNTC_KEY_CHOICE(layer_norm_config, gamma_initializer), NNTC_CHOICES(nntc_initializer_names), \
      .default_value = "ones", NNTC_HELP("Initializer of the scale.")
#define DECAY_KEY                                         \
  NNTC_KEY_REAL(layer_norm_config, weight_decay),         \
      .bounds = &nntc_non_negative, .default_value = "0", \
      NNTC_HELP("Adds this times the scale to its gradient, except under adamw.")
#define BETA_KEY                                                                              \
  NNTC_KEY_CHOICE(layer_norm_config, beta_initializer), NNTC_CHOICES(nntc_initializer_names), \
      .default_value = "zeros", NNTC_HELP("Initializer of the shift.")
#define BIAS_DECAY_KEY                                    \
  NNTC_KEY_REAL(layer_norm_config, bias_decay),           \
      .bounds = &nntc_non_negative, .default_value = "0", \
      NNTC_HELP("Adds this times the shift to its gradient, except under adamw.")

static const nntc_key layer_norm_keys[] = {
    {NNTC_KEY_INTS(layer_norm_config, axis), .bounds = &nntc_sample_axes, .required = true,
     NNTC_HELP("The axes that the statistics are taken over. The scale and the shift span them.")},
    {EPSILON_KEY, NNTC_HELP("Added to the variance.")},
    {GAMMA_KEY},
    {BETA_KEY},
    {DECAY_KEY},
    {BIAS_DECAY_KEY},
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

static const nntc_key group_norm_keys[] = {
    {NNTC_KEY_INT(layer_norm_config, groups), .bounds = &nntc_positive, .required = true,
     NNTC_HELP("The number of groups, which must divide the channels.")},
    {NNTC_KEY_REAL(layer_norm_config, epsilon), .bounds = &nntc_positive, .default_value = "1e-5",
     NNTC_HELP("Added to the variance.")},
    {GAMMA_KEY},
    {BETA_KEY},
    {DECAY_KEY},
    {BIAS_DECAY_KEY},
    {0},
};

static nntc_value group_norm_lower(nntc_builder *b, const void *config) {
  const layer_norm_config *c = config;
  const nntc_value gamma = weight_along(b, 1, NNTC_ROLE_VECTOR,
                                        (nntc_parameter_spec){"weight", .initializer = c->gamma_initializer,
                                                              .nntrainer = {"gamma"}, .decay = c->weight_decay});
  const nntc_value beta = weight_along(
      b, 1, NNTC_ROLE_VECTOR,
      (nntc_parameter_spec){"bias", .initializer = c->beta_initializer, .nntrainer = {"beta"}, .decay = c->bias_decay});
  return nntc_group_norm(b->graph, b->inputs[0], gamma, beta, c->groups, c->epsilon);
}

const nntc_layer_type nntc_layer_norm_layers[] = {
    {.name = "group_normalization",
     NNTC_HELP("Normalizes each group of a sample's channels by its own mean and biased variance, and scales and "
               "shifts each channel."),
     .config_size = sizeof(layer_norm_config),
     .keys = group_norm_keys,
     .lower = group_norm_lower},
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
