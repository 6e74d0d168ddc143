/* A compiled model's weights, to and from files. */
#ifndef NNTC_RUNTIME_STORAGE_H
#define NNTC_RUNTIME_STORAGE_H

#include "nntrainer-c/runtime/engine.h"

/* The first changes to or from integers if the files ask for that, and the second keeps the engine's form. */
nntc_status nntc_engine_load(nntc_engine *engine, nntc_paths paths, bool partial);
nntc_status nntc_engine_load_as_compiled(nntc_engine *engine, nntc_paths paths, bool partial);

/* With paths to read from, no pool is needed. A null dtype stands for [Model] save_dtype. */
nntc_status nntc_engine_save(nntc_engine *engine, nntc_paths from, const char *path, const char *dtype, uint32_t flags);

/* Every weight exactly, and more. The state must be open. */
nntc_status nntc_engine_save_as_held(const nntc_engine *engine, const char *path, const nntc_file_extras *extras);

#endif
