/* Layers that change samples at random, in training. */
#ifndef NNTC_LAYERS_AUGMENTATION_H
#define NNTC_LAYERS_AUGMENTATION_H

#include "layers/layer.h"

bool nntc_layer_augments(const nntc_layer_type *type);

#endif
