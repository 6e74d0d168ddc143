/* Compiling a model anew from a changed description, and carrying over all that it has learned. */
#ifndef NNTC_RUNTIME_REBUILD_H
#define NNTC_RUNTIME_REBUILD_H

#include "nntrainer-c/runtime/run.h"

/* Weights may change their dtype, and if it `grows` they may gain rows; then the run ends. A failure changes nothing.
 */
nntc_status nntc_run_rebuild(nntc_run *run, const nntc_document *document, bool grows);

#endif
