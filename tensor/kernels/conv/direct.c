/* The forward pass and the input gradient, as one matrix product for each pair of spans (see spans.h). Tiles read the
 * image in place, only the filter is packed, and no time goes into multiplying by padding. */
#include "tensor/kernels/conv/conv.h"
#include "tensor/kernels/conv/filter_blocks.h"
#include "tensor/kernels/conv/spans.h"
#include "tensor/kernels/gemm.h"

enum {
  BLOCK_FLOATS = 40960,    /* The packed block of the filter, which streams from the second-level cache. */
  ROWS_PER_PACKING = 1024, /* Enough to hide the cost of packing that block. */
  ROWS_AHEAD = 2 * NNTC_TILE_ROWS,
  MIN_PREFETCHED_RUN = 32,
  CACHED_FLOATS = 524288, /* A larger image is worth prefetching ahead. */
};

typedef struct {
  int64_t height, width;
  int64_t channels; /* It counts the channels of all groups. */
} image_shape;

typedef struct {
  const nntc_kernels *kernels;
  const nntc_bf16_kernels *bf16; /* Null for fp32. */
  const nntc_conv *conv;
  bool backward;
  image_shape source, target;
  int64_t depth, columns; /* Source and target channels of one group. */
  int64_t block_depth, block_columns, column_blocks, row_parts;
  int64_t tasks, slots, panel_floats, slot_floats;
  nntc_spans y, x;
  float *scratch;
} direct_plan;

static void choose_tasks(direct_plan *plan, int thread_count) {
  const int64_t taps = nntc_window_taps(&plan->conv->window), width = plan->kernels->panel_width;
  const int64_t rows = plan->conv->batch * plan->target.height * plan->target.width;
  const int64_t work = nntc_product_work(rows, plan->target.channels, taps * plan->depth);
  const int64_t worthwhile =
      nntc_tasks_for(thread_count, plan->conv->packed_filter ? NNTC_PACKED_WORK_FACTOR * work : work);
  const int64_t wanted = nntc_min(worthwhile, thread_count);

  plan->block_depth = nntc_min(nntc_even_block(plan->depth, BLOCK_FLOATS / (taps * width), 8), plan->depth);
  int64_t column_limit = BLOCK_FLOATS / (taps * plan->block_depth);
  const int64_t widest_block = nntc_min(nntc_even_block(plan->columns, column_limit, width), plan->columns);
  /* Threads share out the columns rather than pack or read much filter for few rows. */
  const bool has_few_rows =
      rows < wanted * ROWS_PER_PACKING / 4 && (!plan->conv->packed_filter || rows < taps * plan->depth);
  if (has_few_rows) column_limit = nntc_min(column_limit, plan->columns / wanted + width - 1);
  plan->block_columns = nntc_min(nntc_even_block(plan->columns, column_limit, width), plan->columns);
  plan->column_blocks = nntc_ceil_div(plan->columns, plan->block_columns);

  /* With few blocks, each is cut by rows until the threads get equal shares. */
  const int64_t blocks = plan->conv->groups * plan->column_blocks;
  plan->row_parts = nntc_clamp(rows / ROWS_PER_PACKING, 1, nntc_ceil_div(worthwhile, blocks));
  while (blocks < 4 * wanted && blocks * plan->row_parts % wanted) plan->row_parts++;
  plan->tasks = blocks * plan->row_parts;
  /* Scratch does not depend on the batch, so that a smaller one fits the same plan. */
  plan->slots = thread_count;
  plan->panel_floats = nntc_panels_floats(plan->kernels, taps * plan->block_depth, widest_block);
  plan->slot_floats = plan->panel_floats + nntc_filter_block_scratch_floats(plan->kernels, plan->conv);
}

static direct_plan plan_direct(const nntc_device *device, const nntc_conv *conv) {
  const nntc_window *window = &conv->window;
  const image_shape in = {window->y.in, window->x.in, conv->in_channels};
  const image_shape out = {window->y.out, window->x.out, conv->out_channels};
  direct_plan plan = {.kernels = device->kernels, .conv = conv};
  plan.backward = conv->direction == NNTC_CONV_INPUT_GRADIENT;
  plan.bf16 = device->bf16;
  plan.source = plan.backward ? out : in;
  plan.target = plan.backward ? in : out;
  plan.depth = plan.source.channels / conv->groups;
  plan.columns = plan.target.channels / conv->groups;
  choose_tasks(&plan, device->thread_count);
  return plan;
}

static nntc_tile_job job_for_spans(const direct_plan *plan, const nntc_filter_block *block, const nntc_span *y,
                                   const nntc_span *x) {
  const nntc_conv *conv = plan->conv;
  const int64_t pixel = plan->source.channels, filter_row = conv->window.x.kernel * block->depth;
  const bool first = block->channel == 0, last = block->channel + block->depth == plan->depth;
  nntc_tile_job job = {
      .b = block->panels,
      .outer = {x->taps ? y->taps : 0, plan->y.source_per_tap * plan->source.width * pixel,
                plan->y.tap_step * filter_row * block->panels.width},
      .inner = {x->taps, plan->x.source_per_tap * pixel, plan->x.tap_step * block->depth * block->panels.width},
      .depth = block->depth,
      .a_step = 1,
      .bias = first && conv->bias ? conv->bias + block->group * plan->columns + block->column : NULL,
      .accumulate = !first,
      .relu = last && conv->relu};

  /* Where neighbouring taps are neighbours in memory they make one long run, which matters with few channels. */
  if (job.inner.a_step == job.depth && plan->x.tap_step == 1) {
    job.depth *= job.inner.count;
    job.inner.count = 1;
  }
  return job;
}

/* Offsets, in floats, of the pixels that two spans enclose. */
typedef struct {
  int64_t first, per_sample, per_row, per_column;
} pixel_grid;

static pixel_grid grid_of(image_shape image, int64_t y, int64_t x, int64_t channel, int64_t y_step, int64_t x_step) {
  const int64_t row = image.width * image.channels;
  return (pixel_grid){y * row + x * image.channels + channel, image.height * row, y_step * row,
                      x_step * image.channels};
}

static int64_t offset_in(const pixel_grid *grid, int64_t sample, int64_t row, int64_t column) {
  return grid->first + sample * grid->per_sample + row * grid->per_row + column * grid->per_column;
}

/* Far enough to hide the wait for memory, and near enough to stay in the cache. */
static int64_t offset_of_later_tile(const pixel_grid *grid, int64_t width) {
  return width > 2 * (int64_t)ROWS_AHEAD ? ROWS_AHEAD * grid->per_column
                                         : nntc_ceil_div(NNTC_TILE_ROWS, width) * grid->per_row;
}

static void choose_prefetch(const direct_plan *plan, const pixel_grid *from, const pixel_grid *to, int64_t width,
                            nntc_tile_job *job) {
  if (plan->conv->packed_filter) job->c_ahead = offset_of_later_tile(to, width);
  if (plan->conv->batch * nntc_max(from->per_sample, to->per_sample) <= CACHED_FLOATS) return;
  job->c_ahead = offset_of_later_tile(to, width);
  if (job->depth >= MIN_PREFETCHED_RUN) job->a_ahead = offset_of_later_tile(from, width);
}

static void run_tile(const direct_plan *plan, const nntc_filter_block *block, const nntc_tile_job *job,
                     int64_t first_row, const float *const *a, float *const *c, int64_t rows) {
  if (plan->bf16) {
    plan->bf16->tile(plan->kernels, job, first_row, a, c, rows);
  } else {
    plan->kernels->tile(job, a, c, rows);
  }
  if (!plan->conv->epilogue || block->channel + block->depth < plan->depth) return;
  plan->kernels->finish(
      plan->conv->epilogue,
      &(nntc_result_block){c, rows, block->group * plan->columns + block->column, block->panels.columns});
}

static void convolve_spans(const direct_plan *plan, const nntc_filter_block *block, const nntc_span *y,
                           const nntc_span *x, int64_t part) {
  const nntc_conv *conv = plan->conv;
  nntc_tile_job job = job_for_spans(plan, block, y, x);
  const int64_t first_row = job.outer.count ? (y->tap * conv->window.x.kernel + x->tap) * block->depth : 0;
  if (!plan->bf16) job.b.data += first_row * job.b.width;
  const float *source = plan->backward ? conv->dy : conv->x;
  const int64_t source_channel = block->group * plan->depth + block->channel;
  pixel_grid from = {0};
  if (job.outer.count) {
    from = grid_of(plan->source, y->source, x->source, source_channel, plan->y.source_per_target,
                   plan->x.source_per_target);
  }
  const pixel_grid to = grid_of(plan->target, y->target, x->target, block->group * plan->columns + block->column,
                                plan->y.target_step, plan->x.target_step);
  choose_prefetch(plan, &from, &to, x->count, &job);

  const nntc_range pixels = nntc_share(conv->batch * y->count * x->count, NNTC_TILE_ROWS, part, plan->row_parts);
  const float *a[NNTC_TILE_ROWS];
  float *c[NNTC_TILE_ROWS];
  int64_t filled = 0, column = pixels.begin % x->count;
  int64_t row = pixels.begin / x->count % y->count, sample = pixels.begin / x->count / y->count;
  for (int64_t left = nntc_length(pixels); left > 0; column = 0) {
    int64_t from_at = offset_in(&from, sample, row, column), to_at = offset_in(&to, sample, row, column);
    for (; column < x->count && left > 0; column++, left--, from_at += from.per_column, to_at += to.per_column) {
      a[filled] = source + from_at;
      c[filled] = conv->result + to_at;
      if (++filled < NNTC_TILE_ROWS) continue;
      run_tile(plan, block, &job, first_row, a, c, filled);
      filled = 0;
    }
    if (++row == y->count) {
      row = 0;
      sample++;
    }
  }
  if (filled) run_tile(plan, block, &job, first_row, a, c, filled);
}

/* A packed filter has, for each group and each block of its depth, the panels of all columns. */
static nntc_panels packed_panels(const direct_plan *plan, const float *packed, const nntc_filter_block *block,
                                 int64_t columns) {
  const int64_t taps = nntc_window_taps(&plan->conv->window);
  const int64_t width = nntc_panels_for(plan->kernels, NULL, 0, plan->columns).width;
  const int64_t rows_before = taps * (block->group * plan->depth + block->channel), rows = taps * block->depth;
  return (nntc_panels){(float *)packed + rows_before * nntc_round_up(plan->columns, width) + block->column * rows, rows,
                       columns, width};
}

static void run_task(const void *context, int64_t task, int slot) {
  const direct_plan *plan = context;
  const int64_t blocks = plan->conv->groups * plan->column_blocks, taps = nntc_window_taps(&plan->conv->window);
  nntc_filter_block block = {.group = task % blocks / plan->column_blocks,
                             .column = task % plan->column_blocks * plan->block_columns};
  for (; block.channel < plan->depth; block.channel += plan->block_depth) {
    block.depth = nntc_min(plan->block_depth, plan->depth - block.channel);
    const int64_t columns = nntc_min(plan->block_columns, plan->columns - block.column);
    if (plan->conv->packed_filter) {
      block.panels = packed_panels(plan, plan->conv->packed_filter, &block, columns);
    } else {
      block.panels =
          nntc_panels_for(plan->kernels, plan->scratch + slot * plan->slot_floats, taps * block.depth, columns);
      nntc_pack_filter_block(plan->kernels, plan->conv, &block, block.panels.data + plan->panel_floats);
      nntc_convert_panels(plan->bf16, &block.panels);
    }
    for (int64_t i = 0; i < plan->y.count; i++) {
      for (int64_t j = 0; j < plan->x.count; j++) {
        convolve_spans(plan, &block, &plan->y.items[i], &plan->x.items[j], task / blocks);
      }
    }
  }
}

static bool suits(const nntc_device *device, const nntc_conv *conv) {
  return conv->direction != NNTC_CONV_FILTER_GRADIENT;
}

static size_t scratch_bytes(const nntc_device *device, const nntc_conv *conv) {
  const direct_plan plan = plan_direct(device, conv);
  const int64_t most_spans = plan.target.height + plan.target.width;
  return (size_t)(plan.slots * plan.slot_floats) * sizeof(float) + (size_t)most_spans * sizeof(nntc_span);
}

static void run(const nntc_device *device, const nntc_conv *conv, void *scratch) {
  direct_plan plan = plan_direct(device, conv);
  plan.scratch = scratch;
  nntc_span *spans = (nntc_span *)(plan.scratch + plan.slots * plan.slot_floats);
  plan.y = nntc_find_spans(&conv->window.y, plan.backward, spans);
  plan.x = nntc_find_spans(&conv->window.x, plan.backward, spans + plan.y.count);
  nntc_threads_run(device->threads, plan.tasks, run_task, &plan);
}

static int64_t packed_floats(const nntc_device *device, const nntc_conv *conv) {
  return nntc_panels_floats(device->kernels, nntc_window_taps(&conv->window) * conv->in_channels,
                            conv->out_channels / conv->groups);
}

static void pack(const nntc_device *device, const nntc_conv *conv, float *packed, void *scratch) {
  const direct_plan plan = plan_direct(device, conv);
  for (nntc_filter_block block = {0}; block.group < conv->groups; block.group++) {
    for (block.channel = 0; block.channel < plan.depth; block.channel += plan.block_depth) {
      block.depth = nntc_min(plan.block_depth, plan.depth - block.channel);
      block.panels = packed_panels(&plan, packed, &block, plan.columns);
      nntc_pack_filter_block(plan.kernels, conv, &block, scratch);
    }
  }
}

const nntc_conv_method nntc_conv_direct = {"direct",      suits, scratch_bytes,           run,
                                           packed_floats, pack,  .applies_epilogue = true};
