/* A run survives being killed, and a disk that fails. */
#define _GNU_SOURCE /* NOLINT: for syscall and pwrite64. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

static samples training;

/* The library's calls land here, and one of them fails. Nothing is really synced, since no test cuts the power. */
static int calls_until_fault = -1;

static bool disk_fails(void) {
  errno = ENOSPC;
  return calls_until_fault >= 0 && calls_until_fault-- == 0;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
ssize_t pwrite64(int fd, const void *data, size_t bytes, off64_t offset) {
  return disk_fails() ? -1 : syscall(SYS_pwrite64, fd, data, bytes, offset);
}
int fsync(int fd) { return disk_fails() ? -1 : 0; }
int rename(const char *from, const char *to) { return disk_fails() ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to); }
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static bool report_step(void *pipe_end, const nntc_progress *progress) { return write(*(int *)pipe_end, "s", 1) == 1; }

/* A resumed run keeps a checkpoint that scored better than its own. Returns how many there were. */
static int remove_backups(void) { return (remove("c.1") == 0) + (remove("c.2") == 0) + (remove("c.previous") == 0); }

/* The victim is killed up to a millisecond after it has reported its start, or one of its first steps. */
static void kill_a_run(const char *keys, uint32_t *seed) {
  int ends[2], status;
  char byte;
  CHECK(pipe(ends) == 0);
  const pid_t victim = fork();
  if (!victim) {
    nntc_model *model = fed(keys, &training);
    report_step(&ends[1], NULL);
    if (access("c", F_OK) == 0) OK(nntc_model_resume(model, "c"));
    OK(nntc_model_train(model, report_step, &ends[1]));
    _exit(1);
  }
  close(ends[1]);
  for (uint32_t reports = 1 + next_random(seed) % 6; reports; reports--) CHECK(read(ends[0], &byte, 1) == 1);
  usleep(next_random(seed) % 1000);
  CHECK(kill(victim, SIGKILL) == 0 && waitpid(victim, &status, 0) == victim && WIFSIGNALED(status));
  close(ends[0]);
  CHECK(remove_backups() <= 2 && files_here() <= 2);
}

static void a_hundred_kills_change_no_bit(void) {
  static const char *const variants[] = {
      "Optimizer.type=sgd Model.checkpoint_every=1",
      "Optimizer.type=sgd Optimizer.momentum=0.9 Model.checkpoint_every=2 Model.keep_best=true Model.pull_to_base=1",
      "Optimizer.decay_rate=0.9 Optimizer.decay_steps=50 Model.checkpoint_every=1",
      "Optimizer.type=adamw Optimizer.weight_decay=0.1 Model.keep_best=true conv.trainable=false bn.trainable=false",
      "Optimizer.moment_dtype=qint8 Model.checkpoint_every=1"};
  uint32_t seed = 1;
  make_samples(&training, 29, 1);
  for (size_t v = 0; v < sizeof variants / sizeof *variants; v++) {
    char keys[256], with_path[400];
    snprintf(keys, sizeof keys, "%s Model.epochs=1000000 Model.seed=9", variants[v]);
    snprintf(with_path, sizeof with_path, "%s Model.checkpoint_path=c", keys);
    for (int kills = 0; kills < 100; kills++) kill_a_run(with_path, &seed);

    snprintf(with_path, sizeof with_path, "%s Model.checkpoint_every=1000000000 Model.checkpoint_path=unbroken", keys);
    nntc_model *broken = fed(with_path, &training), *unbroken = fed(with_path, &training);
    OK(nntc_model_resume(broken, "c"));
    OK(nntc_model_train_steps(broken, 5, NULL, NULL));
    OK(nntc_model_save_checkpoint(broken, "c"));
    const int64_t steps = nntc_model_run_info(broken)->steps;
    (void)remove("unbroken"); /* The other model may have ended an epoch, and saved there. */
    OK(nntc_model_train_steps(unbroken, steps, NULL, NULL));
    OK(nntc_model_save_checkpoint(unbroken, "unbroken"));
    const weights expected = weights_of(unbroken);
    CHECK(steps > 50 && !was_logged("new epoch"));
    CHECK(has_weights(broken, &expected));
    CHECK(same_files("c", "unbroken"));
    CHECK(remove_backups() <= 2);
    CHECK(files_here() == 2 && remove("c") == 0 && remove("unbroken") == 0);
    nntc_model_destroy(broken);
    nntc_model_destroy(unbroken);
  }
}

static nntc_status save(nntc_model *model, int kind, const char *path) {
  return kind ? nntc_model_save_weights(model, path, kind == 1 ? "qint8" : NULL, 0)
              : nntc_model_save_checkpoint(model, path);
}

static void a_save_that_fails_anywhere_leaves_the_earlier_file(void) {
  static const char *const names[][2] = {{"c", "c0"}, {"w", "w0"}, {"w.bin", "w0.bin"}};
  make_samples(&training, 29, 2);
  nntc_model *model = fed("Model.keep_best=true Model.epochs=100", &training);
  for (int kind = 0; kind < 3; kind++) {
    const char *path = names[kind][0], *copy = names[kind][1];
    OK(save(model, kind, path));
    OK(save(model, kind, copy));
    OK(nntc_model_train_steps(model, 3, NULL, NULL));
    const weights before = weights_of(model);
    int fault = 0;
    for (; calls_until_fault = fault, save(model, kind, path) != NNTC_OK; fault++) {
      CHECK(strstr(nntc_last_error(), "No space") && same_files(path, copy) && files_here() == 2 * kind + 2);
    }
    calls_until_fault = -1;
    CHECK(fault > 10 && !same_files(path, copy) && has_weights(model, &before));
  }
  nntc_model_destroy(model);
}

static int64_t steps_in_checkpoint(void) {
  nntc_model *model = compiled("");
  OK(nntc_model_resume(model, "c"));
  const int64_t steps = nntc_model_run_info(model)->steps;
  nntc_model_destroy(model);
  return steps;
}

static void steps_of_earlier_calls_reach_the_checkpoint(void) {
  make_samples(&training, 32, 2);
  nntc_model *model = fed("Model.checkpoint_path=c", &training);
  OK(nntc_model_train_steps(model, 3, NULL, NULL));
  for (int i = 0; i < 32; i++) training.x[i][0] = NAN;
  CHECK(nntc_model_train_steps(model, 1, NULL, NULL) == NNTC_BAD_DATA && steps_in_checkpoint() == 3);

  make_samples(&training, 32, 2);
  OK(nntc_model_train_steps(model, 12, NULL, NULL));
  calls_until_fault = 0;
  FAILS(nntc_model_train_steps(model, 1, NULL, NULL), NNTC_IO_ERROR, "No space");
  OK(nntc_model_train_steps(model, 1, NULL, NULL));
  CHECK(steps_in_checkpoint() == 16);
  nntc_model_destroy(model);
}

static void another_model_is_refused(void) {
  static const char *const others[][2] = {{"body.activation=relu", "layer 'body' had other keys"},
                                          {"body.unit=17", "layer 'body'"},
                                          {"drop.dropout_rate=0.2", "layer 'drop'"},
                                          {"conv.trainable=false", "layer 'conv'"},
                                          {"Model.loss=mse", "layer 'head'"},
                                          {"more.type=identity Model.loss=mse", "different model"},
                                          {"Optimizer.type=adamw", "different optimizer: adam, not adamw"}};
  make_samples(&training, 29, 3);
  nntc_model *model = fed("Model.seed=3", &training);
  OK(nntc_model_train_steps(model, 5, NULL, NULL));
  OK(nntc_model_save_checkpoint(model, "c"));
  OK(nntc_model_save_weights(model, "w", NULL, 0));
  FAILS(nntc_model_resume(model, "w"), NNTC_BAD_DATA, "not a checkpoint");
  for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
    nntc_model *other = compiled(others[i][0]);
    const weights before = weights_of(other);
    FAILS(nntc_model_resume(other, "c"), NNTC_BAD_DATA, others[i][1]);
    CHECK(has_weights(other, &before));
    nntc_model_destroy(other);
  }

  /* Only the wording and the seed differ, and the run keeps its own seed. */
  nntc_model *same = fed("body.activation=TANH head.trainable=true Model.seed=4", &training);
  OK(nntc_model_resume(same, "c"));
  CHECK(was_logged("keeps its seed, which is 3"));
  OK(nntc_model_train(same, NULL, NULL));
  OK(nntc_model_train_steps(model, 1000, NULL, NULL));
  const weights expected = weights_of(model);
  CHECK(has_weights(same, &expected));
  nntc_model_destroy(same);
  nntc_model_destroy(model);
}

static bool keep_progress(void *kept, const nntc_progress *progress) {
  *(nntc_progress *)kept = *progress;
  return false;
}

static void changed_data_starts_a_new_epoch(void) {
  make_samples(&training, 29, 4);
  nntc_model *model = fed("", &training);
  OK(nntc_model_train_steps(model, 6, NULL, NULL));
  OK(nntc_model_save_checkpoint(model, "c"));
  nntc_model_destroy(model);
  for (int change = 0; change < 4; change++) {
    nntc_progress first;
    make_samples(&training, change == 1 ? 30 : 29, 4);
    if (change == 2) training.x[17][3] += 0.001F;
    model = compiled(change == 3 ? "Model.batch_size=4" : "");
    OK(nntc_model_resume(model, "c"));
    give(model, NNTC_TRAIN_SET, &training);
    OK(nntc_model_train(model, keep_progress, &first));
    CHECK(first.steps == 7 && first.epoch == 2 && first.epoch_step == (change ? 1 : 3));
    CHECK(was_logged("has changed since the checkpoint, so a new epoch starts") == (change > 0));
    nntc_model_destroy(model);
  }
}

/* The fixture is of these keys and samples, after 7 steps. It must never change. */
static void the_checkpoint_of_version_1_opens(void) {
  make_samples(&training, 29, 5);
  static const char keys[] = "Model.keep_best=true Model.pull_to_base=1 body.unit=4";
  nntc_model *resumed = fed(keys, &training), *unbroken = fed(keys, &training);
  OK(nntc_model_resume(resumed, NNTC_SOURCE_DIR "/test/api/formats/checkpoint1.safetensors"));
  CHECK(nntc_model_run_info(resumed)->steps == 7 && nntc_model_run_info(resumed)->best_epoch == 2);
  OK(nntc_model_train(resumed, NULL, NULL));
  CHECK(!was_logged("changed"));
  OK(nntc_model_train(unbroken, NULL, NULL));
  CHECK(fabs(nntc_model_run_info(resumed)->loss - nntc_model_run_info(unbroken)->loss) < 1e-4);
  nntc_model_destroy(resumed);
  nntc_model_destroy(unbroken);
}

const test_case checkpoint_cases[] = {CASE(a_hundred_kills_change_no_bit),
                                      CASE(a_save_that_fails_anywhere_leaves_the_earlier_file),
                                      CASE(steps_of_earlier_calls_reach_the_checkpoint),
                                      CASE(another_model_is_refused),
                                      CASE(changed_data_starts_a_new_epoch),
                                      CASE(the_checkpoint_of_version_1_opens),
                                      {0}};
