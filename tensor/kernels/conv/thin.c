/* The gradient of a filter that reads few channels. It is small, so each task sums its own rows of dy into a whole
 * copy, which has a row for each tap and input channel and a column for each output channel. No patch is unfolded. */
#include <string.h>

#include "tensor/kernels/conv/conv.h"
#include "tensor/kernels/gemm.h"

enum { MAX_CHANNELS = 32, MAX_WEIGHTS = 32768, BAND_FLOATS = 4096, MAX_BAND_FLOATS = 65536 };

typedef struct {
  const nntc_kernels *kernels;
  const nntc_conv *conv;
  int64_t rows, tasks, slots, partial_floats;
  int64_t band_rows, line_floats, dy_step; /* Of a band of dy, and the padded lines of the image that it reads. */
  int64_t padded_floats, slot_floats;
  float *partials;
} thin_plan;

static thin_plan plan_thin(const nntc_device *device, const nntc_conv *conv) {
  const nntc_window *window = &conv->window;
  thin_plan plan = {.kernels = device->kernels, .conv = conv};
  plan.rows = nntc_window_taps(window) * conv->in_channels;
  plan.dy_step = nntc_round_up(conv->out_channels, device->kernels->lanes);
  plan.partial_floats = nntc_scratch_floats(plan.rows * conv->out_channels);
  const int64_t work = nntc_product_work(conv->batch * nntc_window_out_pixels(window), plan.rows * plan.dy_step, 2);
  plan.tasks = nntc_min(nntc_tasks_for(device->thread_count, work), conv->batch * window->y.out);
  plan.slots = nntc_min(plan.tasks, device->thread_count);
  if (plan.partial_floats > BAND_FLOATS) plan.tasks = plan.slots;
  plan.band_rows = nntc_even_block(window->y.out, BAND_FLOATS / (window->x.out * plan.dy_step), 1);
  plan.line_floats = nntc_window_extent(&window->x, window->x.out) * conv->in_channels;
  plan.padded_floats = nntc_scratch_floats(nntc_window_extent(&window->y, plan.band_rows) * plan.line_floats);
  plan.slot_floats = plan.padded_floats;
  if (plan.dy_step > conv->out_channels) {
    plan.slot_floats += nntc_scratch_floats(plan.band_rows * window->x.out * plan.dy_step);
  }
  return plan;
}

static void pad_band(const thin_plan *plan, int64_t sample, nntc_range band, float *padded) {
  const nntc_window_axis *y = &plan->conv->window.y, *x = &plan->conv->window.x;
  const int64_t pixel = plan->conv->in_channels, top = nntc_window_source(y, band.begin, 0);
  const int64_t lines = nntc_window_extent(y, nntc_length(band));
  const int64_t floats = nntc_min(x->in * pixel, plan->line_floats - x->before * pixel);
  memset(padded, 0, (size_t)(lines * plan->line_floats) * sizeof *padded);
  for (int64_t line = nntc_max(top, 0); floats > 0 && line < nntc_min(top + lines, y->in); line++) {
    memcpy(padded + (line - top) * plan->line_floats + x->before * pixel,
           plan->conv->x + (sample * y->in + line) * x->in * pixel, (size_t)floats * sizeof *padded);
  }
}

/* The tile's rows read the padded image from their own tap on, and dy serves as its panels. */
static void add_band(const thin_plan *plan, int64_t sample, nntc_range band, float *sums, float *padded) {
  const nntc_conv *conv = plan->conv;
  const nntc_window_axis *y = &conv->window.y, *x = &conv->window.x;
  const int64_t pixel = conv->in_channels, columns = conv->out_channels, lines = nntc_length(band);
  float *dy = (float *)conv->dy + (sample * y->out + band.begin) * x->out * columns;
  pad_band(plan, sample, band, padded);
  if (plan->dy_step > columns) {
    plan->kernels->copy_rows(padded + plan->padded_floats, plan->dy_step, dy, columns, lines * x->out, columns);
    dy = padded + plan->padded_floats;
  }
  const nntc_tile_job job = {.b = {dy, 1, columns, plan->dy_step},
                             .outer = {.count = 1},
                             .inner = {lines, y->stride * plan->line_floats, x->out * plan->dy_step},
                             .depth = x->out,
                             .a_step = x->stride * pixel,
                             .accumulate = true};
  int64_t channel = 0, tap_x = 0, tap_y = 0;
  for (int64_t left = plan->rows, tiles = nntc_ceil_div(left, NNTC_TILE_ROWS), count; left; left -= count, tiles--) {
    const float *a[NNTC_TILE_ROWS];
    float *c[NNTC_TILE_ROWS];
    /* A low tile is slow, so the rows are shared out evenly. */
    count = left > (NNTC_TILE_ROWS - 1) * tiles ? NNTC_TILE_ROWS : nntc_min(left, NNTC_TILE_ROWS - 1);
    for (int64_t r = 0; r < count; r++, sums += columns) {
      a[r] = padded + tap_y * y->dilation * plan->line_floats + tap_x * x->dilation * pixel + channel;
      c[r] = sums;
      if (++channel == pixel) {
        channel = 0;
        tap_x++;
      }
      if (tap_x == x->kernel) {
        tap_x = 0;
        tap_y++;
      }
    }
    plan->kernels->tile(&job, a, c, count);
  }
}

static void run_task(const void *context, int64_t task, int slot) {
  const thin_plan *plan = context;
  const int64_t height = plan->conv->window.y.out;
  float *sums = plan->partials + task * plan->partial_floats;
  float *padded = plan->partials + plan->tasks * plan->partial_floats + slot * plan->slot_floats;
  memset(sums, 0, (size_t)plan->partial_floats * sizeof *sums);
  const nntc_range lines = nntc_share(plan->conv->batch * height, 1, task, plan->tasks);
  for (int64_t line = lines.begin, count; line < lines.end; line += count) {
    const int64_t top = line % height;
    count = nntc_min(nntc_min(plan->band_rows, height - top), lines.end - line);
    add_band(plan, line / height, (nntc_range){top, top + count}, sums, padded);
  }
}

static bool suits(const nntc_device *device, const nntc_conv *conv) {
  if (conv->direction != NNTC_CONV_FILTER_GRADIENT || conv->groups > 1) return false;
  const nntc_window *window = &conv->window;
  const double padded_band =
      (double)nntc_window_extent(&window->y, window->y.out) * (double)nntc_window_extent(&window->x, window->x.out);
  if (conv->in_channels > MAX_CHANNELS || padded_band > INT32_MAX || window->x.out < 4) return false;
  const thin_plan plan = plan_thin(device, conv);
  return plan.partial_floats <= MAX_WEIGHTS && plan.slot_floats <= MAX_BAND_FLOATS;
}

static size_t scratch_bytes(const nntc_device *device, const nntc_conv *conv) {
  const thin_plan plan = plan_thin(device, conv);
  return (size_t)(plan.tasks * plan.partial_floats + plan.slots * plan.slot_floats) * sizeof(float);
}

static void run(const nntc_device *device, const nntc_conv *conv, void *scratch) {
  thin_plan plan = plan_thin(device, conv);
  plan.partials = scratch;
  nntc_threads_run(device->threads, plan.tasks, run_task, &plan);
  for (int64_t task = 1; task < plan.tasks; task++) {
    plan.kernels->add(plan.partials, plan.partials, plan.partials + task * plan.partial_floats,
                      plan.rows * conv->out_channels, false);
  }
  plan.kernels->transpose(conv->result, plan.rows, plan.partials, conv->out_channels, plan.rows, conv->out_channels);
}

const nntc_conv_method nntc_conv_thin = {"thin", suits, scratch_bytes, run};
