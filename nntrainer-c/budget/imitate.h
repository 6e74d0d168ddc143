#ifndef NNTC_BUDGET_IMITATE_H
#define NNTC_BUDGET_IMITATE_H

#include "nntrainer-c/compiler/program.h"

/* Searching is a matter of luck at the margin, so a smaller batch may find no program where the full one did. It can
 * still evict what the full one evicts, and lie where that lies. The program is null if their ops differ. */
nntc_status nntc_imitate_program(nntc_blueprint *blueprint, const nntc_program *full, int64_t batch,
                                 nntc_program **program);

#endif
