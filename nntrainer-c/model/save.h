/* Saving a compiled model's weights to files. */
#ifndef NNTC_MODEL_SAVE_H
#define NNTC_MODEL_SAVE_H

#include "nntrainer-c/runtime/session.h"

/* With paths to read from, no pool is needed. A null dtype stands for [Model] save_dtype. The best
 * weights are saved by passing the settings' own save_best_path; any other name for that file is refused. */
nntc_status nntc_engine_save(nntc_engine *engine, nntc_paths from, const char *path, const char *dtype, uint32_t flags);

/* Every weight exactly, and more. Except for a dry run, the engine must have started. */
nntc_status nntc_engine_save_checkpoint(nntc_engine *engine, const char *path, const nntc_file_extras *extras,
                                        uint32_t flags);

/* As nntc_model_save_report. */
nntc_status nntc_engine_save_report(const nntc_engine *engine, const char *path, const char *signature,
                                    const char *text);

#endif
