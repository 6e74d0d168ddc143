#include <math.h>
#include <string.h>

#include "commands.h"

static double fp32_bytes(const nntc_shape *shape) {
  double bytes = sizeof(float);
  for (int axis = 0; axis < shape->rank; axis++) bytes *= (double)shape->dims[axis];
  return bytes;
}

typedef struct {
  double bytes, fp32_bytes;
  nntc_metrics before, after; /* They have no samples if nothing was evaluated. */
} outcome;

static void print_table(const nntc_model *model, const outcome *result) {
  const nntc_saved_tensor_info *t;
  int width = (int)strlen("tensor");
  for (size_t i = 0; (t = nntc_model_saved_tensor(model, i)); i++) width = (int)fmax(width, (double)strlen(t->name));
  printf("%-*s  %-15s %10s %10s %15s %14s\n", width, "tensor", "dtype", "as fp32", "bytes", "relative error",
         "largest error");
  for (size_t i = 0; (t = nntc_model_saved_tensor(model, i)); i++) {
    printf("%-*s  %-15s %10s %10s %14.3f%% %14.3g\n", width, t->name, t->dtype,
           bytes_phrase(fp32_bytes(&t->shape)).text, bytes_phrase((double)t->bytes).text, 100 * t->relative_error,
           t->largest_error);
  }
  printf("\nsize: %s, from %s as fp32\n", bytes_phrase(result->bytes).text, bytes_phrase(result->fp32_bytes).text);
  if (!result->before.samples) return;
  printf("before: %s\n", metrics_phrase(&result->before).text);
  printf("after:  %s\n", metrics_phrase(&result->after).text);
}

static json_t *outcome_json(const nntc_model *model, const outcome *result) {
  json_t *tensors = json_array();
  const nntc_saved_tensor_info *t;
  for (size_t i = 0; (t = nntc_model_saved_tensor(model, i)); i++) {
    json_array_append_new(tensors, json_pack("{s:s, s:s, s:o, s:I, s:f, s:f}", "name", t->name, "dtype", t->dtype,
                                             "shape", shape_json(&t->shape), "bytes", (json_int_t)t->bytes,
                                             "relative_error", t->relative_error, "largest_error", t->largest_error));
  }
  return json_pack("{s:I, s:I, s:o*, s:o*, s:o}", "bytes", (json_int_t)result->bytes, "fp32_bytes",
                   (json_int_t)result->fp32_bytes, "before",
                   result->before.samples ? metrics_json(&result->before) : NULL, "after",
                   result->after.samples ? metrics_json(&result->after) : NULL, "tensors", tensors);
}

/* What is measured is the file, so the model must not quantize it again as it loads. */
static nntc_status hold_in_fp32(nntc_model *model, const nntc_model *compiled_twin) {
  const nntc_layer_info *layer;
  nntc_status status = NNTC_OK;
  for (size_t i = 0; status == NNTC_OK && (layer = nntc_model_layer(compiled_twin, i)); i++) {
    status = nntc_model_set(model, layer->name, "weight_dtype", "fp32");
  }
  return status;
}

/* A fresh model each time, so that its pool is gone before the conversion starts. */
static int measure(const arguments *args, const nntc_model *twin, values weights, nntc_metrics *metrics) {
  opened_model fresh;
  const nntc_metrics *measured = NULL;
  nntc_status status = open_model(args, &fresh);
  if (status == NNTC_OK) status = hold_in_fp32(fresh.model, twin);
  if (status == NNTC_OK) status = compile_and_load(args, fresh.model, NNTC_INFERENCE, weights);
  if (status == NNTC_OK) status = nntc_model_evaluate(fresh.model, held_out_split(fresh.model), &measured);
  if (status == NNTC_OK) *metrics = *measured;
  const int result = exit_status(status);
  close_model(&fresh);
  return result;
}

/* The source is measured first, since the result may replace it. */
static int quantize(const arguments *args, nntc_model *model) {
  const values sources = args->of[OPTION_LOAD];
  const char *destination = option_text(args, OPTION_SAVE), *dtype = option_text(args, OPTION_DTYPE);
  const bool evaluates = !has_option(args, OPTION_NO_EVAL) && nntc_model_has_data(model, held_out_split(model));
  outcome result = {0};
  if (check_save(model, destination, dtype)) return EXIT_FAILED;
  if (evaluates && measure(args, model, sources, &result.before)) return EXIT_FAILED;
  if (exit_status(
          nntc_model_convert_weights(model, sources.items, sources.count, destination, dtype, save_flags(args)))) {
    return EXIT_FAILED;
  }
  note("saved the weights to %s", destination);
  if (evaluates && measure(args, model, (values){&destination, 1}, &result.after)) return EXIT_FAILED;

  const nntc_saved_tensor_info *tensor;
  for (size_t i = 0; (tensor = nntc_model_saved_tensor(model, i)); i++) {
    result.bytes += (double)tensor->bytes;
    result.fp32_bytes += fp32_bytes(&tensor->shape);
  }
  if (has_option(args, OPTION_JSON)) return print_json(outcome_json(model, &result));
  print_table(model, &result);
  return EXIT_DONE;
}

/* No weights are loaded into this model, so it never allocates a pool, and needs no budget. */
int run_quantize(const arguments *args) {
  opened_model unloaded;
  nntc_status status = open_model(args, &unloaded);
  if (status == NNTC_OK) status = nntc_model_set(unloaded.model, "Model", "memory_budget", NULL);
  if (status == NNTC_OK) status = nntc_model_compile(unloaded.model, NNTC_INFERENCE);
  const int result = status == NNTC_OK ? quantize(args, unloaded.model) : exit_status(status);
  close_model(&unloaded);
  return result;
}
