/* An overcommitting system grants any size, then kills the process that touches it. So we ask it first. */
#ifndef NNTC_BASE_MACHINE_H
#define NNTC_BASE_MACHINE_H

#include <stdint.h>

#include "base/error.h"

/* Fails if less than that much memory is available. Small sizes are not checked. */
nntc_status nntc_check_spare_memory(size_t bytes);

/* The memory available to this process: the minimum over the machine and its control groups, or UINT64_MAX if
 * it is unknown. `root` is the folder that holds proc and sys, which is "" outside tests. */
uint64_t nntc_machine_spare_bytes(const char *root);

#endif
