/* Pooling and upsampling layers. */
#include "layers/lengths.h"
#include "layers/padding.h"

enum { MAX, AVERAGE, GLOBAL_MAX, GLOBAL_AVERAGE };
static const char *const kinds[] = {"max", "average", "global_max", "global_average", NULL};

typedef struct {
  int pooling;
  int64_t pool_size[2], stride[2];
  nntc_padding padding;
  const char *lengths;
} pooling_config;

static const nntc_key pooling_keys[] = {
    {NNTC_KEY_CHOICE(pooling_config, pooling), NNTC_CHOICES(kinds), .required = true,
     NNTC_HELP("The reduction over each window.")},
    {NNTC_KEY_PAIR(pooling_config, pool_size), .bounds = &nntc_positive,
     NNTC_HELP("Height,width. Required, except by the global kinds, which ignore it.")},
    {NNTC_KEY_PAIR(pooling_config, stride), .bounds = &nntc_positive, .default_value = "1,1",
     NNTC_HELP("Height,width. It does not follow pool_size.")},
    {NNTC_KEY_PADDING(pooling_config)},
    {NNTC_KEY_LENGTHS(pooling_config), NNTC_LENGTHS_HELP("The global kinds leave later steps out.")},
    {0},
};

static bool slides(const pooling_config *c) {
  const nntc_padding *p = &c->padding;
  return c->stride[0] > 1 || c->stride[1] > 1 || p->same || p->before[0] || p->before[1] || p->after[0] || p->after[1];
}

static nntc_value pool_steps(nntc_builder *b, nntc_reducer reducer) {
  const int axis = nntc_time_axis(b);
  const nntc_value lengths = nntc_layer_lengths(b, nntc_input_shape(b, 0).dims[axis]);
  return nntc_reduce_steps(b->graph, reducer, b->inputs[0], NNTC_AXIS(2) | NNTC_AXIS(3), lengths, axis);
}

static nntc_value pooling_lower(nntc_builder *b, const void *config) {
  const pooling_config *c = config;
  const nntc_value x = b->inputs[0];
  if (c->pooling == GLOBAL_MAX || c->pooling == GLOBAL_AVERAGE) {
    if (slides(c)) return NNTC_REFUSE(b, "%s pooling takes no stride and no padding", kinds[c->pooling]);
    if (b->lengths) return pool_steps(b, c->pooling == GLOBAL_MAX ? NNTC_MAX : NNTC_MEAN);
    return c->pooling == GLOBAL_MAX ? nntc_global_max_pool(b->graph, x) : nntc_global_average_pool(b->graph, x);
  }
  if (b->lengths) return NNTC_REFUSE(b, "lengths needs pooling = global_max or global_average");
  if (!c->pool_size[0]) return NNTC_REFUSE(b, "the key 'pool_size' is required");
  const nntc_shape image = nntc_shape_of(b->graph, x);
  const nntc_window_config geometry =
      nntc_window_config_for(&image, c->pool_size, c->stride, (int64_t[]){1, 1}, &c->padding);
  if (nntc_refuse_channels_last(b, &geometry)) return 0;
  return c->pooling == MAX ? nntc_max_pool(b->graph, x, &geometry) : nntc_average_pool(b->graph, x, &geometry);
}

static const char *const interpolations[] = {"nearest", "bilinear", NULL};

typedef struct {
  int upsample;
  int64_t kernel_size[2];
} upsample_config;

static const nntc_key upsample_keys[] = {
    {NNTC_KEY_CHOICE(upsample_config, upsample), NNTC_CHOICES(interpolations), .required = true,
     NNTC_HELP("bilinear aligns the centres of the pixels, not the corners.")},
    {NNTC_KEY_PAIR(upsample_config, kernel_size), .bounds = &nntc_positive, .required = true,
     NNTC_HELP("The factors for height and width.")},
    {0},
};

static nntc_value upsample_lower(nntc_builder *b, const void *config) {
  const upsample_config *c = config;
  return nntc_upsample(b->graph, b->inputs[0], c->kernel_size, c->upsample != 0);
}

const nntc_layer_type nntc_pooling_layers[] = {
    {.name = "pooling2d",
     NNTC_HELP("Downsamples height and width. Padding never counts, not even in an average's divisor."),
     .config_size = sizeof(pooling_config),
     .keys = pooling_keys,
     .lower = pooling_lower},
    {.name = "upsample2d",
     NNTC_HELP("Upsamples height and width."),
     .config_size = sizeof(upsample_config),
     .keys = upsample_keys,
     .lower = upsample_lower},
    {0},
};
