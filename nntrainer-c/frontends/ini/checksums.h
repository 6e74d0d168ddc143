/* Checksums of a description, by which files tell whether they were made under another. */
#ifndef NNTC_FRONTENDS_INI_CHECKSUMS_H
#define NNTC_FRONTENDS_INI_CHECKSUMS_H

#include "nntrainer-c/frontends/ini/network.h"

/* For checkpoints: of all that bears on a run. */
int64_t nntc_layer_checksum(const nntc_network *network, const nntc_node *node);
int64_t nntc_schedule_checksum(const nntc_settings *settings);

/* Of the dtypes that quantization-aware training rounds to; 0 for another run. */
int64_t nntc_simulation_checksum(const nntc_network *network, const nntc_settings *settings);

/* For weight files: in sorted order, one for what each layer computes from the model's inputs when it predicts. */
nntc_status nntc_layer_checksums(nntc_network *network, unsigned nntrainer_formulas, nntc_region *region,
                                 nntc_metadata *metadata);

#endif
