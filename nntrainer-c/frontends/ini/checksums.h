/* Checksums of a description, by which files tell whether they were made under another. */
#ifndef NNTC_FRONTENDS_INI_CHECKSUMS_H
#define NNTC_FRONTENDS_INI_CHECKSUMS_H

#include "nntrainer-c/frontends/ini/network.h"

/* Checkpoints store these checksums of all keys that affect training. */
int64_t nntc_layer_checksum(const nntc_network *network, const nntc_node *node);
int64_t nntc_schedule_checksum(const nntc_settings *settings);

/* Returns the checksum of the dtypes that quantization-aware training rounds to, or 0 for any other run. */
int64_t nntc_simulation_checksum(const nntc_network *network, const nntc_settings *settings);

/* Lists, in topological order, a checksum of what each layer computes in inference. Weight files store them. */
nntc_status nntc_layer_checksums(nntc_network *network, unsigned nntrainer_formulas, nntc_region *region,
                                 nntc_metadata *metadata);

#endif
