/* Finding the one way of cutting up a .bin file that fits both the model and the file's length. */
#ifndef NNTC_PARAMS_BIN_READER_H
#define NNTC_PARAMS_BIN_READER_H

#include "nntrainer-c/params/bin_layout.h"
#include "nntrainer-c/params/bin_tensor.h"

typedef struct {
  int fd;
  nntc_bin_tensor *by_parameter; /* Moments included. None is open yet. */
  bool has_counters;
  nntc_bin_counters counters;
} nntc_bin_file;

/* The caller closes the descriptor, even after a failure. */
nntc_status nntc_bin_open(nntc_bin_file *file, const char *path, const nntc_parameters *parameters,
                          const nntc_bin_dialect *dialect, nntc_region *region);

#endif
