#include <inttypes.h>

#include "layers/layer.h"
#include "layers/padding.h"

typedef struct {
  nntc_weight_config weights;
  int64_t filters, groups, kernel_size[2], stride[2], dilation[2];
  nntc_padding padding;
} conv_config;

static const nntc_key conv_keys[] = {
    {NNTC_KEY_INT(conv_config, filters), .bounds = &nntc_positive, .required = true,
     .help = "Number of output channels."},
    {NNTC_KEY_PAIR(conv_config, kernel_size), .bounds = &nntc_positive, .required = true, .help = "Height,width."},
    {NNTC_KEY_PAIR(conv_config, stride), .bounds = &nntc_positive, .fallback = "1,1", .help = "Height,width."},
    {NNTC_KEY_PAIR(conv_config, dilation), .bounds = &nntc_positive, .fallback = "1,1", .help = "Height,width."},
    {NNTC_KEY_PADDING(conv_config)},
    {NNTC_KEY_INT(conv_config, groups), .bounds = &nntc_positive, .fallback = "1",
     .help = "Splits the channels into groups that do not mix. One channel each is depthwise."},
    {0},
};

static nntc_value conv_lower(nntc_builder *b, const void *config) {
  const conv_config *c = config;
  const nntc_shape image = nntc_shape_of(b->graph, b->inputs[0]);
  if (image.dims[1] % c->groups || c->filters % c->groups) {
    return NNTC_REFUSE(
        b, "groups = %" PRId64 " must divide both the %" PRId64 " input channels and the %" PRId64 " filters",
        c->groups, image.dims[1], c->filters);
  }
  const nntc_shape shape = NNTC_SHAPE(c->filters, image.dims[1] / c->groups, c->kernel_size[0], c->kernel_size[1]);
  const nntc_sliding sliding = nntc_sliding_for(&image, c->kernel_size, c->stride, c->dilation, &c->padding);
  const nntc_value filter = nntc_weight(b, nntc_main_weight_spec(&c->weights, NNTC_ROLE_FILTER, shape, shape));
  const nntc_value bias = nntc_bias(b, &c->weights, NNTC_SHAPE(1, c->filters, 1, 1), false);
  return nntc_conv2d(b->graph, b->inputs[0], filter, bias, &sliding, c->groups);
}

const nntc_layer_type nntc_layer_conv2d = {
    .name = "conv2d",
    .help = "Cross-correlation over height and width, with zero padding.",
    .config_size = sizeof(conv_config),
    .keys = conv_keys,
    .has_weight_keys = true,
    .lower = conv_lower,
};
