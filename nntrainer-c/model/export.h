/* Writes a whole compiled model in a format that other programs read. */
#ifndef NNTC_MODEL_EXPORT_H
#define NNTC_MODEL_EXPORT_H

#include "nntrainer-c/model/model.h"

typedef struct {
  const char *format;       /* Null goes by the path's ending. */
  int64_t max_inline_bytes; /* Weights beyond it go into a file of their own. 0 stands for the format's limit. */
} nntc_export_options;

/* Returns whether the path and the format ask for a bundle, which nntc_export_model does not write. */
bool nntc_exports_bundle(const char *path, const char *format);

nntc_status nntc_export_model(nntc_compiled_model *model, const char *path, nntc_export_options options);

#endif
