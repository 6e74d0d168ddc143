/* Two layer types that the library lacks. */
#ifndef CUSTOM_LAYER_LAYERS_H
#define CUSTOM_LAYER_LAYERS_H

#include <nntc/layer.h>

#ifdef __cplusplus
extern "C" {
#endif

/* x + gain * f(x), where f is two dense layers with `unit` features between them. The gain starts at 0, so a new block
 * changes nothing (Bachlechner et al., "ReZero is All You Need", 2020). */
extern const nntc_layer_descriptor rezero_layer;

/* x + amplitude * sin(a * x)^2, with a trained frequency a for each column. It is a variant of the Snake activation
 * (Ziyin et al., 2020), for data that repeats. */
extern const nntc_layer_descriptor snake_layer;

#ifdef __cplusplus
}
#endif
#endif
