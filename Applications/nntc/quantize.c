#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "names.h"
#include "support.h"

static double fp32_bytes(const nntc_shape *shape) {
  double bytes = sizeof(float);
  for (int axis = 0; axis < shape->rank; axis++) bytes *= (double)shape->dims[axis];
  return bytes;
}

/* What was not measured is zero. */
typedef struct {
  scores results;
  double step_ms;
  size_t pool_bytes;
} measurements;

typedef struct {
  double bytes, fp32_bytes;
  measurements before, after;
  bool has_integers;
} report;

enum { SUMMARY_ROWS = 5 };

/* The indices of the items to list: all in their order, or in a summary the few with the greatest loss. */
typedef struct {
  struct ranked {
    size_t index;
    double loss;
  } * items;
  size_t count, listed;
} ranking;

static void add_ranked(ranking *r, double loss) {
  r->items = grow_or_exit(r->items, r->count, sizeof *r->items);
  r->items[r->count] = (struct ranked){r->count, loss};
  r->listed = ++r->count;
}

static int compare_losses(const void *a, const void *b) {
  const struct ranked *first = a, *second = b;
  if (first->loss != second->loss) return first->loss > second->loss ? -1 : 1;
  return first->index < second->index ? -1 : 1;
}

static void keep_worst(ranking *r) {
  if (r->count <= SUMMARY_ROWS) return;
  qsort(r->items, r->count, sizeof *r->items, compare_losses);
  r->listed = SUMMARY_ROWS;
}

static void print_layers(const nntc_model *model, int width, bool is_summary) {
  const nntc_quantized_layer_info *layer;
  ranking layers = {0};
  size_t islands = 0;
  for (size_t i = 0; (layer = nntc_model_quantized_layer(model, i)); i++) {
    add_ranked(&layers, -layer->signal_to_noise);
    islands += layer->is_float_island;
  }
  if (is_summary) keep_worst(&layers);
  for (size_t i = 0; i < layers.listed; i++) {
    layer = nntc_model_quantized_layer(model, layers.items[i].index);
    if (!i) printf("\n%-*s  %15s\n", width, "layer", "signal to noise");
    printf("%-*s  %12.1f dB%s\n", width, layer->name, layer->signal_to_noise,
           layer->is_float_island ? "  float island" : "");
  }
  if (layers.listed < layers.count) {
    printf("those are the worst of %zu layers, of which %zu are float islands\n", layers.count, islands);
  }
  free(layers.items);
}

static void print_calibration(const nntc_model *model, bool has_integers, int width, bool is_summary) {
  const nntc_quantization_info *info = nntc_model_quantization(model);
  if (!info) return;
  const nntc_wide_tensor_info *tensor;
  size_t count = 0;
  for (; (tensor = nntc_model_wide_tensor(model, count)); count++) {
    if (!count) puts("\nkept in 16 bits or in floats");
    if (is_summary && count >= SUMMARY_ROWS) continue;
    print_padded_name(tensor->name, width);
    puts(tensor->dtype);
  }
  if (is_summary && count > SUMMARY_ROWS) printf("and %zu more\n", count - SUMMARY_ROWS);
  printf("\ncalibrated on %lld samples", (long long)info->samples);
  if (info->outliers) printf(", with %lld outlier%s", (long long)info->outliers, info->outliers > 1 ? "s" : "");
  if (has_integers) printf("\nagainst the float model: output error %.1f%%", 100 * info->output_error);
  if (info->has_top1_agreement) printf(", top-1 agreement %.1f%%", 100 * info->top1_agreement);
  putchar('\n');
}

static json_t *calibration_json(const nntc_model *model, bool has_integers) {
  const nntc_quantization_info *info = nntc_model_quantization(model);
  if (!info) return NULL;
  if (!has_integers) return json_pack("{s:I}", "samples", (json_int_t)info->samples);
  json_t *tensors = json_array();
  const nntc_wide_tensor_info *t;
  for (size_t i = 0; (t = nntc_model_wide_tensor(model, i)); i++) {
    json_array_append_new(tensors, json_pack("{s:s, s:s, s:s}", "name", t->name, "layer", t->layer, "dtype", t->dtype));
  }
  return json_pack("{s:I, s:I, s:f, s:o*, s:o}", "samples", (json_int_t)info->samples, "outliers",
                   (json_int_t)info->outliers, "output_error", info->output_error, "top1_agreement",
                   info->has_top1_agreement ? json_real(info->top1_agreement) : NULL, "wide_tensors", tensors);
}

static void print_measurements(const char *title, const measurements *m) {
  if (!m->results.basic.samples && !m->pool_bytes) return;
  printf("%s %s", title, m->results.basic.samples ? scores_text(&m->results).text : "");
  if (m->pool_bytes) {
    printf("%s%.4g ms a batch, in %s", m->results.basic.samples ? "; " : "", m->step_ms,
           bytes_text((double)m->pool_bytes).text);
  }
  putchar('\n');
}

static json_t *measurements_json(const measurements *m) {
  json_t *object = m->results.basic.samples ? scores_json(&m->results) : m->pool_bytes ? json_object() : NULL;
  if (!m->pool_bytes) return object;
  json_object_set_new(object, "step_ms", json_real(m->step_ms));
  json_object_set_new(object, "pool_bytes", json_integer((json_int_t)m->pool_bytes));
  return object;
}

/* An infinite ratio is null. */
static json_t *layers_json(const nntc_model *model) {
  json_t *layers = nntc_model_quantized_layer(model, 0) ? json_array() : NULL;
  const nntc_quantized_layer_info *layer;
  for (size_t i = 0; (layer = nntc_model_quantized_layer(model, i)); i++) {
    json_array_append_new(layers, json_pack("{s:s, s:o?, s:b}", "name", layer->name, "snr_db",
                                            json_real(layer->signal_to_noise), "float_island", layer->is_float_island));
  }
  return layers;
}

static void print_table(const nntc_model *model, const report *result, bool is_summary) {
  const nntc_saved_tensor_info *t;
  ranking tensors = {0};
  for (size_t i = 0; (t = nntc_model_saved_tensor(model, i)); i++) add_ranked(&tensors, t->relative_error);
  if (is_summary) keep_worst(&tensors);
  int width = (int)strlen("tensor");
  for (size_t i = 0; (t = nntc_model_saved_tensor(model, i)); i++) width = (int)fmax(width, (double)strlen(t->name));
  printf("%-*s  %-15s %10s %10s %15s %14s\n", width, "tensor", "dtype", "as fp32", "bytes", "relative error",
         "largest error");
  for (size_t i = 0; i < tensors.listed; i++) {
    t = nntc_model_saved_tensor(model, tensors.items[i].index);
    print_padded_name(t->name, width);
    printf("%-15s %10s %10s %14.3f%% %14.3g\n", t->dtype, bytes_text(fp32_bytes(&t->shape)).text,
           bytes_text((double)t->bytes).text, 100 * t->relative_error, t->largest_error);
  }
  if (tensors.listed < tensors.count) printf("those are the worst of %zu tensors; --all lists each\n", tensors.count);
  free(tensors.items);
  print_layers(model, width, is_summary);
  print_calibration(model, result->has_integers, width, is_summary);
  printf("\nsize: %s, from %s as fp32\n", bytes_text(result->bytes).text, bytes_text(result->fp32_bytes).text);
  print_measurements("before:", &result->before);
  print_measurements("after: ", &result->after);
}

static json_t *report_json(const nntc_model *model, const report *result) {
  json_t *tensors = json_array();
  const nntc_saved_tensor_info *t;
  for (size_t i = 0; (t = nntc_model_saved_tensor(model, i)); i++) {
    json_array_append_new(tensors, json_pack("{s:s, s:s, s:o, s:I, s:f, s:f}", "name", t->name, "dtype", t->dtype,
                                             "shape", shape_json(&t->shape), "bytes", (json_int_t)t->bytes,
                                             "relative_error", t->relative_error, "largest_error", t->largest_error));
  }
  return json_pack("{s:I, s:I, s:o*, s:o*, s:o, s:o*, s:o*}", "bytes", (json_int_t)result->bytes, "fp32_bytes",
                   (json_int_t)result->fp32_bytes, "before", measurements_json(&result->before), "after",
                   measurements_json(&result->after), "tensors", tensors, "layers", layers_json(model), "calibration",
                   calibration_json(model, result->has_integers));
}

/* What is measured is the file, so the model must not quantize it again as it loads. */
static nntc_status hold_in_fp32(nntc_model *model, const nntc_model *unloaded) {
  const nntc_layer_info *layer;
  for (size_t i = 0; (layer = nntc_model_layer(unloaded, i)); i++) {
    const char *section = layer->backbone ? layer->backbone : layer->name;
    if (layer->parameters) TRY(nntc_model_set(model, section, "weight_dtype", "fp32"));
  }
  return NNTC_OK;
}

static bool is_measured(const arguments *args, const nntc_model *unloaded) {
  return !has_option(args, OPTION_NO_EVAL) &&
         (nntc_model_has_data(unloaded, held_out_split(unloaded)) || has_option(args, OPTION_ACTIVATIONS));
}

/* A fresh model each time, so that its pool is gone before the conversion starts. The activations may be null. */
static nntc_status open_to_measure(const arguments *args, const nntc_model *unloaded, const char *activations,
                                   values weights, opened_model *fresh) {
  TRY(open_model(args, fresh));
  /* Adapters were trained over the base as the model holds it, and the merge adds them to that. */
  const bool keeps_dtypes = has_option(args, OPTION_MERGE_LORA) && weights.items == args->of[OPTION_LOAD].items;
  if (!keeps_dtypes) TRY(hold_in_fp32(fresh->model, unloaded));
  if (activations) TRY(nntc_model_set(fresh->model, "Model", "activation_dtype", activations));
  return compile_and_load(args, fresh->model, NNTC_INFERENCE, weights);
}

static nntc_status measure(const arguments *args, const nntc_model *unloaded, const char *activations, values weights,
                           measurements *result) {
  if (!is_measured(args, unloaded)) return NNTC_OK;
  opened_model fresh;
  const nntc_split split = held_out_split(unloaded);
  nntc_status status = open_to_measure(args, unloaded, activations, weights, &fresh);
  if (status != NNTC_OK) goto done;
  if (nntc_model_has_data(unloaded, split)) {
    const nntc_metrics *metrics;
    status = nntc_model_evaluate(fresh.model, split, &metrics);
    if (status != NNTC_OK) goto done;
    result->results = scores_of(fresh.model, NNTC_LAST_EVALUATION, metrics);
  }
  /* A model that cannot take synthetic samples, such as one with a square root, goes untimed. */
  mute_warnings(&fresh);
  if (activations && time_inference(fresh.model, 0.2, &result->step_ms) == NNTC_OK) {
    result->pool_bytes = nntc_model_plan(fresh.model)->pool_bytes;
  }
done:
  close_model(&fresh);
  return status;
}

/* A float model that is too large for the budget is too large to calibrate, and that refusal names the whole need. */
static nntc_status measure_source(const arguments *args, const nntc_model *unloaded, measurements *result) {
  const bool calibrates = has_option(args, OPTION_ACTIVATIONS);
  const nntc_status status = measure(args, unloaded, calibrates ? "fp32" : NULL, args->of[OPTION_LOAD], result);
  return calibrates && status == NNTC_NO_MEMORY ? NNTC_OK : status;
}

static bool uses_samples(const arguments *args, const nntc_model *model) {
  if (has_option(args, OPTION_ROUND_TO_NEAREST)) return false;
  return has_option(args, OPTION_ACTIVATIONS) || has_option(args, OPTION_INPUT) ||
         has_option(args, OPTION_CALIBRATION_SAMPLES) || has_training_files(model);
}

static nntc_status convert(const arguments *args, nntc_model *model) {
  const values sources = args->of[OPTION_LOAD];
  const char *destination = option_text(args, OPTION_SAVE), *dtype = option_text(args, OPTION_DTYPE);
  if (!uses_samples(args, model)) {
    return nntc_model_convert_weights(model, sources.items, sources.count, destination, dtype, save_flags(args));
  }
  nntc_integer_options options = {sizeof options,
                                  option_text(args, OPTION_ACTIVATIONS),
                                  dtype,
                                  .samples = (int64_t)option_number(args, OPTION_CALIBRATION_SAMPLES, 0),
                                  .sources = sources.items,
                                  .source_count = sources.count,
                                  .input_paths = has_option(args, OPTION_INPUT) ? args->of[OPTION_INPUT].items : NULL,
                                  .flags = (has_option(args, OPTION_FORCE) ? NNTC_INTEGER_FORCE : 0) |
                                           (has_option(args, OPTION_UNIFORM) ? NNTC_INTEGER_UNIFORM : 0)};
  if (!options.activations) options.save_flags = save_flags(args);
  if (has_option(args, OPTION_CALIBRATION)) {
    options.calibration = calibration_named(option_text(args, OPTION_CALIBRATION));
  }
  return nntc_model_quantize(model, &options, destination);
}

/* Saving comes after all that the source and the data could fail in. */
static int quantize(const arguments *args, nntc_model *model) {
  const char *destination = option_text(args, OPTION_SAVE);
  report result = {.has_integers = has_option(args, OPTION_ACTIVATIONS)};
  const size_t ports = port_count(model, NNTC_PORT_INPUT);
  if (has_option(args, OPTION_INPUT) && args->of[OPTION_INPUT].count != ports) {
    print_error("give --input once for each of the model's %zu inputs", ports);
    return EXIT_USAGE;
  }
  const values sources = args->of[OPTION_LOAD];
  const char *dtype = option_text(args, OPTION_DTYPE);
  if (exit_status(nntc_model_convert_weights(model, sources.items, sources.count, destination, dtype,
                                             save_flags(args) | NNTC_SAVE_DRY_RUN))) {
    return EXIT_FAILED;
  }
  if (exit_status(measure_source(args, model, &result.before))) return EXIT_FAILED;
  if (exit_status(convert(args, model))) {
    const bool is_optional = !result.has_integers && strstr(nntc_last_error(), "calibrating: ");
    if (is_optional) print_message("--round-to-nearest converts without running the model on samples");
    return EXIT_FAILED;
  }
  print_message("saved the weights to %s", destination);
  if (exit_status(
          measure(args, model, option_text(args, OPTION_ACTIVATIONS), (values){&destination, 1}, &result.after))) {
    return EXIT_FAILED;
  }

  const nntc_saved_tensor_info *tensor;
  for (size_t i = 0; (tensor = nntc_model_saved_tensor(model, i)); i++) {
    result.bytes += (double)tensor->bytes;
    result.fp32_bytes += fp32_bytes(&tensor->shape);
  }
  if (has_option(args, OPTION_JSON)) return print_json(report_json(model, &result));
  print_table(model, &result, is_summarized(args, model));
  return EXIT_DONE;
}

/* Calibration keeps to the model's budget. Where even the float model does not fit, it is given the least that does,
 * which calibration refuses in turn, naming all that it needs. */
static nntc_status open_unloaded(const arguments *args, opened_model *unloaded) {
  TRY(open_model(args, unloaded));
  nntc_model *model = unloaded->model;
  TRY(nntc_model_set(model, "Model", "activation_dtype", NULL));
  const values weights = args->of[OPTION_LOAD];
  const bool calibrates = uses_samples(args, model);
  if (calibrates) {
    const nntc_status status = compile_model(args, model, NNTC_INFERENCE, weights);
    if (status != NNTC_NO_MEMORY) return status;
  }
  TRY(nntc_model_set(model, "Model", "memory_budget", NULL));
  TRY(compile_model(args, model, NNTC_INFERENCE, weights));
  if (!calibrates) return NNTC_OK;
  size_t least;
  TRY(nntc_model_least_budget(model, &least));
  char budget[24];
  snprintf(budget, sizeof budget, "%zu", least);
  return nntc_model_set(model, "Model", "memory_budget", budget);
}

/* No weights are loaded into this model, so it keeps no pool. */
int run_quantize(const arguments *args) {
  opened_model unloaded;
  const nntc_status status = open_unloaded(args, &unloaded);
  const int result = status == NNTC_OK ? quantize(args, unloaded.model) : exit_status(status);
  close_model(&unloaded);
  return result;
}
