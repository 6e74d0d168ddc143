/* A model never ends up worse than it was. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"

static samples training, unseen;
static const char *const base[] = {"base"};

static weights save_base(const char *keys, const char *path) {
  make_samples(&training, 200, 1);
  nntc_model *model = fed(keys, &training);
  OK(nntc_model_train(model, NULL, NULL));
  OK(nntc_model_save_weights(model, path, NULL, 0));
  const weights learned = weights_of(model);
  nntc_model_destroy(model);
  return learned;
}

static nntc_model *on_base(const char *keys) {
  nntc_model *model = fed(keys, &training);
  OK(nntc_model_load_weights(model, base, 1, 0));
  return model;
}

static void harmful_training_is_rolled_back(void) {
  const weights good = save_base("Model.epochs=10", "base");
  make_samples(&unseen, 200, 2);
  make_samples(&training, 23, 3);
  shift_classes(&training);
  nntc_model *model = on_base("Model.keep_best=true Model.patience=3 Model.epochs=50 Model.save_path=w");
  give(model, NNTC_VALID_SET, &unseen);
  OK(nntc_model_train_steps(model, 2, NULL, NULL));
  CHECK(has_weights(model, &good));
  OK(nntc_model_train_steps(model, 1000, NULL, NULL));
  const nntc_run_info run = *nntc_model_run_info(model);
  CHECK(run.is_finished && run.epochs == 3 && run.best_epoch == 0 && run.validation.loss > run.before.loss);
  CHECK(has_weights(model, &good) && run.before.loss == scores(model, NNTC_VALID_SET).loss);
  OK(nntc_model_load_weights(model, (const char *[]){"w"}, 1, 0));
  CHECK(has_weights(model, &good));
  nntc_model_destroy(model);

  model = on_base("Model.keep_best=true Optimizer.type=sgd Optimizer.learning_rate=1e38");
  CHECK(nntc_model_train(model, NULL, NULL) == NNTC_NOT_FINITE && has_weights(model, &good));
  nntc_model_destroy(model);
}

typedef struct {
  nntc_model *model;
  nntc_metrics start, best;
  weights best_weights;
} watcher;

static bool hooks(void *self, const nntc_progress *progress) {
  watcher *w = self;
  const nntc_metrics *now = progress->validation;
  if (!now || now->loss >= w->best.loss || now->accuracy < w->start.accuracy) return true;
  w->best = *now;
  w->best_weights = weights_of(w->model);
  return true;
}

/* Returns the bytes that the model holds afterwards. */
static size_t watch_a_run(bool keeps_best, size_t budget) {
  char keys[128];
  snprintf(keys, sizeof keys, "Model.keep_best=%s Model.epochs=80 Optimizer.learning_rate=0.1 Model.memory_budget=%zu",
           keeps_best ? "true" : "false", budget);
  watcher w = {fed(keys, &training)};
  give(w.model, NNTC_VALID_SET, &unseen);
  w.start = w.best = scores(w.model, NNTC_VALID_SET);
  OK(nntc_model_train(w.model, hooks, &w));
  const nntc_run_info run = *nntc_model_run_info(w.model);
  const size_t held = held_bytes();
  CHECK(has_weights(w.model, &w.best_weights) == keeps_best);
  CHECK(!keeps_best || (run.best_epoch > 0 && run.best.loss == w.best.loss && run.before.loss == w.start.loss));
  nntc_model_destroy(w.model);
  return held;
}

/* Each copy that the budget has no room for goes to a file. */
static void the_best_epoch_is_kept_inside_the_budget(void) {
  make_samples(&unseen, 200, 2);
  make_samples(&training, 23, 4);
  nntc_model *model = compiled("");
  const size_t pool = nntc_model_plan(model)->pool_bytes, copy = sizeof(float) * (24 + 6 + 24 + 112 + 51);
  nntc_model_destroy(model);
  size_t extra[3];
  for (size_t room = 0; room < 3; room++) {
    extra[room] = watch_a_run(true, pool + room * copy) - watch_a_run(false, pool + room * copy);
  }
  /* A file leaves in memory only its handle, with the name of its folder. */
  const size_t handle = extra[0] / 2;
  const char *folder = getenv("TMPDIR");
  CHECK(handle <= 64 + (folder ? strlen(folder) : 0));
  for (size_t room = 0; room < 3; room++) CHECK(extra[room] == room * copy + (2 - room) * handle);
}

static int reads[MOST_SAMPLES];

static bool count_read(void *user_data, int64_t index, float *const *inputs, float *const *labels) {
  memcpy(inputs[0], training.x[index], sizeof training.x[0]);
  memcpy(labels[0], training.y[index], sizeof training.y[0]);
  return ++reads[index];
}

/* A held-out sample is read before the first epoch and after each; the others once in each. */
static void without_validation_a_fifth_is_held_out(void) {
  make_samples(&training, MOST_SAMPLES, 5);
  for (int64_t count = 1; count < 60; count += count < 8 ? 1 : 5) {
    nntc_model *model = compiled("Model.patience=100 bn.trainable=false");
    const int64_t held = count == 1 ? 0 : count < 8 ? 1 : (count + 2) / 5;
    int64_t validation_samples = 0;
    memset(reads, 0, sizeof reads);
    OK(nntc_model_set_sample_function(model, NNTC_TRAIN_SET, count, count_read, NULL));
    OK(nntc_model_train(model, NULL, NULL));
    for (int64_t i = 0; i < count; i++) validation_samples += reads[i] == 5;
    for (int64_t i = 0; i < count; i++) CHECK(count == 1 ? reads[i] == 9 : reads[i] == 4 || reads[i] == 5);
    CHECK(validation_samples == held && nntc_model_run_info(model)->validation.samples == held);
    CHECK(was_logged(held ? "held out" : "cannot show overfitting"));
    nntc_model_destroy(model);
  }
}

static void the_pull_takes_weights_part_of_the_way_back(void) {
  make_samples(&training, 8, 6);
  nntc_model *pulled = fed("Optimizer.type=sgd Model.pull_to_base=10 bn.trainable=false", &training);
  nntc_model *by_hand = fed("Optimizer.type=sgd bn.trainable=false", &training);
  const weights start = weights_of(pulled);
  for (int step = 0; step < 3; step++) {
    OK(nntc_model_train_steps(pulled, 1, NULL, NULL));
    OK(nntc_model_train_steps(by_hand, 1, NULL, NULL));
    weights expected = weights_of(by_hand);
    const weights actual = weights_of(pulled);
    for (int i = 0; i < MOST_WEIGHTS; i++) {
      expected.values[i] = 0.8F * expected.values[i] + 0.2F * start.values[i];
      CHECK(fabsf(actual.values[i] - expected.values[i]) < 1e-6);
    }
    const nntc_weight_info *weight;
    for (size_t i = 0, at = 0; (weight = nntc_model_weight(pulled, i)); i++, at += weight->elements) {
      OK(nntc_model_set_weight(by_hand, weight->name, expected.values + at, weight->elements));
    }
  }
  nntc_model_destroy(pulled);
  nntc_model_destroy(by_hand);
}

static void what_was_trained_fits_only_its_base(void) {
  static const char *const variants[] = {"conv.trainable=false body.trainable=false",
                                         "conv.trainable=false body.trainable=false Model.frozen_dtype=qint8"};
  save_base("Model.seed=2", "other");
  save_base("", "base");
  for (int trained_as = 0; trained_as < 2; trained_as++) {
    nntc_model *model = on_base(variants[trained_as]);
    OK(nntc_model_convert_weights(model, base, 1, "base4", "qint4", 0));
    OK(nntc_model_convert_weights(model, (const char *[]){"other"}, 1, "other4", "qint4", 0));
    OK(nntc_model_train_steps(model, 3, NULL, NULL));
    OK(nntc_model_save_checkpoint(model, "c"));
    nntc_model_destroy(model);
    model = compiled(variants[trained_as]);
    OK(nntc_model_resume(model, "c"));
    OK(nntc_model_save_weights(model, "mine", NULL, NNTC_SAVE_TRAINED_ONLY));
    nntc_model_destroy(model);

    for (int run_as = 0; run_as < 2; run_as++) {
      model = compiled(variants[run_as]);
      OK(nntc_model_load_weights(model, (const char *[]){"base", "mine"}, 2, 0));
      CHECK(!was_logged("cannot be checked"));
      OK(nntc_model_load_weights(model, (const char *[]){"base4", "mine"}, 2, 0));
      CHECK(!was_logged("cannot be checked"));
      const weights before = weights_of(model);
      FAILS(nntc_model_load_weights(model, (const char *[]){"other", "mine"}, 2, 0), NNTC_BAD_DATA,
            "mine: it was trained on another base: 'conv.weight' in other");
      FAILS(nntc_model_load_weights(model, (const char *[]){"other4", "mine"}, 2, 0), NNTC_BAD_DATA, "another base");
      CHECK(has_weights(model, &before));
      OK(nntc_model_load_weights(model, (const char *[]){"other"}, 1, 0));
      FAILS(nntc_model_load_weights(model, (const char *[]){"mine"}, 1, NNTC_LOAD_PARTIAL), NNTC_BAD_DATA, "another");
      nntc_model_destroy(model);
    }
  }
}

/* It goes through a checkpoint before and after it is frozen, and through its own file. */
static void a_layer_that_is_frozen_after_training_is_still_saved(void) {
  const char *const both[] = {"base", "mine"};
  save_base("", "base");
  for (int stage = 0; stage < 4; stage++) {
    nntc_model *model = on_base("body.trainable=false");
    OK(nntc_model_train_steps(model, 3, NULL, NULL));
    if (stage == 1) OK(nntc_model_save_checkpoint(model, "c"));
    if (stage == 1) OK(nntc_model_resume(model, "c"));
    OK(nntc_model_set_trainable(model, (const char *[]){"conv", "bn"}, 2, false));
    if (stage == 2) OK(nntc_model_save_checkpoint(model, "c"));
    if (stage == 2) OK(nntc_model_resume(model, "c"));
    if (stage == 3) OK(nntc_model_save_weights(model, "mine", NULL, NNTC_SAVE_TRAINED_ONLY));
    if (stage == 3) OK(nntc_model_load_weights(model, both, 2, 0));
    OK(nntc_model_save_weights(model, "mine", NULL, NNTC_SAVE_TRAINED_ONLY));
    const weights learned = weights_of(model);
    nntc_model_destroy(model);

    model = compiled("");
    FAILS(nntc_model_load_weights(model, both + 1, 1, 0), NNTC_BAD_DATA, "body.weight");
    OK(nntc_model_load_weights(model, both, 2, 0));
    CHECK(has_weights(model, &learned));
    nntc_model_destroy(model);
  }
}

static void count_convolution(void *count, const nntc_op_info *op) {
  *(int *)count += strcmp(op->layer, "conv") == 0 && op->flop > 0;
}

static int convolutions_in_training(nntc_model *model, weights *learned) {
  int count = 0;
  OK(nntc_model_observe(model, count_convolution, &count));
  OK(nntc_model_train(model, NULL, NULL));
  *learned = weights_of(model);
  nntc_model_destroy(model);
  return count;
}

/* 21 samples are 3 batches, and 9 more for validation are 2. */
static void a_frozen_backbone_runs_once_unless_something_random_precedes_it(void) {
  static const struct {
    const char *keys;
    int convolutions;
  } variants[] = {
      {"", 5},
      {"body.trainable=false Model.keep_best=true", 5},
      {"bn.trainable=true", 5},
      {"body.lora_rank=2 Model.frozen_dtype=qint8", 5},
      {"Model.swap_dir=. Model.memory_budget=2500", 0},
      {"sum.type=concat sum.axis=3 sum.input_layers=drop,bn head.input_layers=sum", 5},
      {"in.type=input in.input_shape=2:1:2 conv.input_layers=in", 5},
      {"in.type=preprocess_flip in.input_shape=2:1:2 conv.input_layers=in", 20},
      {"in.type=dropout in.dropout_rate=0.3 in.input_shape=2:1:2 conv.input_layers=in", 20},
      {"in.type=input in.normalization=true in.per_sample=false in.input_shape=2:1:2 conv.input_layers=in", 20}};
  make_samples(&training, 21, 7);
  make_samples(&unseen, 9, 8);
  for (size_t v = 0; v < sizeof variants / sizeof *variants; v++) {
    weights learned[2];
    int counts[2];
    for (int caches = 0; caches < 2; caches++) {
      char keys[256];
      snprintf(keys, sizeof keys, "conv.trainable=false bn.trainable=false Optimizer.type=sgd %s %s", variants[v].keys,
               caches ? "" : "Model.cache_features=false");
      nntc_model *model = fed(keys, &training);
      give(model, NNTC_VALID_SET, &unseen);
      counts[caches] = convolutions_in_training(model, &learned[caches]);
    }
    CHECK(counts[0] >= 20 && (!variants[v].convolutions || counts[1] == variants[v].convolutions));
    for (int i = 0; i < MOST_WEIGHTS; i++) CHECK(fabsf(learned[0].values[i] - learned[1].values[i]) < 1e-5);
  }
}

static void features_come_from_an_integer_backbone_too(void) {
  static const char frozen[] = "conv.trainable=false bn.trainable=false Optimizer.type=sgd Model.integer_layers=frozen";
  weights learned[2];
  make_samples(&training, 21, 7);
  nntc_model *model = fed(frozen, &training);
  OK(nntc_model_quantize(model, &(nntc_integer_options){sizeof(nntc_integer_options), "qint8"}, "base"));
  nntc_model_destroy(model);
  for (int caches = 0; caches < 2; caches++) {
    char keys[128];
    snprintf(keys, sizeof keys, "%s Model.cache_features=%s", frozen, caches ? "true" : "false");
    CHECK(convolutions_in_training(on_base(keys), &learned[caches]) == (caches ? 3 : 12));
  }
  for (int i = 0; i < MOST_WEIGHTS; i++) CHECK(fabsf(learned[0].values[i] - learned[1].values[i]) < 1e-5);
}

static void validation_samples_from_a_function_are_not_kept(void) {
  make_samples(&training, 21, 7);
  nntc_model *model = fed("conv.trainable=false", &training);
  OK(nntc_model_set_sample_function(model, NNTC_VALID_SET, 9, count_read, NULL));
  OK(nntc_model_train(model, NULL, NULL));
  CHECK(reads[0] == 4);
  nntc_model_destroy(model);
}

/* At some budgets half of the network is placed worse than the whole. */
static void features_keep_to_the_block(void) {
  static _Alignas(64) char block[4000];
  make_samples(&training, 21, 7);
  for (size_t budget = 2900; budget < 3400; budget += 25) {
    char keys[160];
    snprintf(keys, sizeof keys,
             "conv.trainable=false bn.trainable=false body.trainable=false Model.memory_budget=%zu "
             "Model.isa=portable", /* These budgets are the tightest for its kernels. */
             budget);
    nntc_model *model = fed(keys, &training);
    OK(nntc_model_use_memory(model, block, nntc_model_plan(model)->pool_bytes));
    OK(nntc_model_train(model, NULL, NULL));
    nntc_model_destroy(model);
  }
}

static bool meddle(void *model, const nntc_progress *progress) {
  if (progress->steps == 2) OK(nntc_model_set(model, "Model", "memory_budget", "5000"));
  if (progress->steps == 3) OK(nntc_model_release_arena(model));
  if (progress->steps == 5) OK(nntc_model_set_weight(model, "conv.bias", (float[6]){1, 2, 3}, 6));
  return true;
}

static void kept_features_follow_changes_to_the_model(void) {
  weights learned[2];
  make_samples(&training, 21, 7);
  for (int caches = 0; caches < 2; caches++) {
    nntc_model *model = fed(caches ? "conv.trainable=false Optimizer.type=sgd"
                                   : "conv.trainable=false Optimizer.type=sgd Model.cache_features=false",
                            &training);
    OK(nntc_model_train_steps(model, 7, meddle, model));
    OK(nntc_model_train_steps(model, 2, NULL, NULL));
    OK(nntc_model_set_weight(model, "conv.bias", (float[6]){3, 2, 1}, 6));
    OK(nntc_model_train_steps(model, 2, NULL, NULL));
    learned[caches] = weights_of(model);
    nntc_model_destroy(model);
  }
  for (int i = 0; i < MOST_WEIGHTS; i++) CHECK(fabsf(learned[0].values[i] - learned[1].values[i]) < 1e-5);
}

const test_case personalizing_cases[] = {CASE(a_frozen_backbone_runs_once_unless_something_random_precedes_it),
                                         CASE(features_come_from_an_integer_backbone_too),
                                         CASE(validation_samples_from_a_function_are_not_kept),
                                         CASE(features_keep_to_the_block),
                                         CASE(kept_features_follow_changes_to_the_model),
                                         CASE(harmful_training_is_rolled_back),
                                         CASE(the_best_epoch_is_kept_inside_the_budget),
                                         CASE(without_validation_a_fifth_is_held_out),
                                         CASE(the_pull_takes_weights_part_of_the_way_back),
                                         CASE(what_was_trained_fits_only_its_base),
                                         CASE(a_layer_that_is_frozen_after_training_is_still_saved),
                                         {0}};
