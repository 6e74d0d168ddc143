/* An engine has one form at a time, in floats or in integers. It can take another while the earlier one waits. */
#ifndef NNTC_RUNTIME_FORMS_H
#define NNTC_RUNTIME_FORMS_H

#include "nntrainer-c/runtime/session.h"

/* Moves the engine's programs, parameters and pool into `waiting`, and compiles new ones. After a failure too, one of
 * the two forms must be dropped. What the engine has handed out stays valid throughout. */
nntc_status nntc_engine_change_form(nntc_engine *engine, nntc_mode mode, nntc_integer_setup setup,
                                    nntc_engine *waiting);
void nntc_swap_forms(nntc_engine *engine, nntc_engine *waiting);
void nntc_drop_form(nntc_engine *waiting);

/* The setup that loading those files calls for. Its overrides last as long as the engine. */
nntc_status nntc_engine_setup_for_files(nntc_engine *engine, nntc_paths paths, bool partial, nntc_integer_setup *setup);

/* The first frees the arena and moves the state to a temporary file, and the second brings the state back. Should that
 * fail, the state serves from its file. */
nntc_status nntc_engine_page_out(nntc_engine *engine);
void nntc_engine_page_in(nntc_engine *engine);

/* Starts the engine with those parameters of another form, or engine, that it has too. They may have another dtype
 * here, and more rows, which start as the mean of the others. */
nntc_status nntc_engine_inherit(nntc_engine *engine, const nntc_engine *from, bool with_moments);

#endif
