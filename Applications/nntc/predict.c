#include <stdlib.h>
#include <string.h>

#include "commands.h"

/* One path for each port, from repeating the option or from one comma-separated list. */
typedef struct {
  const char **items;
  size_t count;
  char *text;
} path_list;

static path_list list_paths(const values *given, size_t ports) {
  const size_t length = strlen(given->items[0]);
  path_list list = {allocate_or_exit(given->count + length, sizeof(char *)), given->count,
                    allocate_or_exit(length + 1, 1)};
  memcpy(list.items, given->items, given->count * sizeof(char *));
  if (given->count > 1 || ports == 1) return list;
  memcpy(list.text, given->items[0], length);
  list.items[0] = list.text;
  for (char *comma = list.text; (comma = strchr(comma, ',')); list.items[list.count++] = ++comma) *comma = '\0';
  return list;
}

static bool has_one_per_port(const nntc_model *model, nntc_port_kind kind, const path_list *paths) {
  const size_t ports = port_count(model, kind);
  if (paths->count == ports) return true;
  complain("give %s once for each of these layers, in this order:", kind == NNTC_PORT_INPUT ? "--input" : "--output");
  for (size_t i = 0; i < ports; i++) note("  %s", nntc_model_port(model, kind, i)->layer);
  return false;
}

static int predict_paths(const arguments *args, nntc_model *model, const path_list *inputs, const path_list *outputs) {
  const values *weights = &args->of[OPTION_LOAD];
  if (!has_one_per_port(model, NNTC_PORT_INPUT, inputs) || !has_one_per_port(model, NNTC_PORT_OUTPUT, outputs)) {
    return EXIT_USAGE;
  }
  for (size_t i = 0; i < outputs->count; i++) {
    const char *path = outputs->items[i];
    if (is_among(path, inputs->items, inputs->count) || is_among(path, outputs->items, i) ||
        is_among(path, weights->items, weights->count) || is_among(path, &args->file, 1)) {
      return complain("--output %s would replace another file of this command", path), EXIT_USAGE;
    }
  }
  if (exit_status(nntc_model_predict_files(model, inputs->items, outputs->items))) return EXIT_FAILED;
  for (size_t i = 0; i < outputs->count; i++) note("wrote %s", outputs->items[i]);
  if (!has_option(args, OPTION_JSON)) return EXIT_DONE;
  json_t *layers = json_array();
  for (size_t i = 0; i < outputs->count; i++) {
    json_array_append_new(layers, json_string(nntc_model_port(model, NNTC_PORT_OUTPUT, i)->layer));
  }
  return print_json(json_pack("{s:o}", "outputs", layers));
}

static int predict(const arguments *args, nntc_model *model) {
  const path_list inputs = list_paths(&args->of[OPTION_INPUT], port_count(model, NNTC_PORT_INPUT));
  const path_list outputs = list_paths(&args->of[OPTION_OUTPUT], port_count(model, NNTC_PORT_OUTPUT));
  const int status = predict_paths(args, model, &inputs, &outputs);
  free(inputs.items);
  free(inputs.text);
  free(outputs.items);
  free(outputs.text);
  return status;
}

int run_predict(const arguments *args) { return with_model(args, NNTC_INFERENCE, predict); }
