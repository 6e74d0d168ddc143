/* The cores that threads should run on. On a phone those are the big ones, since each step waits for its slowest
 * thread. */
#ifndef NNTC_BASE_CORES_H
#define NNTC_BASE_CORES_H

#include <stdint.h>

/* How many of the cores that this thread may run on are big. Where they are all alike, all count. */
int nntc_available_cores(void);

/* Keeps the calling thread to the big cores, if there are that many of them and the system has affinities. */
void nntc_keep_to_big_cores(int thread_count);

/* The little ones among some cores, as masks of CPU numbers. They are the slowest, if those have under two thirds of
 * the fastest's capacity. `folder` is /sys/devices/system/cpu outside tests. */
uint64_t nntc_little_cores(const char *folder, uint64_t cores);

#endif
