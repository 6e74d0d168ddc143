/* The loss against the steps. No text in it comes from a user's file. */
#include <math.h>

#include "history.h"
#include "outputs.h"
#include "print.h"

enum { WIDTH = 800, HEIGHT = 440, LEFT = 70, TOP = 44, PLOT_WIDTH = 700, PLOT_HEIGHT = 346, MOST_DOTS = 60 };

typedef struct {
  const point *points;
  size_t count;
  const char *name, *colour;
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

static double share_of(axis a, double value) {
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
            count_phrase(llround((double)i * steps.tick)).text);
  }
  fprintf(out, "<text x='%d' y='%d' text-anchor='middle'>steps</text>\n", LEFT + PLOT_WIDTH / 2, HEIGHT - 10);
}

static double x_of(axis steps, point p) { return LEFT + PLOT_WIDTH * share_of(steps, p.step); }
static double y_of(axis loss, point p) { return TOP + PLOT_HEIGHT * (1 - share_of(loss, p.loss)); }

static void draw_series(FILE *out, const series *s, axis steps, axis loss) {
  const point *end = s->points + s->count;
  fprintf(out, "<polyline fill='none' stroke='%s' stroke-width='1.5' points='", s->colour);
  for (const point *p = s->points; p < end; p++) {
    if (isfinite(p->loss)) fprintf(out, "%.1f,%.1f ", x_of(steps, *p), y_of(loss, *p));
  }
  fputs("'/>\n", out);
  if (!s->has_dots || s->count > MOST_DOTS) return;
  for (const point *p = s->points; p < end; p++) {
    if (!isfinite(p->loss)) continue;
    fprintf(out, "<circle cx='%.1f' cy='%.1f' r='3' fill='%s'/>\n", x_of(steps, *p), y_of(loss, *p), s->colour);
  }
}

void draw_loss(FILE *out, const void *recorded) {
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
    fprintf(out, "<path d='M%d 22h18' stroke='%s' stroke-width='3'/><text x='%d' y='26'>%s</text>\n", x, s->colour,
            x + 24, s->name);
    x += 130;
  }
  fputs("</svg>\n", out);
}
