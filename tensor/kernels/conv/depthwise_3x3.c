#include "tensor/kernels/conv/depthwise_3x3.h"

#include "tensor/kernels/encoded_weights.h"

enum {
  BAND_FLOATS = 24576, /* Of the input. The next band is prefetched beside it. */
  MAX_BAND_ROWS = 8,
  CACHED_FLOATS = 131072, /* A larger image is worth prefetching. */
};

typedef struct {
  const nntc_kernels *kernels;
  const nntc_conv *conv;
  const float *filter;
  int64_t tasks, band_rows;
} depthwise_plan;

static int64_t packed_floats(const nntc_device *device, const nntc_conv *conv) {
  return nntc_scratch_floats(NNTC_DEPTHWISE_TAPS * nntc_round_up(conv->groups, device->kernels->lanes));
}

/* Each vector of channels gets a panel with a row for each tap. The last one ends at the last channel. */
void nntc_pack_depthwise_3x3(const nntc_kernels *kernels, const nntc_conv *conv, nntc_range channels, float *packed,
                             float *scratch) {
  nntc_panels panel = {packed, NNTC_DEPTHWISE_TAPS, kernels->lanes, kernels->lanes};
  for (int64_t first = channels.begin; first < channels.end; first += panel.width) {
    const int64_t channel = nntc_min(first, channels.end - panel.width);
    if (conv->encoded_filter) {
      nntc_pack_encoded_filter(kernels, &panel, (nntc_filter_part){conv->encoded_filter, channel, 0, 1, true}, scratch);
    } else {
      kernels->pack(&panel, 0, panel.depth, (nntc_matrix){conv->filter + channel * panel.depth, 1, panel.depth});
    }
    panel.data += panel.depth * panel.width;
  }
}

static void pack(const nntc_device *device, const nntc_conv *conv, float *packed, void *scratch) {
  nntc_pack_depthwise_3x3(device->kernels, conv, (nntc_range){0, conv->groups}, packed, scratch);
}

/* The rows count on through all samples. */
static void convolve_band(const depthwise_plan *plan, nntc_range band, int64_t rows_after) {
  const nntc_conv *conv = plan->conv;
  const nntc_window_axis *y = &conv->window.y, *x = &conv->window.x;
  const int64_t in_row = x->in * conv->groups, out_row = x->out * conv->groups, count = nntc_length(band);
  const int64_t sample = band.begin / y->out, top = nntc_window_source(y, band.begin % y->out, 0);
  const int64_t bottom = top + nntc_window_extent(y, count);
  const float *input[2 * MAX_BAND_ROWS + 1];
  for (int64_t line = top; line < bottom; line++) {
    input[line - top] = line >= 0 && line < y->in ? conv->x + (sample * y->in + line) * in_row : NULL;
  }
  nntc_depthwise_rows rows = {conv, plan->filter, input, conv->result + band.begin * out_row, count};
  const int64_t next_line = sample * y->in + nntc_min(bottom, y->in), next_rows = nntc_min(rows_after, plan->band_rows);
  if (conv->batch * y->in * in_row > CACHED_FLOATS) {
    rows.ahead[0] = (nntc_prefetch_range){
        conv->x + next_line * in_row, nntc_min(next_rows * y->stride, conv->batch * y->in - next_line), in_row, in_row};
    rows.ahead[1] = (nntc_prefetch_range){conv->result + band.end * out_row, next_rows, out_row, out_row, true};
  }
  plan->kernels->depthwise_3x3(&rows);
}

static void run_task(const void *context, int64_t task, int slot) {
  const depthwise_plan *plan = context;
  const nntc_conv *conv = plan->conv;
  const int64_t height = conv->window.y.out;
  const nntc_range rows = nntc_share(conv->batch * height, 1, task, plan->tasks);
  for (int64_t row = rows.begin, end; row < rows.end; row = end) {
    end = nntc_min(nntc_min(row + plan->band_rows, nntc_round_up(row + 1, height)), rows.end);
    convolve_band(plan, (nntc_range){row, end}, rows.end - end);
  }
}

static bool suits(const nntc_device *device, const nntc_conv *conv) {
  return conv->direction == NNTC_CONV_FORWARD && !conv->prologue && nntc_conv_is_depthwise_3x3(conv);
}

static size_t scratch_bytes(const nntc_device *device, const nntc_conv *conv) {
  const nntc_tensor *encoded = conv->encoded_filter;
  const int64_t decoding = encoded ? nntc_encoded_filter_scratch_floats(device->kernels, encoded) : 0;
  return (size_t)(packed_floats(device, conv) + decoding) * sizeof(float);
}

static void run(const nntc_device *device, const nntc_conv *conv, void *scratch) {
  const nntc_window *window = &conv->window;
  depthwise_plan plan = {device->kernels, conv, conv->packed_filter ? conv->packed_filter : scratch};
  if (!conv->packed_filter) pack(device, conv, scratch, (float *)scratch + packed_floats(device, conv));
  plan.band_rows = nntc_clamp(BAND_FLOATS / (window->y.stride * window->x.in * conv->groups), 2, MAX_BAND_ROWS);
  const int64_t pixels = conv->batch * nntc_window_out_pixels(window);
  const int64_t work = nntc_product_work(pixels, conv->groups * NNTC_DEPTHWISE_TAPS,
                                         conv->packed_filter ? 4 * NNTC_PACKED_WORK_FACTOR : 2);
  plan.tasks = nntc_min(nntc_tasks_for(device->thread_count, work), conv->batch * window->y.out);
  if (conv->batch == 1) plan.tasks = nntc_min(plan.tasks, device->thread_count);
  nntc_threads_run(device->threads, plan.tasks, run_task, &plan);
}

const nntc_conv_method nntc_conv_depthwise_3x3 = {"depthwise_3x3", suits, scratch_bytes,           run,
                                                  packed_floats,   pack,  .applies_epilogue = true};
