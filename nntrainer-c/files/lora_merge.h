/* A matrix with its LoRA adapters added in, as a stream of values. */
#ifndef NNTC_FILES_LORA_MERGE_H
#define NNTC_FILES_LORA_MERGE_H

#include "layers/variable.h"
#include "tensor/quant/stream.h"

/* Takes a source for each variable. It reads the adapters into the region, and the matrix only as it is asked. */
nntc_status nntc_merge_adapters(const nntc_variables *variables, const nntc_source *sources, size_t matrix,
                                nntc_region *region, nntc_source *merged);

#endif
