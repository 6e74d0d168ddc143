/* What layers call as they are lowered: checks of shapes, declarations of weights, and the keys of those weights. */
#include "base/random.h"
#include "base/text.h"
#include "layers/layer.h"

const nntc_bounds nntc_sample_axes = {1, 3, "from 1 to 3"};

void nntc_add_output(nntc_builder *b, nntc_value value) {
  if (value) nntc_graph_set_status(b->graph, NNTC_APPEND(b->graph->region, &b->more_outputs, value));
}

/* Moves a sample's sizes onto the axes of the layout, keeping their order. */
static nntc_shape sample_in_layout(const nntc_shape *shape, nntc_sample_layout layout) {
  const int64_t channels = shape->dims[1], height = shape->dims[2], width = shape->dims[3];
  if (layout == NNTC_LAYOUT_VECTOR) return NNTC_SHAPE(1, 1, channels * height * width);
  if (layout == NNTC_LAYOUT_SEQUENCE) return NNTC_SHAPE(1, channels * height, width);
  return width == 1 ? NNTC_SHAPE(channels, 1, height) : NNTC_SHAPE(channels * height, 1, width);
}

bool nntc_require_layout(nntc_builder *b, size_t input, const char *what, nntc_sample_layout layout) {
  static const char *const axes[] = {[NNTC_LAYOUT_SIGNAL] = "channels:1:length",
                                     [NNTC_LAYOUT_SEQUENCE] = "1:steps:features",
                                     [NNTC_LAYOUT_VECTOR] = "1:1:width"};
  const nntc_shape shape = nntc_input_shape(b, input);
  const nntc_shape actual = nntc_shape_without_first(&shape), wanted = sample_in_layout(&shape, layout);
  return nntc_shape_equal(&actual, &wanted) ||
         NNTC_REFUSE(
             b, "%s (input %zu) is %s for each sample, but must be %s; use %s as the input_shape, or reshape to it",
             what, input, nntc_shape_format(&actual).text, axes[layout], nntc_shape_format(&wanted).text);
}

bool nntc_require_shape(nntc_builder *b, size_t input, const char *what, nntc_shape expected) {
  const nntc_shape actual = nntc_input_shape(b, input);
  return nntc_shape_equal(&actual, &expected) ||
         NNTC_REFUSE(b, "%s (input %zu) has the shape %s, but it must be %s", what, input,
                     nntc_shape_format(&actual).text, nntc_shape_format(&expected).text);
}

bool nntc_use_training_mode(const nntc_builder *b) {
  nntc_graph *g = b->graph;
  if (g->status == NNTC_OK && g->layer) g->status = NNTC_APPEND(g->region, &g->training_layers, g->layer);
  return b->training;
}

uint64_t nntc_random_stream(const nntc_builder *b, uint64_t use) {
  return use ? nntc_random_bits(nntc_hash_name(b->name), use) : nntc_hash_name(b->name);
}

enum { NO_REGULARIZER, L2_NORM };
static const char *const regularizers[] = {[NO_REGULARIZER] = "none", [L2_NORM] = "l2norm", NULL};

const nntc_key nntc_weight_keys[] = {
    {NNTC_KEY_CHOICE(nntc_weight_config, weight_initializer), NNTC_CHOICES(nntc_initializer_names),
     .default_value = "xavier_uniform", NNTC_HELP("Initializer of the weight.")},
    {NNTC_KEY_CHOICE(nntc_weight_config, bias_initializer), NNTC_CHOICES(nntc_initializer_names),
     .default_value = "zeros", NNTC_HELP("Initializer of the bias.")},
    {NNTC_KEY_CHOICE(nntc_weight_config, weight_regularizer), NNTC_CHOICES(regularizers), .default_value = "none",
     NNTC_HELP("With l2norm, c / 2 times the weight's squared norm is added to the loss.")},
    {NNTC_KEY_REAL(nntc_weight_config, weight_regularizer_constant), .bounds = &nntc_non_negative, .default_value = "1",
     NNTC_HELP("The coefficient c of l2norm.")},
    {NNTC_KEY_REAL(nntc_weight_config, weight_decay), .bounds = &nntc_non_negative, .default_value = "0",
     NNTC_HELP("Adds this times the weight to its gradient, except under adamw.")},
    {NNTC_KEY_REAL(nntc_weight_config, bias_decay), .bounds = &nntc_non_negative, .default_value = "0",
     NNTC_HELP("Adds this times the bias to its gradient, except under adamw.")},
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
