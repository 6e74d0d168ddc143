#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "history.h"
#include "plan_views.h"
#include "progress.h"
#include "support.h"

static volatile sig_atomic_t interrupted;

static void on_signal(int number) { interrupted = 1; }

/* A second Ctrl-C ends the process at once. */
static void catch_interruptions(void) {
  struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND | SA_RESTART};
  sigaction(SIGINT, &action, NULL);
  sigaction(SIGTERM, &action, NULL);
  if (signal(SIGHUP, SIG_IGN) != SIG_IGN) sigaction(SIGHUP, &action, NULL); /* Under nohup it stays ignored. */
  signal(SIGPIPE, SIG_IGN); /* Losing the reader of the progress must not lose the run. */
}

typedef struct {
  progress_bar bar;
  history history;
} training_run;

static bool on_step(void *user_data, const nntc_progress *progress) {
  training_run *run = user_data;
  progress_show(&run->bar, progress);
  history_record(&run->history, progress);
  return !interrupted && progress->steps < run->bar.step_limit;
}

static nntc_status save_as(const arguments *args, nntc_model *model, const char *path, const char *dtype) {
  const nntc_status status = nntc_model_save_weights(model, path, dtype, save_flags(args));
  if (exit_status(status) == EXIT_DONE) print_message("saved the weights to %s", path);
  return status;
}

/* The last resort for a run whose destination has gone or is full. */
static void save_in_temporary_folder(const arguments *args, nntc_model *model) {
  const char *folder = getenv("TMPDIR");
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/nntc-weights-XXXXXX", folder && *folder ? folder : "/tmp");
  const int fd = mkstemp(path);
  if (fd < 0) return;
  close(fd);
  if (save_as(args, model, path, NULL) != NNTC_OK) unlink(path);
}

/* Half-trained weights never replace a file that was there, and weights that cannot be saved as asked are not lost. */
static int save(const arguments *args, nntc_model *model, bool unfinished) {
  const char *asked = option_text(args, OPTION_SAVE);
  char path[2 * PATH_MAX];
  if (!asked) return EXIT_DONE;
  snprintf(path, sizeof path, "%s%s", asked, unfinished && access(asked, F_OK) == 0 ? ".interrupted" : "");
  const nntc_status status = save_as(args, model, path, NULL);
  if (status == NNTC_IO_ERROR) save_in_temporary_folder(args, model);
  snprintf(path, sizeof path, "%s.fp32", asked);
  if (status == NNTC_BAD_DATA) save_as(args, model, path, "fp32");
  return status == NNTC_OK ? EXIT_DONE : EXIT_FAILED;
}

/* After a divergence that is only an epoch which keep_best has kept. */
static bool has_weights_worth_saving(nntc_model *model, nntc_status failure, int64_t steps_before) {
  const nntc_run_info *run = nntc_model_run_info(model);
  return run->best.samples ? run->best_epoch > 0 : failure != NNTC_NOT_FINITE && run->steps > steps_before;
}

static bool was_saved_exactly(const nntc_model *model) {
  const nntc_saved_tensor_info *tensor;
  for (size_t i = 0; (tensor = nntc_model_saved_tensor(model, i)); i++) {
    if (tensor->largest_error > 0) return false;
  }
  return true;
}

static json_t *if_measured(const scores *results) { return results->basic.samples ? scores_json(results) : NULL; }

static int report(const arguments *args, nntc_model *model) {
  const nntc_metrics *test = NULL;
  if (nntc_model_has_data(model, NNTC_TEST_SET) && exit_status(nntc_model_evaluate(model, NNTC_TEST_SET, &test))) {
    return EXIT_FAILED;
  }
  if (test && !was_saved_exactly(model)) {
    print_warning("the test is of the model in memory; 'nntc eval' tests the quantized file");
  }
  const nntc_run_info *run = nntc_model_run_info(model);
  const scores validation = scores_of(model, NNTC_LAST_VALIDATION, &run->validation);
  const scores before = scores_of(model, NNTC_FIRST_VALIDATION, &run->before);
  const scores best = scores_of(model, NNTC_BEST_VALIDATION, &run->best);
  const scores tested = test ? scores_of(model, NNTC_LAST_EVALUATION, test) : (scores){0};
  if (has_option(args, OPTION_JSON)) {
    return print_json(json_pack(
        "{s:I, s:o, s:I, s:o*, s:o*, s:o*, s:o*, s:o*}", "steps", (json_int_t)run->steps, "loss",
        run->steps ? json_real(run->loss) : json_null(), "pool_bytes", (json_int_t)nntc_model_plan(model)->pool_bytes,
        "validation", if_measured(&validation), "before", if_measured(&before), "best", if_measured(&best),
        "best_epoch", run->best.samples ? json_integer(run->best_epoch) : NULL, "test", if_measured(&tested)));
  }
  if (run->steps) printf("train: loss %.4g after %s steps\n", run->loss, count_text(run->steps).text);
  if (run->before.samples) printf("before: %s\n", scores_text(&before).text);
  if (run->before.samples && !run->best_epoch) puts("best: no epoch has beaten that");
  if (run->best_epoch) {
    printf("best, after epoch %s: %s\n", count_text(run->best_epoch).text, scores_text(&best).text);
  }
  if (test) printf("test: %s\n", scores_text(&tested).text);
  return EXIT_DONE;
}

/* The checkpoint's base becomes an input too, so --save is checked again. */
static int resume(const arguments *args, nntc_model *model) {
  const char *path = option_text(args, OPTION_RESUME);
  if (exit_status(nntc_model_resume(model, path)) || check_save(args, model)) return EXIT_FAILED;
  print_message("resuming from %s, after %s steps", path, count_text(nntc_model_run_info(model)->steps).text);
  return EXIT_DONE;
}

/* The run may have nothing left to do, and its checkpoint is written all the same. */
static nntc_status take_steps(const arguments *args, nntc_model *model, training_run *run) {
  const char *checkpoint = option_text(args, OPTION_CHECKPOINT);
  const int64_t before = nntc_model_run_info(model)->steps;
  const nntc_status status = before < run->bar.step_limit ? nntc_model_train(model, on_step, run) : NNTC_OK;
  if (status != NNTC_OK || !checkpoint || nntc_model_run_info(model)->steps > before) return status;
  return nntc_model_save_checkpoint(model, checkpoint);
}

/* Warns of mistakes that would otherwise show only once the run is over, if at all. */
static void warn_about_options(const arguments *args, const nntc_model *model) {
  const char *path = option_text(args, OPTION_SAVE), *ending = path ? strrchr(path, '.') : NULL;
  static const char *const foreign[] = {".pt", ".pth", ".onnx", ".tflite", ".h5", ".keras", ".npz", ".gguf"};
  for (size_t i = 0; ending && i < sizeof foreign / sizeof *foreign; i++) {
    if (strcmp(ending, foreign[i]) == 0) print_warning("%s will be in the safetensors format", path);
  }
  if (!path && !has_option(args, OPTION_CHECKPOINT)) {
    print_warning("without --save, weights are kept only where [Model] names a path for them");
  }
  const bool has_weights = has_option(args, OPTION_LOAD) || has_option(args, OPTION_RESUME);
  const nntc_layer_info *layer;
  for (size_t i = 0; !has_weights && (layer = nntc_model_layer(model, i)); i++) {
    if (layer->backbone || layer->trainable_parameters == layer->parameters) continue;
    print_warning("without --load, the frozen weights of '%s' stay as they were initialized", layer->name);
    break;
  }
}

static int train(const arguments *args, nntc_model *model) {
  if (check_save(args, model)) return EXIT_FAILED;
  if (has_option(args, OPTION_RESUME) && resume(args, model)) return EXIT_FAILED;
  warn_about_options(args, model);
  print_pool_summary(stderr, nntc_model_plan(model));

  training_run run = {.bar = progress_start(model, (int64_t)fmin(option_number(args, OPTION_STEPS, INFINITY), 0x1p62))};
  const int64_t steps_before = nntc_model_run_info(model)->steps;
  if (history_open(&run.history, args, model)) {
    history_close(&run.history);
    return EXIT_FAILED;
  }
  catch_interruptions();
  const nntc_status status = take_steps(args, model, &run);
  progress_end_line(&run.bar);
  if (status == NNTC_OK) history_start(&run.history);
  const int recorded = history_close(&run.history);
  if (exit_status(status)) {
    if (status == NNTC_NOT_FINITE) print_message("Try a lower learning rate, or smaller inputs.");
    if (has_weights_worth_saving(model, status, steps_before)) save(args, model, true);
    return EXIT_FAILED;
  }

  const bool unfinished = interrupted;
  if (unfinished) print_error("interrupted after %s steps", count_text(nntc_model_run_info(model)->steps).text);
  if (save(args, model, unfinished) != EXIT_DONE || unfinished) return EXIT_FAILED;
  signal(SIGINT, SIG_DFL);
  signal(SIGTERM, SIG_DFL);
  return report(args, model) | recorded;
}

int run_train(const arguments *args) { return with_model(args, NNTC_TRAINING, train); }
