/* Writes a whole compiled model in a format that other programs read. */
#ifndef NNTC_MODEL_EXPORT_H
#define NNTC_MODEL_EXPORT_H

#include "nntrainer-c/model/model.h"

typedef struct {
  const char *format;       /* Null goes by the path's ending. */
  int64_t max_inline_bytes; /* Weights beyond it go into a file of their own. 0 stands for the format's limit. */
} nntc_export_options;

nntc_status nntc_export_model(nntc_compiled_model *model, const char *path, nntc_export_options options);

#endif
