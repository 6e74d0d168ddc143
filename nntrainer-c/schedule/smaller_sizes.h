/* Programs for a smaller batch or a shorter length than the plan's. Searching for one is heuristic and may fail where
 * the largest sizes fit, so it can also reuse a larger program's plan: the same ops, recomputations and offsets, with
 * every tensor as large or smaller.
 *
 * That needs both to lower to the same ops. Some layers lower differently for a single sample, where for example
 * nothing is broadcast. For those models a budget must also hold a program for one sample, and a full-batch program
 * that is either not micro-batched or has micro-batches of one sample, whose plan serves every other batch size.
 *
 * Lengths fall into buckets. A bucket's lengths lower to the same ops, and none needs a larger tensor or more scratch
 * than the longest. A budget must hold those programs for the longest length of every bucket. */
#ifndef NNTC_SCHEDULE_SMALLER_SIZES_H
#define NNTC_SCHEDULE_SMALLER_SIZES_H

#include "nntrainer-c/schedule/fit.h"

/* Both take the request for the largest sizes. The second raises `bytes` to the minimum `max_bytes` that the first
 * accepts. */
nntc_status nntc_smaller_sizes_fit(nntc_compiler *compiler, const nntc_fit_request *request, bool *fit);
nntc_status nntc_smaller_sizes_least_arena(nntc_compiler *compiler, const nntc_fit_request *request, size_t *bytes);

/* Prefers a program within the request's spare_bytes, but changes no result for that unless `full` is under pressure.
 * One is found if `full` and the smaller sizes fit its max_bytes; otherwise it may be null. */
nntc_status nntc_fit_smaller_sizes(nntc_compiler *compiler, const nntc_fit_request *request, const nntc_program *full,
                                   nntc_program **program);

#endif
