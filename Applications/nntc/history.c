#include "history.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "outputs.h"
#include "print.h"
#include "support.h"

#define CSV_HEADER "epoch,steps,loss,validation_loss,validation_accuracy"

static void add_point(curve *c, double step, double loss) {
  c->items = grow_or_exit(c->items, c->count, sizeof *c->items);
  c->items[c->count++] = (point){step, loss};
}

/* Cuts the file off after the last row that the resumed run has already trained. */
static bool keep_rows(history *h, int64_t steps_taken) {
  char line[256];
  long kept = 0;
  while (fgets(line, sizeof line, h->csv) && strchr(line, '\n')) {
    double cells[4] = {0};
    size_t count = 0;
    for (char *at = line, *end; kept && count < 4; at = end + 1, count++) {
      cells[count] = strtod(at, &end);
      if (end == at || *end != ',') break;
    }
    if (kept && (count < 3 || cells[1] > (double)steps_taken)) break;
    if (count >= 3) add_point(&h->epochs, cells[1], cells[2]);
    if (count == 4) add_point(&h->validation, cells[1], cells[3]);
    kept = ftell(h->csv);
  }
  return ftruncate(fileno(h->csv), kept) == 0 && fseek(h->csv, kept, SEEK_SET) == 0;
}

static int open_csv(history *h, int64_t steps_taken) {
  struct stat info;
  const bool resumes = steps_taken && stat(h->csv_path, &info) == 0 && S_ISREG(info.st_mode);
  h->csv = fopen(h->csv_path, resumes ? "r+" : "w");
  if (!h->csv || (resumes && !keep_rows(h, steps_taken))) return fail_to_write(h->csv_path);
  if (!resumes || !ftell(h->csv)) fputs(CSV_HEADER "\n", h->csv);
  return fflush(h->csv) == 0 ? EXIT_DONE : fail_to_write(h->csv_path);
}

int history_open(history *h, const arguments *args, nntc_model *model) {
  *h = (history){model, option_text(args, OPTION_HISTORY), option_text(args, OPTION_SVG), .window = 1,
                 .steps_before = nntc_model_run_info(model)->steps};
  if (h->csv_path && check_report(model, h->csv_path, CSV_HEADER)) return EXIT_FAILED;
  return h->svg_path && check_report(model, h->svg_path, SVG_START) ? EXIT_FAILED : EXIT_DONE;
}

void history_start(history *h) {
  if (h->has_started) return;
  h->has_started = true;
  h->csv_status = h->csv_path ? open_csv(h, h->steps_before) : EXIT_DONE;
}

static void add_row(history *h, const nntc_progress *p) {
  add_point(&h->epochs, (double)p->steps, p->loss);
  if (p->validation) add_point(&h->validation, (double)p->steps, p->validation->loss);
  if (!h->csv) return;
  fprintf(h->csv, "%" PRId64 ",%" PRId64 ",%.8g,", p->epoch, p->steps, p->loss);
  if (p->validation) fprintf(h->csv, "%.8g", p->validation->loss);
  fputc(',', h->csv);
  if (p->validation && p->validation->has_accuracy) fprintf(h->csv, "%.8g", p->validation->accuracy);
  fputc('\n', h->csv);
  fflush(h->csv);
}

static void add_step(history *h, double step, double loss) {
  if (h->steps_in_window == h->window && h->recent_count == MAX_POINTS) {
    for (size_t i = 0; i < MAX_POINTS / 2; i++) {
      const point a = h->recent[2 * i], b = h->recent[2 * i + 1];
      h->recent[i] = (point){(a.step + b.step) / 2, (a.loss + b.loss) / 2};
    }
    h->recent_count /= 2;
    h->steps_in_window = h->window *= 2;
  }
  if (!h->recent_count || h->steps_in_window == h->window) {
    h->recent[h->recent_count++] = (point){0};
    h->steps_in_window = 0;
  }
  point *mean = &h->recent[h->recent_count - 1];
  h->steps_in_window++;
  mean->step += (step - mean->step) / (double)h->steps_in_window;
  mean->loss += (loss - mean->loss) / (double)h->steps_in_window;
}

void history_record(history *h, const nntc_progress *p) {
  history_start(h);
  if (!h->csv && !h->svg_path) return;
  /* The progress gives the mean of the epoch so far. */
  const double before = h->last.epoch == p->epoch ? (double)h->last.samples : 0, samples = (double)p->samples;
  if (samples > before) add_step(h, (double)p->steps, (p->loss * samples - h->last.loss * before) / (samples - before));
  if (p->epoch_step == p->epoch_steps) add_row(h, p);
  h->last = *p;
  h->last.validation = NULL;
}

enum { WIDTH = 800, HEIGHT = 440, LEFT = 70, TOP = 44, PLOT_WIDTH = 700, PLOT_HEIGHT = 346, MAX_DOTS = 60 };

typedef struct {
  const point *points;
  size_t count;
  const char *name, *color;
  bool has_dots;
} series;

typedef struct {
  double low, high, tick;
  bool is_logarithmic; /* Then the three count powers of ten. */
} axis;

/* About five ticks, at 1, 2 or 5 times a power of ten. */
static axis axis_over(double low, double high, double least_tick) {
  const double rough = fmax(high > low ? (high - low) / 6 : 1, least_tick), power = pow(10, floor(log10(rough)));
  const double tick = power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
  low = floor(low / tick) * tick;
  return (axis){low, fmax(ceil(high / tick) * tick, low + tick), tick};
}

/* Single steps scatter too much to choose the scale. */
static axis loss_axis(double low, double high, double last_mean) {
  if (low <= 0 || high < 100 * last_mean) return axis_over(fmin(low, 0), high, 0);
  axis decades = axis_over(log10(low), log10(high), 1);
  decades.is_logarithmic = true;
  return decades;
}

static double fraction_of(axis a, double value) {
  return ((a.is_logarithmic ? log10(value) : value) - a.low) / (a.high - a.low);
}

static void draw_axes(FILE *out, axis steps, axis loss) {
  for (long i = 0, count = lround((loss.high - loss.low) / loss.tick); i <= count; i++) {
    const double value = loss.low + (double)i * loss.tick, y = TOP + PLOT_HEIGHT * (1 - (double)i / (double)count);
    fprintf(out, "<path d='M%d %.1fh%d' stroke='%s'/><text x='%d' y='%.1f' text-anchor='end'>%g</text>\n", LEFT, y,
            PLOT_WIDTH, i ? "#e4e4e4" : "#444", LEFT - 6, y + 4, loss.is_logarithmic ? pow(10, value) : value);
  }
  for (long i = 0, count = lround(steps.high / steps.tick); i <= count; i++) {
    fprintf(out, "<text x='%.1f' y='%d' text-anchor='middle'>%s</text>\n",
            LEFT + PLOT_WIDTH * (double)i / (double)count, TOP + PLOT_HEIGHT + 18,
            count_text(llround((double)i * steps.tick)).text);
  }
  fprintf(out, "<text x='%d' y='%d' text-anchor='middle'>steps</text>\n", LEFT + PLOT_WIDTH / 2, HEIGHT - 10);
}

static double x_of(axis steps, point p) { return LEFT + PLOT_WIDTH * fraction_of(steps, p.step); }
static double y_of(axis loss, point p) { return TOP + PLOT_HEIGHT * (1 - fraction_of(loss, p.loss)); }

static void draw_series(FILE *out, const series *s, axis steps, axis loss) {
  const point *end = s->points + s->count;
  fprintf(out, "<polyline fill='none' stroke='%s' stroke-width='1.5' points='", s->color);
  for (const point *p = s->points; p < end; p++) {
    if (isfinite(p->loss)) fprintf(out, "%.1f,%.1f ", x_of(steps, *p), y_of(loss, *p));
  }
  fputs("'/>\n", out);
  if (!s->has_dots || s->count > MAX_DOTS) return;
  for (const point *p = s->points; p < end; p++) {
    if (!isfinite(p->loss)) continue;
    fprintf(out, "<circle cx='%.1f' cy='%.1f' r='3' fill='%s'/>\n", x_of(steps, *p), y_of(loss, *p), s->color);
  }
}

/* Plots the loss against the steps. No text in the plot comes from a user's file. */
static void draw_loss(FILE *out, const void *recorded) {
  const history *h = recorded;
  const series all[] = {{h->recent, h->recent_count, "training steps", "#b5cdeb"},
                        {h->epochs.items, h->epochs.count, "epoch's mean", "#2b6cb0", true},
                        {h->validation.items, h->validation.count, "validation", "#dd6b20", true}};
  const series *end = all + sizeof all / sizeof *all;
  double low = INFINITY, high = -INFINITY;
  for (const series *s = all; s < end; s++) {
    for (size_t i = 0; i < s->count; i++) {
      if (!isfinite(s->points[i].loss)) continue;
      low = fmin(low, s->points[i].loss);
      high = fmax(high, s->points[i].loss);
    }
  }
  const point last = h->epochs.items[h->epochs.count - 1];
  const axis steps = axis_over(0, last.step, 1);
  const axis loss = low <= high ? loss_axis(low, high, last.loss) : axis_over(0, 1, 0);
  begin_svg(out, WIDTH, HEIGHT);
  fprintf(out, "<text x='%d' y='26' font-size='15'>Loss%s</text>\n", LEFT,
          loss.is_logarithmic ? ", on a logarithmic scale" : "");
  draw_axes(out, steps, loss);
  int x = WIDTH / 2;
  for (const series *s = all; s < end; s++) {
    if (!s->count) continue;
    draw_series(out, s, steps, loss);
    fprintf(out, "<path d='M%d 22h18' stroke='%s' stroke-width='3'/><text x='%d' y='26'>%s</text>\n", x, s->color,
            x + 24, s->name);
    x += 130;
  }
  fputs("</svg>\n", out);
}

int history_close(history *h) {
  if (h->last.epoch_step != h->last.epoch_steps) add_row(h, &h->last);
  const int drawn = h->svg_path && h->epochs.count ? write_svg(h->model, h->svg_path, draw_loss, h) : EXIT_DONE;
  free(h->epochs.items);
  free(h->validation.items);
  return drawn | h->csv_status | close_output(h->csv, h->csv_path);
}
