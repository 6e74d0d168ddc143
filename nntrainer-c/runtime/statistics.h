/* How programs update the running statistics of batch normalization. docs/rules.md gives the rules. */
#ifndef NNTC_RUNTIME_STATISTICS_H
#define NNTC_RUNTIME_STATISTICS_H

#include "nntrainer-c/runtime/session.h"

/* Sets the session's averages, has_batch_norm and min_batch_size from its parameters. */
nntc_status nntc_find_running_statistics(nntc_session *session);

/* Gives the smallest batch that can train on samples of this length. */
nntc_status nntc_least_training_batch(const nntc_session *session, int64_t length, int64_t *least);

/* Sets the averages for the next training step. */
void nntc_average_with_recent_steps(nntc_session *session);

/* Counts the layers whose statistics are recomputed after training, rather than kept as a moving average. */
int64_t nntc_count_recomputed_layers(const nntc_session *session);

/* Sets the averages for a pass that measures them. The first `settled` layers keep their statistics, so the next one
 * sees what it will in inference, and starts afresh. Those behind it start from their last estimates, which stand for
 * `prior` samples and steady the first batches. */
void nntc_start_statistics_pass(nntc_session *session, int64_t settled, double prior);

#endif
