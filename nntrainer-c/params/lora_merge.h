/* A matrix with its LoRA adapters added in, as a stream of values. */
#ifndef NNTC_PARAMS_LORA_MERGE_H
#define NNTC_PARAMS_LORA_MERGE_H

#include "graph/parameter.h"
#include "nntrainer-c/params/weight_sources.h"
#include "tensor/quant/stream.h"

/* Takes a source for each parameter. It reads the adapters into the region, and the matrix only as it is asked. */
nntc_status nntc_merge_adapters(const nntc_parameters *parameters, const nntc_source *sources, size_t matrix,
                                nntc_region *region, nntc_source *merged);

/* Makes `values` those of a file's weight as the adapters saw it in training: rounded to the dtype it was held in. */
nntc_status nntc_round_as_trained(const nntc_parameter *parameter, const nntc_weight_source *from, nntc_region *region,
                                  nntc_source *values);

#endif
