#include "harness.h"

#include <dirent.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

const char model_ini[] =
    "[Model]\nloss = cross\nbatch_size = 8\nepochs = 4\nthreads = 1\n"
    "[Optimizer]\ntype = adam\nlearning_rate = 0.02\n"
    "[conv]\ntype = conv2d\ninput_shape = 2:1:2\nfilters = 6\nkernel_size = 1,2\n"
    "[bn]\ntype = batch_normalization\nmomentum = 0.9\nflatten = true\n"
    "[body]\ntype = fully_connected\nunit = 16\nactivation = tanh\n"
    "[drop]\ntype = dropout\ndropout_rate = 0.1\n"
    "[head]\ntype = fully_connected\nunit = 3\nactivation = softmax\n";

static nntc_context *context;
static _Thread_local char notices[4096];
static _Thread_local size_t held;

void fail(const char *what, const char *file, int line) {
  fprintf(stderr, "%s:%d: %s\nthe last error: %s\nnotices:\n%s", file, line, what, nntc_last_error(), notices);
  _exit(1);
}

bool failed_with(nntc_status status, nntc_status expected, const char *part_of_message) {
  return status == expected && strstr(nntc_last_error(), part_of_message);
}

static void keep_notice(void *user_data, const char *message) {
  const size_t used = strlen(notices) < sizeof notices / 2 ? strlen(notices) : 0;
  snprintf(notices + used, sizeof notices - used, "%s\n", message);
}

bool was_logged(const char *part) {
  const bool found = strstr(notices, part);
  notices[0] = '\0';
  return found;
}

enum { PREFIX = 64 };

static void *allocate(void *user_data, size_t bytes, size_t alignment) {
  void *block;
  if (posix_memalign(&block, PREFIX, PREFIX + bytes)) return NULL;
  *(size_t *)block = bytes;
  held += bytes;
  return (char *)block + PREFIX;
}

static void release(void *user_data, void *block) {
  size_t *start = (size_t *)((char *)block - PREFIX);
  held -= *start;
  free(start);
}

size_t held_bytes(void) { return held; }

uint32_t next_random(uint32_t *state) { return (*state = *state * 1664525 + 1013904223) >> 8; }

void make_samples(samples *made, int64_t count, uint32_t seed) {
  *made = (samples){count};
  for (int64_t i = 0; i < count; i++) {
    int largest = 0;
    for (int d = 0; d < WIDTH; d++) {
      made->x[i][d] = (float)next_random(&seed) / 0x1p23F - 1;
      if (d < CLASSES && made->x[i][d] > made->x[i][largest]) largest = d;
    }
    made->y[i][largest] = 1;
  }
}

void shift_classes(samples *made) {
  for (int64_t i = 0; i < made->count; i++) {
    const float shifted[CLASSES] = {made->y[i][2], made->y[i][0], made->y[i][1]};
    memcpy(made->y[i], shifted, sizeof shifted);
  }
}

void give(nntc_model *model, nntc_split split, const samples *given) {
  OK(nntc_model_set_samples(model, split, given->count, (const float *[]){given->x[0]},
                            (const float *[]){given->y[0]}));
}

nntc_model *described(const char *changes) {
  const nntc_file ini = nntc_file_in_buffer(model_ini, strlen(model_ini));
  nntc_model *model;
  char section[32], key[32], value[64];
  OK(nntc_model_create(context, &model));
  OK(nntc_model_read_ini_from(model, &ini));
  for (int used; sscanf(changes, " %31[^.].%31[^=]=%63s%n", section, key, value, &used) == 3; changes += used) {
    OK(nntc_model_set(model, section, key, value));
  }
  return model;
}

nntc_model *compiled(const char *changes) {
  nntc_model *model = described(changes);
  OK(nntc_model_compile(model, NNTC_TRAINING));
  return model;
}

nntc_model *fed(const char *changes, const samples *training) {
  nntc_model *model = compiled(changes);
  give(model, NNTC_TRAIN_SET, training);
  return model;
}

weights weights_of(nntc_model *model) {
  weights all = {0};
  const nntc_weight_info *weight;
  for (size_t i = 0, used = 0; (weight = nntc_model_weight(model, i)); i++) {
    const int64_t count = weight->elements;
    CHECK(used + count <= MOST_WEIGHTS);
    OK(nntc_model_get_weight(model, weight->name, all.values + used, count));
    used += count;
  }
  return all;
}

bool has_weights(nntc_model *model, const weights *expected) {
  const weights actual = weights_of(model);
  return memcmp((const char *)&actual, (const char *)expected, sizeof actual) == 0;
}

nntc_metrics scores(nntc_model *model, nntc_split split) {
  const nntc_metrics *metrics;
  OK(nntc_model_evaluate(model, split, &metrics));
  return *metrics;
}

void read_file(const char *path, file_bytes *read) {
  FILE *file = fopen(path, "rb");
  CHECK(file);
  read->size = fread(read->bytes, 1, sizeof read->bytes - 1, file);
  read->bytes[read->size] = '\0';
  CHECK(feof(file) && fclose(file) == 0);
}

bool same_files(const char *a, const char *b) {
  static file_bytes first, second;
  read_file(a, &first);
  read_file(b, &second);
  return first.size == second.size && memcmp(first.bytes, second.bytes, first.size) == 0;
}

int files_here(void) {
  DIR *folder = opendir(".");
  int count = -2;
  CHECK(folder);
  while (readdir(folder)) count++;
  closedir(folder);
  return count;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) { return remove(path); }

static bool passes(const test_case *test) {
  char folder[] = "/tmp/nntc-embedding-XXXXXX";
  int status;
  CHECK(mkdtemp(folder));
  const pid_t child = fork();
  if (!child) {
    CHECK(chdir(folder) == 0);
    OK(nntc_context_create(&(nntc_allocator){sizeof(nntc_allocator), allocate, release}, &context));
    OK(nntc_context_set_log(context, keep_notice, NULL));
    test->run();
    nntc_context_destroy(context);
    CHECK(held == 0);
    exit(0);
  }
  CHECK(waitpid(child, &status, 0) == child && nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
  printf("%s Embedding.%s (0 ms)\n", status ? "[  FAILED  ]" : "[       OK ]", test->name);
  fflush(stdout);
  return !status;
}

/* An argument picks the cases that have it in their names. */
int main(int argc, char **argv) {
  const test_case *const tables[] = {app_cases, checkpoint_cases, guest_cases, personalizing_cases};
  int failures = 0;
  for (size_t i = 0; i < sizeof tables / sizeof tables[0]; i++) {
    for (const test_case *test = tables[i]; test->name; test++) {
      if (argc < 2 || strstr(test->name, argv[1])) failures += !passes(test);
    }
  }
  return failures > 0;
}
