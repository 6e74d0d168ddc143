/* The filter gradient of a depthwise convolution: for each tap, dy times the shifted image, summed by channel. */
#include <string.h>

#include "tensor/kernels/conv.h"
#include "tensor/kernels/gemm.h"

typedef struct {
  const nntc_kernels *kernels;
  const nntc_conv *conv;
  int64_t tasks, partial_floats; /* Each task sums its own samples into a taps-by-channels matrix. */
  float *partials;
} depthwise_plan;

static depthwise_plan plan_depthwise(const nntc_device *device, const nntc_conv *conv) {
  const int64_t weights = nntc_window_taps(&conv->window) * conv->in_channels;
  const int64_t work = nntc_product_work(conv->batch * nntc_window_out_pixels(&conv->window), weights, 2);
  return (depthwise_plan){.kernels = device->kernels,
                          .conv = conv,
                          .tasks = nntc_min(nntc_tasks_for(device->thread_count, work), conv->batch),
                          .partial_floats = nntc_scratch_floats(weights)};
}

static void correlate_tap(const depthwise_plan *plan, int64_t sample, int64_t tap_y, int64_t tap_x, float *sums) {
  const nntc_conv *conv = plan->conv;
  const nntc_window_axis *y = &conv->window.y, *x = &conv->window.x;
  const nntc_range rows = nntc_window_outputs_inside(y, tap_y), columns = nntc_window_outputs_inside(x, tap_x);
  if (rows.begin == rows.end || columns.begin == columns.end) return;

  const int64_t channels = conv->in_channels;
  const int64_t in =
      (sample * y->in + nntc_window_source(y, rows.begin, tap_y)) * x->in + nntc_window_source(x, columns.begin, tap_x);
  const int64_t out = (sample * y->out + rows.begin) * x->out + columns.begin;
  plan->kernels->correlate(sums,
                           (nntc_patch){conv->x + in * channels, y->stride * x->in * channels, x->stride * channels},
                           (nntc_patch){conv->dy + out * channels, x->out * channels, channels}, rows.end - rows.begin,
                           columns.end - columns.begin, channels);
}

static void run_task(const void *context, int64_t task, int slot) {
  const depthwise_plan *plan = context;
  const nntc_conv *conv = plan->conv;
  float *partial = plan->partials + task * plan->partial_floats;
  memset(partial, 0, (size_t)plan->partial_floats * sizeof *partial);
  const nntc_range samples = nntc_share(conv->batch, 1, task, plan->tasks);
  for (int64_t sample = samples.begin; sample < samples.end; sample++) {
    float *sums = partial;
    for (int64_t tap_y = 0; tap_y < conv->window.y.kernel; tap_y++) {
      for (int64_t tap_x = 0; tap_x < conv->window.x.kernel; tap_x++, sums += conv->in_channels) {
        correlate_tap(plan, sample, tap_y, tap_x, sums);
      }
    }
  }
}

static bool suits(const nntc_device *device, const nntc_conv *conv) {
  return conv->direction == NNTC_CONV_FILTER_GRADIENT && nntc_conv_is_depthwise(conv);
}

static size_t scratch_bytes(const nntc_device *device, const nntc_conv *conv) {
  const depthwise_plan plan = plan_depthwise(device, conv);
  return (size_t)(plan.tasks * plan.partial_floats) * sizeof(float);
}

static void run(const nntc_device *device, const nntc_conv *conv, void *scratch) {
  depthwise_plan plan = plan_depthwise(device, conv);
  plan.partials = scratch;
  nntc_threads_run(device->threads, plan.tasks, run_task, &plan);
  for (int64_t task = 1; task < plan.tasks; task++) {
    plan.kernels->add(plan.partials, plan.partials, plan.partials + task * plan.partial_floats, plan.partial_floats,
                      false);
  }
  const int64_t taps = nntc_window_taps(&conv->window);
  plan.kernels->transpose(conv->result, taps, plan.partials, conv->in_channels, taps, conv->in_channels);
}

const nntc_conv_method nntc_conv_depthwise_filter_gradient = {"depthwise", suits, scratch_bytes, run};
