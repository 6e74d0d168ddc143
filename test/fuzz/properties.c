/* The property texts of nntrainer.h, up to a run. Each line is a call: which one, a type, and then its text. */
#include <stdlib.h>

#include "nntrainer.h"
#include "test/fuzz/harness.h"

enum { SAMPLES = 3, MOST_CALLS = 24 };
#define DATA_PATH "data.raw"

static void add_layer(ml_train_model_h model, int number, const char *text) {
  /* Types are numbered in runs, of which three start at hundreds. */
  static const int runs[] = {0, ML_TRAIN_LAYER_TYPE_PREPROCESS_FLIP, ML_TRAIN_LAYER_TYPE_LOSS_MSE,
                             ML_TRAIN_LAYER_EXPERIMENTAL};
  ml_train_layer_h layer;
  if (!SUCCEEDS(ml_train_layer_create(&layer, (ml_train_layer_type_e)(runs[number / 64] + number % 64)))) return;
  (void)SUCCEEDS(ml_train_layer_set_property_with_single_param(layer, text));
  if (!SUCCEEDS(ml_train_model_add_layer(model, layer))) CHECK(SUCCEEDS(ml_train_layer_destroy(layer)));
}

/* What follows a form feed is for a scheduler. Whatever is refused or replaced is ours to destroy. */
static void set_optimizer(ml_train_model_h model, int number, fuzz_bytes text, ml_train_optimizer_h *attached) {
  ml_train_optimizer_h optimizer;
  ml_train_lr_scheduler_h scheduler;
  if (!SUCCEEDS(ml_train_optimizer_create(&optimizer, (ml_train_optimizer_type_e)(number % 4)))) return;
  (void)SUCCEEDS(ml_train_optimizer_set_property_with_single_param(optimizer, (char *)fuzz_take(&text, '\f').at));
  if (text.count) {
    CHECK(SUCCEEDS(ml_train_lr_scheduler_create(&scheduler, (ml_train_lr_scheduler_type_e)(number / 4 % 4))));
    (void)SUCCEEDS(ml_train_lr_scheduler_set_property_with_single_param(scheduler, (char *)text.at));
    CHECK(SUCCEEDS(ml_train_optimizer_set_lr_scheduler(optimizer, scheduler)));
  }
  const bool is_set = SUCCEEDS(ml_train_model_set_optimizer(model, optimizer));
  if (!is_set || *attached) CHECK(SUCCEEDS(ml_train_optimizer_destroy(is_set ? *attached : optimizer)));
  if (is_set) *attached = optimizer;
}

static void set_dataset(ml_train_model_h model, int number, const char *text, ml_train_dataset_h *attached) {
  ml_train_dataset_h dataset;
  CHECK(SUCCEEDS(ml_train_dataset_create_with_file(&dataset, DATA_PATH, number & 4 ? DATA_PATH : NULL, NULL)));
  (void)SUCCEEDS(
      ml_train_dataset_set_property_for_mode_with_single_param(dataset, (ml_train_dataset_mode_e)(number % 4), text));
  const bool is_set = SUCCEEDS(ml_train_model_set_dataset(model, dataset));
  if (!is_set || *attached) CHECK(SUCCEEDS(ml_train_dataset_destroy(is_set ? *attached : dataset)));
  if (is_set) *attached = dataset;
}

static void write_samples(const nntc_model *model) {
  size_t floats = 0;
  for (nntc_port_kind kind = NNTC_PORT_INPUT; kind <= NNTC_PORT_LABEL; kind++) {
    for (size_t i = 0; nntc_model_port(model, kind, i); i++) {
      floats += (size_t)nntc_model_port(model, kind, i)->elements;
    }
  }
  const fuzz_bytes zeros = {calloc(SAMPLES * floats + 1, sizeof(float)), SAMPLES * floats * sizeof(float)};
  fuzz_write(DATA_PATH, zeros);
  free(zeros.at);
}

/* A model that is saved as an INI file compiles from it too, and that tells its size. */
static bool prepare(ml_train_model_h model) {
  nntc_model *twin;
  if (!SUCCEEDS(ml_train_model_save(model, "saved.ini", ML_TRAIN_MODEL_FORMAT_INI))) return false;
  CHECK(SUCCEEDS(nntc_model_create(fuzz_context(), &twin)) && SUCCEEDS(nntc_model_read_ini(twin, "saved.ini")));
  CHECK(SUCCEEDS(nntc_model_compile(twin, NNTC_TRAINING)));
  const bool is_small = fuzz_is_small(twin);
  if (is_small) write_samples(twin);
  nntc_model_destroy(twin);
  return is_small;
}

static void look_at(ml_train_model_h model, int number, const char *layer_name) {
  ml_train_layer_h layer;
  char *summary;
  (void)SUCCEEDS(ml_train_model_get_layer(model, layer_name, &layer));
  if (SUCCEEDS(ml_train_model_get_summary(model, (ml_train_summary_type_e)(number % 4), &summary))) free(summary);
}

void fuzz(fuzz_bytes input) {
  enum { LAYER, OPTIMIZER, DATASET, COMPILE, RUN, LOOK, KINDS };
  ml_train_model_h model;
  ml_train_optimizer_h optimizer = NULL;
  ml_train_dataset_h dataset = NULL;
  bool can_run = false;
  fuzz_confine(input);
  fuzz_write(DATA_PATH, (fuzz_bytes){input.at, 0});
  CHECK(SUCCEEDS(ml_train_model_construct(&model)));
  for (int calls = 0; input.count && calls < MOST_CALLS; calls++) {
    const size_t kind = fuzz_choose(&input, KINDS);
    const int number = (int)fuzz_choose(&input, 256);
    const fuzz_bytes line = fuzz_take(&input, '\n');
    const char *text = (char *)line.at;
    if (kind == LAYER) add_layer(model, number, text);
    if (kind == OPTIMIZER) set_optimizer(model, number, line, &optimizer);
    if (kind == DATASET) set_dataset(model, number, text, &dataset);
    if (kind == COMPILE) can_run |= SUCCEEDS(ml_train_model_compile(model, text, "threads=1", NULL)) && prepare(model);
    if (kind == RUN && can_run) (void)SUCCEEDS(ml_train_model_run(model, text, "epochs=1|batch_size=2", NULL));
    if (kind == LOOK) look_at(model, number, text);
  }
  CHECK(SUCCEEDS(ml_train_model_destroy(model)));
}
