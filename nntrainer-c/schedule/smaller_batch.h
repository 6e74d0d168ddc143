/* Programs for batches that are smaller than batch_size. Searching for one may fail by bad luck where the full batch
 * fits, so a smaller batch can also reuse the full one's plan: the same ops, evictions and offsets, with every tensor
 * as large or smaller.
 *
 * That needs both to lower to the same ops. Some layers lower differently for a single sample, where for example
 * nothing is broadcast. For those models a budget must also hold a program for one sample, and a full-batch program
 * that is either not sliced or sliced into single samples, whose plan serves every other size. */
#ifndef NNTC_SCHEDULE_SMALLER_BATCH_H
#define NNTC_SCHEDULE_SMALLER_BATCH_H

#include "nntrainer-c/schedule/fit.h"

/* These take the request for a full batch. The second raises `bytes` to the least `max_bytes` that the first accepts.
 */
nntc_status nntc_smaller_batches_fit(nntc_compiler *compiler, const nntc_fit_request *request, bool *fit);
nntc_status nntc_smaller_batches_least_arena(nntc_compiler *compiler, const nntc_fit_request *request, size_t *bytes);

/* Prefers a program within the request's spare_bytes. One is always found if `full` and the smaller batches fit its
 * max_bytes; otherwise it may be null. */
nntc_status nntc_fit_smaller_batch(nntc_compiler *compiler, const nntc_fit_request *request, const nntc_program *full,
                                   nntc_program **program);

#endif
