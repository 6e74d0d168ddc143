/* The `padding` key of convolution and pooling. */
#ifndef NNTC_LAYERS_PADDING_H
#define NNTC_LAYERS_PADDING_H

#include "base/keys.h"
#include "graph/ops/ops.h"
#include "layers/layer.h"

typedef struct {
  bool same, causal;
  int64_t before[2], after[2];
} nntc_padding;

nntc_key_parser nntc_parse_padding_key, nntc_parse_width_padding_key;

#define NNTC_KEY_PADDING(config)                     \
  NNTC_KEY(config, padding, nntc_parse_padding_key), \
      .default_value = "valid", NNTC_HELP("valid; same; one number; height,width; or top,bottom,left,right.")

nntc_window_config nntc_window_config_for(const nntc_shape *image, const int64_t kernel[2], const int64_t stride[2],
                                          const int64_t dilation[2], const nntc_padding *padding);

/* Refuses a kernel that is wider than input 0 where that looks like channels-last data, and returns whether it did. */
bool nntc_refuse_channels_last(nntc_builder *b, const nntc_window_config *geometry);

#endif
