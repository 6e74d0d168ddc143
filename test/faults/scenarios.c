/* What is swept. A scenario that trains begins by loading, so that it can start over on an inconsistent model. */
#include <fcntl.h>
#include <nntrainer.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "injection.h"
#include "sweep.h"

#define START "start.safetensors"
#define FROZEN "features.trainable=false "
#define TRAINED_ON(type, path) "train_set.type=" type " train_set.path=" path " "

static nntc_status load(nntc_model *model, const char *path) { return nntc_model_load_weights(model, &path, 1, 0); }
static nntc_status train(nntc_model *model) { return nntc_model_train_steps(model, INT64_MAX, NULL, NULL); }

/* Its seed is not that of the scenarios' models. */
static void save_trained(const char *changes, const char *path, const char *dtype) {
  char all[256];
  snprintf(all, sizeof all, "Model.seed=7 %s", changes);
  nntc_model *model = compiled(all, NNTC_TRAINING);
  OK(train(model));
  OK(nntc_model_save_weights(model, path, dtype, 0));
  nntc_model_destroy(model);
}

static void prepare(const char *changes) {
  fill_folder();
  save_trained(changes, START, NULL);
}

static void note_run(nntc_model *model) {
  const nntc_run_info *run = nntc_model_run_info(model);
  const double numbers[] = {(double)run->steps, run->loss, run->validation.loss, run->best.loss,
                            (double)run->best_epoch};
  record_result(numbers, sizeof numbers);
}

static void load_train_save(nntc_model *model) {
  STEP(load(model, START));
  TAKE(IN_STAGES, train(model));
  STEP(nntc_model_save_weights(model, OUTPUT, NULL, 0));
  note_run(model);
}

static void a_whole_run_outlasts_every_failure(void) {
  prepare("");
  sweep((scenario){load_train_save, "Model.threads=2", .compiling_fails_too = true});
}

static void evaluate(nntc_model *model) {
  const nntc_metrics *metrics;
  STEP(nntc_model_accept_initial_weights(model));
  STEP(nntc_model_evaluate(model, NNTC_TRAIN_SET, &metrics));
  record_result(&metrics->loss, sizeof metrics->loss);
  for (size_t i = 0; nntc_model_class_name(model, i); i++) record_result(nntc_model_class_name(model, i), 3);
}

static void each_kind_of_dataset_outlasts_every_failure(void) {
  static const char *const kinds[] = {
      TRAINED_ON("idx", "inputs.idx.gz") "train_set.label_path=labels.idx",
      TRAINED_ON("npy", "arrays.npz:fortran") "train_set.label_path=arrays.npz:labels",
      TRAINED_ON("csv", "table.csv.gz") "train_set.standardize=true",
      TRAINED_ON("dir", "images"),
      TRAINED_ON("file", "samples.dat"),
  };
  fill_folder();
  for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
    char changes[256];
    snprintf(changes, sizeof changes, "Model.batch_size=5 %s", kinds[i]);
    sweep((scenario){evaluate, changes, NNTC_INFERENCE});
  }
}

static void predict_to_files(nntc_model *model) {
  STEP(nntc_model_accept_initial_weights(model));
  STEP(nntc_model_predict_files(model, (const char *[]){"inputs.npy"}, (const char *[]){OUTPUT}));
  STEP(nntc_model_predict_files(model, (const char *[]){"progressive.jpg"}, (const char *[]){SECOND_OUTPUT}));
}

static void predicting_outlasts_every_failure(void) {
  static const char array[] = "\x93NUMPY\1\0\x76\0{'descr': '<f4'";
  fill_folder();
  write_file("old", array, sizeof array);
  sweep((scenario){predict_to_files, "", NNTC_INFERENCE});
}

static void convert(nntc_model *model) {
  STEP(load(model, START));
  STEP(nntc_model_save_weights(model, SECOND_OUTPUT, "uint4:group4", 0));
  STEP(nntc_model_convert_weights(model, (const char *[]){SECOND_OUTPUT}, 1, OUTPUT, "bcq2", 0));
}

static void quantized_files_and_class_names_outlast_every_failure(void) {
  prepare(TRAINED_ON("csv", "table.csv.gz") "train_set.standardize=true");
  sweep((scenario){convert, "Model.model_tensor_type=QINT8-FP32", NNTC_INFERENCE});
}

static void go_on_from_bin(nntc_model *model) {
  STEP(load(model, "start.bin"));
  STEP(nntc_model_save_weights(model, BIN_OUTPUT, NULL, 0));
}

static void bin_files_outlast_every_failure(void) {
  fill_folder();
  save_trained("", "start.bin", NULL);
  sweep((scenario){go_on_from_bin, "Model.continue_train=true"});
}

static void map_and_edit(nntc_model *model) {
  static const char classes[] = "no\0yes";
  STEP(nntc_model_load_weights(model, (const char *[]){START}, 1, NNTC_LOAD_MAP));
  STEP(nntc_model_set_trainable(model, (const char *[]){"head"}, 1, false));
  STEP(nntc_model_set_entry(model, "classes", classes, sizeof classes));
  STEP(nntc_model_save_weights(model, OUTPUT, NULL, 0));
}

static void mapped_weights_and_entries_outlast_every_failure(void) {
  prepare("");
  sweep((scenario){map_and_edit, FROZEN});
}

static nntc_status take_weights_of_bundle(nntc_model *model, const char *path) {
  const nntc_file file = nntc_file_at(path);
  nntc_model *opened = NULL;
  nntc_status status = nntc_model_create(NULL, &opened);
  if (status == NNTC_OK) status = nntc_model_read(opened, &file);
  if (status == NNTC_OK) status = nntc_model_compile(opened, NNTC_INFERENCE);
  if (status == NNTC_OK) status = nntc_model_share_weights(model, opened);
  nntc_model_destroy(opened);
  return status;
}

static void export_and_share(nntc_model *model) {
  STEP(load(model, START));
  STEP(nntc_model_export(model, OUTPUT, NULL));
  STEP(take_weights_of_bundle(model, OUTPUT));
}

static void bundles_and_sharing_outlast_every_failure(void) {
  prepare("");
  sweep((scenario){export_and_share, "", NNTC_INFERENCE, .spares_regions = true});
}

static void adapt(nntc_model *model) {
  STEP(nntc_model_load_weights(model, (const char *[]){START, "adapters"}, 2, 0));
  STEP(nntc_model_save_weights(model, OUTPUT, NULL, NNTC_SAVE_TRAINED_ONLY));
  STEP(nntc_model_save_weights(model, THIRD_OUTPUT, NULL, NNTC_SAVE_MERGE_LORA));
}

static void a_base_and_what_was_trained_outlast_every_failure(void) {
  static const char changes[] = FROZEN "head.lora_rank=1 Model.frozen_dtype=qint8";
  prepare("");
  nntc_model *model = compiled(changes, NNTC_TRAINING);
  OK(load(model, START));
  OK(train(model));
  OK(nntc_model_save_weights(model, "adapters", NULL, NNTC_SAVE_TRAINED_ONLY));
  nntc_model_destroy(model);
  sweep((scenario){adapt, changes});
}

static void resume(nntc_model *model) {
  STEP(nntc_model_resume(model, "checkpoint"));
  TAKE(IN_STAGES, train(model));
  note_run(model);
}

static void a_resumed_run_outlasts_every_failure(void) {
  static const char changes[] = FROZEN
      "Model.keep_best=true Model.pull_to_base=1 Optimizer.moment_dtype=qint8 Model.epochs=2 "
      "Model.cache_features=false Model.checkpoint_path=" THIRD_OUTPUT;
  fill_folder();
  save_trained("", START, NULL);
  nntc_model *model = compiled(changes, NNTC_TRAINING);
  OK(load(model, START));
  OK(nntc_model_train_steps(model, 3, NULL, NULL));
  OK(nntc_model_save_checkpoint(model, "checkpoint"));
  nntc_model_destroy(model);
  sweep((scenario){resume, changes});
}

/* Writes that no sync separates may reach the disk in any order, and those of a killed process may still be waiting. So
 * a power cut is safe only with a sync before the checkpoint, before its record, and before the old one is cut off. */
static void a_descriptors_checkpoint_is_synced_between_its_stages(void) {
  fill_folder();
  nntc_model *model = compiled("", NNTC_TRAINING);
  const nntc_destination to = nntc_to_descriptor(open("slots", O_RDWR | O_CREAT, 0600));
  char order[16] = "";
  OK(nntc_model_save_checkpoint_to(model, &to));
  for (long calls = 0, count = 0;; calls++) {
    fault plan = {OF_FILES, calls};
    inject(&plan);
    (void)nntc_model_save_checkpoint_to(model, &to);
    inject(NULL);
    if (!plan.call) break;
    const int stage = !strcmp(plan.call, "fsync")         ? 's'
                      : !strcmp(plan.call, "pwrite64")    ? 'w'
                      : !strcmp(plan.call, "ftruncate64") ? 't'
                                                          : 0;
    if (stage && count < 15 && (!count || order[count - 1] != stage)) order[count++] = (char)stage;
  }
  CHECK(strcmp(order, "swswst") == 0);
  close(to.fd);
  nntc_model_destroy(model);
}

static void load_and_train(nntc_model *model) {
  STEP(load(model, START));
  TAKE(IN_STAGES, train(model));
  note_run(model);
}

/* The budget leaves that much beside the least pool. */
static void sweep_within_budget(const char *changes, size_t spare_bytes, scenario s) {
  char all[512];
  size_t least;
  nntc_model *model = compiled(changes, NNTC_TRAINING);
  OK(nntc_model_least_budget(model, &least));
  nntc_model_destroy(model);
  snprintf(all, sizeof all, "%s Model.memory_budget=%zu", changes, least + spare_bytes);
  s.changes = all;
  sweep(s);
}

static void paging_outlasts_every_failure(void) {
  prepare("");
  sweep_within_budget("Model.swap_dir=. Model.batch_size=5", 0, (scenario){load_and_train, .tears = true});
}

static void the_best_weights_in_a_file_outlast_every_failure(void) {
  prepare("");
  sweep_within_budget(FROZEN
                      "Model.epochs=2 Model.keep_best=true Model.pull_to_base=1 Model.cache_features=false "
                      "Model.save_path=" OUTPUT " Model.save_best_path=" THIRD_OUTPUT,
                      0, (scenario){load_and_train, .tears = true});
}

static void cached_features_outlast_every_failure(void) {
  prepare("");
  sweep((scenario){load_and_train, FROZEN "Model.cache_features=true"});
  sweep_within_budget(FROZEN "Model.cache_features=true", 0, (scenario){load_and_train});
}

/* The second delta has the rounding error of the first. */
static void federate(nntc_model *model) {
  static char delta[1 << 14];
  size_t bytes = 0;
  STEP(load(model, START));
  STEP(nntc_model_begin_round(model));
  for (int round = 0; round < 2; round++) {
    TAKE(IN_STAGES, train(model));
    STEP(nntc_model_take_update(model, NNTC_UPDATE_DELTA, "qint4", 1, delta, sizeof delta, &bytes));
    record_result(delta, bytes);
    const nntc_file file = nntc_file_in_buffer(delta, bytes);
    STEP(nntc_model_apply_updates(model, NNTC_UPDATE_DELTA, &file, 1));
  }
}

static void federated_rounds_outlast_every_failure(void) {
  prepare("");
  sweep((scenario){federate, "Model.epochs=1"});
}

static void edit(nntc_model *model) {
  STEP(nntc_model_set_trainable(model, (const char *[]){"features"}, 1, false));
  STEP(nntc_model_add_classes(model, "head", 1));
  STEP(nntc_model_set(model, "Model", "memory_budget", "1MiB"));
}

static void editing_outlasts_every_failure(void) {
  fill_folder();
  sweep((scenario){edit, "", NNTC_INFERENCE});
}

/* The state and the copies of keep_best move to files, and the state moves back. */
static void tighten_and_loosen(nntc_model *model) {
  static char least[24];
  size_t bytes;
  STEP(load(model, START));
  TAKE(IN_STAGES, nntc_model_train_steps(model, 0, NULL, NULL));
  if (!*least) snprintf(least, sizeof least, "%zu", (OK(nntc_model_least_budget(model, &bytes)), bytes));
  STEP(nntc_model_set(model, "Model", "memory_budget", least));
  STEP(nntc_model_set_trainable(model, (const char *[]){"features"}, 1, false));
  STEP(nntc_model_set(model, "Model", "memory_budget", NULL));
  TAKE(IN_STAGES, train(model));
  note_run(model);
}

static void changing_the_budget_outlasts_every_failure(void) {
  prepare("");
  sweep((scenario){tighten_and_loosen, "Model.swap_dir=. Model.keep_best=true", .spares_regions = true});
}

static void simulating_integers_outlasts_every_failure(void) {
  prepare("");
  sweep((scenario){load_train_save, "Model.activation_dtype=qint8 Model.batch_size=5"});
}

static void calibrate(nntc_model *model) {
  const nntc_integer_options options = {sizeof options, "qint8", .calibration = NNTC_CALIBRATE_PERCENTILE};
  STEP(nntc_model_set_weight(model, "head.bias", (float[]){1, 0}, 2));
  TAKE(IN_STAGES, nntc_model_quantize(model, &options, OUTPUT));
  STEP(load(model, OUTPUT));
  evaluate(model);
}

static void calibrating_outlasts_every_failure(void) {
  fill_folder();
  sweep((scenario){calibrate, "Model.batch_size=1", NNTC_INFERENCE});
}

static void write_ini(nntc_model *model) { STEP(nntc_model_write_ini(model, SECOND_OUTPUT)); }

static void writing_an_ini_outlasts_every_failure(void) {
  fill_folder();
  write_file("old", "[old]\n", 6);
  sweep((scenario){write_ini, "", NNTC_INFERENCE});
}

static void save_over_data(nntc_model *model) {
  TAKE(REFUSED, nntc_model_save_weights(model, "array", NULL, 0));
  TAKE(REFUSED, nntc_model_save_weights(model, THIRD_OUTPUT, NULL, 0));
}

static void no_failure_lets_a_save_replace_a_dataset(void) {
  static file_bytes array;
  fill_folder();
  read_file("inputs.npy", &array);
  write_file("array", array.bytes, array.size);
  sweep((scenario){save_over_data, "test_set.type=file test_set.path=" THIRD_OUTPUT, NNTC_INFERENCE});
}

static void copy_tensors(nntc_model *none) {
  nntc_weight_file *file;
  nntc_tensor *tensors[2];
  STEP(nntc_weight_file_open(NULL, "quantized", &file));
  STEP(nntc_weight_file_read(file, "head.weight", &tensors[0]));
  STEP(nntc_tensor_transpose(tensors[0], (const int32_t[]){1, 0}, &tensors[1]));
  STEP(nntc_weight_file_write(OUTPUT, (const char *[]){"as it was", "transposed"}, tensors, 2));
  nntc_tensor_destroy(tensors[1]);
  nntc_tensor_destroy(tensors[0]);
  nntc_weight_file_close(file);
}

static void tensor_files_outlast_every_failure(void) {
  fill_folder();
  save_trained("", "quantized", "uint8");
  sweep((scenario){copy_tensors});
}

static void use_nntrainers_api(nntc_model *none) {
  ml_train_model_h model;
  ml_train_layer_h layer;
  ml_train_optimizer_h optimizer;
  ml_train_dataset_h dataset;
  ml_tensors_data_h weights;
  ml_tensors_info_h info;
  char *summary;
  STEP(ml_train_model_construct_with_conf("backbone.ini", &model));
  STEP(ml_train_layer_create(&layer, ML_TRAIN_LAYER_TYPE_FC));
  STEP(ml_train_layer_set_property(layer, "name=head | unit=2", "activation=softmax", NULL));
  STEP(ml_train_model_add_layer(model, layer));
  STEP(ml_train_optimizer_create(&optimizer, ML_TRAIN_OPTIMIZER_TYPE_ADAM));
  STEP(ml_train_model_set_optimizer(model, optimizer));
  STEP(ml_train_dataset_create_with_file(&dataset, "samples.dat", NULL, NULL));
  STEP(ml_train_model_set_dataset(model, dataset));
  STEP(ml_train_model_compile(model, "loss=cross", "batch_size=5", "threads=1", NULL));
  STEP(ml_train_model_load(model, "start.bin", ML_TRAIN_MODEL_FORMAT_BIN));
  STEP(ml_train_model_run(model, "epochs=2", "continue_train=true", NULL));
  STEP(ml_train_model_get_weight(model, "head", &weights, &info));
  TAKE(IN_STAGES, ml_train_model_save(model, NEW_OUTPUT, ML_TRAIN_MODEL_FORMAT_INI_WITH_BIN));
  STEP(ml_train_model_get_summary(model, ML_TRAIN_SUMMARY_TENSOR, &summary));
  record_result(summary, strlen(summary));
  free(summary);
  CHECK(!ml_tensors_data_destroy(weights) && !ml_tensors_info_destroy(info) && !ml_train_model_destroy(model));
}

static void nntrainers_api_outlasts_every_failure(void) {
  fill_folder();
  save_trained("", "start.bin", NULL);
  sweep((scenario){use_nntrainers_api});
}

const test_case sweep_cases[] = {CASE(a_whole_run_outlasts_every_failure),
                                 CASE(each_kind_of_dataset_outlasts_every_failure),
                                 CASE(predicting_outlasts_every_failure),
                                 CASE(quantized_files_and_class_names_outlast_every_failure),
                                 CASE(bin_files_outlast_every_failure),
                                 CASE(bundles_and_sharing_outlast_every_failure),
                                 CASE(a_base_and_what_was_trained_outlast_every_failure),
                                 CASE(mapped_weights_and_entries_outlast_every_failure),
                                 CASE(a_resumed_run_outlasts_every_failure),
                                 CASE(a_descriptors_checkpoint_is_synced_between_its_stages),
                                 CASE(paging_outlasts_every_failure),
                                 CASE(the_best_weights_in_a_file_outlast_every_failure),
                                 CASE(cached_features_outlast_every_failure),
                                 CASE(changing_the_budget_outlasts_every_failure),
                                 CASE(simulating_integers_outlasts_every_failure),
                                 CASE(federated_rounds_outlast_every_failure),
                                 CASE(editing_outlasts_every_failure),
                                 CASE(calibrating_outlasts_every_failure),
                                 CASE(writing_an_ini_outlasts_every_failure),
                                 CASE(no_failure_lets_a_save_replace_a_dataset),
                                 CASE(tensor_files_outlast_every_failure),
                                 CASE(nntrainers_api_outlasts_every_failure),
                                 {0}};
