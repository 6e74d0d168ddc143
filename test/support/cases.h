/* For tests in C. Each case runs in a process and an empty folder of its own, and ends at its first failure. */
#ifndef NNTC_TEST_SUPPORT_CASES_H
#define NNTC_TEST_SUPPORT_CASES_H

#include <nntc/nntc.h>

typedef struct {
  const char *name;
  void (*run)(void);
} test_case;

#define CASE(function) \
  { #function, function }

typedef struct {
  const char *name;
  const test_case *const *tables;      /* They end with a null, and each with a zeroed row. */
  void (*surround)(void (*run)(void)); /* If it is not null, it calls the case. */
  bool prefers_memory;                 /* For its folders, where it writes so many files that a disk is slow. */
} test_suite;

/* The whole of a main function. An argument picks the cases that have it in their names. */
int run_suite(const test_suite *suite, int argc, char **argv);

_Noreturn void fail(const char *what, const char *file, int line);
bool failed_with(nntc_status status, nntc_status expected, const char *part_of_message);

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition, __FILE__, __LINE__))
#define OK(call) CHECK((call) == NNTC_OK)
#define FAILS(call, status, part_of_message) CHECK(failed_with((call), (status), (part_of_message)))

/* A log function. A failure shows what it was given. */
void record_warning(void *user_data, const char *message);

/* Whether it has been given that on this thread, since this was last asked. */
bool was_logged(const char *part);

/* Changes are words such as "head.unit=4". */
nntc_status change_keys(nntc_model *model, const char *changes);

typedef struct {
  size_t size;
  char bytes[1 << 16];
} file_bytes;

void read_file(const char *path, file_bytes *read);
void write_file(const char *path, const void *bytes, size_t size);
bool same_files(const char *a, const char *b);
int files_in(const char *path);

#endif
