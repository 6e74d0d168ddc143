/* nntc plan: the layers, the memory plan, and the time that smaller budgets cost. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "outputs.h"
#include "plan_views.h"
#include "support.h"

/* Describes what the plan does to save memory, beyond reusing it. */
static short_text savings_text(const nntc_plan_info *plan) {
  short_text list;
  if (!plan->swap_bytes) {
    snprintf(list.text, sizeof list.text, "%s", *plan->measures ? plan->measures : "none");
  } else {
    snprintf(list.text, sizeof list.text, "%s%s%.12s paged%s", plan->measures, *plan->measures ? ", " : "",
             bytes_text((double)plan->swap_bytes).text, plan->state_bytes ? "" : " with the state");
  }
  return list;
}

static json_t *savings_json(const nntc_plan_info *plan, const char *description) {
  return json_pack("{s:f, s:I, s:s}", "extra_work", plan->extra_work, "swap_bytes", (json_int_t)plan->swap_bytes,
                   "description", description);
}

void print_pool_summary(FILE *stream, const nntc_plan_info *plan) {
  fprintf(stream, "pool: %s (state %s + arena %s", bytes_text((double)plan->pool_bytes).text,
          bytes_text((double)plan->state_bytes).text, bytes_text((double)plan->arena_bytes).text);
  if (plan->packed_bytes) fprintf(stream, " + packed weights %s", bytes_text((double)plan->packed_bytes).text);
  fprintf(stream, "), planned for %d thread%s with %s kernels\n", plan->threads, plan->threads == 1 ? "" : "s",
          plan->isa);
  if (plan->overhead_bytes) {
    fprintf(stream, "a budget must also hold %s for compiling and loading\n",
            bytes_text((double)plan->overhead_bytes).text);
  }
  if (plan->extra_work == 0 && !plan->swap_bytes) return;
  fprintf(stream, "to save memory: %s, for about %.1f%% more work\n", savings_text(plan).text, 100 * plan->extra_work);
}

/* One layer, or several of an imported network with the sums of their sizes and the last one's output. */
typedef struct {
  nntc_layer_info sum;
  int name_length;
  size_t count;
} row;

typedef struct {
  row *rows;
  size_t count;
} table;

/* Rows that are not by blocks of some depth have one layer each, or all of one type. */
enum { EACH_LAYER = 0, BY_TYPE = -1, MAX_DEPTH = 4, MAX_ROWS = 30 };

/* Returns the length of the name's first parts, which dots or slashes separate. */
static int block_length(const char *name, int depth) {
  const char *end = name;
  while (*end && depth--) end += 1 + strcspn(end + 1, "./");
  return (int)(end - name);
}

/* A layer with no weights and no block of its own, such as an activation, stays with the block before it. */
static row *find_row(const table *t, const nntc_layer_info *layer, int depth) {
  for (size_t i = t->count; depth != EACH_LAYER && layer->backbone && i--;) {
    row *r = &t->rows[i];
    if (r->sum.backbone != layer->backbone) return NULL;
    if (depth == BY_TYPE && strcmp(r->sum.type, layer->type) == 0) return r;
    if (depth == BY_TYPE) continue;
    const int length = block_length(layer->name, depth);
    const bool is_same = length == r->name_length && strncmp(r->sum.name, layer->name, (size_t)length) == 0;
    const bool has_weights = layer->parameters || strcmp(layer->type, "fully_connected") == 0; /* Perhaps tied ones. */
    return is_same || (!has_weights && !layer->name[length]) ? r : NULL;
  }
  return NULL;
}

static table make_table(const nntc_model *model, int depth) {
  table t = {0};
  const nntc_layer_info *layer;
  for (size_t i = 0; (layer = nntc_model_layer(model, i)); i++) {
    row *r = find_row(&t, layer, depth);
    if (!r) {
      const bool is_block = layer->backbone && depth > 0;
      t.rows = grow_or_exit(t.rows, t.count, sizeof *t.rows);
      t.rows[t.count++] = (row){*layer, is_block ? block_length(layer->name, depth) : (int)strlen(layer->name), 1};
      continue;
    }
    r->count++;
    r->sum.parameters += layer->parameters;
    r->sum.trainable_parameters += layer->trainable_parameters;
    r->sum.state_bytes += layer->state_bytes;
    r->sum.output_bytes += layer->output_bytes;
    if (layer->output.rank) r->sum.output = layer->output;
  }
  return t;
}

static size_t count_rows(const nntc_model *model, int depth) {
  const table t = make_table(model, depth);
  free(t.rows);
  return t.count;
}

/* Takes the finest blocks that fit a screen, or a longer stack of blocks that would otherwise be one row. A file with
 * no useful names is grouped by type. */
static int choose_depth(const nntc_model *model) {
  enum { MIN_ROWS = 6 }; /* An input, an output and the section itself take three. */
  enum { ROWS_AROUND_STACK = 7, MAX_STACK_ROWS = 50 };
  for (int depth = MAX_DEPTH; depth > 0; depth--) {
    const size_t rows = count_rows(model, depth);
    if (rows <= MAX_ROWS) return rows >= MIN_ROWS ? depth : BY_TYPE;
    if (rows <= MAX_STACK_ROWS && depth > 1 && count_rows(model, depth - 1) <= ROWS_AROUND_STACK) return depth;
  }
  return BY_TYPE;
}

static void print_row(const row *r, int width, int depth) {
  const nntc_layer_info *layer = &r->sum;
  char count[32];
  snprintf(count, sizeof count, "%zu layers", r->count);
  const bool is_type = r->count > 1 && depth == BY_TYPE, is_block = r->count > 1 && !is_type;
  const char *frozen = layer->trainable_parameters && r->count > 1 ? "  partly frozen" : "  frozen";
  printf("%-*.*s  %-19s  %-14s %11s %11s %12s%s\n", width, is_type ? width : r->name_length,
         is_type ? count : layer->name, is_block ? count : layer->type, is_type ? "" : shape_text(&layer->output).text,
         count_text(layer->parameters).text, bytes_text((double)layer->state_bytes).text,
         bytes_text((double)layer->output_bytes).text, layer->parameters > layer->trainable_parameters ? frozen : "");
}

static void print_free_sizes(const nntc_model *model) {
  const nntc_port_info *port;
  for (size_t i = 0; (port = nntc_model_port(model, NNTC_PORT_INPUT, i)); i++) {
    if (!port->free_axes) continue;
    printf("the sizes of '%s' follow the data; this plan is for %s, and input_shape or max_length sets others\n",
           port->layer, shape_text(&port->shape).text);
    return;
  }
}

static void print_table(const arguments *args, const nntc_model *model) {
  const int depth = is_summarized(args, model) ? choose_depth(model) : EACH_LAYER;
  const table t = make_table(model, depth);
  int width = (int)strlen(depth == BY_TYPE ? "10000 layers" : "layer");
  int64_t parameters = 0, trainable = 0;
  for (const row *r = t.rows; r < t.rows + t.count; r++) {
    if (r->name_length > width && (depth != BY_TYPE || r->count == 1)) width = r->name_length;
    parameters += r->sum.parameters;
    trainable += r->sum.trainable_parameters;
  }
  printf("%-*s  %-19s  %-14s %11s %11s %12s\n", width, "layer", "type", "output", "parameters", "state bytes",
         "output bytes");
  for (size_t i = 0; i < t.count; i++) print_row(&t.rows[i], width, depth);
  free(t.rows);
  if (depth != EACH_LAYER) puts("--all lists each layer");
  const nntc_plan_info *plan = nntc_model_plan(model);
  printf("\nparameters: %s, of which %s are trainable\n", count_text(parameters).text, count_text(trainable).text);
  print_free_sizes(model);
  print_pool_summary(stdout, plan);
  printf("peak live memory is %s; without reuse the pool would be %s\n",
         bytes_text((double)plan->lower_bound_bytes).text, bytes_text((double)plan->no_reuse_bytes).text);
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
  return json_pack("{s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:i, s:s, s:o, s:o}", "overhead_bytes",
                   (json_int_t)plan->overhead_bytes, "pool_bytes", (json_int_t)plan->pool_bytes, "lower_bound_bytes",
                   (json_int_t)plan->lower_bound_bytes, "state_bytes", (json_int_t)plan->state_bytes, "arena_bytes",
                   (json_int_t)plan->arena_bytes, "packed_bytes", (json_int_t)plan->packed_bytes, "no_reuse_bytes",
                   (json_int_t)plan->no_reuse_bytes, "threads", plan->threads, "isa", plan->isa, "measures",
                   savings_json(plan, savings_text(plan).text), "layers", layers);
}

static nntc_status add_point(nntc_model *model, size_t budget, budget_curve *c) {
  char text[24];
  snprintf(text, sizeof text, "%zu", budget);
  TRY(nntc_model_set(model, "Model", "memory_budget", budget ? text : NULL));
  c->plans[c->count] = *nntc_model_plan(model);
  c->savings[c->count] = savings_text(&c->plans[c->count]);
  c->budgets[c->count] = budget ? budget : c->plans[c->count].pool_bytes + c->plans[c->count].overhead_bytes;
  c->count++;
  return NNTC_OK;
}

static nntc_status sweep_budgets(nntc_model *model, budget_curve *c) {
  size_t least = 0;
  TRY(add_point(model, 0, c));
  TRY(nntc_model_least_budget(model, &least));
  const double step = fmin(0.95, pow((double)least / (double)c->budgets[0], 1.0 / 16));
  while (c->budgets[c->count - 1] > least) {
    const size_t budget = c->plans[0].overhead_bytes + (size_t)(step * (double)c->plans[c->count - 1].pool_bytes);
    TRY(add_point(model, budget > least && c->count + 1 < MAX_CURVE_POINTS ? budget : least, c));
  }
  return NNTC_OK;
}

static int show_curve(const arguments *args, nntc_model *model) {
  budget_curve c = {.count = 0};
  if (exit_status(sweep_budgets(model, &c))) return EXIT_FAILED;
  const char *svg_path = option_text(args, OPTION_SVG);
  if (svg_path && write_svg(model, svg_path, draw_curve, &c) != EXIT_DONE) return EXIT_FAILED;
  if (has_option(args, OPTION_JSON)) {
    json_t *points = json_array();
    for (int i = 0; i < c.count; i++) {
      json_array_append_new(points, json_pack("{s:I, s:I, s:o}", "budget_bytes", (json_int_t)c.budgets[i], "pool_bytes",
                                              (json_int_t)c.plans[i].pool_bytes, "measures",
                                              savings_json(&c.plans[i], c.savings[i].text)));
    }
    return print_json(json_pack("{s:I, s:I, s:o}", "pool_bytes", (json_int_t)c.plans[0].pool_bytes, "lower_bound_bytes",
                                (json_int_t)c.plans[0].lower_bound_bytes, "curve", points));
  }
  printf("%14s %11s %9s  %s\n", "budget, bytes", "pool", "est. time", "measures");
  for (int i = 0; i < c.count; i++) {
    printf("%14zu %11s %8.2fx  %s\n", c.budgets[i], bytes_text((double)c.plans[i].pool_bytes).text,
           1 + c.plans[i].extra_work, c.savings[i].text);
  }
  return EXIT_DONE;
}

static int show_plan(const arguments *args, nntc_model *model) {
  if (has_option(args, OPTION_CURVE)) return show_curve(args, model);
  const char *svg_path = option_text(args, OPTION_SVG);
  if (svg_path && write_svg(model, svg_path, draw_plan, model) != EXIT_DONE) return EXIT_FAILED;
  if (has_option(args, OPTION_JSON)) return print_json(plan_json(model));
  print_table(args, model);
  return EXIT_DONE;
}

int run_plan(const arguments *args) {
  return with_model(args, has_option(args, OPTION_INFERENCE) ? NNTC_INFERENCE : NNTC_TRAINING, show_plan);
}
