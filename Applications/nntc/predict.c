#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "names.h"
#include "support.h"

/* One path for each port, from repeating the option or from one comma-separated list. */
typedef struct {
  const char **items;
  size_t count;
  char *text;
} path_list;

static path_list list_paths(const values *given, size_t ports) {
  if (!given->count) return (path_list){0};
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

/* A file of JSON Lines holds all of the inputs, so it need be named only once. */
static path_list list_inputs(const values *given, size_t ports) {
  const char *ending = given->count == 1 && !strchr(given->items[0], ',') ? strrchr(given->items[0], '.') : NULL;
  if (!ending || strcmp(ending, ".jsonl") != 0) return list_paths(given, ports);
  const path_list list = {allocate_or_exit(ports, sizeof(char *)), ports};
  for (size_t i = 0; i < ports; i++) list.items[i] = given->items[0];
  return list;
}

static bool has_one_per_port(const nntc_model *model, nntc_port_kind kind, const path_list *paths) {
  const size_t ports = port_count(model, kind);
  if (paths->count == ports) return true;
  print_error("give %s once for each of these layers, in this order:",
              kind == NNTC_PORT_INPUT ? "--input" : "--output");
  for (size_t i = 0; i < ports; i++) print_message("  %s", nntc_model_port(model, kind, i)->layer);
  return false;
}

static json_t *class_names_json(const nntc_model *model) {
  json_t *names = json_array();
  const char *name;
  for (size_t i = 0; (name = nntc_model_class_name(model, i)); i++) json_array_append_new(names, name_json(name));
  return names;
}

typedef struct {
  const nntc_model *model;
  bool has_begun;
  bool has_failed; /* Printing JSON has failed. */
} listing;

/* The class is left out for a lone value that has no names, which may be any quantity. */
static bool has_class(const nntc_model *model, const nntc_prediction *p) {
  return p->width > 1 || nntc_model_class_name(model, (size_t)p->best);
}

static void print_class_cell(const nntc_model *model, int64_t index) {
  const char *name = nntc_model_class_name(model, (size_t)index);
  putchar(',');
  if (name) {
    print_csv_name(stdout, name);
  } else {
    printf("%" PRId64, index);
  }
}

/* A lone value is the probability of the second class. */
static void print_csv_header(const nntc_model *model, const nntc_prediction *p) {
  printf("%s%s", p->path ? "path" : "sample", has_class(model, p) ? ",class" : "");
  if (p->width > 1) {
    for (int64_t i = 0; i < p->width; i++) print_class_cell(model, i);
  } else if (nntc_model_class_name(model, 1)) {
    print_class_cell(model, 1);
  } else {
    fputs(",value", stdout);
  }
  putchar('\n');
}

static void print_csv_row(void *user_data, const nntc_prediction *p) {
  listing *list = user_data;
  if (!list->has_begun) print_csv_header(list->model, p);
  list->has_begun = true;
  if (p->path) {
    print_csv_name(stdout, p->path);
  } else {
    printf("%" PRId64, p->sample);
  }
  if (has_class(list->model, p)) print_class_cell(list->model, p->best);
  for (int64_t i = 0; i < p->width; i++) printf(",%.7g", p->values[i]);
  putchar('\n');
}

static void begin_json_rows(listing *list) {
  list->has_failed = !begin_json_array(json_pack("{s:o}", "classes", class_names_json(list->model)), "predictions");
  list->has_begun = true;
}

static void print_json_row(void *user_data, const nntc_prediction *p) {
  listing *list = user_data;
  if (list->has_begun) {
    fputs(", ", stdout);
  } else {
    begin_json_rows(list);
  }
  json_t *numbers = json_array();
  for (int64_t i = 0; i < p->width; i++) {
    json_array_append_new(numbers, isfinite(p->values[i]) ? json_real(p->values[i]) : json_null());
  }
  list->has_failed |= !print_json_value(json_pack(
      "{s:I, s:o*, s:I, s:s*, s:o}", "sample", (json_int_t)p->sample, "path", p->path ? name_json(p->path) : NULL,
      "class", (json_int_t)p->best, "name", nntc_model_class_name(list->model, (size_t)p->best), "values", numbers));
}

/* With one input layer, each --input is a further file of samples. */
static int list_predictions(const arguments *args, nntc_model *model, const path_list *inputs) {
  const size_t ports = port_count(model, NNTC_PORT_INPUT);
  if (ports > 1 && !has_one_per_port(model, NNTC_PORT_INPUT, inputs)) return EXIT_USAGE;
  if (port_count(model, NNTC_PORT_OUTPUT) > 1)
    print_warning("only the first output is listed; --output writes them all");
  const bool as_json = has_option(args, OPTION_JSON);
  const nntc_prediction_fn print_row = as_json ? print_json_row : print_csv_row;
  listing list = {model};
  for (size_t i = 0; i < inputs->count; i += ports) {
    if (exit_status(nntc_model_predict_each(model, inputs->items + i, NULL, print_row, &list))) return EXIT_FAILED;
  }
  if (!as_json) return EXIT_DONE;
  if (!list.has_begun) begin_json_rows(&list);
  return end_json(!list.has_failed, "]}");
}

static int predict_paths(const arguments *args, nntc_model *model, const path_list *inputs, const path_list *outputs) {
  if (!has_one_per_port(model, NNTC_PORT_INPUT, inputs) || !has_one_per_port(model, NNTC_PORT_OUTPUT, outputs)) {
    return EXIT_USAGE;
  }
  for (size_t i = 0; i < outputs->count; i++) {
    const char *path = outputs->items[i];
    const char *ending = strrchr(path, '.');
    if (ending && strcmp(ending, ".csv") == 0) {
      print_warning("%s will be in the .npy format; without --output, CSV is printed", path);
    }
  }
  if (exit_status(nntc_model_predict_files(model, inputs->items, outputs->items))) return EXIT_FAILED;
  for (size_t i = 0; i < outputs->count; i++) print_message("wrote %s", outputs->items[i]);
  if (!has_option(args, OPTION_JSON)) return EXIT_DONE;
  json_t *layers = json_array();
  for (size_t i = 0; i < outputs->count; i++) {
    json_array_append_new(layers, json_string(nntc_model_port(model, NNTC_PORT_OUTPUT, i)->layer));
  }
  return print_json(json_pack("{s:o, s:o}", "outputs", layers, "classes", class_names_json(model)));
}

static int predict(const arguments *args, nntc_model *model) {
  const path_list inputs = list_inputs(&args->of[OPTION_INPUT], port_count(model, NNTC_PORT_INPUT));
  const path_list outputs = list_paths(&args->of[OPTION_OUTPUT], port_count(model, NNTC_PORT_OUTPUT));
  const int status =
      outputs.count ? predict_paths(args, model, &inputs, &outputs) : list_predictions(args, model, &inputs);
  free(inputs.items);
  free(inputs.text);
  free(outputs.items);
  free(outputs.text);
  return status;
}

int run_predict(const arguments *args) { return with_model(args, NNTC_INFERENCE, predict); }
