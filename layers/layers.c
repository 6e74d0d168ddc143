#include "layers/layer.h"

const nntc_layer_type *nntc_layer_type_at(size_t index) {
  static const nntc_layer_type *const types[] = {
      &nntc_layer_input,
      &nntc_layer_fully_connected,
      &nntc_layer_conv2d,
      &nntc_layer_pooling2d,
      &nntc_layer_batch_normalization,
      &nntc_layer_activation,
      &nntc_layer_dropout,
      &nntc_layer_flatten,
      &nntc_layer_reshape,
      &nntc_layer_addition,
      &nntc_layer_mse,
      &nntc_layer_cross_softmax,
      &nntc_layer_cross_sigmoid,
  };
  return index < NNTC_COUNT(types) ? types[index] : NULL;
}
