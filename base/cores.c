#define _GNU_SOURCE /* NOLINT: for sched_getaffinity. */
#include "base/cores.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#include "base/io.h"
#include "base/sizes.h"

enum { MASK_CORES = 64 };

/* The scheduler's measure of a core's speed, or 0 where it has none. */
static int64_t read_capacity(const char *folder, int core) {
  char path[PATH_MAX], text[16] = "";
  (void)snprintf(path, sizeof path, "%s/cpu%d/cpu_capacity", folder, core);
  int fd = open(path, O_RDONLY | O_CLOEXEC);
  const bool is_read = fd >= 0 && read(fd, text, sizeof text - 1) > 0;
  nntc_close(&fd);
  return is_read ? strtol(text, NULL, 10) : 0;
}

uint64_t nntc_little_cores(const char *folder, uint64_t cores) {
  int64_t slowest = INT32_MAX, fastest = 0;
  uint64_t little = 0;
  for (int core = 0; core < MASK_CORES; core++) {
    if (!(cores >> core & 1)) continue;
    const int64_t capacity = read_capacity(folder, core);
    if (capacity <= 0) return 0;
    if (capacity < slowest) little = 0;
    if (capacity <= slowest) little |= UINT64_C(1) << core;
    slowest = nntc_min(slowest, capacity);
    fastest = nntc_max(fastest, capacity);
  }
  return 3 * slowest < 2 * fastest ? little : 0;
}

#ifdef CPU_COUNT

/* Returns whether there were any. Only Arm has cores so slow that a step is faster without them. */
static bool remove_little_cores(cpu_set_t *cores) {
#if defined(__aarch64__) || defined(__arm__)
  uint64_t mask = 0;
  for (int core = 0; core < MASK_CORES; core++) mask |= (uint64_t)(CPU_ISSET(core, cores) != 0) << core;
  const uint64_t little = nntc_little_cores("/sys/devices/system/cpu", mask);
  for (int core = 0; core < MASK_CORES; core++) {
    if (little >> core & 1) CPU_CLR(core, cores);
  }
  return little != 0;
#else
  return false;
#endif
}

int nntc_available_cores(void) {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) return (int)nntc_max(sysconf(_SC_NPROCESSORS_ONLN), 1);
  remove_little_cores(&cores);
  return CPU_COUNT(&cores);
}

void nntc_keep_to_big_cores(int thread_count) {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0 || !remove_little_cores(&cores)) return;
  if (thread_count <= CPU_COUNT(&cores)) (void)sched_setaffinity(0, sizeof cores, &cores);
}

#else

int nntc_available_cores(void) {
#ifdef __APPLE__
  int performance_cores = 0;
  size_t bytes = sizeof performance_cores;
  if (sysctlbyname("hw.perflevel0.logicalcpu", &performance_cores, &bytes, NULL, 0) == 0) return performance_cores;
#endif
  return (int)nntc_max(sysconf(_SC_NPROCESSORS_ONLN), 1);
}

void nntc_keep_to_big_cores(int thread_count) {}

#endif
