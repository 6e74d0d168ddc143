/* A weight's values in NNTrainer's order of elements given ours, or the reverse, without holding the whole of it. */
#ifndef NNTC_FRONTENDS_NNTRAINER_WEIGHT_ORDER_H
#define NNTC_FRONTENDS_NNTRAINER_WEIGHT_ORDER_H

#include "graph/parameter.h"
#include "nntrainer-c/frontends/ini/network.h"
#include "tensor/quant/stream.h"

/* Where an element, counted in NNTrainer's order, lies in our row-major order; and the reverse. */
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

/* A matrix from NNTrainer's order into row-major floats, or with none only checked for NaN and infinity. It reads its
 * source in sequence, which for a file is many times faster. */
nntc_status nntc_transpose_from_nntrainer(const nntc_reordering *reordering, float *into);

/* Copies all of a weight. */
void nntc_read_in_nntrainer_order(const nntc_parameter *weight, float *to);

/* A layer's weights, shared ones included, in the order of .bin files; null past the last. */
const nntc_parameter *nntc_nntrainer_weight_at(const nntc_network *network, const nntc_parameters *parameters,
                                               const char *layer, size_t index);

#endif
