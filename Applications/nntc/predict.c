#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "conflicts.h"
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

static bool has_one_per_port(const nntc_model *model, nntc_port_kind kind, const path_list *paths) {
  const size_t ports = port_count(model, kind);
  if (paths->count == ports) return true;
  complain("give %s once for each of these layers, in this order:", kind == NNTC_PORT_INPUT ? "--input" : "--output");
  for (size_t i = 0; i < ports; i++) note("  %s", nntc_model_port(model, kind, i)->layer);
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
  json_t *rows; /* Null unless they are wanted as JSON. */
  bool has_begun;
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
static void print_heading(const nntc_model *model, const nntc_prediction *p) {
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

static void print_row(listing *list, const nntc_prediction *p) {
  if (!list->has_begun) print_heading(list->model, p);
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

static void list_row(void *user_data, const nntc_prediction *p) {
  listing *list = user_data;
  if (!list->rows) {
    print_row(list, p);
    return;
  }
  json_t *numbers = json_array();
  for (int64_t i = 0; i < p->width; i++) {
    json_array_append_new(numbers, isfinite(p->values[i]) ? json_real(p->values[i]) : json_null());
  }
  json_array_append_new(list->rows, json_pack("{s:I, s:o*, s:I, s:s*, s:o}", "sample", (json_int_t)p->sample, "path",
                                              p->path ? name_json(p->path) : NULL, "class", (json_int_t)p->best, "name",
                                              nntc_model_class_name(list->model, (size_t)p->best), "values", numbers));
}

/* With one input layer, each --input is a further file of samples. */
static int list_predictions(const arguments *args, nntc_model *model, const path_list *inputs) {
  const size_t ports = port_count(model, NNTC_PORT_INPUT);
  if (ports > 1 && !has_one_per_port(model, NNTC_PORT_INPUT, inputs)) return EXIT_USAGE;
  if (port_count(model, NNTC_PORT_OUTPUT) > 1) note("note: only the first output is listed; --output writes them all");
  listing list = {model, has_option(args, OPTION_JSON) ? json_array() : NULL};
  for (size_t i = 0; i < inputs->count; i += ports) {
    if (exit_status(nntc_model_predict_each(model, inputs->items + i, NULL, list_row, &list))) {
      return json_decref(list.rows), EXIT_FAILED;
    }
  }
  return list.rows ? print_json(json_pack("{s:o, s:o}", "classes", class_names_json(model), "predictions", list.rows))
                   : EXIT_DONE;
}

static int predict_paths(const arguments *args, nntc_model *model, const path_list *inputs, const path_list *outputs) {
  const values *weights = &args->of[OPTION_LOAD];
  if (!has_one_per_port(model, NNTC_PORT_INPUT, inputs) || !has_one_per_port(model, NNTC_PORT_OUTPUT, outputs)) {
    return EXIT_USAGE;
  }
  for (size_t i = 0; i < outputs->count; i++) {
    const char *path = outputs->items[i];
    const char *ending = strrchr(path, '.');
    if (ending && strcmp(ending, ".csv") == 0) {
      note("note: %s will be in the .npy format; without --output, CSV is printed", path);
    }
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
  return print_json(json_pack("{s:o, s:o}", "outputs", layers, "classes", class_names_json(model)));
}

static int predict(const arguments *args, nntc_model *model) {
  const path_list inputs = list_paths(&args->of[OPTION_INPUT], port_count(model, NNTC_PORT_INPUT));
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
