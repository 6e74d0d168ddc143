/* Groups a module's lengths into buckets, so that the plan for a bucket's longest length serves the others. */
#ifndef NNTC_SCHEDULE_LENGTH_BUCKETS_H
#define NNTC_SCHEDULE_LENGTH_BUCKETS_H

#include "nntrainer-c/schedule/program.h"

/* Whether two programs have the same ops, and no tensor or scratch of the first is larger than the second's. */
bool nntc_fits_buffers_of(const nntc_program *program, const nntc_program *larger);

/* Given the longest length of one bucket, finds that of the next shorter one, or 0 if there is none. */
nntc_status nntc_next_length_bucket(nntc_compiler *compiler, nntc_phase phase, int64_t longest, int64_t *next);

#endif
