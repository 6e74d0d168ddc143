/* A checkpoint leaves out the frozen weights that came from a weight file. It records where that file is, as a path
 * from its own folder, so that it can be loaded by itself. */
#ifndef NNTC_PARAMS_BASE_FILES_H
#define NNTC_PARAMS_BASE_FILES_H

#include "nntrainer-c/params/store.h"
#include "nntrainer-c/params/weight_sources.h"

/* "nntc.run.base_file.<name>": "<path>". */
#define NNTC_BASE_FILE_KEY_PREFIX NNTC_RUN_KEY_PREFIX "base_file."

/* Records the files for a checkpoint at that path, or only their names if it is null. A weight whose file has gone, has
 * changed or is about to be replaced counts as being in no file from then on, so that checkpoints hold it. */
nntc_status nntc_record_base_files(nntc_store *store, const char *checkpoint, nntc_region *region,
                                   nntc_metadata *metadata);

/* Opens the files that checkpoints name for the weights which neither the given files nor the model's memory supply.
 * A checkpoint may come from anyone, so such a file supplies only weights whose checksums it holds, and only a
 * checkpoint at a path makes any file be opened. */
nntc_status nntc_open_base_files(nntc_weight_sources *sources, const nntc_parameters *parameters, nntc_paths paths,
                                 bool partial);

/* Whether the file is a checkpoint that held the weight in another dtype, and took it from a weight file. */
bool nntc_has_base_in_other_dtype(const nntc_weight_file *file, const nntc_parameter *parameter);

#endif
