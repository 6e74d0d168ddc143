#ifndef NNTC_RUNTIME_PREDICT_FILES_H
#define NNTC_RUNTIME_PREDICT_FILES_H

#include "nntrainer-c/runtime/predictions.h"

/* Streams from files of samples to one .npy file for each output, unless there are no such paths. */
nntc_status nntc_engine_predict_files(nntc_engine *engine, const char *const *input_paths,
                                      const char *const *output_paths, nntc_audience audience);

#endif
