#include "base/machine.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"

#define UNKNOWN UINT64_MAX

enum { MIN_CHECKED_BYTES = 16 << 20 }; /* From here on, asking costs far less than touching the pages. */

/* Android keeps its memory full of idle apps, and ends them when more is wanted. */
#ifdef __ANDROID__
enum { MAKES_ROOM = 1 };
#else
enum { MAKES_ROOM = 0 };
#endif

typedef struct {
  char text[4096];
} file_start;

/* The text after the first line that starts with `label`, or null. */
static const char *find_line(const char *folder, const char *name, const char *label, file_start *start) {
  char path[PATH_MAX];
  int fd = snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? open(path, O_RDONLY | O_CLOEXEC) : -1;
  const ssize_t count = fd < 0 ? 0 : read(fd, start->text, sizeof start->text - 1);
  nntc_close(&fd);
  start->text[count > 0 ? count : 0] = '\0';
  for (const char *line = start->text; *line; line += strcspn(line, "\n"), line += *line != '\0') {
    if (strncmp(line, label, strlen(label)) == 0) return line + strlen(label);
  }
  return NULL;
}

static uint64_t read_number(const char *folder, const char *name, const char *label, uint64_t otherwise) {
  file_start start;
  const char *text = find_line(folder, name, label, &start);
  return text && nntc_is_digit(text[strspn(text, " ")]) ? strtoull(text, NULL, 10) : otherwise;
}

static uint64_t least(uint64_t a, uint64_t b) { return a < b ? a : b; }

/* Cached files count against a group too, but they can be reclaimed. */
static uint64_t spare_in_group(const char *folder, const char *limit_file, const char *held_label) {
  const uint64_t limit = read_number(folder, limit_file, "", UNKNOWN);
  return limit == UNKNOWN ? limit : limit - least(read_number(folder, "memory.stat", held_label, 0), limit);
}

static uint64_t spare_in_groups(const char *root, uint64_t free_swap) {
  char folder[PATH_MAX];
  file_start start;
  (void)snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/memory", root);
  uint64_t spare = spare_in_group(folder, "memory.limit_in_bytes", "total_rss "); /* Version 1, in a container. */
  const char *own = find_line(root, "proc/self/cgroup", "0::", &start);
  for (int length = own ? (int)strcspn(own, "\n") : -1; length >= 0; length--) {
    if (own[length] != '/' && own[length] != '\n') continue;
    (void)snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%.*s", root, length, own);
    spare = least(spare, spare_in_group(folder, "memory.max", "anon "));
    free_swap = least(free_swap, read_number(folder, "memory.swap.max", "", UNKNOWN));
  }
  return spare == UNKNOWN ? spare : spare + free_swap;
}

uint64_t nntc_machine_spare_bytes(const char *root) {
  const uint64_t available_kib = read_number(root, "proc/meminfo", "MemAvailable:", UNKNOWN);
  const uint64_t free_swap = 1024 * read_number(root, "proc/meminfo", "SwapFree:", 0);
  if (available_kib != UNKNOWN && !MAKES_ROOM) {
    return least(1024 * available_kib + free_swap, spare_in_groups(root, free_swap));
  }
  const long pages = sysconf(_SC_PHYS_PAGES), page_bytes = sysconf(_SC_PAGESIZE);
  return pages > 0 && page_bytes > 0 ? (uint64_t)pages * (uint64_t)page_bytes : UNKNOWN;
}

nntc_status nntc_check_spare_memory(size_t bytes) {
  const uint64_t spare = bytes < MIN_CHECKED_BYTES ? UNKNOWN : nntc_machine_spare_bytes("");
  if (bytes <= spare) return NNTC_OK;
  return NNTC_FAIL(NNTC_NO_MEMORY, "out of memory: %zu MiB are needed, and this machine has %zu to spare", bytes >> 20,
                   (size_t)(spare >> 20));
}
