/* A matrix with its LoRA adapters added in, as a stream of values. */
#ifndef NNTC_FILES_LORA_MERGE_H
#define NNTC_FILES_LORA_MERGE_H

#include "layers/variable.h"
#include "nntrainer-c/files/weight_sources.h"
#include "tensor/quant/stream.h"

/* Takes a source for each variable. It reads the adapters into the region, and the matrix only as it is asked. */
nntc_status nntc_merge_adapters(const nntc_variables *variables, const nntc_source *sources, size_t matrix,
                                nntc_region *region, nntc_source *merged);

/* Makes `values` those of a file's weight as the adapters saw it in training: rounded to the dtype it was held in. */
nntc_status nntc_round_as_trained(const nntc_variable *variable, const nntc_weight_source *from, nntc_region *region,
                                  nntc_source *values);

#endif
