/* Compiling a model anew from a changed description, and carrying over all that it has learned. */
#ifndef NNTC_RUNTIME_SUCCESSOR_H
#define NNTC_RUNTIME_SUCCESSOR_H

#include "nntrainer-c/runtime/session.h"

/* Weights may change their dtype. If it `grows` they may gain rows, and training starts afresh, without the samples
 * that were given. The budget holds throughout, and a failure changes nothing. */
nntc_status nntc_engine_replace(nntc_engine **engine, const nntc_document *document, bool grows);

#endif
