#include <inttypes.h>

#include "layers/layer.h"
#include "layers/padding.h"

enum { PLAIN, ALONG_WIDTH, DEPTHWISE, TRANSPOSED };

typedef struct {
  nntc_weight_config weights;
  int64_t filters, groups, kernel_size[2], stride[2], dilation[2];
  nntc_padding padding;
} conv_config;

/* clang-format off */
#define FILTERS_KEY \
    {NNTC_KEY_INT(conv_config, filters), .bounds = &nntc_positive, .required = true, \
     NNTC_HELP("Number of output channels.")}
#define GROUPS_KEY \
    {NNTC_KEY_INT(conv_config, groups), .bounds = &nntc_positive, .default_value = "1", \
     NNTC_HELP("Splits the channels into groups that do not mix. One channel each is depthwise.")}
#define PAIR_KEY(field) NNTC_KEY_PAIR(conv_config, field), .bounds = &nntc_positive, NNTC_HELP("Height,width.")
#define WINDOW_KEYS \
    {PAIR_KEY(kernel_size), .required = true}, \
    {PAIR_KEY(stride), .default_value = "1,1"}, \
    {PAIR_KEY(dilation), .default_value = "1,1"}, \
    {NNTC_KEY_PADDING(conv_config)}
/* clang-format on */

static const nntc_key conv2d_keys[] = {FILTERS_KEY, WINDOW_KEYS, GROUPS_KEY, {0}};
static const nntc_key transposed_keys[] = {FILTERS_KEY, WINDOW_KEYS, {0}};

static const nntc_key depthwise_keys[] = {
    {NNTC_KEY_INT(conv_config, filters), .bounds = &nntc_positive,
     NNTC_HELP("Number of output channels, a multiple of the input's. Default: as many.")},
    WINDOW_KEYS,
    {0},
};

static nntc_status parse_width(const nntc_key *key, char *text, nntc_region *region, void *field) {
  int64_t *pair = field;
  pair[0] = 1;
  return nntc_parse_int_key(key, text, region, &pair[1]);
}

#define WIDTH_KEY(field) \
  NNTC_KEY(conv_config, field, parse_width), .bounds = &nntc_positive, NNTC_HELP("Along the width.")

static const nntc_key conv1d_keys[] = {
    FILTERS_KEY,
    {WIDTH_KEY(kernel_size), .required = true},
    {WIDTH_KEY(stride), .default_value = "1"},
    {WIDTH_KEY(dilation), .default_value = "1"},
    {NNTC_KEY(conv_config, padding, nntc_parse_width_padding_key), .default_value = "valid",
     NNTC_HELP("valid; same; causal, which is same with all of it in front; one number; or left,right.")},
    GROUPS_KEY,
    {0},
};

static nntc_value filter_of(nntc_builder *b, const conv_config *c, int64_t filters, int64_t channels) {
  const int64_t height = c->kernel_size[0], width = c->kernel_size[1];
  const nntc_shape shape = NNTC_SHAPE(filters, channels, height, width);
  nntc_parameter_spec spec =
      nntc_main_weight_spec(&c->weights, (nntc_weight_names){"weight", "filter"}, NNTC_ROLE_FILTER, shape, shape);
  if (b->type->variant == ALONG_WIDTH) {
    spec.shape = NNTC_SHAPE(filters, channels, width);
    spec.nntrainer.unused_bias_elements = c->weights.disable_bias ? filters : 0;
  }
  if (b->type->variant == TRANSPOSED) {
    spec.shape = NNTC_SHAPE(channels, filters, height, width);
    spec.nntrainer.swaps_axes = true;
    spec.nntrainer.type = NNTC_NNTRAINER_FP32;
  }
  return nntc_weight(b, spec);
}

static nntc_value bias_of(nntc_builder *b, const conv_config *c, int64_t filters) {
  nntc_parameter_spec spec = nntc_bias_spec(&c->weights, (nntc_weight_names){"bias", "bias"}, filters);
  spec.nntrainer.shape = NNTC_SHAPE(1, filters, 1, 1);
  if (b->type->variant == TRANSPOSED) spec.nntrainer.type = NNTC_NNTRAINER_FP32;
  return nntc_bias(b, &c->weights, spec);
}

static nntc_value conv_lower(nntc_builder *b, const void *config) {
  const conv_config *c = config;
  const nntc_shape image = nntc_input_shape(b, 0);
  const int64_t channels = image.dims[1], groups = c->groups ? c->groups : channels;
  const int64_t filters = c->filters ? c->filters : channels;
  if (b->type->variant == ALONG_WIDTH && !nntc_require_layout(b, 0, "the signal", NNTC_LAYOUT_SIGNAL)) {
    return 0;
  }
  if (channels % groups || filters % groups) {
    return NNTC_REFUSE(
        b, "groups = %" PRId64 " must divide both the %" PRId64 " input channels and the %" PRId64 " filters", groups,
        channels, filters);
  }
  const nntc_window_config geometry =
      nntc_window_config_for(&image, c->kernel_size, c->stride, c->dilation, &c->padding);
  if (nntc_refuse_channels_last(b, &geometry)) return 0;
  const nntc_value filter = filter_of(b, c, filters, channels / groups);
  return nntc_conv2d(b->graph, b->inputs[0], filter, bias_of(b, c, filters), &geometry, groups);
}

static nntc_value transposed_lower(nntc_builder *b, const void *config) {
  const conv_config *c = config;
  const nntc_shape image = nntc_input_shape(b, 0);
  const nntc_window_config geometry =
      nntc_window_config_for(&image, c->kernel_size, c->stride, c->dilation, &c->padding);
  const nntc_value filter = filter_of(b, c, c->filters, image.dims[1]), bias = bias_of(b, c, c->filters);
  const nntc_value y = nntc_conv2d_transposed(b->graph, b->inputs[0], filter, &geometry, 1);
  return bias ? nntc_add(b->graph, y, nntc_reshape(b->graph, bias, NNTC_SHAPE(1, c->filters, 1, 1))) : y;
}

#define CONV_LAYER(its_keys) .config_size = sizeof(conv_config), .keys = (its_keys), .has_weight_keys = true

const nntc_layer_type nntc_convolution_layers[] = {
    {.name = "conv2d",
     NNTC_HELP("Cross-correlation over height and width, with zero padding."),
     CONV_LAYER(conv2d_keys),
     .variant = PLAIN,
     .lower = conv_lower},
    {.name = "conv1d",
     NNTC_HELP("Cross-correlation along the width of C:1:W."),
     CONV_LAYER(conv1d_keys),
     .variant = ALONG_WIDTH,
     .lower = conv_lower},
    {.name = "depthwiseconv2d",
     NNTC_HELP("conv2d with a group for each input channel."),
     CONV_LAYER(depthwise_keys),
     .variant = DEPTHWISE,
     .lower = conv_lower},
    {.name = "conv2dtranspose",
     NNTC_HELP("Transposed convolution. Each side becomes (in - 1) * stride + extent, less the "
               "padding, which crops."),
     CONV_LAYER(transposed_keys),
     .variant = TRANSPOSED,
     .lower = transposed_lower},
    {0},
};
