#include "sweep.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/error.h"
#include "base/sizes.h"
#include "injection.h"

enum { MOST_STEPS = 64, MOST_VERSIONS = 256, MOST_ELEMENTS = 1024 };

static const char *const outputs[] = {OUTPUT, "target", THIRD_OUTPUT, BIN_OUTPUT, NEW_OUTPUT};

typedef struct {
  uint32_t weights, files[NNTC_COUNT(outputs)];
} state;

/* What the unbroken run did. */
static struct {
  state before[MOST_STEPS], end;
  uint32_t metadata, versions[MOST_VERSIONS];
  size_t version_count;
  int files, backups, descriptors;
  long held;
} unbroken;

static struct {
  nntc_model *model;
  fault fault;
  long first_call;
  bool is_recording, is_armed, is_inconsistent;
  size_t steps;
  const char *step;
  uint32_t metadata;
} trial;

static void complain(const char *what, int line) {
  fprintf(stderr, "failing call %ld%s, which is %s, in %s\n", trial.first_call, trial.fault.lasts ? " onward" : "",
          trial.fault.call ? trial.fault.call : "none", trial.step);
  fail(what, __FILE__, line);
}

#define EXPECT(condition) ((condition) ? (void)0 : complain(#condition, __LINE__))

void record_result(const void *bytes, size_t size) { trial.metadata = (uint32_t)crc32_z(trial.metadata, bytes, size); }

/* Of its contents and its permissions; 0 if it is absent. */
static uint32_t digest_of_file(const char *path) {
  static file_bytes file;
  struct stat info;
  if (stat(path, &info) != 0) return 0;
  read_file(path, &file);
  return (uint32_t)crc32_z(info.st_mode, (const Bytef *)file.bytes, file.size);
}

static bool is_refusal(nntc_status status) { return failed_with(status, NNTC_BAD_CALL, "half changed"); }

/* It is false if the model refuses to show its weights. */
static bool take_state(state *now) {
  const nntc_weight_info *weight;
  float values[MOST_ELEMENTS];
  *now = (state){0};
  for (size_t i = 0; i < NNTC_COUNT(outputs); i++) now->files[i] = digest_of_file(outputs[i]);
  for (size_t i = 0; (weight = nntc_model_weight(trial.model, i)); i++) {
    const size_t count = (size_t)weight->elements;
    CHECK(count <= MOST_ELEMENTS);
    const nntc_status status = nntc_model_get_weight(trial.model, weight->name, values, weight->elements);
    if (is_refusal(status)) return false;
    EXPECT(status == NNTC_OK);
    now->weights = (uint32_t)crc32_z(now->weights, (const Bytef *)values, count * sizeof *values);
  }
  return true;
}

static void keep_version(const char *path) {
  CHECK(unbroken.version_count < MOST_VERSIONS);
  unbroken.versions[unbroken.version_count++] = digest_of_file(path);
}

static bool is_version(uint32_t digest) {
  bool found = false;
  for (size_t i = 0; i < unbroken.version_count; i++) found |= unbroken.versions[i] == digest;
  return found;
}

/* A failed look at whether a file exists may come out as whatever follows from either answer. */
static bool names_the_cause(void) {
  const char *message = nntc_last_error(), *call = trial.fault.call;
  if (strcmp(call, "access") == 0 || strcmp(call, "stat64") == 0) return *message;
  if (trial.fault.error == ENOMEM) return strstr(message, "memory") || strstr(message, "threads");
  return strstr(message, strerror(trial.fault.error));
}

static void check_refuses_everything(void) {
  float inputs[MOST_ELEMENTS] = {0}, results[MOST_ELEMENTS] = {0};
  EXPECT(is_refusal(nntc_model_predict(trial.model, 1, (const float *[]){inputs}, (float *[]){results})));
  EXPECT(is_refusal(nntc_model_save_weights(trial.model, OUTPUT, NULL, 0)));
  EXPECT(nntc_model_save_checkpoint(trial.model, NEW_OUTPUT) == NNTC_BAD_CALL);
  EXPECT(nntc_model_train_steps(trial.model, 1, NULL, NULL) == NNTC_BAD_CALL);
}

static void check_failure(step_kind kind) {
  const state *before = &unbroken.before[trial.steps];
  state now;
  EXPECT(trial.fault.call && (kind == REFUSED || names_the_cause()));
  const bool is_whole = take_state(&now);
  if (!is_whole) check_refuses_everything();
  EXPECT(!is_whole || kind == IN_STAGES || now.weights == before->weights);
  for (size_t i = 0; i < NNTC_COUNT(outputs); i++) {
    EXPECT(now.files[i] == before->files[i] || (kind == IN_STAGES && is_version(now.files[i])));
  }
}

void begin_step(void) {
  CHECK(trial.steps < MOST_STEPS);
  if (trial.is_recording) CHECK(take_state(&unbroken.before[trial.steps]));
  nntc_error_set("%s", "");
  inject(trial.is_armed ? &trial.fault : NULL);
}

step_outcome end_step(int status, step_kind kind, const char *text) {
  const bool was_struck = trial.is_armed && trial.fault.call;
  inject(NULL);
  trial.step = text;
  trial.is_armed &= !was_struck;
  EXPECT(kind != REFUSED || status != 0);
  if (was_struck && status != 0) {
    check_failure(kind);
    return AGAIN;
  }
  if (kind == IN_STAGES && trial.fault.call && !trial.is_inconsistent && is_refusal(status)) {
    trial.is_inconsistent = true;
    return INCONSISTENT;
  }
  EXPECT(kind == REFUSED || status == 0);
  trial.steps++;
  return DONE;
}

static void compile_in_steps(const scenario *s) {
  STEP(nntc_model_create(NULL, &trial.model));
  STEP(nntc_model_read_ini(trial.model, "model.ini"));
  STEP(change_keys(trial.model, s->changes));
  STEP(nntc_model_compile(trial.model, s->mode));
}

nntc_model *compiled(const char *changes, nntc_mode mode) {
  nntc_model *model;
  OK(nntc_model_create(NULL, &model));
  OK(nntc_model_read_ini(model, "model.ini"));
  OK(change_keys(model, changes));
  OK(nntc_model_compile(model, mode));
  return model;
}

/* Returns how many there were. */
static int remove_backups(void) {
  static const char *const suffixes[] = {".original", ".previous", ".previous.1", ".1", ".2"};
  int count = 0;
  for (size_t i = 0; i < NNTC_COUNT(outputs) * NNTC_COUNT(suffixes); i++) {
    char path[64];
    snprintf(path, sizeof path, "%s%s", outputs[i / NNTC_COUNT(suffixes)], suffixes[i % NNTC_COUNT(suffixes)]);
    count += unlink(path) == 0;
  }
  return count;
}

/* Each output starts as a copy of the file "old", with no backups beside it. */
static void restore_outputs(void) {
  static file_bytes old;
  read_file("old", &old);
  remove_backups();
  for (size_t i = 0; i < NNTC_COUNT(outputs); i++) {
    unlink(outputs[i]);
    if (strcmp(outputs[i], NEW_OUTPUT) == 0) continue;
    write_file(outputs[i], old.bytes, old.size);
    CHECK(chmod(outputs[i], 0600) == 0);
  }
}

/* It is false if the scenario ends before the failure is due. */
static bool run_trial(const scenario *s, fault plan, bool is_recording) {
  state end;
  memset(&trial, 0, sizeof trial);
  trial.fault = plan;
  trial.first_call = plan.calls_before;
  trial.is_recording = is_recording;
  trial.is_armed = true;
  restore_outputs();
  if (s->changes && s->compiling_fails_too) compile_in_steps(s);
  if (s->changes && !s->compiling_fails_too) trial.model = compiled(s->changes, s->mode);
  s->run(trial.model);
  if (trial.is_inconsistent) {
    trial.metadata = 0;
    s->run(trial.model);
  }
  trial.step = "the end";
  EXPECT(take_state(&end));
  nntc_model_destroy(trial.model);
  const int backups = remove_backups();
  const int files = files_in("."), descriptors = files_in("/proc/self/fd");
  if (is_recording) {
    unbroken.end = end;
    unbroken.metadata = trial.metadata;
    unbroken.files = files;
    unbroken.backups = backups;
    unbroken.descriptors = descriptors;
    unbroken.held = held_by_process();
  }
  EXPECT(end.weights == unbroken.end.weights && trial.metadata == unbroken.metadata);
  EXPECT(memcmp(end.files, unbroken.end.files, sizeof end.files) == 0);
  EXPECT(files == unbroken.files && descriptors == unbroken.descriptors);
  /* Starting again makes a second run, which may keep what the first one saved. */
  EXPECT(trial.is_inconsistent ? backups >= unbroken.backups : backups == unbroken.backups);
  EXPECT(held_by_process() == unbroken.held);
  return trial.fault.call;
}

/* It would tell stderr of its failures. */
void iniparser_set_error_callback(int (*callback)(const char *, ...));
static int say_nothing(const char *format, ...) { return 0; }

void fill_folder(void) {
  iniparser_set_error_callback(say_nothing);
  CHECK(setenv("TMPDIR", ".", 1) == 0 && system("cp -R '" NNTC_SOURCE_DIR "/test/faults/files/.' .") == 0);
  write_file("old", "old\0\0\0\0\0{", 9); /* A damaged safetensors file, which a save keeps as a backup. */
  CHECK(symlink("target", SECOND_OUTPUT) == 0);
}

void sweep(scenario s) {
  static const fault plans[] = {
      {OF_FILES}, {OF_MEMORY | OF_REGIONS}, {OF_FILES, .lasts = true}, {OF_MEMORY, .lasts = true}};
  long counts[NNTC_COUNT(plans)], inconsistent = 0;
  unbroken.version_count = 0;
  on_rename = keep_version;
  run_trial(&s, (fault){0}, true);
  on_rename = NULL;
  run_trial(&s, (fault){.hiccups = true}, false);
  for (size_t i = 0; i < NNTC_COUNT(plans); i++) {
    fault plan = plans[i];
    if (s.spares_regions) plan.kinds &= ~OF_REGIONS;
    const long stride = nntc_max(1, i ? NNTC_STRIDE : 0); /* The first sweep is never thinned out. */
    for (; run_trial(&s, plan, false); plan.calls_before += stride) inconsistent += trial.is_inconsistent;
    CHECK((counts[i] = plan.calls_before) > 0);
  }
  CHECK(!inconsistent == !s.tears);
  fprintf(stderr, "%ld file calls and %ld allocations failed in turn\n", counts[0], counts[1]);
}
