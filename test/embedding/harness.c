#include "harness.h"

#include <stdlib.h>
#include <string.h>

const char model_ini[] =
    "[Model]\nloss = cross\nbatch_size = 8\nepochs = 4\nthreads = 1\n"
    "[Optimizer]\ntype = adam\nlearning_rate = 0.02\n"
    "[conv]\ntype = conv2d\ninput_shape = 2:1:2\nfilters = 6\nkernel_size = 1,2\n"
    "[bn]\ntype = batch_normalization\nmomentum = 0.9\nflatten = true\n"
    "[body]\ntype = fully_connected\nunit = 16\nactivation = tanh\n"
    "[drop]\ntype = dropout\ndropout_rate = 0.1\n"
    "[head]\ntype = fully_connected\nunit = 3\nactivation = softmax\n";

static nntc_context *context;
static _Thread_local size_t held;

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
void adopt_held_bytes(size_t bytes) { held += bytes; }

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
  OK(nntc_model_create(context, &model));
  OK(nntc_model_read_ini_from(model, &ini));
  OK(change_keys(model, changes));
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

static void with_counted_memory(void (*run)(void)) {
  OK(nntc_context_create(&(nntc_allocator){sizeof(nntc_allocator), allocate, release}, &context));
  OK(nntc_context_set_log(context, record_warning, NULL));
  run();
  nntc_context_destroy(context);
  CHECK(held == 0);
}

int main(int argc, char **argv) {
  const test_case *const tables[] = {app_cases, checkpoint_cases, host_process_cases, personalizing_cases, NULL};
  return run_suite(&(test_suite){"Embedding", tables, with_counted_memory}, argc, argv);
}
