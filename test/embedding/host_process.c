/* The library must work under the threads and the locale of its host process. */
#include <locale.h>
#include <pthread.h>
#include <semaphore.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

static samples training;

typedef struct {
  const char *keys;
  double loss;
} job;

static void *train_alone(void *argument) {
  job *work = argument;
  nntc_model *model = fed(work->keys, &training);
  OK(nntc_model_train(model, NULL, NULL));
  work->loss = nntc_model_run_info(model)->loss;
  nntc_model_destroy(model);
  return NULL;
}

/* The second is wide enough to keep its own workers busy. Both save into one folder. */
static void two_models_train_in_two_threads(void) {
  job apart[] = {{"Model.checkpoint_path=a Model.checkpoint_every=1 Model.keep_best=true"},
                 {"Model.checkpoint_path=b Model.threads=2 Model.batch_size=64 conv.filters=256 body.unit=256"}};
  job together[] = {apart[0], apart[1]};
  pthread_t threads[2];
  make_samples(&training, 128, 1);
  for (int i = 0; i < 2; i++) CHECK(pthread_create(&threads[i], NULL, train_alone, &together[i]) == 0);
  for (int i = 0; i < 2; i++) CHECK(pthread_join(threads[i], NULL) == 0);
  CHECK(files_here() == 2 && remove("a") == 0 && remove("b") == 0);
  for (int i = 0; i < 2; i++) train_alone(&apart[i]);
  CHECK(together[0].loss == apart[0].loss && together[1].loss == apart[1].loss && files_here() == 2);
}

enum { CANCELLATIONS = 20 };
static sem_t has_stepped;

static bool announce_once(void *is_due, const nntc_progress *progress) {
  if (*(bool *)is_due) sem_post(&has_stepped);
  *(bool *)is_due = false;
  return true;
}

static void *cancel_again_and_again(void *model) {
  for (int i = 0; i < CANCELLATIONS; i++) {
    CHECK(sem_wait(&has_stepped) == 0);
    nntc_model_cancel(model);
  }
  return NULL;
}

static void cancelling_between_threads_loses_nothing(void) {
  static const char keys[] = "Model.epochs=1000000000 Model.keep_best=true Model.checkpoint_path=c";
  make_samples(&training, 40, 2);
  nntc_model *model = fed(keys, &training), *twin = fed(keys, &training);
  pthread_t canceller;
  nntc_model_cancel(model);
  FAILS(nntc_model_train(model, NULL, NULL), NNTC_CANCELLED, "cancelled");
  CHECK(sem_init(&has_stepped, 0, 0) == 0 && pthread_create(&canceller, NULL, cancel_again_and_again, model) == 0);
  for (int i = 0; i < CANCELLATIONS; i++) {
    FAILS(nntc_model_train_steps(model, INT64_MAX, announce_once, &(bool){true}), NNTC_CANCELLED, "cancelled");
  }
  CHECK(pthread_join(canceller, NULL) == 0);
  OK(nntc_model_resume(model, "c"));
  OK(nntc_model_train_steps(model, 1, NULL, NULL));
  OK(nntc_model_save_checkpoint(model, "cancelled"));
  OK(nntc_model_train_steps(twin, nntc_model_run_info(model)->steps, NULL, NULL));
  OK(nntc_model_save_checkpoint(twin, "unbroken"));
  CHECK(nntc_model_run_info(model)->steps > CANCELLATIONS && same_files("cancelled", "unbroken"));
  nntc_model_destroy(model);
  nntc_model_destroy(twin);
}

static void write_everything(const char *checkpoint, const char *adapters) {
  nntc_model *model = fed("body.lora_rank=2 body.lora_alpha=3 Model.keep_best=true Model.hold_out=0.25", &training);
  OK(nntc_model_train_steps(model, 5, NULL, NULL));
  OK(nntc_model_save_checkpoint(model, checkpoint));
  OK(nntc_model_resume(model, checkpoint));
  OK(nntc_model_train_steps(model, 2, NULL, NULL));
  OK(nntc_model_save_checkpoint(model, checkpoint));
  OK(nntc_model_save_weights(model, adapters, NULL, NNTC_SAVE_TRAINED_ONLY));
  OK(nntc_model_load_weights(model, (const char *[]){checkpoint, adapters}, 2, 0));
  FAILS(nntc_model_train_batch(model, 2, (const float *[]){training.x[0]},
                               (const float *[]){(float[2 * CLASSES]){1.5F}}, NULL),
        NNTC_BAD_DATA, "is 1.5,");
  nntc_model_destroy(model);
}

static void a_german_host_reads_and_writes_the_same_numbers(void) {
  char *command[] = {"localedef", "-i", "de_DE", "-f", "ISO-8859-1", "./de_DE", NULL}, text[256];
  pid_t child;
  int status;
  make_samples(&training, 29, 3);
  write_everything("c", "a");
  CHECK(posix_spawnp(&child, command[0], NULL, NULL, command, (char *[]){NULL}) == 0);
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  CHECK(getcwd(text, sizeof text) && setenv("LOCPATH", text, 1) == 0 && setlocale(LC_ALL, "de_DE"));
  write_everything("c_de", "a_de");
  snprintf(text, sizeof text, "%.1f", 1.5);
  CHECK(strcmp(text, "1,5") == 0 && same_files("c", "c_de") && same_files("a", "a_de"));
  _exit(0); /* The C library never frees what it has made of LOCPATH. */
}

typedef struct {
  nntc_model *predictor, *trainer;
  pthread_mutex_t lock; /* Held while the predictor is in use. */
  size_t held;
} sharing_job;

static bool pass_on_each_epoch(void *argument, const nntc_progress *progress) {
  sharing_job *work = argument;
  if (progress->epoch_step != progress->epoch_steps) return true;
  CHECK(pthread_mutex_lock(&work->lock) == 0);
  OK(nntc_model_share_weights(work->predictor, work->trainer));
  CHECK(pthread_mutex_unlock(&work->lock) == 0);
  return true;
}

static void *train_and_leave(void *argument) {
  sharing_job *work = argument;
  OK(nntc_model_train(work->trainer, pass_on_each_epoch, work));
  nntc_model_destroy(work->trainer);
  work->held = held_bytes();
  return NULL;
}

static void one_model_predicts_while_another_trains_on_its_base_in_two_threads(void) {
  static const char keys[] = "Model.train=head Model.epochs=20 Model.cache_features=false";
  make_samples(&training, 40, 3);
  sharing_job work = {described(keys), fed(keys, &training), PTHREAD_MUTEX_INITIALIZER};
  nntc_model *alone = fed(keys, &training);
  OK(nntc_model_compile(work.predictor, NNTC_INFERENCE));
  OK(nntc_model_accept_initial_weights(work.trainer));
  OK(nntc_model_share_weights(work.predictor, work.trainer));
  pthread_t thread;
  float output[CLASSES];
  CHECK(pthread_create(&thread, NULL, train_and_leave, &work) == 0);
  for (int i = 0; i < 200; i++) {
    CHECK(pthread_mutex_lock(&work.lock) == 0);
    OK(nntc_model_predict(work.predictor, 1, (const float *[]){training.x[i % 40]}, (float *[]){output}));
    CHECK(pthread_mutex_unlock(&work.lock) == 0);
  }
  CHECK(pthread_join(thread, NULL) == 0);
  adopt_held_bytes(work.held);
  OK(nntc_model_train(alone, NULL, NULL));
  const weights expected = weights_of(alone);
  CHECK(has_weights(work.predictor, &expected));
  nntc_model_destroy(work.predictor);
  nntc_model_destroy(alone);
}

const test_case host_process_cases[] = {CASE(two_models_train_in_two_threads),
                                        CASE(cancelling_between_threads_loses_nothing),
                                        CASE(one_model_predicts_while_another_trains_on_its_base_in_two_threads),
                                        CASE(a_german_host_reads_and_writes_the_same_numbers),
                                        {0}};
