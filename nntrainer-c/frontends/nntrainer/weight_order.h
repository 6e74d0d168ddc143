/* Converts a weight between NNTrainer's element order and ours, without holding all of it in memory. */
#ifndef NNTC_FRONTENDS_NNTRAINER_WEIGHT_ORDER_H
#define NNTC_FRONTENDS_NNTRAINER_WEIGHT_ORDER_H

#include "graph/parameter.h"
#include "nntrainer-c/frontends/ini/network.h"
#include "tensor/quant/stream.h"

/* These convert an element's index between NNTrainer's order and our row-major order. */
int64_t nntc_index_from_nntrainer(const nntc_parameter_spec *spec, int64_t nntrainer_index);
int64_t nntc_index_to_nntrainer(const nntc_parameter_spec *spec, int64_t index);

/* Holds some rows of one weight at a time. Start one with {.memory.context = context}. */
typedef struct {
  nntc_workspace memory;
  const void *owner;
  nntc_range elements;
} nntc_band;

typedef struct {
  nntc_source from;
  const nntc_parameter_spec *spec;
  bool to_nntrainer;
  nntc_band *band;
} nntc_reordering;

nntc_source nntc_source_of_reordering(nntc_reordering *reordering);

/* Transposes a matrix from NNTrainer's order into row-major floats; if `into` is null, only checks it for NaN and
 * infinity. It reads its source in sequence, which for a file is many times faster. */
nntc_status nntc_transpose_from_nntrainer(const nntc_reordering *reordering, float *into);

/* Copies a whole weight in NNTrainer's order. */
void nntc_read_in_nntrainer_order(const nntc_parameter *weight, float *to);

/* Enumerates a layer's weights, shared ones included, in the order of .bin files; null past the last. */
const nntc_parameter *nntc_nntrainer_weight_at(const nntc_network *network, const nntc_parameters *parameters,
                                               const char *layer, size_t index);

#endif
