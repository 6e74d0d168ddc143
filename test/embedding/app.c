/* Files and samples as apps have them, training in slices, and changing a compiled model. */
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "harness.h"

static samples training;
static file_bytes saved;

static void reads_buffers_and_stretches_of_descriptors(void) {
  nntc_model *source = compiled("Model.seed=5");
  const char *path = "w.safetensors";
  OK(nntc_model_save_weights(source, path, "qint8", 0));
  OK(nntc_model_load_weights(source, &path, 1, 0));
  const weights expected = weights_of(source);
  read_file(path, &saved);

  const int64_t ini = (int64_t)strlen(model_ini), size = (int64_t)saved.size;
  const int fd = open("app.apk", O_RDWR | O_CREAT, 0600);
  CHECK(write(fd, "zip", 3) == 3 && write(fd, model_ini, ini) == ini && write(fd, saved.bytes, size) == size);
  CHECK(write(fd, "end", 3) == 3);
  memmove(saved.bytes + 1, saved.bytes, saved.size);
  const nntc_file text = nntc_file_in_descriptor(fd, 3, ini);
  const nntc_file good[] = {nntc_file_at(path), nntc_file_in_buffer(saved.bytes + 1, saved.size),
                            nntc_file_in_descriptor(fd, 3 + ini, size)};
  for (size_t i = 0; i < 3; i++) {
    nntc_model *model;
    OK(nntc_model_create(NULL, &model));
    OK(nntc_model_read_ini_from(model, &text));
    OK(nntc_model_compile(model, NNTC_INFERENCE));
    OK(nntc_model_load_weights_from(model, &good[i], 1, 0));
    CHECK(has_weights(model, &expected) && lseek(fd, 0, SEEK_CUR) == 6 + ini + size);
    nntc_model_destroy(model);
  }

  const struct {
    nntc_file file;
    nntc_status status;
    const char *message;
  } bad[] = {{nntc_file_in_buffer(saved.bytes + 1, saved.size - 1), NNTC_BAD_DATA, "(buffer): the file is cut short"},
             {nntc_file_in_buffer(NULL, 9), NNTC_BAD_CALL, "null"},
             {nntc_file_at(NULL), NNTC_BAD_CALL, "null"},
             {nntc_file_in_descriptor(fd, 3 + ini, -1), NNTC_BAD_DATA, "3 stray bytes"},
             {nntc_file_in_descriptor(fd, 3 + ini, size + 4), NNTC_BAD_DATA, "pass the end"},
             {nntc_file_in_descriptor(fd, -1, size), NNTC_BAD_CALL, "negative"},
             {nntc_file_in_descriptor(-1, 0, size), NNTC_IO_ERROR, "(descriptor): cannot read"}};
  for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
    FAILS(nntc_model_load_weights_from(source, &bad[i].file, 1, 0), bad[i].status, bad[i].message);
  }
  nntc_model_destroy(source);
  OK(nntc_model_create(NULL, &source));
  const nntc_file faulty = nntc_file_in_buffer("[Model]\nnonsense\nunread", 17);
  FAILS(nntc_model_read_ini_from(source, &faulty), NNTC_BAD_MODEL, "(buffer):2: ");
  nntc_model_destroy(source);
  close(fd);
}

static bool copy_sample(void *user_data, int64_t index, float *const *inputs, float *const *labels) {
  const samples *from = user_data;
  if (index >= from->count) return false;
  memcpy(inputs[0], from->x[index], sizeof from->x[0]);
  for (int c = 0; c < CLASSES; c++) {
    if (from->y[index][c] > 0) labels[0][c] = 1;
  }
  return true;
}

static void arrays_functions_and_batches_train_alike(void) {
  static const char in_order[] = "train_set.type=application train_set.shuffle=false";
  make_samples(&training, 21, 1);
  nntc_model *batches = compiled(""), *arrays = fed(in_order, &training), *function = compiled(in_order);
  for (int step = 0; step < 4 * 3; step++) {
    const int first = step % 3 * 8;
    OK(nntc_model_train_batch(batches, first < 16 ? 8 : 5, (const float *[]){training.x[first]},
                              (const float *[]){training.y[first]}, NULL));
  }
  const weights by_batches = weights_of(batches);
  FAILS(nntc_model_train(function, NULL, NULL), NNTC_BAD_CALL, "no samples have been given");
  OK(nntc_model_set_sample_function(function, NNTC_TRAIN_SET, 22, copy_sample, &training));
  FAILS(nntc_model_evaluate(function, NNTC_TRAIN_SET, &(const nntc_metrics *){0}), NNTC_BAD_DATA, "no sample 21");
  OK(nntc_model_set_sample_function(function, NNTC_TRAIN_SET, 21, copy_sample, &training));
  OK(nntc_model_train(arrays, NULL, NULL));
  OK(nntc_model_train(function, NULL, NULL));
  const weights expected = weights_of(arrays);
  CHECK(has_weights(function, &expected));

  /* Only the running statistics differ, which cannot be recomputed from the caller's batches. */
  static const char *const statistics[] = {"bn.running_mean", "bn.running_var"};
  for (int i = 0; i < 2; i++) {
    float values[6];
    OK(nntc_model_get_weight(batches, statistics[i], values, 6));
    OK(nntc_model_set_weight(arrays, statistics[i], values, 6));
  }
  CHECK(has_weights(arrays, &by_batches));

  training.x[20][1] = NAN;
  give(batches, NNTC_TEST_SET, &training);
  CHECK(nntc_model_has_data(batches, NNTC_TEST_SET));
  FAILS(nntc_model_evaluate(batches, NNTC_TEST_SET, &(const nntc_metrics *){0}), NNTC_BAD_DATA, "sample 20: element 1");
  OK(nntc_model_set_samples(batches, NNTC_TEST_SET, 0, NULL, NULL));
  CHECK(!nntc_model_has_data(batches, NNTC_TEST_SET));
  nntc_model_destroy(batches);
  nntc_model_destroy(arrays);
  nntc_model_destroy(function);
}

static void pauses_and_predictions_change_no_result(void) {
  static const char *const variants[] = {"", "Model.keep_best=true Model.pull_to_base=2"};
  make_samples(&training, 45, 2);
  for (int v = 0; v < 2; v++) {
    nntc_model *whole = fed(variants[v], &training), *sliced = fed(variants[v], &training);
    float odds[3][CLASSES];
    OK(nntc_model_train(whole, NULL, NULL));
    for (int64_t steps = 0, slice = 1; !nntc_model_run_info(sliced)->is_finished; slice = (slice + 1) % 4) {
      OK(nntc_model_train_steps(sliced, slice, NULL, NULL));
      OK(nntc_model_predict(sliced, 3, (const float *[]){training.x[0]}, (float *[]){odds[0]}));
      steps += slice;
      CHECK(nntc_model_run_info(sliced)->steps == steps || nntc_model_run_info(sliced)->is_finished);
    }
    const weights expected = weights_of(whole);
    CHECK(has_weights(sliced, &expected) && nntc_model_run_info(sliced)->epochs == 4);
    nntc_model_destroy(whole);
    nntc_model_destroy(sliced);
  }
}

static void only_a_call_that_trains_nothing_says_so(void) {
  make_samples(&training, 8, 2);
  nntc_model *model = fed("", &training);
  OK(nntc_model_train(model, NULL, NULL));
  OK(nntc_model_train(model, NULL, NULL));
  CHECK(!was_logged("all epochs are done"));
  give(model, NNTC_TRAIN_SET, &training);
  OK(nntc_model_train_steps(model, 1, NULL, NULL));
  CHECK(was_logged("all epochs are done"));
  nntc_model_destroy(model);
}

static void weights_by_name_are_those_of_files(void) {
  nntc_model *model = compiled("body.trainable=false body.weight_dtype=qint8");
  float values[96], back[96];
  for (int i = 0; i < 96; i++) values[i] = (float)(i - 40) / 8;
  OK(nntc_model_set_weight(model, "CONV.weight", values, 24));
  OK(nntc_model_save_weights(model, "w.safetensors", NULL, 0));
  read_file("w.safetensors", &saved);
  bool is_in_file = false;
  for (size_t at = 0; at + 96 <= saved.size; at++) is_in_file |= memcmp(saved.bytes + at, (char *)values, 96) == 0;
  CHECK(is_in_file);

  OK(nntc_model_set_weight(model, "body.weight", values, 96));
  OK(nntc_model_get_weight(model, "body.weight", back, 96));
  for (int i = 0; i < 96; i++) CHECK(fabsf(back[i] - values[i]) <= 7.0F / 254);
  const weights before = weights_of(model);
  FAILS(nntc_model_set_weight(model, "bn.running_var", values, 6), NNTC_BAD_DATA, "negative");
  values[95] = INFINITY;
  FAILS(nntc_model_set_weight(model, "body.weight", values, 96), NNTC_BAD_DATA, "95");
  FAILS(nntc_model_set_weight(model, "head.bias", values, 4), NNTC_BAD_CALL, "3 elements, not 4");
  FAILS(nntc_model_get_weight(model, "head.bais", back, 3), NNTC_BAD_CALL, "did you mean 'head.bias'");
  CHECK(has_weights(model, &before));
  nntc_model_destroy(model);
}

static void freezing_keeps_the_run(void) {
  const char *const layers[] = {"conv", "bn"};
  enum { THEIR_VALUES = 24 + 6 + 4 * 6 };
  make_samples(&training, 40, 3);
  nntc_model *model = fed("", &training), *twin = fed("", &training);
  OK(nntc_model_train_steps(model, 7, NULL, NULL));
  FAILS(nntc_model_set_trainable(model, (const char *[]){"conv", "bm"}, 2, false), NNTC_BAD_CALL, "layer 'bm'");
  OK(nntc_model_set_trainable(model, layers, 2, true));
  OK(nntc_model_train_steps(model, 2, NULL, NULL));
  OK(nntc_model_train_steps(twin, 9, NULL, NULL));
  const weights before = weights_of(twin);
  CHECK(has_weights(model, &before));

  OK(nntc_model_set_trainable(model, layers, 2, false));
  CHECK(nntc_model_weight(model, 0)->is_frozen && has_weights(model, &before));
  OK(nntc_model_train_steps(model, 3, NULL, NULL));
  const weights frozen = weights_of(model);
  for (int i = 0; i < THEIR_VALUES + 96; i++) CHECK((frozen.values[i] == before.values[i]) == (i < THEIR_VALUES));
  OK(nntc_model_set_trainable(model, layers, 2, true));
  OK(nntc_model_train_steps(model, 1, NULL, NULL));
  CHECK(weights_of(model).values[0] != before.values[0] && nntc_model_run_info(model)->steps == 13);
  nntc_model_destroy(model);
  nntc_model_destroy(twin);
}

/* Adam's first step moves a weight by the learning rate, whatever its gradient. */
static void an_unfrozen_layer_takes_its_own_first_step(void) {
  const char *const keys = "Optimizer.type=adam Optimizer.learning_rate=0.01 Optimizer.epsilon=1e-12 Model.epochs=99";
  const char *const head[] = {"head"};
  float before[CLASSES], after[CLASSES];
  make_samples(&training, 40, 3);
  nntc_model *model = fed(keys, &training), *resumed = fed(keys, &training);
  OK(nntc_model_set_trainable(model, head, 1, false));
  OK(nntc_model_train_steps(model, 60, NULL, NULL));
  OK(nntc_model_set_trainable(model, head, 1, true));
  OK(nntc_model_set_trainable(model, (const char *[]){"conv"}, 1, true));
  OK(nntc_model_get_weight(model, "head.bias", before, CLASSES));
  OK(nntc_model_train_steps(model, 1, NULL, NULL));
  OK(nntc_model_get_weight(model, "head.bias", after, CLASSES));
  for (int i = 0; i < CLASSES; i++) CHECK(fabsf(fabsf(after[i] - before[i]) - 0.01f) < 1e-6f);

  OK(nntc_model_save_checkpoint(model, "run"));
  OK(nntc_model_resume(resumed, "run"));
  OK(nntc_model_train_steps(model, 2, NULL, NULL));
  OK(nntc_model_train_steps(resumed, 2, NULL, NULL));
  const weights unbroken = weights_of(model);
  CHECK(has_weights(resumed, &unbroken));
  nntc_model_destroy(model);
  nntc_model_destroy(resumed);
}

/* The old and the new state do not fit side by side, in the budget or in the block. Bytes depend on the kernels. */
static void unfreezing_keeps_to_the_budget_and_the_block(void) {
  static _Alignas(64) char block[90000];
  enum { COUNT = 512 * 6 };
  static float before[COUNT], after[COUNT];
  const char *const body[] = {"body"};
  make_samples(&training, 16, 3);
  for (int lends = 0; lends < 2; lends++) {
    nntc_model *model =
        fed("body.unit=512 Model.batch_size=1 bn.trainable=false body.trainable=false Model.memory_budget=90000 "
            "Model.isa=portable",
            &training);
    if (lends) OK(nntc_model_use_memory(model, block, 90000));
    OK(nntc_model_train_steps(model, 1, NULL, NULL));
    OK(nntc_model_get_weight(model, "body.weight", before, COUNT));
    FAILS(nntc_model_add_classes(model, "head", 100), NNTC_NO_MEMORY, "too few");
    OK(nntc_model_set_trainable(model, body, 1, true));
    OK(nntc_model_get_weight(model, "body.weight", after, COUNT));
    CHECK(memcmp((char *)before, (char *)after, sizeof before) == 0);
    OK(nntc_model_train_steps(model, 1, NULL, NULL));
    OK(nntc_model_get_weight(model, "body.weight", after, COUNT));
    bool is_in_block = false;
    for (size_t at = 0; at < sizeof block - sizeof after; at += 4) {
      is_in_block |= !memcmp(block + at, (char *)after, sizeof after);
    }
    CHECK(is_in_block == lends && after[0] != before[0]);
    nntc_model_destroy(model);
  }
}

static void a_new_class_leaves_the_old_answers(void) {
  static float before[100][CLASSES], after[100][CLASSES + 2];
  make_samples(&training, 100, 4);
  nntc_model *model = fed("", &training);
  const float *inputs[] = {training.x[0]};
  OK(nntc_model_train(model, NULL, NULL));
  OK(nntc_model_predict(model, 100, inputs, (float *[]){before[0]}));
  FAILS(nntc_model_add_classes(model, "body", 1), NNTC_BAD_CALL, "'head.weight' would go from the shape 3:16 to 3:17");
  FAILS(nntc_model_add_classes(model, "bn", 1), NNTC_BAD_CALL, "fully_connected");
  OK(nntc_model_add_classes(model, "head", 2));
  CHECK(!nntc_model_has_data(model, NNTC_TRAIN_SET) && nntc_model_run_info(model)->steps == 0);
  OK(nntc_model_predict(model, 100, inputs, (float *[]){after[0]}));
  for (int i = 0; i < 100; i++) {
    const float *odds = after[i], old_share = odds[0] + odds[1] + odds[2];
    for (int c = 0; c < CLASSES; c++) CHECK(fabsf(odds[c] / old_share - before[i][c]) < 1e-5);
    CHECK(odds[3] < fmaxf(odds[0], fmaxf(odds[1], odds[2])));
  }

  memset(after, 0, sizeof after);
  for (int i = 0; i < 100; i++) {
    if (training.x[i][3] <= 0.5) memcpy(after[i], training.y[i], sizeof training.y[i]);
    after[i][3] = training.x[i][3] > 0.5;
  }
  OK(nntc_model_set_samples(model, NNTC_TRAIN_SET, 100, inputs, (const float *[]){after[0]}));
  OK(nntc_model_set(model, "Model", "epochs", "20"));
  OK(nntc_model_train(model, NULL, NULL));
  CHECK(scores(model, NNTC_TRAIN_SET).accuracy > 0.8);
  nntc_model_destroy(model);
}

const test_case app_cases[] = {
    CASE(reads_buffers_and_stretches_of_descriptors), CASE(arrays_functions_and_batches_train_alike),
    CASE(pauses_and_predictions_change_no_result),    CASE(only_a_call_that_trains_nothing_says_so),
    CASE(weights_by_name_are_those_of_files),         CASE(freezing_keeps_the_run),
    CASE(an_unfrozen_layer_takes_its_own_first_step), CASE(unfreezing_keeps_to_the_budget_and_the_block),
    CASE(a_new_class_leaves_the_old_answers),         {0}};
