#ifndef NNTC_RUNTIME_PREDICT_FILES_H
#define NNTC_RUNTIME_PREDICT_FILES_H

#include "nntrainer-c/runtime/engine.h"

/* Streams from one array file for each input to one .npy file for each output. */
nntc_status nntc_engine_predict_files(nntc_engine *engine, const char *const *input_paths,
                                      const char *const *output_paths);

#endif
