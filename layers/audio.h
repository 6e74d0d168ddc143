/* Layers for sound. */
#ifndef NNTC_LAYERS_AUDIO_H
#define NNTC_LAYERS_AUDIO_H

#include "layers/layer.h"

extern const nntc_bounds nntc_sample_rates;

/* Returns the sample rate that a layer takes its waveform to have, or 0 for a layer of another type. */
int64_t nntc_layer_sample_rate(const nntc_layer_type *type, const void *config);

#endif
