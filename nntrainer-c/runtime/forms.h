/* Compiling an engine anew, in integers or out of them, while its earlier form waits to come back. */
#ifndef NNTC_RUNTIME_FORMS_H
#define NNTC_RUNTIME_FORMS_H

#include "nntrainer-c/runtime/engine.h"

/* Moves the engine's programs, variables and pool into `waiting`, and compiles new ones. After a failure too, one of
 * the two forms must be dropped. What the engine has handed out stays valid throughout. */
nntc_status nntc_engine_branch(nntc_engine *engine, nntc_mode mode, nntc_integer_setup setup, nntc_engine *waiting);
void nntc_engine_swap(nntc_engine *engine, nntc_engine *waiting);
void nntc_engine_drop(nntc_engine *waiting);

/* Starts the engine, with those weights of the waiting form that it has too. */
nntc_status nntc_engine_inherit(nntc_engine *engine, const nntc_engine *waiting);

/* nntc_engine_create, for an engine that is to take the place of `old`, and so runs in the same integers. */
nntc_status nntc_engine_create_successor(const nntc_engine *old, const nntc_document *document, nntc_engine **fresh);

/* nntc_engine_load, in the form that the files ask for. */
nntc_status nntc_engine_load_any(nntc_engine *engine, nntc_paths paths, bool partial);

#endif
