#include <string.h>

#include "commands.h"
#include "outputs.h"
#include "plan_views.h"

phrase savings_phrase(const nntc_plan_info *plan) {
  phrase list;
  if (!plan->swap_bytes) {
    snprintf(list.text, sizeof list.text, "%s", *plan->measures ? plan->measures : "none");
  } else {
    snprintf(list.text, sizeof list.text, "%s%s%.12s paged%s", plan->measures, *plan->measures ? ", " : "",
             bytes_phrase((double)plan->swap_bytes).text, plan->state_bytes ? "" : " with the state");
  }
  return list;
}

json_t *savings_json(const nntc_plan_info *plan, const char *description) {
  return json_pack("{s:f, s:I, s:s}", "extra_work", plan->extra_work, "swap_bytes", (json_int_t)plan->swap_bytes,
                   "description", description);
}

void print_pool_summary(FILE *stream, const nntc_plan_info *plan) {
  fprintf(stream, "pool: %s (state %s + arena %s), planned for %d thread%s with %s kernels\n",
          bytes_phrase((double)plan->pool_bytes).text, bytes_phrase((double)plan->state_bytes).text,
          bytes_phrase((double)plan->arena_bytes).text, plan->threads, plan->threads == 1 ? "" : "s", plan->isa);
  if (plan->overhead_bytes) {
    fprintf(stream, "a budget must also hold %s for compiling and loading\n",
            bytes_phrase((double)plan->overhead_bytes).text);
  }
  if (plan->extra_work == 0 && !plan->swap_bytes) return;
  fprintf(stream, "to save memory: %s, for about %.1f%% more work\n", savings_phrase(plan).text,
          100 * plan->extra_work);
}

static void print_table(const nntc_model *model) {
  const nntc_layer_info *layer;
  int width = (int)strlen("layer");
  int64_t parameters = 0, trainable = 0;
  for (size_t i = 0; (layer = nntc_model_layer(model, i)); i++) {
    if ((int)strlen(layer->name) > width) width = (int)strlen(layer->name);
    parameters += layer->parameters;
    trainable += layer->trainable_parameters;
  }
  printf("%-*s  %-19s  %-14s %11s %11s %12s\n", width, "layer", "type", "output", "parameters", "state bytes",
         "output bytes");
  for (size_t i = 0; (layer = nntc_model_layer(model, i)); i++) {
    printf("%-*s  %-19s  %-14s %11s %11s %12s%s\n", width, layer->name, layer->type, shape_phrase(&layer->output).text,
           count_phrase(layer->parameters).text, bytes_phrase((double)layer->state_bytes).text,
           bytes_phrase((double)layer->output_bytes).text,
           layer->parameters > layer->trainable_parameters ? "  frozen" : "");
  }
  const nntc_plan_info *plan = nntc_model_plan(model);
  printf("\nparameters: %s, of which %s are trainable\n", count_phrase(parameters).text, count_phrase(trainable).text);
  print_pool_summary(stdout, plan);
  printf("the most alive at once is %s; without reuse the pool would be %s\n",
         bytes_phrase((double)plan->lower_bound_bytes).text, bytes_phrase((double)plan->no_reuse_bytes).text);
}

static json_t *plan_json(const nntc_model *model) {
  json_t *layers = json_array();
  const nntc_layer_info *layer;
  for (size_t i = 0; (layer = nntc_model_layer(model, i)); i++) {
    json_array_append_new(
        layers, json_pack("{s:s, s:s, s:o, s:I, s:I, s:I, s:I}", "name", layer->name, "type", layer->type, "shape",
                          shape_json(&layer->output), "parameters", (json_int_t)layer->parameters,
                          "trainable_parameters", (json_int_t)layer->trainable_parameters, "state_bytes",
                          (json_int_t)layer->state_bytes, "output_bytes", (json_int_t)layer->output_bytes));
  }
  const nntc_plan_info *plan = nntc_model_plan(model);
  return json_pack("{s:I, s:I, s:I, s:I, s:I, s:I, s:i, s:s, s:o, s:o}", "overhead_bytes",
                   (json_int_t)plan->overhead_bytes, "pool_bytes", (json_int_t)plan->pool_bytes, "lower_bound_bytes",
                   (json_int_t)plan->lower_bound_bytes, "state_bytes", (json_int_t)plan->state_bytes, "arena_bytes",
                   (json_int_t)plan->arena_bytes, "no_reuse_bytes", (json_int_t)plan->no_reuse_bytes, "threads",
                   plan->threads, "isa", plan->isa, "measures", savings_json(plan, savings_phrase(plan).text), "layers",
                   layers);
}

static int show_plan(const arguments *args, nntc_model *model) {
  if (has_option(args, OPTION_CURVE)) return show_curve(args, model);
  const char *picture = option_text(args, OPTION_SVG);
  if (picture && write_svg(model, picture, draw_plan, model) != EXIT_DONE) return EXIT_FAILED;
  if (has_option(args, OPTION_JSON)) return print_json(plan_json(model));
  print_table(model);
  return EXIT_DONE;
}

int run_plan(const arguments *args) {
  return with_model(args, has_option(args, OPTION_INFERENCE) ? NNTC_INFERENCE : NNTC_TRAINING, show_plan);
}
