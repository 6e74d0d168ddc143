/* The key `lengths`, by which a layer leaves out the padding of its sequences. */
#ifndef NNTC_LAYERS_LENGTHS_H
#define NNTC_LAYERS_LENGTHS_H

#include "graph/ops/lengths.h"
#include "layers/layer.h"

/* The front end connects the layer that this key names, and hands its output over in the builder. */
#define NNTC_KEY_LENGTHS(config) NNTC_KEY(config, lengths, nntc_parse_lengths_key)
#define NNTC_LENGTHS_HELP(effect) \
  NNTC_HELP("The layer that gives each sample's [length before its padding](models.md#padding). " effect)
nntc_key_parser nntc_parse_lengths_key;

/* A custom layer may have a key of that name for another purpose. */
bool nntc_layer_takes_lengths(const nntc_layer_type *type);

/* Returns the axis of the steps of input 0: the height, or the width if the height is 1 at every length. */
int nntc_time_axis(const nntc_builder *b);

/* Gives the layer's lengths as int32, for sequences of that many steps. It gives no value without the key. */
nntc_value nntc_layer_lengths(nntc_builder *b, int64_t steps);

#endif
