#include "test/fuzz/harness.h"

#include <ctype.h>
#include <ftw.h>
#include <jansson.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static char root[PATH_MAX];
static const char *seed_folder;
static nntc_context *context;

/* Waiting for the disk would take most of the time. */
int fsync(int fd) { return 0; }

void fuzz_fail(const char *file, int line, const char *claim) {
  (void)fprintf(stderr, "%s:%d: not so: %s\nThe last error was: %s\n", file, line, claim, nntc_last_error());
  abort();
}

static void check_message(void *user_data, const char *message) {
  json_t *as_utf8 = json_string(message);
  CHECK(*message && as_utf8 && !strpbrk(message, "\n\r\033"));
  json_decref(as_utf8);
}

void fuzz_forget_error(void) { nntc_error_set("%s", ""); }

bool fuzz_check_status(int status) {
  if (status) check_message(NULL, nntc_last_error());
  return !status;
}

const nntc_context *fuzz_context(void) { return context; }

size_t fuzz_choose(fuzz_bytes *input, size_t ways) {
  if (!input->count) return 0;
  input->count--;
  return *input->at++ % ways;
}

fuzz_bytes fuzz_take(fuzz_bytes *input, char separator) {
  unsigned char *end = memchr(input->at, separator, input->count);
  const fuzz_bytes part = {input->at, end ? (size_t)(end - input->at) : input->count};
  if (end) *end = '\0';
  input->at += part.count + !!end;
  input->count -= part.count + !!end;
  return part;
}

void fuzz_confine(fuzz_bytes text) {
  for (size_t i = 0; i < text.count; i++) {
    if (text.at[i] == '/' && !(i && isalnum(text.at[i - 1]) && isalnum(text.at[i + 1]))) text.at[i] = '_';
  }
}

void fuzz_write(const char *path, fuzz_bytes bytes) {
  FILE *file = fopen(path, "wb");
  CHECK(file && fwrite(bytes.at, 1, bytes.count, file) == bytes.count && fclose(file) == 0);
}

void fuzz_write_gzipped(const char *path, fuzz_bytes bytes) {
  gzFile file = gzopen(path, "wb1");
  CHECK(file && gzfwrite(bytes.at, 1, bytes.count, file) == bytes.count && gzclose(file) == Z_OK);
}

fuzz_bytes fuzz_read(const char *path) {
  struct stat info;
  FILE *file = fopen(path, "rb");
  CHECK(file && fstat(fileno(file), &info) == 0);
  const fuzz_bytes bytes = {calloc((size_t)info.st_size + 1, 1), (size_t)info.st_size};
  CHECK(bytes.at && fread(bytes.at, 1, bytes.count, file) == bytes.count && fclose(file) == 0);
  return bytes;
}

bool fuzz_same_files(const char *first, const char *second) {
  const fuzz_bytes a = fuzz_read(first), b = fuzz_read(second);
  const bool same = a.count == b.count && memcmp(a.at, b.at, a.count) == 0;
  free(a.at);
  free(b.at);
  return same;
}

__attribute__((weak)) void fuzz_make_seeds(void) {}

void fuzz_add_seed(const void *choices, size_t choice_count, fuzz_bytes rest) {
  static int seeds;
  char path[PATH_MAX];
  (void)snprintf(path, sizeof path, "%s/made-%d", seed_folder, seeds++);
  FILE *file = fopen(path, "wb");
  CHECK(file && fwrite(choices, 1, choice_count, file) == choice_count);
  CHECK(fwrite(rest.at, 1, rest.count, file) == rest.count && fclose(file) == 0);
}

static int remove_inner(const char *path, const struct stat *info, int kind, struct FTW *place) {
  return place->level ? remove(path) : 0;
}

static void empty(const char *folder) { CHECK(nftw(folder, remove_inner, 8, FTW_DEPTH | FTW_PHYS) == 0); }

static void remove_root(void) {
  empty(root);
  rmdir(root);
}

static int count_open_files(void) {
  struct pollfd files[32];
  for (size_t i = 0; i < NNTC_COUNT(files); i++) files[i] = (struct pollfd){(int)i};
  return (int)NNTC_COUNT(files) - poll(files, NNTC_COUNT(files), 0);
}

static void enter_folder(void) { CHECK(chdir(root) == 0 && chdir("work") == 0); }

int LLVMFuzzerInitialize(int *argc, char ***argv) {
  const char *folder = getenv("TMPDIR");
  (void)snprintf(root, sizeof root, "%s/nntc-fuzz-XXXXXX", folder && *folder == '/' ? folder : "/tmp");
  CHECK(mkdtemp(root) && atexit(remove_root) == 0 && setenv("TMPDIR", root, true) == 0);
  char work[PATH_MAX + 8];
  (void)snprintf(work, sizeof work, "%s/work", root);
  CHECK(mkdir(work, 0700) == 0);
  CHECK(nntc_context_create(NULL, &context) == NNTC_OK);
  CHECK(nntc_context_set_log(context, check_message, NULL) == NNTC_OK);

  seed_folder = getenv("NNTC_FUZZ_SEEDS");
  if (!seed_folder) return 0;
  enter_folder();
  fuzz_make_seeds();
  exit(0);
}

/* libFuzzer's own paths are relative to where it started, so each input ends by going back there. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static char start[PATH_MAX];
  CHECK(*start || getcwd(start, sizeof start));
  const int open_files = count_open_files();
  unsigned char *copy = calloc(size + 1, 1);
  CHECK(copy);
  enter_folder();
  fuzz((fuzz_bytes){memcpy(copy, data, size), size});
  empty(".");
  free(copy);
  CHECK(count_open_files() == open_files && chdir(start) == 0);
  return 0;
}
