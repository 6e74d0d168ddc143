/* The curve of memory against time: the plans for ever smaller budgets, down to the least. */
#include <math.h>

#include "commands.h"
#include "outputs.h"
#include "plan_views.h"

enum { MOST_POINTS = 48, WIDTH = 720, HEIGHT = 440, LEFT = 70, TOP = 44, PLOT_WIDTH = 620, PLOT_HEIGHT = 340 };

typedef struct {
  nntc_plan_info plans[MOST_POINTS];
  phrase savings[MOST_POINTS]; /* A plan's own strings end with it. */
  size_t budgets[MOST_POINTS];
  int count;
} curve;

static nntc_status add_point(nntc_model *model, size_t budget, curve *c) {
  char text[24];
  snprintf(text, sizeof text, "%zu", budget);
  const nntc_status status = nntc_model_set(model, "Model", "memory_budget", budget ? text : NULL);
  c->plans[c->count] = *nntc_model_plan(model);
  c->savings[c->count] = savings_phrase(&c->plans[c->count]);
  c->budgets[c->count] = budget ? budget : c->plans[c->count].pool_bytes + c->plans[c->count].overhead_bytes;
  c->count += status == NNTC_OK;
  return status;
}

static nntc_status trace(nntc_model *model, curve *c) {
  size_t least = 0;
  nntc_status status = add_point(model, 0, c);
  if (status == NNTC_OK) status = nntc_model_least_budget(model, &least);
  const double step = fmin(0.95, pow((double)least / (double)c->budgets[0], 1.0 / 16));
  while (status == NNTC_OK && c->budgets[c->count - 1] > least) {
    const size_t budget = c->plans[0].overhead_bytes + (size_t)(step * (double)c->plans[c->count - 1].pool_bytes);
    status = add_point(model, budget > least && c->count + 1 < MOST_POINTS ? budget : least, c);
  }
  return status;
}

static void draw_curve(FILE *out, const void *subject) {
  const curve *c = subject;
  double slowest = 1.1;
  for (int i = 0; i < c->count; i++) slowest = fmax(slowest, 1 + c->plans[i].extra_work);
  const double time_step = pow(10, floor(log10(slowest * 2))) / (slowest < 2 ? 4 : 2),
               top = ceil(slowest / time_step) * time_step;
  const double most = (double)c->budgets[0], byte_step = exp2(ceil(log2(fmax(most / 8, 1))));
  begin_svg(out, WIDTH, HEIGHT);
  fprintf(out, "<text x='%d' y='26' font-size='15'>The estimated time of a step against the memory budget</text>\n",
          LEFT);
  for (int i = 0; i * time_step <= top + 1e-9; i++) {
    const double y = TOP + PLOT_HEIGHT * (1 - i * time_step / top);
    fprintf(out, "<path d='M%d %.1fh%d' stroke='#ddd'/><text x='%d' y='%.1f' text-anchor='end'>%gx</text>\n", LEFT, y,
            PLOT_WIDTH, LEFT - 6, y + 4, i * time_step);
  }
  for (int i = 0; i * byte_step <= most; i++) {
    fprintf(out, "<text x='%.1f' y='%d' text-anchor='middle'>%s</text>\n", LEFT + PLOT_WIDTH * i * byte_step / most,
            TOP + PLOT_HEIGHT + 18, bytes_phrase(i * byte_step).text);
  }
  for (int i = 0; i < c->count; i++) {
    const double x = LEFT + PLOT_WIDTH * (double)c->budgets[i] / most,
                 y = TOP + PLOT_HEIGHT * (1 - (1 + c->plans[i].extra_work) / top);
    const int before = i ? i - 1 : 0;
    fprintf(out, "<path d='M%.1f %.1fH%.1fV%.1f' fill='none' stroke='#3b6fb0' stroke-width='2'/>\n", x, y,
            LEFT + PLOT_WIDTH * (double)c->budgets[before] / most,
            TOP + PLOT_HEIGHT * (1 - (1 + c->plans[before].extra_work) / top));
    fprintf(out, "<circle cx='%.1f' cy='%.1f' r='4' fill='#3b6fb0'><title>%s: %s</title></circle>\n", x, y,
            bytes_phrase((double)c->budgets[i]).text, c->savings[i].text);
  }
  fputs("</svg>\n", out);
}

int show_curve(const arguments *args, nntc_model *model) {
  curve c = {.count = 0};
  if (exit_status(trace(model, &c))) return EXIT_FAILED;
  const char *picture = option_text(args, OPTION_SVG);
  if (picture && write_svg(model, picture, draw_curve, &c) != EXIT_DONE) return EXIT_FAILED;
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
    printf("%14zu %11s %8.2fx  %s\n", c.budgets[i], bytes_phrase((double)c.plans[i].pool_bytes).text,
           1 + c.plans[i].extra_work, c.savings[i].text);
  }
  return EXIT_DONE;
}
