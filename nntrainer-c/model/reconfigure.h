/* Changing how a compiled model runs, while it keeps its weights, its moments and its position. */
#ifndef NNTC_MODEL_RECONFIGURE_H
#define NNTC_MODEL_RECONFIGURE_H

#include "nntrainer-c/runtime/session.h"

/* Of all keys, only [Model] epochs and memory_budget can change after compiling. */
nntc_status nntc_engine_set(nntc_engine *engine, const char *section, const char *key, const char *value);

/* For nntrainer.h. The document may differ from the engine's in its datasets, and in [Model] batch_size, epochs,
 * continue_train, drop_last and the save paths. A new batch size replaces the engine. Otherwise the new settings live
 * in the region, which must last until the next such call succeeds. A failure changes nothing. */
nntc_status nntc_engine_reconfigure(nntc_engine **engine, const nntc_document *document, nntc_region *region);

#endif
