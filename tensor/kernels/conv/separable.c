#include "tensor/kernels/conv/separable.h"

#include <math.h>
#include <string.h>

#include "tensor/kernels/conv/depthwise_3x3.h"
#include "tensor/kernels/encoded_weights.h"

enum {
  BAND_FLOATS = 36864,  /* What a band adds to the images between the stages. */
  SLICE_FLOATS = 24576, /* Of the expansion's and the projection's filters together. */
  MAX_BAND_ROWS = 16,
  MIN_ROWS_PER_THREAD = 10, /* With fewer, too many would be expanded by two threads. */
  MAX_CHANNEL_PARTS = 4,
};

/* Tasks share out the rows of all samples and, in small images, the channels. Each part of the channels then sums its
 * own copy of the result. */
typedef struct {
  const nntc_device *device;
  const nntc_conv *expansion, *depthwise, *projection; /* The first may be null. */
  const float *const *scales;
  int64_t row_parts, channel_parts, slices, band_rows, ring_rows;
  int64_t result_floats;
  /* The pieces of a slot, and the whole. */
  int64_t ring_floats, band_floats, filter_floats[NNTC_STAGES], slot_floats;
  float *scratch;
} separable_plan;

static int64_t depth_of(const nntc_conv *stage) {
  return stage->in_channels / stage->groups * nntc_window_taps(&stage->window);
}

int64_t nntc_separable_packed_floats(const nntc_device *device, const nntc_conv *stage) {
  if (stage->groups > 1) return nntc_conv_depthwise_3x3.packed_floats(device, stage);
  return nntc_panels_floats(device->kernels, depth_of(stage), stage->out_channels);
}

static void scale_panel(const nntc_kernels *kernels, float *panel, int64_t depth, int64_t width, const float *scales,
                        int64_t count) {
  enum { MAX_WIDTH = 4 * NNTC_FLOATS_PER_LINE };
  float zeros[MAX_WIDTH] = {0}, padded[MAX_WIDTH] = {0};
  memcpy(padded, scales, (size_t)count * sizeof *scales);
  kernels->normalize(&(nntc_normalization){width, zeros, padded, zeros}, panel, panel, depth);
}

/* Packs and scales the filters of some output channels, for some of their depth. */
static nntc_panels pack_part(const nntc_kernels *kernels, const nntc_conv *stage, const float *scales, nntc_range depth,
                             nntc_range columns, float *packed, float *scratch) {
  nntc_panels b = nntc_panels_for(kernels, packed, nntc_length(depth), nntc_length(columns));
  const bool is_depthwise = stage->groups > 1;
  if (is_depthwise) {
    b.width = kernels->lanes;
    nntc_pack_depthwise_3x3(kernels, stage, columns, packed, scratch);
  } else if (stage->encoded_filter) {
    const int64_t inputs = b.depth / nntc_window_taps(&stage->window);
    const nntc_filter_part part = {stage->encoded_filter, columns.begin, depth.begin, inputs, true};
    nntc_pack_encoded_filter(kernels, &b, part, scratch);
  } else {
    const nntc_matrix filter = {stage->filter, 1, depth_of(stage)};
    kernels->pack(&b, 0, b.depth, nntc_matrix_at(filter, depth.begin, columns.begin));
  }
  for (int64_t at = 0; scales && at < b.columns; at += b.width) {
    const int64_t first = is_depthwise ? nntc_min(at, b.columns - b.width) : at;
    scale_panel(kernels, packed + at * b.depth, b.depth, b.width, scales + columns.begin + first,
                nntc_min(b.width, b.columns - first));
  }
  return b;
}

void nntc_separable_pack(const nntc_device *device, const nntc_conv *stage, const float *scales, float *packed) {
  pack_part(device->kernels, stage, scales, (nntc_range){0, depth_of(stage)}, (nntc_range){0, stage->out_channels},
            packed, NULL);
}

static bool unfolds(const nntc_conv *expansion) { return !nntc_conv_pointwise.suits(NULL, expansion); }

/* Slices are whole panels, and the last has the channels that are left over too. */
static nntc_range slice_at(const separable_plan *plan, int64_t index) {
  const int64_t width = plan->device->kernels->panel_width, channels = plan->depthwise->groups;
  const nntc_range slice = nntc_share(channels / width * width, width, index, plan->slices);
  return (nntc_range){slice.begin, index + 1 < plan->slices ? slice.end : channels};
}

/* Slices decide how sums round, so they do not depend on the batch. */
static void choose_slices(separable_plan *plan) {
  const nntc_conv *expansion = plan->expansion, *depthwise = plan->depthwise;
  plan->channel_parts = plan->slices = 1;
  if (!expansion || unfolds(expansion)) return;
  const int64_t channels = depthwise->groups, outputs = plan->projection->out_channels;
  const int64_t panels = nntc_max(channels / plan->device->kernels->panel_width, 1);
  const int64_t sides = expansion->in_channels + outputs, threads = plan->device->thread_count;
  const int64_t work = nntc_product_work(nntc_window_out_pixels(&depthwise->window), channels, sides);
  if (depthwise->window.y.in < MIN_ROWS_PER_THREAD * threads) {
    const int64_t most = nntc_min(nntc_min(channels / outputs, panels), nntc_threads_for((int)threads, work));
    plan->channel_parts = nntc_clamp(most, 1, MAX_CHANNEL_PARTS);
    while (plan->channel_parts > 1 && threads % plan->channel_parts) plan->channel_parts--;
  }
  const int64_t slices = nntc_round_up(nntc_ceil_div(channels * sides, SLICE_FLOATS), plan->channel_parts);
  plan->slices = nntc_min(slices, panels / plan->channel_parts * plan->channel_parts);
}

/* Each task expands the rows at its edges again, so there are more than threads only where they are whole samples. */
static void choose_row_parts(separable_plan *plan) {
  const nntc_conv *depthwise = plan->depthwise;
  const int64_t rows = depthwise->batch * depthwise->window.y.out, threads = plan->device->thread_count;
  const int64_t depth =
      (plan->expansion ? depth_of(plan->expansion) : 0) + NNTC_DEPTHWISE_TAPS + plan->projection->out_channels;
  const int64_t work =
      nntc_product_work(rows * depthwise->window.x.out, depthwise->groups, NNTC_PACKED_WORK_FACTOR * depth);
  plan->row_parts = nntc_clamp(nntc_tasks_for((int)threads, work) / plan->channel_parts, 1, rows);
  if (depthwise->batch % plan->row_parts) plan->row_parts = nntc_min(plan->row_parts, threads / plan->channel_parts);
}

/* Patches are copied in whole vectors, so each has one to spare, as has the line that they come from. */
static int64_t patch_floats(const separable_plan *plan) {
  return depth_of(plan->expansion) + plan->device->kernels->lanes;
}

static int64_t padded_line_floats(const nntc_conv *conv) {
  const nntc_window_axis *x = &conv->window.x;
  return nntc_max(nntc_window_extent(x, x->out), x->before + x->in) * conv->in_channels;
}

/* The rest of a slot serves to decode filters, and then to unfold a row. */
static void size_slot(separable_plan *plan) {
  const nntc_kernels *kernels = plan->device->kernels;
  const nntc_conv *expansion = plan->expansion, *projection = plan->projection;
  const nntc_window_axis *y = &plan->depthwise->window.y, *x = &plan->depthwise->window.x;
  const int64_t widest = nntc_length(slice_at(plan, plan->slices - 1));
  plan->band_rows =
      nntc_clamp(BAND_FLOATS / ((y->stride * x->in + x->out) * widest), 1, nntc_min(y->out, MAX_BAND_ROWS));
  plan->ring_rows = nntc_min(nntc_window_extent(y, plan->band_rows), y->in);
  plan->band_floats = nntc_scratch_floats(plan->band_rows * x->out * widest);
  plan->filter_floats[NNTC_DEPTHWISE] =
      nntc_scratch_floats(NNTC_DEPTHWISE_TAPS * nntc_round_up(widest, kernels->lanes));
  plan->filter_floats[NNTC_PROJECTION] = nntc_panels_floats(kernels, widest, projection->out_channels);
  int64_t rest = 0;
  if (expansion) {
    plan->ring_floats = nntc_scratch_floats(plan->ring_rows * x->in * widest);
    plan->filter_floats[NNTC_EXPANSION] = nntc_panels_floats(kernels, depth_of(expansion), widest);
    if (unfolds(expansion))
      rest = nntc_scratch_floats(x->in * patch_floats(plan) + padded_line_floats(expansion) + kernels->lanes);
  }
  plan->slot_floats = plan->ring_floats + plan->band_floats;
  const nntc_conv *stages[] = {expansion, plan->depthwise, projection};
  for (int i = 0; i < NNTC_STAGES; i++) {
    const nntc_tensor *encoded = stages[i] ? stages[i]->encoded_filter : NULL;
    if (encoded) rest = nntc_max(rest, nntc_encoded_filter_scratch_floats(kernels, encoded));
    plan->slot_floats += plan->filter_floats[i];
  }
  plan->slot_floats += rest;
}

static separable_plan plan_separable(const nntc_device *device, const nntc_separable_conv *conv) {
  const nntc_conv *expansion = &conv->stages[NNTC_EXPANSION], *projection = &conv->stages[NNTC_PROJECTION];
  separable_plan plan = {device, expansion->groups ? expansion : NULL, &conv->stages[NNTC_DEPTHWISE], projection,
                         conv->scales};
  plan.result_floats =
      nntc_scratch_floats(projection->batch * nntc_window_out_pixels(&projection->window) * projection->out_channels);
  choose_slices(&plan);
  choose_row_parts(&plan);
  size_slot(&plan);
  return plan;
}

/* The first part of the channels is summed in the result itself. */
static float *partial_result(const separable_plan *plan, int64_t part) {
  return part ? plan->scratch + (part - 1) * plan->result_floats : plan->projection->result;
}

/* A task's state, while it works on one slice. */
typedef struct {
  const separable_plan *plan;
  float *ring, *band, *filters[NNTC_STAGES], *rest;
  nntc_conv depthwise;                   /* Of the slice's channels. */
  nntc_product expansion, projection;    /* All but the rows. */
  int64_t sample, first_line, next_line; /* The row at the start of the ring, and the first that is not expanded. */
} slice_job;

static nntc_product product_for(const slice_job *job, int index, nntc_range depth, nntc_range columns) {
  const separable_plan *plan = job->plan;
  const nntc_kernels *kernels = plan->device->kernels;
  const nntc_conv *stage = index == NNTC_EXPANSION ? plan->expansion : plan->projection;
  nntc_panels b = nntc_panels_for(kernels, (float *)stage->packed_filter, depth_of(stage), stage->out_channels);
  if (b.data) {
    b.data += columns.begin * b.depth + depth.begin * b.width;
  } else {
    b = pack_part(kernels, stage, plan->scales[index], depth, columns, job->filters[index], job->rest);
  }
  return (nntc_product){.columns = nntc_length(columns),
                        .depth = nntc_length(depth),
                        .a = {NULL, nntc_length(depth), 1},
                        .b = b.data,
                        .b_step = b.width,
                        .panel_step = b.width * b.depth,
                        .c_step = nntc_length(columns),
                        .bias = stage->bias && !depth.begin ? stage->bias + columns.begin : NULL};
}

/* An epilogue that is at most a ReLU is left to the product's own, which costs less. */
static void end_product(nntc_product *product, const nntc_epilogue *by) {
  const bool is_plain = !by->residual && by->high == INFINITY && (by->low == 0 || by->low == -INFINITY);
  product->relu = is_plain && by->low == 0;
  product->epilogue = is_plain ? NULL : by;
}

static nntc_prefetch_range panels_of(const nntc_product *product, int64_t floats_ahead) {
  return (nntc_prefetch_range){product->b + floats_ahead, nntc_ceil_div(product->columns, product->b_step),
                               product->depth * product->b_step, product->panel_step};
}

static void start_slice(slice_job *job, int64_t index) {
  const separable_plan *plan = job->plan;
  const nntc_range channels = slice_at(plan, index);
  job->projection = product_for(job, NNTC_PROJECTION, channels, (nntc_range){0, plan->projection->out_channels});
  if (plan->expansion) {
    job->expansion = product_for(job, NNTC_EXPANSION, (nntc_range){0, depth_of(plan->expansion)}, channels);
    end_product(&job->expansion, plan->expansion->epilogue);
  }
  /* Where filters are large enough to be sliced, each product prefetches that of the next. */
  if (plan->expansion && plan->slices > 1 && plan->expansion->packed_filter && plan->projection->packed_filter) {
    job->expansion.ahead[0] = panels_of(&job->projection, 0);
    if ((index + 1) % (plan->slices / plan->channel_parts)) {
      job->projection.ahead[0] = panels_of(&job->expansion, nntc_length(channels) * job->expansion.depth);
    }
  }

  nntc_conv *depthwise = &job->depthwise;
  *depthwise = *plan->depthwise;
  depthwise->groups = nntc_length(channels);
  if (depthwise->bias) depthwise->bias += channels.begin;
  if (depthwise->packed_filter) {
    depthwise->packed_filter += channels.begin * NNTC_DEPTHWISE_TAPS;
  } else {
    depthwise->packed_filter = job->filters[NNTC_DEPTHWISE];
    pack_part(plan->device->kernels, plan->depthwise, plan->scales[NNTC_DEPTHWISE],
              (nntc_range){0, NNTC_DEPTHWISE_TAPS}, channels, job->filters[NNTC_DEPTHWISE], job->rest);
  }
}

static void multiply(const nntc_kernels *kernels, nntc_product *whole, const float *a, float *c, int64_t rows) {
  nntc_product product = *whole;
  whole->ahead[0].count = 0; /* Later bands find it in the cache. */
  product.a.data = a;
  product.c = c;
  product.rows = rows;
  if (product.columns % kernels->lanes) product.epilogue = NULL;
  kernels->product(&product);
  if (product.epilogue == whole->epilogue) return;
  nntc_epilogue by = *whole->epilogue; /* A product takes one only for whole vectors of columns. */
  if (by.residual) by.residual += c - by.result;
  by.result = c;
  nntc_finish_block(kernels, &by, product.c_step, (nntc_range){0, rows}, (nntc_range){0, product.columns});
}

/* Unfolds (im2col) the patches of one row, by way of a padded copy of each input row. */
static void unfold_line(const slice_job *job, int64_t line) {
  const nntc_conv *conv = job->plan->expansion;
  const nntc_window_axis *y = &conv->window.y, *x = &conv->window.x;
  const int64_t channels = conv->in_channels, patch = patch_floats(job->plan), run = x->kernel * channels;
  const int64_t copied = nntc_round_up(run, job->plan->device->kernels->lanes);
  float *padded = job->rest + x->out * patch;
  for (int64_t tap = 0; tap < y->kernel; tap++) {
    const int64_t source = nntc_window_source(y, line, tap);
    const bool is_inside = source >= 0 && source < y->in;
    if (!tap || !is_inside) memset(padded, 0, (size_t)padded_line_floats(conv) * sizeof *padded);
    if (is_inside) {
      memcpy(padded + x->before * channels, conv->x + (job->sample * y->in + source) * x->in * channels,
             (size_t)(x->in * channels) * sizeof *padded);
    }
    job->plan->device->kernels->copy_rows(job->rest + tap * run, patch, padded, x->stride * channels, x->out, copied);
  }
}

static float *ring_row(const slice_job *job, int64_t line) {
  return job->ring +
         (line - job->first_line) % job->plan->ring_rows * job->depthwise.window.x.in * job->depthwise.groups;
}

static void expand_until(slice_job *job, int64_t end_line) {
  const separable_plan *plan = job->plan;
  const nntc_conv *conv = plan->expansion;
  const int64_t width = conv->window.x.out;
  for (int64_t line = job->next_line, count; line < end_line; job->next_line = line += count) {
    const float *a = job->rest;
    if (unfolds(conv)) {
      count = 1;
      unfold_line(job, line);
      job->expansion.a.row_step = patch_floats(plan);
    } else {
      count = nntc_min(end_line - line, plan->ring_rows - (line - job->first_line) % plan->ring_rows);
      a = conv->x + (job->sample * conv->window.y.in + line) * width * conv->in_channels;
    }
    multiply(plan->device->kernels, &job->expansion, a, ring_row(job, line), count * width);
  }
}

static const float *input_row(const slice_job *job, int64_t line) {
  const nntc_conv *conv = &job->depthwise;
  if (line < 0 || line >= conv->window.y.in) return NULL;
  if (job->plan->expansion) return ring_row(job, line);
  return conv->x + (job->sample * conv->window.y.in + line) * conv->window.x.in * conv->groups;
}

static void run_band(slice_job *job, nntc_range rows, float *result) {
  const nntc_kernels *kernels = job->plan->device->kernels;
  const nntc_conv *depthwise = &job->depthwise;
  const nntc_window_axis *y = &depthwise->window.y;
  const int64_t count = nntc_length(rows), width = depthwise->window.x.out;
  const int64_t top = nntc_window_source(y, rows.begin, 0), bottom = top + nntc_window_extent(y, count);
  if (job->plan->expansion) expand_until(job, nntc_min(bottom, y->in));

  const float *input[2 * MAX_BAND_ROWS + 1];
  for (int64_t line = top; line < bottom; line++) input[line - top] = input_row(job, line);
  kernels->depthwise_3x3(&(nntc_depthwise_rows){depthwise, depthwise->packed_filter, input, job->band, count});
  const int64_t first_pixel = (job->sample * y->out + rows.begin) * width;
  multiply(kernels, &job->projection, job->band, result + first_pixel * job->projection.columns, count * width);
}

/* The share counts the rows of all samples. */
static void run_slice(slice_job *job, nntc_range share, float *result) {
  const nntc_window_axis *y = &job->depthwise.window.y;
  for (job->sample = share.begin / y->out; job->sample * y->out < share.end; job->sample++) {
    const int64_t first = nntc_max(share.begin - job->sample * y->out, 0);
    const int64_t count = nntc_min(share.end - job->sample * y->out, y->out) - first;
    job->first_line = job->next_line = nntc_max(nntc_window_source(y, first, 0), 0);
    for (int64_t band = 0, bands = nntc_ceil_div(count, job->plan->band_rows); band < bands; band++) {
      const nntc_range rows = nntc_share(count, 1, band, bands);
      run_band(job, (nntc_range){first + rows.begin, first + rows.end}, result);
    }
  }
}

static void run_task(const void *context, int64_t task, int slot) {
  const separable_plan *plan = context;
  slice_job job = {plan, plan->scratch + (plan->channel_parts - 1) * plan->result_floats + slot * plan->slot_floats};
  job.band = job.ring + plan->ring_floats;
  job.rest = job.band + plan->band_floats;
  for (int i = 0; i < NNTC_STAGES; job.rest += plan->filter_floats[i++]) job.filters[i] = job.rest;

  const int64_t part = task % plan->channel_parts, all_rows = plan->depthwise->batch * plan->depthwise->window.y.out;
  const nntc_range slices = nntc_share(plan->slices, 1, part, plan->channel_parts);
  for (int64_t slice = slices.begin; slice < slices.end; slice++) {
    start_slice(&job, slice);
    job.projection.accumulate = slice > slices.begin;
    if (plan->channel_parts == 1 && slice + 1 == slices.end) end_product(&job.projection, plan->projection->epilogue);
    run_slice(&job, nntc_share(all_rows, 1, task / plan->channel_parts, plan->row_parts), partial_result(plan, part));
  }
}

static void add_parts(const void *context, int64_t begin, int64_t end) {
  const separable_plan *plan = context;
  const nntc_kernels *kernels = plan->device->kernels;
  const int64_t channels = plan->projection->out_channels;
  float *sums = plan->projection->result + begin * channels;
  for (int64_t part = 1; part < plan->channel_parts; part++) {
    kernels->add(sums, sums, partial_result(plan, part) + begin * channels, (end - begin) * channels, false);
  }
  nntc_finish_block(kernels, plan->projection->epilogue, channels, (nntc_range){begin, end}, (nntc_range){0, channels});
}

size_t nntc_separable_scratch_bytes(const nntc_device *device, const nntc_separable_conv *conv) {
  const separable_plan plan = plan_separable(device, conv);
  const int64_t slots = nntc_min(plan.row_parts * plan.channel_parts, device->thread_count);
  return (size_t)((plan.channel_parts - 1) * plan.result_floats + slots * plan.slot_floats) * sizeof(float);
}

void nntc_separable_run(const nntc_device *device, const nntc_separable_conv *conv, void *scratch) {
  separable_plan plan = plan_separable(device, conv);
  plan.scratch = scratch;
  nntc_threads_run(device->threads, plan.row_parts * plan.channel_parts, run_task, &plan);
  if (plan.channel_parts == 1) return;
  const nntc_conv *projection = plan.projection;
  nntc_threads_split(device->threads, projection->batch * nntc_window_out_pixels(&projection->window),
                     4 * plan.channel_parts * projection->out_channels, add_parts, &plan);
}
