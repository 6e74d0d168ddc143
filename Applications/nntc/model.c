/* From the command line to a compiled model. */
#include <stdlib.h>
#include <string.h>

#include "commands.h"

static void print_notice(void *user_data, const char *message) { note("note: %s", message); }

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

static nntc_status prepare(const arguments *args, nntc_mode mode, nntc_model *model) {
  static const char *const model_keys[OPTION_COUNT] = {
      [OPTION_SEED] = "seed", [OPTION_THREADS] = "threads", [OPTION_MEMORY_BUDGET] = "memory_budget"};
  const values *settings = &args->of[OPTION_SET], *weights = &args->of[OPTION_LOAD];
  nntc_status status = nntc_model_read_ini(model, args->file);
  for (size_t i = 0; status == NNTC_OK && i < settings->count; i++) status = apply_setting(model, settings->items[i]);
  for (option which = 0; status == NNTC_OK && which < OPTION_COUNT; which++) {
    if (!model_keys[which] || !has_option(args, which)) continue;
    status = nntc_model_set(model, "Model", model_keys[which], option_text(args, which));
  }
  if (status == NNTC_OK) status = nntc_model_compile(model, mode);
  if (status != NNTC_OK || !weights->count) return status;
  return nntc_model_load_weights(model, weights->items, weights->count,
                                 has_option(args, OPTION_LOAD_PARTIAL) ? NNTC_LOAD_PARTIAL : 0);
}

int with_model(const arguments *args, nntc_mode mode, int (*use)(const arguments *args, nntc_model *model)) {
  nntc_context *context = NULL;
  nntc_model *model = NULL;
  nntc_status status = nntc_context_create(NULL, &context);
  if (status == NNTC_OK) status = nntc_context_set_log(context, print_notice, NULL);
  if (status == NNTC_OK) status = nntc_model_create(context, &model);
  if (status == NNTC_OK) status = prepare(args, mode, model);
  const int result = status == NNTC_OK ? use(args, model) : exit_status(status);
  nntc_model_destroy(model);
  nntc_context_destroy(context);
  return result;
}

size_t port_count(const nntc_model *model, nntc_port_kind kind) {
  size_t count = 0;
  while (nntc_model_port(model, kind, count)) count++;
  return count;
}
