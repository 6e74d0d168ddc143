/* Finds the layout of a .bin file that fits both the model and the file's length. */
#ifndef NNTC_FRONTENDS_NNTRAINER_BIN_READER_H
#define NNTC_FRONTENDS_NNTRAINER_BIN_READER_H

#include "nntrainer-c/frontends/nntrainer/bin_layout.h"
#include "nntrainer-c/frontends/nntrainer/bin_tensor.h"

typedef struct nntc_positional_file {
  int fd;
  nntc_region *region;
  nntc_band band;
  nntc_bin_tensor *by_parameter; /* Moments included. None is open yet. */
  bool has_counters;
  nntc_bin_counters counters;
} nntc_bin_file;

/* A null activation type means fp32. The caller closes the descriptor, even after a failure. */
nntc_status nntc_bin_open(nntc_bin_file *file, const char *path, const nntc_parameters *parameters,
                          const nntc_dtype *activation_type, nntc_region *region);

#endif
