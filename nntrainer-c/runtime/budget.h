/* Choosing a session's programs so that its memory keeps to the budget. */
#ifndef NNTC_RUNTIME_BUDGET_H
#define NNTC_RUNTIME_BUDGET_H

#include "nntrainer-c/runtime/session.h"

/* Compiles the programs for the largest sizes, and sets the plan. It takes over `plain`, the main program's first
 * draft. */
nntc_status nntc_session_fit(nntc_session *session, nntc_program *plain);

/* Compiles a phase's program for the largest sizes, if that was put off until its first use. The plan covers it. */
nntc_status nntc_session_fit_deferred(nntc_session *session, nntc_phase phase);

/* The program for smaller sizes. It fits the arena, or else the plan grows within the budget and the block. */
nntc_status nntc_session_fit_smaller(nntc_session *session, nntc_phase phase, nntc_sizes sizes, nntc_program **program);

/* The program that predicts with an unbatched module. The plan grows for it, within the budget and the block. */
nntc_status nntc_session_fit_whole(nntc_session *session, const nntc_module *module, nntc_program **program);

/* A program of another module over the same store, such as a part of the session's own. The arena may grow up to
 * `max_bytes` for it. The program is null if it does not fit. */
nntc_status nntc_session_fit_part(nntc_session *session, nntc_compiler *part, nntc_phase phase, int64_t batch,
                                  size_t max_bytes, nntc_program **program);

/* The largest arena that the budget and the block allow, or SIZE_MAX. */
size_t nntc_session_max_arena(const nntc_session *session);

/* A program of generation for that many tokens, or null if none fits `max_bytes`. It leaves the plan as it is. */
nntc_status nntc_session_fit_generation(nntc_session *session, nntc_generation_stage stage, int64_t length,
                                        size_t max_bytes, nntc_program **program);

/* Lets the plan grow for a program, and for a key-value cache at that offset in the arena. */
void nntc_session_include_in_plan(nntc_session *session, const nntc_program *program, size_t cache_offset,
                                  size_t cache_bytes);

nntc_status nntc_session_least_budget(nntc_session *session, size_t *bytes);

/* Gives the packed weights what the budget and the application's block leave, and forgets their contents. */
void nntc_session_place_packed_weights(nntc_session *session);

#endif
