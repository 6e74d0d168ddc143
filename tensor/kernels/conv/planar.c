/* A convolution that writes too few channels to fill its vectors, forward or as an input gradient. A band of the image
 * is turned into a padded plane for each channel, so that vectors can run along the pixels instead. The tile's rows are
 * then the channels that are written, and the planes, shifted by each tap in turn, serve as its panels. */
#include <string.h>

#include "tensor/kernels/conv/conv.h"
#include "tensor/kernels/gemm.h"
#include "tensor/quant/groups.h"

enum { BAND_FLOATS = 8192, MAX_FLOATS = 65536 };

/* The floats from one weight to the next. */
typedef struct {
  int64_t target, source, y, x;
} filter_steps;

typedef struct {
  const nntc_kernels *kernels;
  const nntc_conv *conv;
  nntc_window window; /* From what is read to what is written. */
  int64_t sources, targets;
  int64_t pitch, band_lines, bands, source_plane, target_plane;
  int64_t tasks, slots, slot_floats;
  const float *filter;
  filter_steps steps;
  float *scratch;
} planar_plan;

static int64_t reach(const nntc_window_axis *axis) { return nntc_window_extent(axis, 1) - 1; }

/* The input gradient is a convolution too, whose taps are reversed. */
static nntc_window_axis seen_from(nntc_conv_direction direction, nntc_window_axis axis) {
  if (direction == NNTC_CONV_FORWARD) return axis;
  return (nntc_window_axis){axis.out, axis.in, axis.kernel, 1, axis.dilation, reach(&axis) - axis.before};
}

static int64_t weights_of(const nntc_conv *conv) {
  return conv->out_channels * nntc_window_taps(&conv->window) * conv->in_channels;
}

static planar_plan plan_planar(const nntc_device *device, const nntc_conv *conv) {
  const bool forward = conv->direction == NNTC_CONV_FORWARD;
  planar_plan plan = {
      .kernels = device->kernels,
      .conv = conv,
      .window = {seen_from(conv->direction, conv->window.y), seen_from(conv->direction, conv->window.x)},
      .sources = forward ? conv->in_channels : conv->out_channels,
      .targets = forward ? conv->out_channels : conv->in_channels};
  const nntc_window_axis *y = &plan.window.y, *x = &plan.window.x;
  /* The padding to the left of one line is also that to the right of the line before. */
  plan.pitch = nntc_max(nntc_max(x->before + x->in, x->out + reach(x) - x->before), x->out);
  plan.band_lines =
      nntc_even_block(y->out, nntc_max(BAND_FLOATS / plan.pitch / (plan.sources + plan.targets), reach(y)), 1);
  plan.bands = nntc_ceil_div(y->out, plan.band_lines);
  plan.target_plane = nntc_round_up(plan.band_lines * plan.pitch, device->kernels->panel_width);
  plan.source_plane = nntc_plane_floats(plan.target_plane + reach(y) * plan.pitch + reach(x));
  plan.slot_floats = nntc_scratch_floats(plan.sources * plan.source_plane + plan.targets * plan.target_plane);
  const int64_t work = nntc_product_work(conv->batch * y->out, plan.pitch, weights_of(conv));
  plan.tasks = nntc_min(nntc_tasks_for(device->thread_count, work), conv->batch * plan.bands);
  plan.slots = nntc_min(plan.tasks, device->thread_count);
  return plan;
}

static void fill_planes(const planar_plan *plan, int64_t sample, nntc_range band, float *planes) {
  const nntc_window_axis *y = &plan->window.y, *x = &plan->window.x;
  const float *image = plan->conv->direction == NNTC_CONV_FORWARD ? plan->conv->x : plan->conv->dy;
  const int64_t top = band.begin - y->before, bottom = nntc_min(band.end - y->before + reach(y), y->in);
  memset(planes, 0, (size_t)(plan->sources * plan->source_plane) * sizeof *planes);
  for (int64_t line = nntc_max(top, 0); line < bottom; line++) {
    plan->kernels->transpose(planes + (line - top) * plan->pitch + x->before, plan->source_plane,
                             image + (sample * y->in + line) * x->in * plan->sources, plan->sources, x->in,
                             plan->sources);
  }
}

/* The rows of the filter that are of use to the panel at that place in a band. */
static nntc_range taps_of_panel(const planar_plan *plan, nntc_range band, int64_t at) {
  const int64_t last = nntc_min(band.begin + (at + plan->kernels->panel_width - 1) / plan->pitch, band.end - 1);
  const int64_t begin = nntc_window_taps_inside(&plan->window.y, last).begin;
  return (nntc_range){begin,
                      nntc_max(begin, nntc_window_taps_inside(&plan->window.y, band.begin + at / plan->pitch).end)};
}

static void convolve_pixels(const planar_plan *plan, float *planes, float *results, int64_t pixels, nntc_range taps) {
  const nntc_window_axis *y = &plan->window.y, *x = &plan->window.x;
  const nntc_tile_loop along = {x->kernel, plan->steps.x, x->dilation};
  const nntc_tile_loop through = {plan->sources, plan->steps.source, plan->source_plane};
  /* The longer of the two goes innermost. */
  const nntc_tile_loop *longer = through.count > along.count ? &through : &along;
  const int64_t first_tap = taps.begin < taps.end ? taps.begin : 0;
  const nntc_tile_job job = {.b = {planes + first_tap * y->dilation * plan->pitch, 1, pixels, longer->b_step},
                             .outer = {nntc_length(taps), plan->steps.y, y->dilation * plan->pitch},
                             .inner = longer == &along ? through : along,
                             .depth = longer->count,
                             .a_step = longer->a_step,
                             .accumulate = plan->conv->bias != NULL,
                             .relu = plan->conv->relu};
  const int64_t tiles = nntc_ceil_div(plan->targets, NNTC_TILE_ROWS);
  for (int64_t tile = 0; tile < tiles; tile++) {
    const nntc_range targets = nntc_share(plan->targets, 1, tile, tiles);
    const float *a[NNTC_TILE_ROWS];
    float *c[NNTC_TILE_ROWS];
    for (int64_t target = targets.begin; target < targets.end; target++) {
      a[target - targets.begin] = plan->filter + target * plan->steps.target + first_tap * plan->steps.y;
      c[target - targets.begin] = results + target * plan->target_plane;
    }
    plan->kernels->tile(&job, a, c, nntc_length(targets));
  }
}

static void convolve_band(const planar_plan *plan, int64_t sample, nntc_range band, float *planes) {
  const int64_t width = plan->kernels->panel_width, line_floats = plan->window.x.out * plan->targets;
  const int64_t pixels =
      nntc_round_up((nntc_length(band) - 1) * plan->pitch + plan->window.x.out, plan->kernels->lanes);
  float *results = planes + plan->sources * plan->source_plane;
  fill_planes(plan, sample, band, planes);
  for (int64_t target = 0; plan->conv->bias && target < plan->targets; target++) {
    const float bias = plan->conv->bias[target];
    for (int64_t i = 0; i < pixels; i++) results[target * plan->target_plane + i] = bias;
  }
  for (int64_t at = 0, count; at < pixels; at += count) {
    const nntc_range taps = taps_of_panel(plan, band, at);
    const int64_t clear_lines = nntc_window_outputs_inside(&plan->window.y, plan->window.y.kernel - 1).end - band.begin;
    const bool uses_all = nntc_length(taps) == plan->window.y.kernel;
    /* Away from the top and the bottom, all panels have the same taps, and go in one call. */
    count = nntc_min(uses_all ? nntc_round_up(nntc_max(clear_lines * plan->pitch - at, 1), width) : width, pixels - at);
    convolve_pixels(plan, planes + at, results + at, count, taps);
  }
  for (int64_t line = band.begin; line < band.end; line++, results += plan->pitch) {
    plan->kernels->transpose(plan->conv->result + (sample * plan->window.y.out + line) * line_floats, plan->targets,
                             results, plan->target_plane, plan->targets, plan->window.x.out);
  }
}

static void run_task(const void *context, int64_t task, int slot) {
  const planar_plan *plan = context;
  const nntc_range bands = nntc_share(plan->conv->batch * plan->bands, 1, task, plan->tasks);
  for (int64_t band = bands.begin; band < bands.end; band++) {
    convolve_band(plan, band / plan->bands, nntc_share(plan->window.y.out, 1, band % plan->bands, plan->bands),
                  plan->scratch + slot * plan->slot_floats);
  }
}

static bool has_modest_padding(const nntc_window_axis *axis) {
  return axis->stride == 1 && reach(axis) < MAX_FLOATS && axis->before <= reach(axis) && axis->in < MAX_FLOATS &&
         axis->out < MAX_FLOATS;
}

static bool suits(const nntc_device *device, const nntc_conv *conv) {
  if (conv->direction == NNTC_CONV_FILTER_GRADIENT || conv->groups > 1 || weights_of(conv) > MAX_FLOATS) return false;
  if (!has_modest_padding(&conv->window.y) || !has_modest_padding(&conv->window.x)) return false;
  const planar_plan plan = plan_planar(device, conv);
  /* The lanes that each way spends on a sample. This one must save an eighth, to pay for its transposing. */
  const int64_t by_pixel = plan.targets * plan.bands * nntc_round_up(plan.band_lines * plan.pitch, plan.kernels->lanes);
  const int64_t by_channel = nntc_round_up(plan.targets, plan.kernels->lanes) * nntc_window_out_pixels(&plan.window);
  return plan.slot_floats <= MAX_FLOATS && 8 * by_pixel < 7 * by_channel;
}

static size_t scratch_bytes(const nntc_device *device, const nntc_conv *conv) {
  const planar_plan plan = plan_planar(device, conv);
  return (size_t)(plan.slots * plan.slot_floats + (conv->encoded_filter ? weights_of(conv) : 0)) * sizeof(float);
}

/* The filter is small, so an encoded one is decoded whole, in its own order. */
static void run(const nntc_device *device, const nntc_conv *conv, void *scratch) {
  planar_plan plan = plan_planar(device, conv);
  const int64_t in = conv->in_channels, taps = nntc_window_taps(&conv->window), width = conv->window.x.kernel;
  plan.scratch = scratch;
  plan.filter = conv->filter;
  plan.steps = (filter_steps){taps * in, 1, width * in, in};
  if (conv->encoded_filter) {
    float *decoded = plan.scratch + plan.slots * plan.slot_floats;
    nntc_tensor_decode(conv->encoded_filter, 0, weights_of(conv), decoded);
    plan.filter = decoded;
    plan.steps = (filter_steps){taps * in, taps, width, 1};
  }
  if (conv->direction == NNTC_CONV_INPUT_GRADIENT) {
    plan.filter += (taps - 1) * plan.steps.x;
    plan.steps = (filter_steps){plan.steps.source, plan.steps.target, -plan.steps.y, -plan.steps.x};
  }
  nntc_threads_run(device->threads, plan.tasks, run_task, &plan);
}

const nntc_conv_method nntc_conv_planar = {"planar", suits, scratch_bytes, run};
