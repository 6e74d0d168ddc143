/* A 3 by 3 depthwise convolution, a row of the result at a time; see conv/fused_depthwise.h. */
#include <string.h>

#include "tensor/kernels/conv/fused.h"
#include "tensor/kernels/conv/fused_depthwise.h"

enum { SIDE = NNTC_ROW_SIDE, MARGIN = SIDE - 1, ZERO_SLOT = SIDE };

static bool suits_axis(const nntc_window_axis *axis) {
  return axis->kernel == SIDE && axis->dilation == 1 && axis->stride <= 2 && axis->before <= MARGIN &&
         nntc_window_source(axis, axis->out - 1, 0) < axis->in;
}

static bool suits(const nntc_device *device, const nntc_conv *conv) {
  const nntc_window *window = &conv->window;
  return nntc_conv_is_depthwise(conv) && conv->in_channels % device->kernels->lanes == 0 && suits_axis(&window->y) &&
         suits_axis(&window->x) && window->y.stride == window->x.stride;
}

static int64_t packed_floats(const nntc_kernels *kernels, const nntc_conv *conv) {
  return NNTC_ROW_TAPS * conv->in_channels;
}

static int64_t slot_pixels(const nntc_conv *conv) {
  return (conv->direction == NNTC_CONV_FORWARD ? conv->window.x.in : conv->window.x.out) + 2 * (int64_t)MARGIN;
}

static int64_t task_floats(const nntc_kernels *kernels, const nntc_conv *conv) {
  return NNTC_ROW_SLOTS * slot_pixels(conv) * conv->in_channels;
}

static void pack(const nntc_kernels *kernels, const nntc_conv *conv, float *packed) {
  for (int64_t at = 0; at < NNTC_ROW_TAPS * conv->in_channels; at += NNTC_ROW_TAPS * kernels->lanes) {
    kernels->transpose(packed + at, kernels->lanes, conv->filter + at, NNTC_ROW_TAPS, kernels->lanes, NNTC_ROW_TAPS);
  }
}

static void unpack(const nntc_kernels *kernels, const nntc_conv *conv, float *filter_gradient, const float *sum) {
  for (int64_t at = 0; at < NNTC_ROW_TAPS * conv->in_channels; at += NNTC_ROW_TAPS * kernels->lanes) {
    kernels->transpose(filter_gradient + at, NNTC_ROW_TAPS, sum + at, kernels->lanes, NNTC_ROW_TAPS, kernels->lanes);
  }
}

/* Returns the row of a sample's source that a row of its target meets through that tap, or -1 for none. */
static int64_t source_row(const nntc_window_axis *axis, bool forward, int64_t target, int64_t tap) {
  const int64_t reach = forward ? nntc_window_source(axis, target, tap) : target + axis->before - tap;
  const int64_t halving = !forward && axis->stride == 2;
  if (reach < 0 || (reach & halving)) return -1;
  return reach >> halving < (forward ? axis->in : axis->out) ? reach >> halving : -1;
}

/* Lets the job stage the rows that it needs, unless they lie before `staged`. Returns the end of the staged rows. */
static int64_t choose_rows(const nntc_window_axis *axis, bool forward, int64_t line, int64_t staged,
                           nntc_fused_row *job) {
  const int64_t height = forward ? axis->out : axis->in, target = line % height;
  const int64_t top = line / height * (forward ? axis->in : axis->out);
  int64_t first = INT64_MAX, end = staged;
  for (int64_t tap = 0; tap < SIDE; tap++) {
    const int64_t row = source_row(axis, forward, target, tap);
    job->slots[tap] = row < 0 ? ZERO_SLOT : (top + row) % SIDE;
    if (row < 0) continue;
    first = nntc_min(first, top + row);
    end = nntc_max(end, top + row + 1);
  }
  first = nntc_clamp(first, staged, end);
  job->source_at = first * job->source_width * job->channels;
  job->new_rows = end - first;
  job->first_slot = first % SIDE;
  job->first_tap = (target + axis->before) % 2;
  return end;
}

static void run(const nntc_fused_task *task) {
  const nntc_conv *conv = &task->fused->conv;
  const nntc_window_axis *x = &conv->window.x;
  const bool forward = conv->direction == NNTC_CONV_FORWARD;
  nntc_fused_row job = {.channels = conv->in_channels,
                        .source_width = forward ? x->in : x->out,
                        .target_width = forward ? x->out : x->in,
                        .stride = x->stride,
                        .before = x->before,
                        .weights = task->packed_filter,
                        .bias = conv->bias,
                        .input_norm = conv->prologue,
                        .output_norm = task->fused->output_norm,
                        .rings = task->scratch,
                        .slot_floats = slot_pixels(conv) * task->kernels->lanes,
                        .source = forward ? conv->x : conv->dy,
                        .sums = {task->sums[0], task->sums[1]},
                        .weight_gradients = task->filter_gradient};
  memset(job.rings, 0, (size_t)task_floats(task->kernels, conv) * sizeof *job.rings);
  for (int64_t line = task->lines.begin, staged = 0; line < task->lines.end; line++) {
    const int64_t at = line * job.target_width * job.channels;
    staged = choose_rows(&conv->window.y, forward, line, staged, &job);
    job.target = conv->result + at;
    job.x = forward ? NULL : conv->x + at;
    (forward ? task->kernels->fused_depthwise : task->kernels->fused_depthwise_gradients)(&job);
    job.earlier_pixels += job.target_width;
  }
}

const nntc_fused_method nntc_fused_depthwise = {suits, packed_floats, task_floats, pack, run, unpack};
