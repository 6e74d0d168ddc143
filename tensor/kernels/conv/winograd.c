/* Winograd's method for 3 by 3 filters. Tiles of the image and the filter are each transformed into planes, in which
 * the convolution is one matrix product for each plane, and the results are transformed back. See winograd_plan.h for
 * how those products are cut up. */
#include <string.h>

#include "tensor/kernels/conv/filter_blocks.h"
#include "tensor/kernels/conv/winograd_plan.h"
#include "tensor/kernels/gemm.h"

enum { MAX_CELLS = 36, TAPS = 9, DEPTH_AT_ONCE = NNTC_WINOGRAD_PACKED_DEPTH };

/* A packed filter is kept as planes up to this many pairs of channels. Planes take up to four times the memory, so a
 * larger filter is read faster as it is, and transformed again. */
enum { MAX_PAIRS_AS_PLANES = 64 * 128 };

static const nntc_prefetch_range NO_PREFETCH = {0};

/* Where the squares of an image lie. */
typedef struct {
  float *data;
  int64_t height, width, channels;
  int64_t above, left; /* The padding. */
} image;

typedef struct {
  nntc_winograd_plan plan;
  const nntc_kernels *kernels;
  const nntc_conv *conv;
  image read, tiled; /* The one is read with a margin; the other is cut into tiles exactly. */
  float *scratch, *partial_filters;
  int64_t *bands_held; /* For each slot, one plus the first column of the transformed filter that it holds. */
} winograd_job;

/* One slot's scratch. */
typedef struct {
  float *a, *b, *sums;   /* Planes. */
  float *packed;         /* Part of the filter, before it is transformed. */
  float *zeros, *unused; /* The cell that is read, and the one that is written, off the image. */
} workspace;

static nntc_range block_at(int64_t begin, int64_t size, nntc_range whole) {
  return (nntc_range){begin, nntc_min(begin + size, whole.end)};
}

typedef enum { FORWARD, INVERSE } transform;

static void finish_cells(const winograd_job *job, float **cells, int64_t count, nntc_range columns,
                         const float *outside) {
  int64_t inside = 0;
  for (int64_t i = 0; i < count; i++) {
    cells[inside] = cells[i];
    inside += cells[i] != outside;
  }
  job->kernels->finish(job->conv->epilogue, &(nntc_result_block){cells, inside, columns.begin, nntc_length(columns)});
}

/* Transforms the tiles' squares, each to or from one row of the planes. Cells off the image are `outside`. */
static void transform_tiles(const winograd_job *job, const image *im, nntc_range tiles, int64_t channel,
                            nntc_winograd_square square, int64_t row_step, transform way, float *outside) {
  const nntc_winograd_plan *plan = &job->plan;
  const int64_t side = nntc_winograd_side(square.part, plan->tile), first_row = tiles.begin / plan->tiles_across;
  int64_t across = tiles.begin % plan->tiles_across, down = first_row % plan->tiles_down;
  int64_t sample = first_row / plan->tiles_down;
  for (int64_t left = nntc_length(tiles); left--; square.planes += row_step) {
    const int64_t top = down * plan->tile - im->above, edge = across * plan->tile - im->left;
    float *cells[MAX_CELLS], **cell = cells;
    for (int64_t y = top; y < top + side; y++) {
      const uint64_t width = y >= 0 && y < im->height ? (uint64_t)im->width : 0;
      int64_t at = ((sample * im->height + y) * im->width + edge) * im->channels + channel;
      for (int64_t x = edge; x < edge + side; x++, at += im->channels) {
        *cell++ = (uint64_t)x < width ? im->data + at : outside;
      }
    }
    if (way == INVERSE) {
      job->kernels->winograd_inverse_transform(&square, cells);
      if (job->conv->epilogue)
        finish_cells(job, cells, side * side, (nntc_range){channel, channel + square.count}, outside);
    } else {
      job->kernels->winograd_transform(&square, (const float *const *)cells);
    }
    if (++across < plan->tiles_across) continue;
    across = 0;
    if (++down == plan->tiles_down) {
      down = 0;
      sample++;
    }
  }
}

/* Converts the planes of the right operand, if they are multiplied in bf16. The panels are those of the first plane. */
static void convert_planes(const winograd_job *job, nntc_panels panels) {
  panels.columns = nntc_round_up(panels.columns, job->kernels->lanes);
  for (int plane = 0; job->plan.bf16 && plane < job->plan.planes; plane++, panels.data += job->plan.b_plane) {
    nntc_convert_panels(job->plan.bf16, &panels);
  }
}

static bool packs_planes(const nntc_conv *conv) {
  return conv->in_channels * conv->out_channels <= MAX_PAIRS_AS_PLANES;
}

/* A packed filter has panel after panel, and in each a piece for every few channels, with all its taps or planes. */
static int64_t packed_offset(const winograd_job *job, int64_t column, int64_t channel) {
  const nntc_winograd_plan *plan = &job->plan;
  return (packs_planes(job->conv) ? plan->planes : TAPS) * (column * plan->depth + channel * plan->panel_width);
}

/* Packs the taps of one panel's few channels. The workspace has the scratch for that behind its own room for them. */
static void pack_taps(const winograd_job *job, const workspace *w, float *taps, int64_t column, nntc_range channels) {
  const int64_t width = job->plan.panel_width, rows = nntc_length(channels);
  const nntc_filter_block block = {.panels = {taps, TAPS * rows, nntc_min(width, job->plan.columns - column), width},
                                   .column = column,
                                   .channel = channels.begin,
                                   .depth = rows};
  if (block.panels.columns <= width - job->kernels->lanes)
    memset(taps, 0, (size_t)(TAPS * rows * width) * sizeof *taps);
  nntc_pack_filter_block(job->kernels, job->conv, &block, w->packed + width * TAPS * DEPTH_AT_ONCE);
}

/* Panel after panel, each `depth` rows deep. The input gradient meets the taps in reverse. */
static void transform_filter(const winograd_job *job, const workspace *w, nntc_range depth, nntc_range columns,
                             float *planes, int64_t plane_step) {
  const bool reversed = job->conv->direction == NNTC_CONV_INPUT_GRADIENT;
  const int64_t width = job->plan.panel_width;
  const float *packed = job->conv->packed_filter;
  nntc_winograd_square square = {NNTC_WINOGRAD_FILTER, job->plan.tile, planes, plane_step};
  for (int64_t column = columns.begin; column < columns.end; column += width) {
    for (int64_t channel = depth.begin; channel < depth.end; channel += DEPTH_AT_ONCE) {
      const nntc_range channels = block_at(channel, DEPTH_AT_ONCE, depth);
      if (!packed) pack_taps(job, w, w->packed, column, channels);
      const float *taps = packed ? packed + packed_offset(job, column, channel) : w->packed, *cells[TAPS];
      square.count = nntc_length(channels) * width;
      for (int tap = 0; tap < TAPS; tap++) cells[reversed ? TAPS - 1 - tap : tap] = taps + tap * square.count;
      job->kernels->winograd_transform(&square, cells);
      square.planes += square.count;
    }
  }
  convert_planes(job, (nntc_panels){planes, nntc_length(depth), nntc_length(columns), width});
}

/* Each plane's product prefetches a share of the two things that come next. */
static void multiply_planes(const winograd_job *job, nntc_product product, int64_t b_plane, nntc_prefetch_range first,
                            nntc_prefetch_range second) {
  const nntc_winograd_plan *plan = &job->plan;
  product.columns = nntc_round_up(product.columns, job->kernels->lanes);
  for (int plane = 0; plane < plan->planes; plane++) {
    product.ahead[0] = nntc_split_prefetch_range(first, plane, plan->planes);
    product.ahead[1] = nntc_split_prefetch_range(second, plane, plan->planes);
    nntc_run_product(job->kernels, plan->bf16, &product);
    product.a.data += plan->a_plane;
    product.b += b_plane;
    product.c += plan->sums_plane;
  }
}

/* As many pixels as those tiles cover, in the order of memory. They lie a row of tiles further on, since tiles reach
 * down. */
static nntc_prefetch_range pixels_ahead(const winograd_job *job, const image *im, nntc_range tiles,
                                        nntc_range channels) {
  const nntc_winograd_plan *plan = &job->plan;
  const int64_t pixels = im->height * im->width, lead = plan->tiles_down > 1 ? plan->tiles_across : 0;
  const double per_tile = (double)pixels / (double)(plan->tiles_down * plan->tiles_across);
  const int64_t begin = (int64_t)((double)(tiles.begin + lead) * per_tile);
  const int64_t end = nntc_min((int64_t)((double)(tiles.end + lead) * per_tile), job->conv->batch * pixels);
  if (begin >= end) return NO_PREFETCH;
  return (nntc_prefetch_range){im->data + begin * im->channels + channels.begin, end - begin, nntc_length(channels),
                               im->channels};
}

static nntc_range following(nntc_range tiles) { return (nntc_range){tiles.end, tiles.end + nntc_length(tiles)}; }

static nntc_prefetch_range part_of_filter(const nntc_conv *conv, const float *filter, nntc_range outs, nntc_range ins) {
  if (!filter || nntc_length(outs) <= 0 || nntc_length(ins) <= 0) return NO_PREFETCH;
  return (nntc_prefetch_range){filter + outs.begin * TAPS * conv->in_channels + ins.begin, nntc_length(outs) * TAPS,
                               nntc_length(ins), conv->in_channels};
}

static nntc_prefetch_range next_filter_block(const winograd_job *job, const nntc_winograd_task *task, nntc_range depth,
                                             nntc_range columns) {
  const nntc_conv *conv = job->conv;
  const bool band_ends = columns.end == task->columns.end;
  if (band_ends) depth = block_at(depth.end, job->plan.block_depth, task->depth);
  columns = block_at(band_ends ? task->columns.begin : columns.end, job->plan.block_columns, task->columns);
  if (conv->packed_filter) {
    if (nntc_length(depth) <= 0) return NO_PREFETCH;
    return (nntc_prefetch_range){conv->packed_filter + packed_offset(job, columns.begin, depth.begin),
                                 nntc_ceil_div(nntc_length(columns), job->plan.panel_width),
                                 packed_offset(job, 0, nntc_length(depth)),
                                 packed_offset(job, job->plan.panel_width, 0)};
  }
  const float *filter = conv->encoded_filter ? NULL : conv->filter;
  return conv->direction == NNTC_CONV_FORWARD ? part_of_filter(conv, filter, columns, depth)
                                              : part_of_filter(conv, filter, depth, columns);
}

static workspace workspace_at(const winograd_job *job, int slot) {
  const nntc_winograd_plan *plan = &job->plan;
  workspace w = {.zeros = job->scratch + slot * plan->slot_floats};
  w.unused = w.zeros + plan->cell_floats;
  w.packed = w.unused + plan->cell_floats;
  w.a = w.packed + plan->packed_floats;
  w.b = w.a + plan->planes * plan->a_plane;
  w.sums = w.b + plan->planes * plan->b_plane;
  memset(w.zeros, 0, (size_t)plan->cell_floats * sizeof(float));
  return w;
}

/* With one block of depth, sums are transformed back at once, and so take turns in one place. */
static float *sums_of_block(const nntc_winograd_plan *plan, const workspace *w, int64_t block) {
  return plan->depth > plan->block_depth ? w->sums + block * plan->planes * plan->sums_plane : w->sums;
}

static void inverse_transform_output(const winograd_job *job, const workspace *w, nntc_range tiles, float *sums,
                                     nntc_range columns) {
  const nntc_winograd_plan *plan = &job->plan;
  nntc_winograd_square square = {NNTC_WINOGRAD_OUTPUT, plan->tile, sums, plan->sums_plane, nntc_length(columns)};
  square.bias = job->conv->bias ? job->conv->bias + columns.begin : NULL;
  square.relu = job->conv->relu;
  transform_tiles(job, &job->tiled, tiles, columns.begin, square, plan->block_columns, INVERSE, w->unused);
}

/* Rows are tiles, and the depth is the channels that are read. */
static void image_task(const void *context, int64_t index, int slot) {
  const winograd_job *job = context;
  const nntc_winograd_plan *plan = &job->plan;
  const nntc_winograd_task task = nntc_winograd_task_at(plan, index);
  const workspace w = workspace_at(job, slot);
  const bool filter_is_held = plan->depth == plan->block_depth && job->bands_held[slot] == task.columns.begin + 1;
  job->bands_held[slot] = task.columns.begin + 1;

  for (int64_t k = 0; k < plan->depth; k += plan->block_depth) {
    const nntc_range depth = block_at(k, plan->block_depth, task.depth);
    const nntc_winograd_square input = {NNTC_WINOGRAD_INPUT, plan->tile, w.a, plan->a_plane, nntc_length(depth)};
    transform_tiles(job, &job->read, task.rows, k, input, plan->a_step, FORWARD, w.zeros);
    for (int64_t column = task.columns.begin, block = 0; column < task.columns.end; column += plan->block_columns) {
      const nntc_range columns = block_at(column, plan->block_columns, task.columns);
      float *sums = sums_of_block(plan, &w, block++);
      nntc_product product = {.rows = nntc_length(task.rows),
                              .columns = nntc_length(columns),
                              .depth = nntc_length(depth),
                              .a = {w.a, plan->a_step, 1},
                              .b = w.b,
                              .b_step = plan->panel_width,
                              .panel_step = plan->panel_width * nntc_length(depth),
                              .c = sums,
                              .c_step = plan->block_columns,
                              .accumulate = k > 0};
      int64_t b_plane = plan->b_plane;
      if (job->conv->packed_filter && packs_planes(job->conv)) {
        product.b = job->conv->packed_filter + packed_offset(job, column, k);
        b_plane = product.panel_step;
        product.panel_step = packed_offset(job, plan->panel_width, 0);
      } else if (!filter_is_held) {
        transform_filter(job, &w, depth, columns, w.b, b_plane);
      }
      if (plan->depth > plan->block_depth) {
        multiply_planes(job, product, b_plane, next_filter_block(job, &task, depth, columns), NO_PREFETCH);
      } else {
        multiply_planes(job, product, b_plane, pixels_ahead(job, &job->tiled, task.rows, columns),
                        pixels_ahead(job, &job->read, following(task.rows), depth));
      }
      if (depth.end == plan->depth) inverse_transform_output(job, &w, task.rows, sums, columns);
    }
  }
}

static int64_t filter_floats(const nntc_conv *conv) { return conv->out_channels * TAPS * conv->in_channels; }

static float *filter_of_part(const winograd_job *job, int64_t part) {
  return part ? job->partial_filters + (part - 1) * filter_floats(job->conv) : job->conv->result;
}

static void inverse_transform_filter(const winograd_job *job, const nntc_winograd_task *task, float *sums,
                                     nntc_range columns) {
  const nntc_winograd_plan *plan = &job->plan;
  nntc_winograd_square square = {NNTC_WINOGRAD_FILTER, plan->tile, sums, plan->sums_plane, nntc_length(columns)};
  float *filter = filter_of_part(job, task->depth_part) + columns.begin, *cells[TAPS];
  for (int64_t out = task->rows.begin; out < task->rows.end; out++, square.planes += plan->block_columns) {
    for (int tap = 0; tap < TAPS; tap++) cells[tap] = filter + (out * TAPS + tap) * plan->columns;
    job->kernels->winograd_inverse_transform(&square, cells);
  }
}

/* Rows are output channels, columns are input channels, and the depth is tiles. */
static void filter_task(const void *context, int64_t index, int slot) {
  const winograd_job *job = context;
  const nntc_winograd_plan *plan = &job->plan;
  const nntc_winograd_task task = nntc_winograd_task_at(plan, index);
  const workspace w = workspace_at(job, slot);
  const int64_t block_depth = nntc_even_block(nntc_length(task.depth), plan->block_depth, 1);

  for (int64_t k = task.depth.begin; k < task.depth.end; k += block_depth) {
    const nntc_range tiles = block_at(k, block_depth, task.depth);
    const bool is_last = tiles.end == task.depth.end;
    const nntc_winograd_square output = {NNTC_WINOGRAD_OUTPUT, plan->tile, w.a, plan->a_plane, nntc_length(task.rows)};
    transform_tiles(job, &job->tiled, tiles, task.rows.begin, output, plan->a_step, FORWARD, w.zeros);
    for (int64_t column = task.columns.begin, block = 0; column < task.columns.end; column += plan->block_columns) {
      const nntc_range columns = block_at(column, plan->block_columns, task.columns);
      const nntc_winograd_square input = {NNTC_WINOGRAD_INPUT, plan->tile, w.b, plan->b_plane, nntc_length(columns)};
      float *sums = sums_of_block(plan, &w, block++);
      transform_tiles(job, &job->read, tiles, column, input, plan->block_columns, FORWARD, w.zeros);
      convert_planes(job, (nntc_panels){w.b, nntc_length(tiles), nntc_length(columns), plan->block_columns});
      const nntc_product product = {.rows = nntc_length(task.rows),
                                    .columns = nntc_length(columns),
                                    .depth = nntc_length(tiles),
                                    .a = {w.a, 1, plan->a_step},
                                    .b = w.b,
                                    .b_step = plan->block_columns,
                                    .panel_step = job->kernels->panel_width,
                                    .c = sums,
                                    .c_step = plan->block_columns,
                                    .accumulate = k > task.depth.begin};
      if (is_last) {
        const float *result = filter_of_part(job, task.depth_part);
        multiply_planes(job, product, plan->b_plane, part_of_filter(job->conv, result, task.rows, columns),
                        NO_PREFETCH);
        inverse_transform_filter(job, &task, sums, columns);
      } else {
        const bool band_ends = columns.end == task.columns.end;
        multiply_planes(job, product, plan->b_plane, pixels_ahead(job, &job->read, following(tiles), columns),
                        band_ends ? pixels_ahead(job, &job->tiled, following(tiles), task.rows) : NO_PREFETCH);
      }
    }
  }
}

static void add_partial_filters(const void *context, int64_t begin, int64_t end) {
  const winograd_job *job = context;
  float *result = job->conv->result + begin;
  for (int64_t part = 1; part < job->plan.depth_parts; part++) {
    job->kernels->add(result, result, filter_of_part(job, part) + begin, end - begin, false);
  }
}

static bool suits(const nntc_device *device, const nntc_conv *conv) {
  return device->winograd && nntc_winograd_tile_for(device, conv);
}

static size_t scratch_bytes(const nntc_device *device, const nntc_conv *conv) {
  const nntc_winograd_plan plan = nntc_plan_winograd(device, conv);
  return (size_t)(plan.slots * plan.slot_floats + plan.partial_filters * filter_floats(conv)) * sizeof(float);
}

static void run(const nntc_device *device, const nntc_conv *conv, void *scratch) {
  const nntc_window_axis *y = &conv->window.y, *x = &conv->window.x;
  int64_t bands_held[NNTC_MAX_THREADS] = {0};
  winograd_job job = {.plan = nntc_plan_winograd(device, conv),
                      .kernels = device->kernels,
                      .conv = conv,
                      .read = {(float *)conv->x, y->in, x->in, conv->in_channels, y->before, x->before},
                      .tiled = {conv->result, y->out, x->out, conv->out_channels},
                      .scratch = scratch,
                      .bands_held = bands_held};
  nntc_threads *threads = job.plan.slots > 1 ? device->threads : NULL;
  job.partial_filters = job.scratch + job.plan.slots * job.plan.slot_floats;
  if (conv->direction == NNTC_CONV_INPUT_GRADIENT) {
    job.read = (image){(float *)conv->dy, y->out, x->out, conv->out_channels, 2 - y->before, 2 - x->before};
    job.tiled = (image){conv->result, y->in, x->in, conv->in_channels};
  }
  if (conv->direction != NNTC_CONV_FILTER_GRADIENT) {
    nntc_threads_run(threads, job.plan.tasks, image_task, &job);
    return;
  }
  job.tiled.data = (float *)conv->dy;
  nntc_threads_run(threads, job.plan.tasks, filter_task, &job);
  if (job.plan.depth_parts > 1) {
    nntc_threads_split(device->threads, filter_floats(conv), job.plan.depth_parts, add_partial_filters, &job);
  }
}

static int64_t packed_floats(const nntc_device *device, const nntc_conv *conv) {
  const winograd_job job = {nntc_plan_winograd(device, conv), .conv = conv};
  return packed_offset(&job, nntc_round_up(job.plan.columns, job.plan.panel_width), 0);
}

static void pack(const nntc_device *device, const nntc_conv *conv, float *packed, void *scratch) {
  const winograd_job job = {nntc_plan_winograd(device, conv), device->kernels, conv, .scratch = scratch};
  const workspace w = workspace_at(&job, 0);
  const int64_t width = job.plan.panel_width, step = packs_planes(conv) ? job.plan.block_depth : DEPTH_AT_ONCE;
  for (int64_t column = 0; column < job.plan.columns; column += width) {
    for (int64_t channel = 0; channel < job.plan.depth; channel += step) {
      const nntc_range depth = block_at(channel, step, (nntc_range){0, job.plan.depth});
      float *piece = packed + packed_offset(&job, column, channel);
      if (packs_planes(conv)) {
        transform_filter(&job, &w, depth, (nntc_range){column, column + 1}, piece, nntc_length(depth) * width);
      } else {
        pack_taps(&job, &w, piece, column, depth);
      }
    }
  }
}

const nntc_conv_method nntc_conv_winograd = {"winograd",    suits, scratch_bytes,           run,
                                             packed_floats, pack,  .applies_epilogue = true};
