/* Saving a compiled model's weights to files. */
#ifndef NNTC_RUNTIME_SAVE_H
#define NNTC_RUNTIME_SAVE_H

#include "nntrainer-c/runtime/engine.h"

/* With paths to read from, no pool is needed. A null dtype stands for [Model] save_dtype. */
nntc_status nntc_engine_save(nntc_engine *engine, nntc_paths from, const char *path, const char *dtype, uint32_t flags);

/* Every weight exactly, and more. The state must be open. */
nntc_status nntc_engine_save_as_held(const nntc_engine *engine, const char *path, const nntc_file_extras *extras);

#endif
