#include "opened_model.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "print.h"
#include "support.h"

static void log_warning(void *user_data, const char *message) { print_warning("%s", message); }

static nntc_status apply_setting(nntc_model *model, const char *setting) {
  char *section = allocate_or_exit(strlen(setting) + 1, 1);
  memcpy(section, setting, strlen(setting) + 1);
  char *key = section + (setting_dot(setting) - setting), *value = strchr(key, '=');
  *key++ = '\0';
  *value++ = '\0';
  const nntc_status status = nntc_model_set(model, section, key, value);
  free(section);
  return status;
}

/* A key's paths would start from the folder of the INI file, and an option's start from here. */
static nntc_status set_paths(nntc_model *model, const char *section, const char *key, values paths) {
  char folder[PATH_MAX];
  const bool has_folder = getcwd(folder, sizeof folder) != NULL;
  size_t capacity = 1, used = 0;
  for (size_t i = 0; i < paths.count; i++) capacity += sizeof folder + strlen(paths.items[i]) + 1;
  char *list = allocate_or_exit(capacity, 1);
  for (size_t i = 0; i < paths.count; i++) {
    const bool is_relative = paths.items[i][0] != '/' && has_folder;
    used += (size_t)snprintf(list + used, capacity - used, "%s%s%s%s", i ? "," : "", is_relative ? folder : "",
                             is_relative ? "/" : "", paths.items[i]);
  }
  const nntc_status status = nntc_model_set(model, section, key, paths.count ? list : NULL);
  free(list);
  return status;
}

static bool has_ending(const char *name, const char *const *endings) {
  for (const size_t length = strlen(name); *endings; endings++) {
    if (length >= strlen(*endings) && strcasecmp(name + length - strlen(*endings), *endings) == 0) return true;
  }
  return false;
}

/* Whether there is a sound file in the folder, or at most that many levels below it. */
static bool holds_sound(const char *path, int levels) {
  static const char *const endings[] = {".wav", ".flac", ".ogg", ".mp3", NULL};
  DIR *folder = opendir(path);
  bool found = false;
  for (const struct dirent *entry; folder && !found && (entry = readdir(folder));) {
    char inner[PATH_MAX];
    if (entry->d_name[0] == '.' || snprintf(inner, sizeof inner, "%s/%s", path, entry->d_name) >= PATH_MAX) continue;
    found = has_ending(entry->d_name, endings) || (levels && holds_sound(inner, levels - 1));
  }
  if (folder) closedir(folder);
  return found;
}

/* A name that tells nothing leaves the type that the section has, if any. */
static const char *data_type_of(const char *path, const char *stated, bool is_for_text) {
  static const char *const tables[] = {".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".data", ".test", NULL};
  static const char *const json_lines[] = {".jsonl", ".ndjson", ".json", NULL}, *const plain_text[] = {".txt", NULL};
  DIR *folder = opendir(path);
  if (folder) {
    closedir(folder);
    return holds_sound(path, 1) ? "audio" : "dir";
  }
  if (has_ending(path, json_lines) || (is_for_text && has_ending(path, plain_text))) return "text";
  if (has_ending(path, tables)) return "csv";
  if (strstr(path, ".npy") || strstr(path, ".npz")) return "npy";
  if (stated) return NULL;
  return is_for_text ? "text" : "idx";
}

static bool has_type(const nntc_model *model, const char *section, const char *wanted) {
  const char *type = nntc_model_get(model, section, "type");
  return type && strcasecmp(type, wanted) == 0;
}

bool has_training_files(const nntc_model *model) {
  return nntc_model_has_data(model, NNTC_TRAIN_SET) && !has_type(model, "train_set", "application");
}

/* The backbone of a bare file is its path, and that of a bundle the name of its graph. */
static bool is_language_model(const arguments *args, const nntc_model *model) {
  static const char *const decoders[] = {".gguf", ".decoder.json", NULL};
  const char *backbone = nntc_model_get(model, "net", "backbone");
  DIR *folder = opendir(args->file);
  if (!folder) return backbone && has_ending(backbone, decoders);
  closedir(folder);
  return true;
}

static bool takes_text(const arguments *args, nntc_model *model, const char *section) {
  return is_language_model(args, model) || has_type(model, section, "text") || has_type(model, "train_set", "text");
}

static nntc_status set_dataset(const arguments *args, nntc_model *model, const char *section, values data,
                               values labels) {
  if (!data.count) return NNTC_OK;
  const char *stated = has_type(model, section, "application") ? NULL : nntc_model_get(model, section, "type");
  const char *type = data_type_of(data.items[0], stated, !labels.count && takes_text(args, model, section));
  if (type) TRY(nntc_model_set(model, section, "type", type));
  TRY(nntc_model_set(model, section, "dir_path", NULL));
  TRY(set_paths(model, section, "path", data));
  return set_paths(model, section, "label_path", labels);
}

static bool imports_network(nntc_model *model) {
  const nntc_section_info *section;
  for (size_t i = 0; (section = nntc_model_section(model, i)); i++) {
    if (nntc_model_get(model, section->name, "backbone")) return true;
  }
  return false;
}

/* Any other model brings its weights, and names no data. */
static bool is_ini_file(nntc_model *model) {
  const nntc_section_info *first = nntc_model_section(model, 0);
  return !first || first->line;
}

/* Whether the command supplies that value of a [Model] key. An ONNX file has no keys, and a bundle of it may have none.
 */
static bool takes_default(nntc_model *model, const char *key, const char *value) {
  const char *present = nntc_model_get(model, "Model", key);
  return !is_ini_file(model) && imports_network(model) && (!present || strcmp(present, value) == 0);
}

static bool is_stated(const arguments *args, option which, const char *setting) {
  for (size_t i = 0; i < args->of[OPTION_SET].count; i++) {
    if (strncasecmp(args->of[OPTION_SET].items[i], setting, strlen(setting)) == 0) return true;
  }
  return has_option(args, which);
}

bool exports_bundle(const arguments *args) {
  if (!has_option(args, OPTION_EXPORT_PATH)) return false;
  const char *format = option_text(args, OPTION_FORMAT), *dot = strrchr(option_text(args, OPTION_EXPORT_PATH), '.');
  if (!format && dot) format = dot + 1;
  return format && strcasecmp(format, "safetensors") == 0;
}

static bool has_default_batch_size(const arguments *args, nntc_model *model) {
  if (!(args->command->accepted & BIT(OPTION_BATCH_SIZE)) || exports_bundle(args)) return false;
  return takes_default(model, "batch_size", NNTC_IMPORTED_BATCH_SIZE) &&
         !is_stated(args, OPTION_BATCH_SIZE, "Model.batch_size=");
}

/* With its loss, a language model has no need to hold its logits. */
static bool calibrates_language_model(const arguments *args, const nntc_model *model) {
  const bool quantizes = args->command->accepted & BIT(OPTION_ROUND_TO_NEAREST);
  return quantizes && is_language_model(args, model) && has_training_files(model);
}

static bool has_default_loss(const arguments *args, nntc_model *model) {
  if (!takes_default(model, "loss", "cross") || is_stated(args, OPTION_LOSS, "Model.loss=")) return false;
  if (calibrates_language_model(args, model)) return true;
  if (args->command->loss == LOSS_IF_VALIDATING) return nntc_model_has_data(model, held_out_split(model));
  return !has_option(args, OPTION_INFERENCE);
}

static nntc_status apply_options(const arguments *args, nntc_model *model) {
  static const struct {
    const char *section, *key;
  } keys[OPTION_COUNT] = {[OPTION_SEED] = {"Model", "seed"},
                          [OPTION_THREADS] = {"Model", "threads"},
                          [OPTION_CHECKPOINT_EVERY] = {"Model", "checkpoint_every"},
                          [OPTION_MEMORY_BUDGET] = {"Model", "memory_budget"},
                          [OPTION_ACTIVATIONS] = {"Model", "activation_dtype"},
                          [OPTION_SAVE_DTYPE] = {"Model", "save_dtype"},
                          [OPTION_LOSS] = {"Model", "loss"},
                          [OPTION_EPOCHS] = {"Model", "epochs"},
                          [OPTION_BATCH_SIZE] = {"Model", "batch_size"},
                          [OPTION_TRAIN] = {"Model", "train"},
                          [OPTION_OPTIMIZER] = {"Optimizer", "type"},
                          [OPTION_LEARNING_RATE] = {NULL, "learning_rate"}};
  const values *settings = &args->of[OPTION_SET];
  TRY(set_dataset(args, model, args->command->tests ? "test_set" : "train_set", args->of[OPTION_DATA],
                  args->of[OPTION_LABELS]));
  TRY(set_dataset(args, model, "valid_set", args->of[OPTION_VALID_DATA], args->of[OPTION_VALID_LABELS]));
  for (size_t i = 0; i < settings->count; i++) TRY(apply_setting(model, settings->items[i]));
  const char *checkpoint = option_text(args, OPTION_CHECKPOINT);
  if (checkpoint) TRY(set_paths(model, "Model", "checkpoint_path", (values){&checkpoint, 1}));
  for (option which = 0; which < OPTION_COUNT; which++) {
    if (!keys[which].key || !has_option(args, which)) continue;
    TRY(nntc_model_set(model, keys[which].section, keys[which].key, option_text(args, which)));
  }
  if (has_default_batch_size(args, model)) TRY(nntc_model_set(model, "Model", "batch_size", NNTC_IMPORTED_BATCH_SIZE));
  if (has_default_loss(args, model)) TRY(nntc_model_set(model, "Model", "loss", "cross"));
  if (!has_option(args, OPTION_FLOAT_ISLANDS)) return NNTC_OK;
  return nntc_model_set(model, "Model", "float_islands", "true");
}

static nntc_status read_model(const arguments *args, nntc_model *model) {
  const nntc_file file = nntc_file_at(args->file);
  return nntc_model_read(model, &file);
}

static nntc_status configure(const arguments *args, nntc_model *model) {
  TRY(read_model(args, model));
  return apply_options(args, model);
}

/* A file may only work at the batch size that it was exported with. */
static nntc_status compile_at_some_batch_size(const arguments *args, nntc_model *model, nntc_mode mode,
                                              values weights) {
  nntc_status status = nntc_model_compile_for_weights(model, mode, weights.items, weights.count);
  if (status != NNTC_BAD_MODEL || !has_default_batch_size(args, model)) return status;
  TRY(nntc_model_set(model, "Model", "batch_size", NULL));
  if (nntc_model_compile_for_weights(model, mode, weights.items, weights.count) == NNTC_OK) return NNTC_OK;
  TRY(nntc_model_set(model, "Model", "batch_size", NNTC_IMPORTED_BATCH_SIZE));
  return nntc_model_compile_for_weights(model, mode, weights.items, weights.count); /* This restores the message. */
}

nntc_status compile_model(const arguments *args, nntc_model *model, nntc_mode mode, values weights) {
  const nntc_status status = compile_at_some_batch_size(args, model, mode, weights);
  if (status != NNTC_BAD_MODEL || args->command->loss != ANY_LOSS || !has_default_loss(args, model)) return status;
  TRY(nntc_model_set(model, "Model", "loss", "mse"));
  return compile_at_some_batch_size(args, model, mode, weights);
}

nntc_status open_model(const arguments *args, opened_model *opened) {
  *opened = (opened_model){0};
  TRY(nntc_context_create(NULL, &opened->context));
  TRY(nntc_context_set_log(opened->context, log_warning, NULL));
  TRY(nntc_model_create(opened->context, &opened->model));
  TRY(read_model(args, opened->model));
  opened->has_own_loss = nntc_model_get(opened->model, "Model", "loss") != NULL;
  return apply_options(args, opened->model);
}

/* Expanding leaves only the backbones that are no INI files. */
bool lacks_own_weights(const arguments *args) {
  nntc_model *model = NULL;
  const bool lacks = nntc_model_create(NULL, &model) == NNTC_OK && configure(args, model) == NNTC_OK &&
                     is_ini_file(model) && nntc_model_expand(model) == NNTC_OK && !imports_network(model);
  nntc_model_destroy(model);
  return lacks;
}

void mute_warnings(const opened_model *opened) { (void)nntc_context_set_log(opened->context, NULL, NULL); }

static bool is_integer_model(const arguments *args, nntc_mode mode, values weights) {
  nntc_model *model = NULL;
  const bool asks = nntc_model_create(NULL, &model) == NNTC_OK && configure(args, model) == NNTC_OK &&
                    nntc_model_set(model, "Model", "memory_budget", NULL) == NNTC_OK &&
                    nntc_model_compile_for_weights(model, mode, weights.items, weights.count) == NNTC_OK &&
                    nntc_model_plan(model)->activations;
  nntc_model_destroy(model);
  return asks;
}

/* Loading would compile for integers by itself, but a budget that only they fit refuses the floats first. */
static void configure_for_integer_weights(nntc_model *model, nntc_mode mode, values weights) {
  bool found = false;
  for (size_t i = weights.count; i-- && !found;) {
    nntc_weight_file *file;
    char type[8] = "", words[32] = "";
    if (nntc_weight_file_open(NULL, weights.items[i], &file) != NNTC_OK) continue;
    const char *activations = nntc_weight_file_describe(file)->activations;
    found = activations && sscanf(activations, "%31[^;]", words) == 1 && sscanf(words, "%7s", type) == 1;
    if (found) nntc_model_set(model, "Model", "activation_dtype", type);
    if (found && strstr(words, "islands")) nntc_model_set(model, "Model", "float_islands", "true");
    if (found && (mode == NNTC_TRAINING || strstr(words, "frozen"))) {
      nntc_model_set(model, "Model", "integer_layers", "frozen");
    }
    nntc_weight_file_close(file);
  }
}

nntc_status compile_and_load(const arguments *args, nntc_model *model, nntc_mode mode, values weights) {
  nntc_status status = compile_model(args, model, mode, weights);
  if (status == NNTC_NO_MEMORY && weights.count && !has_option(args, OPTION_ACTIVATIONS)) {
    if (!is_integer_model(args, mode, weights)) configure_for_integer_weights(model, mode, weights);
    status = nntc_model_compile_for_weights(model, mode, weights.items, weights.count);
  }
  if (status != NNTC_OK || !weights.count) return status;
  return nntc_model_load_weights(model, weights.items, weights.count,
                                 has_option(args, OPTION_LOAD_PARTIAL) ? NNTC_LOAD_PARTIAL : 0);
}

void close_model(opened_model *opened) {
  nntc_model_destroy(opened->model);
  nntc_context_destroy(opened->context);
}

/* The library would ask for sections and keys, which the user of a bare file has not written. */
static int check_has_data(const arguments *args, const opened_model *opened) {
  nntc_model *model = opened->model;
  const command *cmd = args->command;
  if (cmd->loss != NEEDS_LOSS || is_ini_file(model)) return EXIT_DONE;
  if (!(cmd->tests ? nntc_model_has_data(model, held_out_split(model)) : has_training_files(model))) {
    return usage_error(cmd, "%s needs --data X", cmd->name);
  }
  const char *section = cmd->tests ? "test_set" : "train_set", *type = nntc_model_get(model, section, "type");
  const bool has_arrays = type && (strcmp(type, "npy") == 0 || strcmp(type, "idx") == 0);
  if (has_arrays && has_option(args, OPTION_DATA) && !nntc_model_get(model, section, "label_path")) {
    return usage_error(cmd, "%s needs --labels Y for an array, or else a table or a folder as --data", cmd->name);
  }
  if (!opened->has_own_loss && has_default_loss(args, model))
    print_message("loss: cross-entropy, since there is no --loss");
  return EXIT_DONE;
}

int with_model(const arguments *args, nntc_mode mode, int (*use)(const arguments *args, nntc_model *model)) {
  opened_model opened;
  int result = exit_status(open_model(args, &opened));
  if (result == EXIT_DONE) result = check_has_data(args, &opened);
  if (result == EXIT_DONE) result = exit_status(compile_and_load(args, opened.model, mode, args->of[OPTION_LOAD]));
  if (result == EXIT_DONE) result = use(args, opened.model);
  close_model(&opened);
  return result;
}

nntc_split held_out_split(const nntc_model *model) {
  return nntc_model_has_data(model, NNTC_TEST_SET) ? NNTC_TEST_SET : NNTC_VALID_SET;
}

uint32_t save_flags(const arguments *args) {
  return (has_option(args, OPTION_SAVE_TRAINED_ONLY) ? NNTC_SAVE_TRAINED_ONLY : 0) |
         (has_option(args, OPTION_MERGE_LORA) ? NNTC_SAVE_MERGE_LORA : 0);
}

int check_save(const arguments *args, nntc_model *model) {
  if (!has_option(args, OPTION_SAVE)) return EXIT_DONE;
  return exit_status(nntc_model_save_weights(model, option_text(args, OPTION_SAVE), option_text(args, OPTION_DTYPE),
                                             save_flags(args) | NNTC_SAVE_DRY_RUN));
}

bool is_summarized(const arguments *args, const nntc_model *model) {
  enum { MAX_LISTED_LAYERS = 40 };
  size_t count = 0;
  const nntc_layer_info *layer;
  for (size_t i = 0; (layer = nntc_model_layer(model, i)); i++) count += layer->backbone != NULL;
  return count > MAX_LISTED_LAYERS && !has_option(args, OPTION_ALL);
}

size_t port_count(const nntc_model *model, nntc_port_kind kind) {
  size_t count = 0;
  while (nntc_model_port(model, kind, count)) count++;
  return count;
}
