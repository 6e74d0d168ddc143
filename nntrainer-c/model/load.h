/* Loading a compiled model's weights from files. */
#ifndef NNTC_MODEL_LOAD_H
#define NNTC_MODEL_LOAD_H

#include "nntrainer-c/runtime/session.h"

nntc_bin_dialect nntc_bin_dialect_of(const nntc_settings *settings);

/* The first changes to or from integers if the files ask for that, and the second keeps the engine's form. */
nntc_status nntc_engine_load(nntc_engine *engine, nntc_paths paths, bool partial);
nntc_status nntc_engine_load_as_compiled(nntc_engine *engine, nntc_paths paths, bool partial);

#endif
