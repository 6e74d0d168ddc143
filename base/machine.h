/* An overcommitting system grants any size, then kills the process that touches it. So we ask it first. */
#ifndef NNTC_BASE_MACHINE_H
#define NNTC_BASE_MACHINE_H

#include <stdint.h>

#include "base/error.h"

/* Fails if the machine cannot spare that many more. Small sizes pass unasked. */
nntc_status nntc_check_spare_memory(size_t bytes);

/* What this process could still take: the least that the machine and its control groups leave, or UINT64_MAX if
 * nothing tells. `root` is the folder that holds proc and sys, which is "" outside tests. */
uint64_t nntc_machine_spare_bytes(const char *root);

#endif
