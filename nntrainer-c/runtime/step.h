/* Running a program on the batch that it has been given. */
#ifndef NNTC_RUNTIME_STEP_H
#define NNTC_RUNTIME_STEP_H

#include "nntrainer-c/runtime/session.h"

/* Sets engine->report.labeled_samples. Fails with NNTC_NOT_FINITE if an update would make a weight or a moment NaN or
 * infinite: that update stops short of it, and the later ones are skipped. A small state is restored in full. */
nntc_status nntc_engine_run_step(nntc_engine *engine, nntc_program *program, nntc_step step);

/* A row of probabilities that are all zero is padding. */
bool nntc_is_unlabeled(const float *row, int64_t count);

#endif
