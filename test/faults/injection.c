#define _GNU_SOURCE /* NOLINT: for RTLD_NEXT. */
#include "injection.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/types.h>

#include "base/region.h"

static _Thread_local fault *current;
static atomic_long held;
void (*on_rename)(const char *path);

void inject(fault *plan) { current = plan; }
long held_by_process(void) { return held; }

static bool strikes(int kind, const char *call, int error) {
  if (!current || !(current->kinds & kind)) return false;
  if (current->call ? !current->lasts : current->calls_before-- > 0) return false;
  if (!current->call) {
    current->call = call;
    current->error = error;
  }
  errno = current->error;
  return true;
}

static bool is_interrupted(void) {
  static unsigned calls;
  return current && current->hiccups && ++calls % 2 && (errno = EINTR);
}

static size_t served(size_t bytes) { return current && current->hiccups ? (bytes + 1) / 2 : bytes; }

/* NOLINTBEGIN(bugprone-macro-parentheses, bugprone-reserved-identifier) */

/* Begins a function with the symbol of the system's, which it reaches as REAL(name). Headers would rename some. */
#define REPLACE(type, name, ...)               \
  static type (*real_##name)(__VA_ARGS__);     \
  type our_##name(__VA_ARGS__) __asm__(#name); \
  type our_##name(__VA_ARGS__)
#define REAL(name) (real_##name ? real_##name : (*(void **)&real_##name = dlsym(RTLD_NEXT, #name), real_##name))
#define FAILS_WITH(error) strikes(OF_FILES, __func__ + strlen("our_"), (error))
#define RUNS_OUT() strikes(OF_MEMORY, __func__ + strlen("our_"), ENOMEM)

REPLACE(void, free, void *block) {
  held -= block != NULL;
  if (block) REAL(free)(block);
}

static void *counted(void *block) {
  (void)REAL(free); /* Now, since dlsym itself may free this block. */
  held += block != NULL;
  return block;
}

REPLACE(void *, malloc, size_t bytes) { return RUNS_OUT() ? NULL : counted(REAL(malloc)(bytes)); }

/* iniparser 4.1 does not check the three arrays of a new dictionary, and would crash. */
static bool is_spared(void *caller, size_t count) {
  Dl_info info;
  return current && count > 1 && dladdr(caller, &info) && strstr(info.dli_fname, "libiniparser");
}

REPLACE(void *, calloc, size_t count, size_t each) {
  return !is_spared(__builtin_return_address(0), count) && RUNS_OUT() ? NULL : counted(REAL(calloc)(count, each));
}

REPLACE(void *, realloc, void *block, size_t bytes) {
  if (!block) return our_malloc(bytes);
  return RUNS_OUT() ? NULL : REAL(realloc)(block, bytes);
}

REPLACE(int, posix_memalign, void **block, size_t alignment, size_t bytes) {
  const int error = RUNS_OUT() ? ENOMEM : REAL(posix_memalign)(block, alignment, bytes);
  held += !error;
  return error;
}

/* A sanitizer's own would go round malloc. */
REPLACE(char *, strdup, const char *text) {
  char *copy = our_malloc(strlen(text) + 1);
  (void)real_strdup;
  return copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
}

REPLACE(intptr_t, mmap64, void *at, size_t bytes, int access, int flags, int fd, off_t offset) {
  const intptr_t start = RUNS_OUT() ? -1 : REAL(mmap64)(at, bytes, access, flags, fd, offset);
  held += start != -1;
  return start;
}

REPLACE(int, munmap, void *at, size_t bytes) {
  held--;
  return REAL(munmap)(at, bytes);
}

/* It fails as a whole, since a sanitizer would not survive a failure within. */
REPLACE(int, pthread_create, void *thread, const void *attributes, void *(*run)(void *), void *argument) {
  fault *plan = current;
  if (RUNS_OUT()) return EAGAIN;
  current = NULL;
  const int error = REAL(pthread_create)(thread, attributes, run, argument);
  current = plan;
  return error;
}

/* It fails as a whole, since jansson 2.14 does not check that its token buffer has grown. */
REPLACE(void *, json_loadb, const char *text, size_t length, size_t flags, void *error) {
  fault *plan = current;
  if (RUNS_OUT()) return NULL;
  current = NULL;
  void *value = REAL(json_loadb)(text, length, flags, error);
  current = plan;
  return value;
}

#define REPLACE_IN_REGIONS(type, name, allocates, arguments, ...)                            \
  type __real_##name(__VA_ARGS__);                                                           \
  type __wrap_##name(__VA_ARGS__);                                                           \
  type __wrap_##name(__VA_ARGS__) {                                                          \
    if (!(allocates) || !strikes(OF_REGIONS, #name, ENOMEM)) return __real_##name arguments; \
    return NNTC_FAIL((type)0, "out of memory");                                              \
  }

REPLACE_IN_REGIONS(void *, nntc_region_allocate, true, (r, count, each), nntc_region *r, size_t count, size_t each)
REPLACE_IN_REGIONS(void *, nntc_region_copy, true, (r, from, bytes), nntc_region *r, const void *from, size_t bytes)
REPLACE_IN_REGIONS(char *, nntc_region_text, true, (r, text, length), nntc_region *r, const char *text, size_t length)
REPLACE_IN_REGIONS(char *, nntc_region_join, true, (r, a, b, c), nntc_region *r, const char *a, const char *b,
                   const char *c)
REPLACE_IN_REGIONS(bool, nntc_region_make_room, count == *capacity, (r, items, count, capacity, each), nntc_region *r,
                   void *items, size_t count, size_t *capacity, size_t each)

/* NOLINTEND(bugprone-macro-parentheses, bugprone-reserved-identifier) */

REPLACE(int, open64, const char *path, int flags, int mode) {
  return FAILS_WITH(EMFILE) || is_interrupted() ? -1 : REAL(open64)(path, flags, mode);
}

REPLACE(ssize_t, pread64, int fd, void *into, size_t bytes, off_t offset) {
  return FAILS_WITH(EIO) || is_interrupted() ? -1 : REAL(pread64)(fd, into, served(bytes), offset);
}

/* For zlib, which completes a short read but not an interrupted one. */
REPLACE(ssize_t, read, int fd, void *into, size_t bytes) {
  return FAILS_WITH(EIO) ? -1 : REAL(read)(fd, into, served(bytes));
}

/* One that fails has written a part first, as on a disk that fills up. */
REPLACE(ssize_t, pwrite64, int fd, const void *from, size_t bytes, off_t offset) {
  if (is_interrupted()) return -1;
  const bool fails = FAILS_WITH(ENOSPC);
  const ssize_t count = REAL(pwrite64)(fd, from, fails ? bytes / 2 : served(bytes), offset);
  return fails ? -1 : count;
}

REPLACE(int, ftruncate64, int fd, off_t bytes) {
  return FAILS_WITH(EIO) || is_interrupted() ? -1 : REAL(ftruncate64)(fd, bytes);
}

/* Nothing is really synced, since no test cuts the power. */
REPLACE(int, fsync, int fd) { return (void)real_fsync, FAILS_WITH(EIO) || is_interrupted() ? -1 : 0; }

/* The descriptor is gone either way. */
REPLACE(int, close, int fd) { return REAL(close)(fd) != 0 || FAILS_WITH(EIO) ? -1 : 0; }

REPLACE(int, rename, const char *from, const char *to) {
  if (FAILS_WITH(ENOSPC) || REAL(rename)(from, to) != 0) return -1;
  if (on_rename) on_rename(to);
  return 0;
}

REPLACE(int, access, const char *path, int mode) { return FAILS_WITH(EIO) ? -1 : REAL(access)(path, mode); }
REPLACE(int, stat64, const char *path, void *info) { return FAILS_WITH(EIO) ? -1 : REAL(stat64)(path, info); }
REPLACE(int, lstat64, const char *path, void *info) { return FAILS_WITH(EIO) ? -1 : REAL(lstat64)(path, info); }
REPLACE(int, fstat64, int fd, void *info) { return FAILS_WITH(EIO) ? -1 : REAL(fstat64)(fd, info); }
REPLACE(int, fchmod, int fd, mode_t mode) { return FAILS_WITH(EIO) ? -1 : REAL(fchmod)(fd, mode); }
REPLACE(int, flock, int fd, int operation) { return FAILS_WITH(ENOLCK) ? -1 : REAL(flock)(fd, operation); }
REPLACE(int, mkstemp64, char *path) { return FAILS_WITH(ENOSPC) ? -1 : REAL(mkstemp64)(path); }
REPLACE(void *, opendir, const char *path) { return FAILS_WITH(EMFILE) ? NULL : REAL(opendir)(path); }
REPLACE(void *, readdir64, void *folder) { return FAILS_WITH(EIO) ? NULL : REAL(readdir64)(folder); }
REPLACE(char *, getcwd, char *path, size_t bytes) { return FAILS_WITH(EIO) ? NULL : REAL(getcwd)(path, bytes); }

/* dlsym may find an ancient version, which differs only where there is no buffer. */
REPLACE(char *, realpath, const char *path, char *whole) {
  return FAILS_WITH(EIO) ? NULL : REAL(realpath)(path, whole);
}

/* For iniparser. */
REPLACE(void *, fopen, const char *path, const char *mode) {
  return FAILS_WITH(EMFILE) ? NULL : REAL(fopen)(path, mode);
}
REPLACE(char *, fgets, char *line, int bytes, void *file) {
  return FAILS_WITH(EIO) ? NULL : REAL(fgets)(line, bytes, file);
}
