/* The plots of nntc plan. In that of the pool, time runs to the right and offsets run up. */
#include <math.h>
#include <string.h>

#include "commands.h"
#include "names.h"
#include "outputs.h"
#include "plan_views.h"

enum { WIDTH = 1000, HEIGHT = 560, LEFT = 80, TOP = 44, PLOT_WIDTH = 730, PLOT_HEIGHT = 470, MAX_KINDS = 24 };

/* The legend: each pairing of role and dtype that the plan holds. */
typedef struct {
  const nntc_buffer_info *examples[MAX_KINDS];
  int count;
} legend;

typedef struct {
  char text[16];
} color;

/* The role gives the hue. fp32 is light, and each other dtype of that role is a darker shade. */
static color color_of(const legend *kinds, int kind) {
  static const struct {
    const char *role;
    unsigned rgb;
  } hues[] = {{"weight", 0x6f9fd8},     {"moment", 0xb39ddb},   {"batch", 0xf2cf5b},
              {"activation", 0x74c69d}, {"gradient", 0xf28e73}, {"scratch", 0xb8b8b8}};
  const nntc_buffer_info *buffer = kinds->examples[kind];
  unsigned rgb = 0xd0d0d0;
  for (size_t i = 0; i < sizeof hues / sizeof *hues; i++) rgb = strcmp(hues[i].role, buffer->role) ? rgb : hues[i].rgb;
  double shade = 1;
  for (int i = 0; i <= kind && strcmp(buffer->dtype, "fp32") != 0; i++) {
    if (strcmp(kinds->examples[i]->role, buffer->role) == 0 && strcmp(kinds->examples[i]->dtype, "fp32") != 0) {
      shade *= 0.6;
    }
  }
  color result;
  snprintf(result.text, sizeof result.text, "#%02x%02x%02x", (unsigned char)((rgb >> 16) * shade),
           (unsigned char)((rgb >> 8 & 0xff) * shade), (unsigned char)((rgb & 0xff) * shade));
  return result;
}

static int kind_of(legend *kinds, const nntc_buffer_info *buffer) {
  for (int i = 0; i < kinds->count; i++) {
    if (strcmp(kinds->examples[i]->role, buffer->role) == 0 && strcmp(kinds->examples[i]->dtype, buffer->dtype) == 0) {
      return i;
    }
  }
  if (kinds->count < MAX_KINDS) kinds->examples[kinds->count++] = buffer;
  return kinds->count - 1;
}

static double x_of(const nntc_plan_info *plan, double op) { return LEFT + PLOT_WIDTH * op / fmax(plan->op_count, 1); }

static double y_of(const nntc_plan_info *plan, double offset) {
  return TOP + PLOT_HEIGHT * (1 - offset / (double)plan->pool_bytes);
}

static void draw_buffer(FILE *out, const nntc_plan_info *plan, const nntc_buffer_info *b, color fill) {
  const double x = x_of(plan, b->first_op), width = x_of(plan, b->last_op + 1) - x;
  const double y = y_of(plan, (double)(b->offset + b->bytes)), height = y_of(plan, (double)b->offset) - y;
  const bool is_state = b->offset < plan->state_bytes;
  const char *label = is_state ? b->name : b->layer;
  fprintf(out, "<rect x='%.2f' y='%.2f' width='%.2f' height='%.2f' fill='%s'%s><title>%s: ", x, y, width, height,
          fill.text, height > 2 ? " stroke='white' stroke-width='0.5'" : "", b->layer);
  print_xml_name(out, b->name);
  fprintf(out, ", %s %s, %s</title></rect>\n", b->dtype, b->role, bytes_text((double)b->bytes).text);
  if (height >= 13 && width >= 6.5 * (double)strlen(label) + 6) {
    fprintf(out, "<text x='%.1f' y='%.1f' font-size='11'>", x + 3, y + height / 2 + 4);
    print_xml_name(out, label);
    fputs("</text>\n", out);
  }
}

static void draw_axes(FILE *out, const nntc_plan_info *plan) {
  fprintf(out, "<path d='M%d %dv%dh%d' fill='none' stroke='#444'/>\n", LEFT, TOP, PLOT_HEIGHT, PLOT_WIDTH);
  const size_t byte_step = (size_t)exp2(ceil(log2(fmax((double)plan->pool_bytes / 8, 1))));
  for (size_t offset = 0; offset <= plan->pool_bytes; offset += byte_step) {
    fprintf(out, "<text x='%d' y='%.1f' text-anchor='end'>%s</text>\n", LEFT - 6, y_of(plan, (double)offset) + 4,
            bytes_text((double)offset).text);
  }
  const int op_step = (int)pow(10, ceil(log10(fmax(plan->op_count / 16.0, 1))));
  for (int op = 0; op <= plan->op_count; op += op_step) {
    fprintf(out, "<text x='%.1f' y='%d' text-anchor='middle'>%d</text>\n", x_of(plan, op), TOP + PLOT_HEIGHT + 16, op);
  }
  fprintf(out, "<text x='%d' y='%d' text-anchor='middle'>ops of one step</text>\n", LEFT + PLOT_WIDTH / 2, HEIGHT - 10);
  fprintf(out, "<path d='M%d %.1fh%d' stroke='#444' stroke-dasharray='4 4'/>\n", LEFT,
          y_of(plan, (double)plan->lower_bound_bytes), PLOT_WIDTH);
}

void draw_plan(FILE *out, const void *model) {
  const nntc_plan_info *plan = nntc_model_plan(model);
  begin_svg(out, WIDTH, HEIGHT);
  fprintf(out, "<text x='%d' y='26' font-size='15'>A pool of %s. Peak live memory is %s (dashed).</text>\n", LEFT,
          bytes_text((double)plan->pool_bytes).text, bytes_text((double)plan->lower_bound_bytes).text);
  legend kinds = {0};
  const nntc_buffer_info *buffer;
  for (size_t i = 0; (buffer = nntc_model_buffer(model, i)); i++) {
    draw_buffer(out, plan, buffer, color_of(&kinds, kind_of(&kinds, buffer)));
  }
  draw_axes(out, plan);
  for (int kind = 0, x = LEFT + PLOT_WIDTH + 20, y = TOP; kind < kinds.count; kind++, y += 20) {
    fprintf(out, "<rect x='%d' y='%d' width='13' height='13' fill='%s'/><text x='%d' y='%d'>%s, %s</text>\n", x, y,
            color_of(&kinds, kind).text, x + 19, y + 11, kinds.examples[kind]->role, kinds.examples[kind]->dtype);
  }
  fputs("</svg>\n", out);
}

enum { CURVE_WIDTH = 720, CURVE_HEIGHT = 440, CURVE_LEFT = 70, CURVE_PLOT_WIDTH = 620, CURVE_PLOT_HEIGHT = 340 };

void draw_curve(FILE *out, const void *subject) {
  const budget_curve *c = subject;
  double slowest = 1.1;
  for (int i = 0; i < c->count; i++) slowest = fmax(slowest, 1 + c->plans[i].extra_work);
  const double time_step = pow(10, floor(log10(slowest * 2))) / (slowest < 2 ? 4 : 2),
               top = ceil(slowest / time_step) * time_step;
  const double most = (double)c->budgets[0], byte_step = exp2(ceil(log2(fmax(most / 8, 1))));
  begin_svg(out, CURVE_WIDTH, CURVE_HEIGHT);
  fprintf(out, "<text x='%d' y='26' font-size='15'>The estimated time of a step against the memory budget</text>\n",
          CURVE_LEFT);
  for (int i = 0; i * time_step <= top + 1e-9; i++) {
    const double y = TOP + CURVE_PLOT_HEIGHT * (1 - i * time_step / top);
    fprintf(out, "<path d='M%d %.1fh%d' stroke='#ddd'/><text x='%d' y='%.1f' text-anchor='end'>%gx</text>\n",
            CURVE_LEFT, y, CURVE_PLOT_WIDTH, CURVE_LEFT - 6, y + 4, i * time_step);
  }
  for (int i = 0; i * byte_step <= most; i++) {
    fprintf(out, "<text x='%.1f' y='%d' text-anchor='middle'>%s</text>\n",
            CURVE_LEFT + CURVE_PLOT_WIDTH * i * byte_step / most, TOP + CURVE_PLOT_HEIGHT + 18,
            bytes_text(i * byte_step).text);
  }
  for (int i = 0; i < c->count; i++) {
    const double x = CURVE_LEFT + CURVE_PLOT_WIDTH * (double)c->budgets[i] / most,
                 y = TOP + CURVE_PLOT_HEIGHT * (1 - (1 + c->plans[i].extra_work) / top);
    const int before = i ? i - 1 : 0;
    fprintf(out, "<path d='M%.1f %.1fH%.1fV%.1f' fill='none' stroke='#3b6fb0' stroke-width='2'/>\n", x, y,
            CURVE_LEFT + CURVE_PLOT_WIDTH * (double)c->budgets[before] / most,
            TOP + CURVE_PLOT_HEIGHT * (1 - (1 + c->plans[before].extra_work) / top));
    fprintf(out, "<circle cx='%.1f' cy='%.1f' r='4' fill='#3b6fb0'><title>%s: %s</title></circle>\n", x, y,
            bytes_text((double)c->budgets[i]).text, c->savings[i].text);
  }
  fputs("</svg>\n", out);
}
