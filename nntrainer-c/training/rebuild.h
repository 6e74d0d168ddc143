/* Compiling a model anew from a changed description, and carrying over all that it has learned. */
#ifndef NNTC_TRAINING_REBUILD_H
#define NNTC_TRAINING_REBUILD_H

#include "nntrainer-c/training/run.h"

/* Weights may change their dtype, and if it `grows` they may gain rows; then the run ends. A failure changes nothing.
 */
nntc_status nntc_run_rebuild(nntc_run *run, const nntc_document *document, bool grows);

#endif
