#include "opened_model.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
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

/* A key's path would start from the folder of the INI file, and an option's starts from here. */
static nntc_status set_checkpoint_path(nntc_model *model, const char *path) {
  char folder[PATH_MAX], whole[2 * PATH_MAX];
  const bool is_relative = path[0] != '/' && getcwd(folder, sizeof folder);
  if (is_relative) snprintf(whole, sizeof whole, "%s/%s", folder, path);
  return nntc_model_set(model, "Model", "checkpoint_path", is_relative ? whole : path);
}

static nntc_status configure(const arguments *args, nntc_model *model) {
  static const char *const model_keys[OPTION_COUNT] = {[OPTION_SEED] = "seed",
                                                       [OPTION_THREADS] = "threads",
                                                       [OPTION_CHECKPOINT_EVERY] = "checkpoint_every",
                                                       [OPTION_MEMORY_BUDGET] = "memory_budget",
                                                       [OPTION_ACTIVATIONS] = "activation_dtype",
                                                       [OPTION_SAVE_DTYPE] = "save_dtype"};
  const values *settings = &args->of[OPTION_SET];
  const nntc_file file = nntc_file_at(args->file);
  TRY(nntc_model_read(model, &file));
  for (size_t i = 0; i < settings->count; i++) TRY(apply_setting(model, settings->items[i]));
  if (has_option(args, OPTION_CHECKPOINT)) TRY(set_checkpoint_path(model, option_text(args, OPTION_CHECKPOINT)));
  for (option which = 0; which < OPTION_COUNT; which++) {
    if (!model_keys[which] || !has_option(args, which)) continue;
    TRY(nntc_model_set(model, "Model", model_keys[which], option_text(args, which)));
  }
  if (!has_option(args, OPTION_FLOAT_ISLANDS)) return NNTC_OK;
  return nntc_model_set(model, "Model", "float_islands", "true");
}

nntc_status open_model(const arguments *args, opened_model *opened) {
  *opened = (opened_model){0};
  TRY(nntc_context_create(NULL, &opened->context));
  TRY(nntc_context_set_log(opened->context, log_warning, NULL));
  TRY(nntc_model_create(opened->context, &opened->model));
  return configure(args, opened->model);
}

static bool imports_network(nntc_model *model) {
  const nntc_section_info *section;
  for (size_t i = 0; (section = nntc_model_section(model, i)); i++) {
    if (nntc_model_get(model, section->name, "backbone")) return true;
  }
  return false;
}

/* Expanding leaves only the backbones that are no INI files. */
bool lacks_own_weights(const arguments *args) {
  nntc_model *model = NULL;
  const bool lacks = nntc_model_create(NULL, &model) == NNTC_OK && configure(args, model) == NNTC_OK &&
                     nntc_model_expand(model) == NNTC_OK && !imports_network(model);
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
  nntc_status status = nntc_model_compile_for_weights(model, mode, weights.items, weights.count);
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

static nntc_status open_and_load(const arguments *args, nntc_mode mode, opened_model *opened) {
  TRY(open_model(args, opened));
  return compile_and_load(args, opened->model, mode, args->of[OPTION_LOAD]);
}

int with_model(const arguments *args, nntc_mode mode, int (*use)(const arguments *args, nntc_model *model)) {
  opened_model opened;
  const nntc_status status = open_and_load(args, mode, &opened);
  const int result = status == NNTC_OK ? use(args, opened.model) : exit_status(status);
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

size_t port_count(const nntc_model *model, nntc_port_kind kind) {
  size_t count = 0;
  while (nntc_model_port(model, kind, count)) count++;
  return count;
}
