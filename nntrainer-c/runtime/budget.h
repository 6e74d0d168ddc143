/* Choosing a model's programs so that its pool keeps to [Model] memory_budget. */
#ifndef NNTC_RUNTIME_BUDGET_H
#define NNTC_RUNTIME_BUDGET_H

#include "nntrainer-c/runtime/session.h"

/* Replaces the programs with those for a budget, where 0 is none. `plain` is the main program's first draft, which this
 * takes over, or null. The weights stay, and a failure changes nothing. */
nntc_status nntc_engine_fit(nntc_engine *engine, int64_t budget, nntc_program *plain);

/* The program for a smaller batch. It fits the arena, or else the plan grows within the budget and the block. */
nntc_status nntc_engine_fit_smaller(nntc_engine *engine, nntc_phase phase, int64_t batch, nntc_program **program);

nntc_status nntc_engine_least_budget(nntc_engine *engine, size_t *bytes);

/* These keep a plan, or the size of an arena, within the application's block if there is one. */
nntc_status nntc_check_fits_block(const nntc_engine *engine, const nntc_plan_info *plan);
size_t nntc_limit_to_block(const nntc_engine *engine, size_t arena_bytes);

#endif
