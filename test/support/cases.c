#include "cases.h"

#include <dirent.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static _Thread_local char warnings[4096];

void fail(const char *what, const char *file, int line) {
  fprintf(stderr, "%s:%d: %s\nthe last error: %s\nnotices:\n%s", file, line, what, nntc_last_error(), warnings);
  _exit(1);
}

bool failed_with(nntc_status status, nntc_status expected, const char *part_of_message) {
  return status == expected && strstr(nntc_last_error(), part_of_message);
}

void record_warning(void *user_data, const char *message) {
  const size_t used = strlen(warnings) < sizeof warnings / 2 ? strlen(warnings) : 0;
  snprintf(warnings + used, sizeof warnings - used, "%s\n", message);
}

bool was_logged(const char *part) {
  const bool found = strstr(warnings, part);
  warnings[0] = '\0';
  return found;
}

nntc_status change_keys(nntc_model *model, const char *changes) {
  char section[32], key[32], value[64];
  nntc_status status = NNTC_OK;
  for (int used; !status && sscanf(changes, " %31[^.].%31[^=]=%63s%n", section, key, value, &used) == 3;
       changes += used) {
    status = nntc_model_set(model, section, key, value);
  }
  return status;
}

void read_file(const char *path, file_bytes *read) {
  FILE *file = fopen(path, "rb");
  CHECK(file);
  read->size = fread(read->bytes, 1, sizeof read->bytes - 1, file);
  read->bytes[read->size] = '\0';
  CHECK(feof(file) && fclose(file) == 0);
}

void write_file(const char *path, const void *bytes, size_t size) {
  FILE *file = fopen(path, "wb");
  CHECK(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

bool same_files(const char *a, const char *b) {
  static file_bytes first, second;
  read_file(a, &first);
  read_file(b, &second);
  return first.size == second.size && memcmp(first.bytes, second.bytes, first.size) == 0;
}

int files_in(const char *path) {
  DIR *folder = opendir(path);
  int count = -2;
  CHECK(folder);
  while (readdir(folder)) count++;
  closedir(folder);
  return count;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) { return remove(path); }

static bool passes(const test_suite *suite, const test_case *test) {
  char in_memory[] = "/dev/shm/nntc-case-XXXXXX", on_disk[] = "/tmp/nntc-case-XXXXXX";
  const char *folder = suite->prefers_memory && mkdtemp(in_memory) ? in_memory : mkdtemp(on_disk);
  int status;
  CHECK(folder);
  const pid_t child = fork();
  if (!child) {
    CHECK(chdir(folder) == 0);
    suite->surround ? suite->surround(test->run) : test->run();
    exit(0);
  }
  CHECK(waitpid(child, &status, 0) == child && nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
  printf("%s %s.%s (0 ms)\n", status ? "[  FAILED  ]" : "[       OK ]", suite->name, test->name);
  fflush(stdout);
  return !status;
}

int run_suite(const test_suite *suite, int argc, char **argv) {
  int failures = 0;
  for (const test_case *const *table = suite->tables; *table; table++) {
    for (const test_case *test = *table; test->name; test++) {
      if (argc < 2 || strstr(test->name, argv[1])) failures += !passes(suite, test);
    }
  }
  return failures > 0;
}
