/* The gradient of a filter whose groups read few channels. It is small, so each task sums its own rows of dy into a
 * whole copy, which for each group has a row for each tap and input channel and a column for each output channel. No
 * patch is unfolded. */
#include <string.h>

#include "tensor/kernels/conv/conv.h"
#include "tensor/kernels/gemm.h"

enum { MAX_CHANNELS = 32, MAX_GROUP_WEIGHTS = 32768, MAX_WEIGHTS = 131072 };
/* A band has many pixels, to pay for loading and storing a tile's sums, but its panels stay in the cache. */
enum { BAND_PIXELS = 256, BAND_FLOATS = 16384, MAX_SLOT_FLOATS = 65536 };

typedef struct {
  const nntc_kernels *kernels;
  const nntc_conv *conv;
  int64_t channels, rows, columns; /* Of one group. */
  int64_t tasks, slots, partial_floats;
  int64_t band_rows, line_floats; /* Of a band of dy, and the padded lines of the image that it reads. */
  int64_t padded_floats, slot_floats;
  float *partials;
} thin_plan;

static thin_plan plan_thin(const nntc_device *device, const nntc_conv *conv) {
  const nntc_window *window = &conv->window;
  thin_plan plan = {.kernels = device->kernels, .conv = conv};
  plan.channels = conv->in_channels / conv->groups;
  plan.rows = nntc_window_taps(window) * plan.channels;
  plan.columns = conv->out_channels / conv->groups;
  plan.partial_floats = nntc_scratch_floats(plan.rows * conv->out_channels);
  const int64_t work = nntc_product_work(conv->batch * nntc_window_out_pixels(window),
                                         plan.rows * nntc_round_up(conv->out_channels, device->kernels->lanes), 2);
  plan.tasks = nntc_min(nntc_tasks_for(device->thread_count, work), conv->batch * window->y.out);
  plan.slots = nntc_min(plan.tasks, device->thread_count);
  plan.tasks = nntc_filter_gradient_tasks(conv, plan.partial_floats, plan.tasks, device->thread_count);
  const int64_t pixel_floats = nntc_max(plan.columns, window->y.stride * window->x.stride * plan.channels);
  const int64_t pixels = nntc_min(BAND_FLOATS / pixel_floats, BAND_PIXELS);
  plan.band_rows = nntc_even_block(window->y.out, pixels / window->x.out, 1);
  plan.line_floats = nntc_window_extent(&window->x, window->x.out) * plan.channels;
  plan.padded_floats =
      nntc_scratch_floats(nntc_window_extent(&window->y, plan.band_rows) * plan.line_floats + device->kernels->lanes);
  plan.slot_floats =
      plan.padded_floats + nntc_panels_floats(plan.kernels, plan.band_rows * window->x.out, plan.columns);
  return plan;
}

/* Lines go from left to right, so the zeros behind each overwrite what copy_rows spilled. */
static void pad_band(const thin_plan *plan, int64_t sample, int64_t group, nntc_range band, float *padded) {
  const nntc_window_axis *y = &plan->conv->window.y, *x = &plan->conv->window.x;
  const int64_t step = plan->conv->in_channels, channels = plan->channels, top = nntc_window_source(y, band.begin, 0);
  const int64_t pixels = nntc_min(x->in, plan->line_floats / channels - x->before);
  const nntc_normalization *norm = plan->conv->prologue;
  nntc_normalization prologue = {0};
  if (norm) {
    const int64_t first = group * channels;
    prologue = (nntc_normalization){channels,   norm->mean + first, norm->scale + first, norm->shift + first,
                                    norm->relu, norm->ceiling};
  }
  float *written = padded;
  for (int64_t line = top, end = top + nntc_window_extent(y, nntc_length(band)); line < end;
       line++, padded += plan->line_floats) {
    if (line < 0 || line >= y->in || pixels <= 0) continue;
    const float *from = plan->conv->x + (sample * y->in + line) * x->in * step + group * channels;
    float *to = padded + x->before * channels;
    memset(written, 0, (size_t)(to - written) * sizeof *to);
    if (step == channels) {
      memcpy(to, from, (size_t)(pixels * channels) * sizeof *to);
    } else {
      plan->kernels->copy_rows(to, channels, from, step, pixels, channels);
    }
    if (norm) plan->kernels->normalize(&prologue, to, to, pixels);
    written = to + pixels * channels;
  }
  memset(written, 0, (size_t)(padded - written) * sizeof *padded);
}

/* The tile's rows read the padded image from their own tap on, and dy is packed as its panels. */
static void add_band(const thin_plan *plan, int64_t sample, int64_t group, nntc_range band, float *sums,
                     float *padded) {
  const nntc_conv *conv = plan->conv;
  const nntc_window_axis *y = &conv->window.y, *x = &conv->window.x;
  const int64_t pixel = plan->channels, columns = plan->columns, lines = nntc_length(band);
  const float *dy = conv->dy + (sample * y->out + band.begin) * x->out * conv->out_channels + group * columns;
  const nntc_panels panels = nntc_panels_for(plan->kernels, padded + plan->padded_floats, lines * x->out, columns);
  pad_band(plan, sample, group, band, padded);
  plan->kernels->pack(&panels, 0, panels.depth, (nntc_matrix){dy, conv->out_channels, 1});
  const nntc_tile_job job = {.b = panels,
                             .outer = {.count = 1},
                             .inner = {lines, y->stride * plan->line_floats, x->out * panels.width},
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
  const nntc_conv *conv = plan->conv;
  const int64_t height = conv->window.y.out;
  float *sums = plan->partials + task * plan->partial_floats;
  float *padded = plan->partials + plan->tasks * plan->partial_floats + slot * plan->slot_floats;
  memset(sums, 0, (size_t)plan->partial_floats * sizeof *sums);
  const nntc_range lines = nntc_share(conv->batch * height, 1, task, plan->tasks);
  for (int64_t line = lines.begin, count; line < lines.end; line += count) {
    const int64_t top = line % height;
    count = nntc_min(nntc_min(plan->band_rows, height - top), lines.end - line);
    for (int64_t group = 0; group < conv->groups; group++) {
      add_band(plan, line / height, group, (nntc_range){top, top + count}, sums + group * plan->rows * plan->columns,
               padded);
    }
  }
}

/* Groups with fewer outputs are left to the depthwise method. */
static bool suits(const nntc_device *device, const nntc_conv *conv) {
  if (conv->direction != NNTC_CONV_FILTER_GRADIENT) return false;
  if (conv->groups > 1 && conv->out_channels / conv->groups <= device->kernels->lanes) return false;
  const nntc_window *window = &conv->window;
  const double padded_band =
      (double)nntc_window_extent(&window->y, window->y.out) * (double)nntc_window_extent(&window->x, window->x.out);
  if (conv->in_channels / conv->groups > MAX_CHANNELS || padded_band > INT32_MAX || window->x.out < 4) return false;
  const thin_plan plan = plan_thin(device, conv);
  return plan.rows * plan.columns <= MAX_GROUP_WEIGHTS && plan.partial_floats <= MAX_WEIGHTS &&
         plan.slot_floats <= MAX_SLOT_FLOATS;
}

static size_t scratch_bytes(const nntc_device *device, const nntc_conv *conv) {
  const thin_plan plan = plan_thin(device, conv);
  return (size_t)(plan.tasks * plan.partial_floats + plan.slots * plan.slot_floats) * sizeof(float);
}

static void sum_group(const void *context, int64_t group, int slot) {
  const thin_plan *plan = context;
  const int64_t floats = plan->rows * plan->columns;
  float *sums = plan->partials + group * floats;
  for (int64_t task = 1; task < plan->tasks; task++) {
    plan->kernels->add(sums, sums, sums + task * plan->partial_floats, floats, false);
  }
  plan->kernels->transpose(plan->conv->result + group * floats, plan->rows, sums, plan->columns, plan->rows,
                           plan->columns);
}

static void run(const nntc_device *device, const nntc_conv *conv, void *scratch) {
  thin_plan plan = plan_thin(device, conv);
  plan.partials = scratch;
  nntc_threads_run(device->threads, plan.tasks, run_task, &plan);
  nntc_threads_run(device->threads, conv->groups, sum_group, &plan);
}

/* Partial vectors would make it slow. */
static bool takes_prologue(const nntc_device *device, const nntc_conv *conv) {
  return conv->in_channels / conv->groups % device->kernels->lanes == 0;
}

const nntc_conv_method nntc_conv_thin = {"thin", suits, scratch_bytes, run, .takes_prologue = takes_prologue};
