/* Layers that sum an axis away, which stays with size 1. */
#include "layers/layer.h"

enum { SUM, MEAN };

typedef struct {
  int64_t axis;
} reduction_config;

static const nntc_key reduction_keys[] = {
    {NNTC_KEY_INT(reduction_config, axis), .bounds = &nntc_sample_axes,
     NNTC_HELP("It is left with size 1. Default: all three.")},
    {0},
};

static nntc_value reduction_lower(nntc_builder *b, const void *config) {
  const int64_t only = ((const reduction_config *)config)->axis;
  nntc_shape shape = nntc_input_shape(b, 0);
  double count = 1;
  for (int axis = 1; axis < 4; axis++) {
    if (only && axis != only) continue;
    count *= (double)shape.dims[axis];
    shape.dims[axis] = 1;
  }
  return nntc_scale(b->graph, nntc_sum_to(b->graph, b->inputs[0], shape),
                    b->type->variant == MEAN ? (float)(1 / count) : 1);
}

#define REDUCTION(kind) \
  .config_size = sizeof(reduction_config), .keys = reduction_keys, .variant = (kind), .lower = reduction_lower

const nntc_layer_type nntc_reduction_layers[] = {
    {.name = "reduce_sum", NNTC_HELP("The sum along an axis."), REDUCTION(SUM)},
    {.name = "reduce_mean", NNTC_HELP("The mean along an axis."), REDUCTION(MEAN)},
    {0},
};
