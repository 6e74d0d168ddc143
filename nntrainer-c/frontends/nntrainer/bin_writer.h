/* Writes a .bin file in FP32, atomically and a chunk at a time. */
#ifndef NNTC_FRONTENDS_NNTRAINER_BIN_WRITER_H
#define NNTC_FRONTENDS_NNTRAINER_BIN_WRITER_H

#include "nntrainer-c/formats/output.h"
#include "nntrainer-c/frontends/nntrainer/bin_layout.h"
#include "tensor/quant/stream.h"

/* What follows the weights of a model that trains. */
typedef struct {
  bool has_moments;
  nntc_bin_counters counters;
} nntc_bin_trailer;

/* Takes a source for each parameter, moments included. Adapters may lack theirs, and the trailer may be null. */
nntc_status nntc_bin_write(nntc_output *output, const nntc_parameters *parameters, const nntc_source *sources,
                           const nntc_bin_trailer *trailer);

#endif
