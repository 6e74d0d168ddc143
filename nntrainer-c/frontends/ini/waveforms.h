/* Finds the model inputs that hold sound. */
#ifndef NNTC_FRONTENDS_INI_WAVEFORMS_H
#define NNTC_FRONTENDS_INI_WAVEFORMS_H

#include "nntrainer-c/frontends/ini/network.h"

/* Sets sample_rate and is_pcm of the input ports. It fails if layers take one waveform to have different rates. */
nntc_status nntc_find_waveforms(const nntc_network *network, nntc_region *region, nntc_port *inputs);

#endif
