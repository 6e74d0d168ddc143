#include "tensor/kernels/gemm.h"

#include <limits.h>
#include <string.h>

enum {
  BLOCK_DEPTH = 256,    /* A tile of a, at this depth, stays in the first-level cache... */
  BLOCK_FLOATS = 32768, /* ...while a packed block of b streams from the second. */
  MAX_BLOCK_COLUMNS = 512,
};

/* Split-K needs a copy of c for each further thread. The second limit is for all copies of a weight gradient. It is
 * below the size from which updates compute a gradient in tiles, which must round alike. */
enum { MAX_PARTIAL_FLOATS = 65536, MAX_GRADIENT_PARTIAL_FLOATS = 196608 };

/* With few rows, waiting for b is the cost. Small blocks with long runs overlap that best. */
enum { FEW_ROWS = 96, FEW_ROWS_BLOCK_FLOATS = 8192, FEW_ROWS_DEPTH = 64 };

/* One or two rows only wait for a large b. The hardware prefetcher fetches that fastest in a few long streams, so
 * blocks are narrow for a transposed b, and else are shallow and not packed. */
enum { STREAMING_ROWS = 2, MIN_STREAMED_FLOATS = 65536, STREAMED_COLUMNS = 16, STREAMED_DEPTH = 8 };

/* A transposed a is read in place up to this step, and beyond it is copied in strips. */
enum { LONGEST_STEP = 256, STRIP_ROWS = 4 * NNTC_TILE_ROWS };

/* Each block across copies the strips again, so these blocks are shallow and wide. */
enum { STRIP_DEPTH = 96, STRIP_BLOCK_FLOATS = 384 * STRIP_DEPTH };

/* The copy pays for a medium step too, if many columns use it. Blocks shrink by a quarter, to make room for it. */
enum { MEDIUM_STEP = 64, MANY_COLUMNS = 4 * STRIP_ROWS, MEDIUM_STEP_BLOCK_FLOATS = BLOCK_FLOATS * 3 / 4 };

/* An a or c that the caches cannot hold is prefetched this far ahead, and a transposed a by blocks up to this size. */
enum { CACHED_FLOATS = 1 << 20, ROWS_AHEAD = 2 * NNTC_TILE_ROWS, MAX_PREFETCHED_FLOATS = 65536 };

/* A block this wide uses a so often, and one this deep reaches c so seldom, that prefetching them does not pay. */
enum { LONG_SIDE = 128 };

/* bf16 multiplies twice as fast, so its blocks are larger: a and c then pass through the caches less often. They are
 * packed by way of a stage of floats, which is cut along the order of b's memory. */
enum { BF16_DEPTH = 640, BF16_TRANSPOSED_DEPTH = 384, BF16_BLOCK_FLOATS = 98304, BF16_DEPTH_UNIT = 32 };
enum { STAGE_DEPTH = 32, TRANSPOSED_STAGE_DEPTH = 256 };

/* These are costs per float, in vector multiply-adds. */
enum { PACKING_COST = 1, MOVING_COST = 4 };
static const double READING_COST = 0.25;

/* How the product is cut into tasks, and each task into blocks. */
typedef struct {
  const nntc_device *device;
  const nntc_gemm *gemm;
  int64_t slots, row_parts, column_parts, depth_parts;
  int64_t block_depth, block_columns;
  int64_t panel_floats, a_floats, slot_floats, partial_floats;
  bool reads_b_in_place;
  float *scratch;
} gemm_plan;

static int64_t task_count(const gemm_plan *plan) { return plan->row_parts * plan->column_parts * plan->depth_parts; }

/* Ops share out a tensor in the order of its memory, so a core already has its part of an operand that is cut the same
 * way. The rest moves between caches, which costs more than packing it. */
static double floats_moved(double floats, int64_t parts_in_order, int64_t parts_across, int64_t tasks) {
  return floats / (double)(parts_in_order * parts_across) * (1 - (double)parts_in_order / (double)tasks);
}

static double cost_of_slowest_task(const gemm_plan *plan) {
  const nntc_gemm *gemm = plan->gemm;
  const nntc_kernels *kernels = plan->device->kernels;
  const int64_t down = plan->row_parts, across = plan->column_parts, deep = plan->depth_parts, tasks = task_count(plan);
  const double rows = (double)gemm->rows, columns = (double)gemm->columns, depth = (double)gemm->depth;
  const int64_t own_columns =
      nntc_min(nntc_ceil_div(nntc_ceil_div(gemm->columns, kernels->panel_width), across) * kernels->panel_width,
               nntc_round_up(gemm->columns, kernels->lanes));
  const double own_b = (double)own_columns * depth / (double)deep;
  double moved = gemm->a.column_step == 1 ? floats_moved(rows * depth, down, deep, tasks)
                                          : floats_moved(rows * depth, deep, down, tasks);
  if (!gemm->packed_b) {
    moved += gemm->b.row_step == 1 ? floats_moved(depth * columns, across, deep, tasks)
                                   : floats_moved(depth * columns, deep, across, tasks);
  }
  moved += floats_moved(rows * columns, down, across, tasks) * (deep > 1 ? 3 : 1);
  return own_b * ((double)nntc_ceil_div(gemm->rows, down) / (double)kernels->lanes +
                  (gemm->packed_b ? READING_COST : PACKING_COST)) +
         moved * MOVING_COST;
}

/* Split-K changes how sums round. Forward products, whose b is transposed, never use it, so that a sample gives the
 * same bits in any batch. Returns the largest number of rows for which it is allowed. */
static int64_t max_rows_for_split_k(const gemm_plan *plan) {
  const nntc_gemm *gemm = plan->gemm;
  if (gemm->relu || gemm->epilogue || gemm->b.row_step == 1) return 0;
  const int64_t most = MAX_PARTIAL_FLOATS / gemm->columns;
  if (!gemm->is_weight_gradient) return most;
  const bool is_deep = gemm->depth >= gemm->rows + gemm->columns;
  const bool has_room = (plan->device->thread_count - 1) * gemm->rows * gemm->columns <= MAX_GRADIENT_PARTIAL_FLOATS;
  return gemm->rows <= most || (is_deep && has_room) ? gemm->rows : 0;
}

static void choose_grid(gemm_plan *plan) {
  const nntc_gemm *gemm = plan->gemm;
  const int64_t tasks = plan->slots, tiles = nntc_ceil_div(gemm->rows, NNTC_TILE_ROWS);
  const int64_t panels = nntc_ceil_div(gemm->columns, plan->device->kernels->panel_width);
  const bool may_split_k = gemm->rows <= max_rows_for_split_k(plan) && gemm->depth >= tasks;
  double least = cost_of_slowest_task(plan);
  /* With 0 parts across, it is the depth that is cut. */
  for (int64_t across = may_split_k ? 0 : 1; across <= nntc_min(tasks, panels); across++) {
    gemm_plan other = *plan;
    other.row_parts = across ? nntc_min(tasks / across, tiles) : 1;
    other.column_parts = across ? across : 1;
    other.depth_parts = across ? 1 : tasks;
    const double cost = cost_of_slowest_task(&other);
    if (cost < least) {
      least = cost;
      *plan = other;
    }
  }
}

static bool has_few_rows(const nntc_gemm *gemm) { return gemm->rows <= FEW_ROWS && gemm->a.column_step == 1; }

/* Each row of a tile of a transposed a takes a cache line. */
static int64_t most_depth(const nntc_gemm *gemm) { return gemm->a.column_step == 1 ? BLOCK_DEPTH : BLOCK_DEPTH / 2; }

static bool has_medium_step(const nntc_gemm *gemm) {
  return gemm->a.column_step >= MEDIUM_STEP && gemm->a.column_step <= LONGEST_STEP && gemm->depth >= most_depth(gemm);
}

static bool has_long_step(const nntc_gemm *gemm) { return gemm->a.column_step > LONGEST_STEP; }

static bool streams_b(const nntc_gemm *gemm) {
  return gemm->rows <= STREAMING_ROWS && gemm->a.column_step == 1 && !gemm->packed_b && !gemm->b_packer.pack &&
         gemm->depth * gemm->columns > MIN_STREAMED_FLOATS;
}

static int64_t depth_limit(const nntc_gemm *gemm) {
  if (has_medium_step(gemm) || (has_long_step(gemm) && gemm->depth > most_depth(gemm))) return STRIP_DEPTH;
  return has_few_rows(gemm) && gemm->b.row_step != 1 ? FEW_ROWS_DEPTH : most_depth(gemm);
}

static int64_t block_floats_limit(const nntc_gemm *gemm) {
  if (has_medium_step(gemm)) return MEDIUM_STEP_BLOCK_FLOATS;
  if (has_long_step(gemm)) return STRIP_BLOCK_FLOATS;
  return has_few_rows(gemm) && !gemm->packed_b ? FEW_ROWS_BLOCK_FLOATS : BLOCK_FLOATS;
}

/* Scratch has room for the largest blocks of any smaller product too, so that a smaller batch fits the same plan. */
static void size_scratch(gemm_plan *plan) {
  const nntc_gemm *gemm = plan->gemm;
  const nntc_kernels *kernels = plan->device->kernels;
  const int64_t depth = nntc_min(nntc_round_up(gemm->depth, 8), most_depth(gemm));
  const int64_t columns = nntc_min(gemm->columns, MAX_BLOCK_COLUMNS);
  int64_t block_floats = has_long_step(gemm) ? STRIP_BLOCK_FLOATS : BLOCK_FLOATS;
  if (has_few_rows(gemm)) block_floats = nntc_max(FEW_ROWS_BLOCK_FLOATS, BLOCK_DEPTH * kernels->panel_width);
  plan->panel_floats = nntc_min(nntc_panels_floats(kernels, depth, columns), block_floats);
  plan->a_floats = has_long_step(gemm) ? nntc_scratch_floats(depth * STRIP_ROWS + kernels->lanes) : 0;
  if (has_medium_step(gemm) && columns >= MANY_COLUMNS) {
    plan->a_floats = plan->panel_floats / 4;
    plan->panel_floats -= plan->a_floats;
  }
  plan->slot_floats =
      plan->panel_floats + plan->a_floats +
      nntc_scratch_floats(gemm->b_packer.scratch_rows * (columns + kernels->lanes) + gemm->b_packer.scratch_floats);
  plan->partial_floats = nntc_scratch_floats(nntc_min(gemm->rows, max_rows_for_split_k(plan)) * gemm->columns);
}

static int64_t most_bf16_depth(const nntc_gemm *gemm) {
  return gemm->a.column_step == 1 ? BF16_DEPTH : BF16_TRANSPOSED_DEPTH;
}

/* The stage takes the place of the strips of a. */
static void choose_bf16_blocks(gemm_plan *plan, int64_t task_columns) {
  const nntc_gemm *gemm = plan->gemm;
  const nntc_kernels *kernels = plan->device->kernels;
  const int64_t per_float = plan->device->bf16->values_per_float, width = kernels->panel_width;
  const int64_t task_depth = nntc_ceil_div(gemm->depth, plan->depth_parts);
  plan->block_depth = nntc_even_block(task_depth, most_bf16_depth(gemm), BF16_DEPTH_UNIT);
  const int64_t column_limit = nntc_min(BF16_BLOCK_FLOATS * per_float / plan->block_depth, MAX_BLOCK_COLUMNS);
  plan->block_columns = nntc_min(nntc_even_block(task_columns, column_limit, width), gemm->columns);

  const int64_t depth = nntc_min(gemm->depth, most_bf16_depth(gemm)),
                columns = nntc_min(gemm->columns, MAX_BLOCK_COLUMNS);
  plan->slot_floats -= plan->panel_floats + plan->a_floats;
  plan->panel_floats =
      nntc_min(nntc_panels_floats(kernels, nntc_ceil_div(depth, per_float), columns), BF16_BLOCK_FLOATS);
  plan->a_floats =
      nntc_max(nntc_panels_floats(kernels, nntc_min(depth, STAGE_DEPTH), columns),
               nntc_panels_floats(kernels, nntc_min(depth, TRANSPOSED_STAGE_DEPTH), nntc_min(columns, width)));
  plan->slot_floats += plan->panel_floats + plan->a_floats;
}

static gemm_plan plan_gemm(const nntc_device *device, const nntc_gemm *gemm) {
  gemm_plan plan = {.device = device, .gemm = gemm, .row_parts = 1, .column_parts = 1, .depth_parts = 1};
  const int64_t work = nntc_product_work(gemm->rows + NNTC_TILE_ROWS, gemm->columns, gemm->depth);
  plan.slots = nntc_threads_for(device->thread_count, gemm->packed_b ? NNTC_PACKED_WORK_FACTOR * work : work);
  if (plan.slots > 1) choose_grid(&plan);

  const int64_t width = device->kernels->panel_width;
  const int64_t columns = nntc_ceil_div(nntc_ceil_div(gemm->columns, width), plan.column_parts) * width;
  plan.block_depth = nntc_even_block(nntc_ceil_div(gemm->depth, plan.depth_parts), depth_limit(gemm), 8);
  const int64_t column_limit = nntc_min(block_floats_limit(gemm) / plan.block_depth, MAX_BLOCK_COLUMNS);
  plan.block_columns = nntc_min(nntc_even_block(columns, column_limit, width), gemm->columns);
  if (streams_b(gemm) && gemm->b.row_step == 1) {
    plan.block_columns = nntc_min(STREAMED_COLUMNS, gemm->columns);
  } else if (streams_b(gemm) && gemm->columns % device->kernels->lanes == 0 && !device->bf16) {
    plan.reads_b_in_place = true;
    plan.block_depth = STREAMED_DEPTH;
    plan.block_columns = columns;
  }
  if (!gemm->packed_b) size_scratch(&plan);
  if (device->bf16) choose_bf16_blocks(&plan, columns);
  return plan;
}

size_t nntc_gemm_scratch_bytes(const nntc_device *device, const nntc_gemm *gemm) {
  const gemm_plan plan = plan_gemm(device, gemm);
  return (size_t)(plan.slots * plan.slot_floats + (plan.slots - 1) * plan.partial_floats) * sizeof(float);
}

int64_t nntc_gemm_packed_floats(const nntc_device *device, const nntc_gemm *gemm) {
  if (device->bf16 || device->blas_choice != NNTC_BLAS_NEVER || gemm->b_packer.pack || gemm->b.row_step != 1) return 0;
  return nntc_panels_floats(device->kernels, gemm->depth, gemm->columns);
}

void nntc_gemm_pack(const nntc_device *device, const nntc_gemm *gemm, float *packed) {
  const nntc_panels panels = nntc_panels_for(device->kernels, packed, gemm->depth, gemm->columns);
  device->kernels->pack(&panels, 0, gemm->depth, gemm->b);
}

void nntc_finish_block(const nntc_kernels *kernels, const nntc_epilogue *epilogue, int64_t step, nntc_range rows,
                       nntc_range columns) {
  enum { FINISHED_ROWS = 16 };
  float *starts[FINISHED_ROWS];
  for (int64_t row = rows.begin; row < rows.end; row += FINISHED_ROWS) {
    const int64_t count = nntc_min(rows.end - row, FINISHED_ROWS);
    for (int64_t i = 0; i < count; i++) starts[i] = (float *)epilogue->result + (row + i) * step + columns.begin;
    kernels->finish(epilogue, &(nntc_result_block){starts, count, columns.begin, nntc_length(columns)});
  }
}

/* The first part of the depth is summed in c itself. */
static float *partial_result(const gemm_plan *plan, int64_t part) {
  if (part == 0) return plan->gemm->c;
  return plan->scratch + plan->slots * plan->slot_floats + (part - 1) * plan->partial_floats;
}

/* A strip's short runs are too far apart for the hardware prefetcher. They are taken up to their last floats, as the
 * strip before has fetched any line that it shares with this one. */
static nntc_prefetch_range strip_from(const nntc_product *whole, int64_t row) {
  const int64_t end = nntc_min(row + STRIP_ROWS, whole->rows), first = nntc_max(row, end - 1 - NNTC_FLOATS_PER_LINE);
  if (first == end) return (nntc_prefetch_range){0};
  return (nntc_prefetch_range){whole->a.data + first, whole->depth, end - first, whole->a.column_step};
}

/* Copies a in strips, since a long stride causes cache conflict misses. */
static void multiply_by_strips(const nntc_kernels *kernels, const nntc_product *whole, float *strip) {
  const int64_t strips = nntc_ceil_div(whole->rows, STRIP_ROWS);
  for (int64_t i = 0; i < strips; i++) {
    const nntc_range rows = nntc_share(whole->rows, NNTC_TILE_ROWS, i, strips);
    nntc_product part = *whole;
    part.rows = nntc_length(rows);
    part.a = (nntc_matrix){strip, 1, STRIP_ROWS};
    part.c += rows.begin * whole->c_step;
    for (int j = 0; j < 2; j++) part.ahead[j] = nntc_split_prefetch_range(whole->ahead[j], i, strips);
    if (whole->a.column_step > LONGEST_STEP && !part.ahead[1].count) part.ahead[1] = strip_from(whole, rows.end);
    kernels->copy_rows(strip, STRIP_ROWS, whole->a.data + rows.begin, whole->a.column_step, whole->depth, part.rows);
    kernels->product(&part);
  }
}

typedef struct {
  nntc_range rows, columns, depth;
  float *c;
  const float *bias;
} gemm_task;

static gemm_task task_at(const gemm_plan *plan, int64_t task) {
  const nntc_gemm *gemm = plan->gemm;
  const int64_t width = plan->device->kernels->panel_width, grid = plan->row_parts * plan->column_parts;
  return (gemm_task){.rows = nntc_share(gemm->rows, NNTC_TILE_ROWS, task % grid / plan->column_parts, plan->row_parts),
                     .columns = nntc_share(gemm->columns, width, task % plan->column_parts, plan->column_parts),
                     .depth = nntc_share(gemm->depth, 1, task / grid, plan->depth_parts),
                     .c = partial_result(plan, task / grid),
                     .bias = task < grid ? gemm->bias : NULL};
}

static nntc_prefetch_range runs_of(nntc_matrix matrix, int64_t row, int64_t rows, int64_t column, int64_t columns) {
  if (rows <= 0 || columns <= 0) return (nntc_prefetch_range){0};
  const float *data = nntc_matrix_at(matrix, row, column).data;
  return matrix.column_step == 1 ? (nntc_prefetch_range){data, rows, columns, matrix.row_step}
                                 : (nntc_prefetch_range){data, columns, rows, matrix.column_step};
}

/* A block of b. It is empty once it is past the task's last block. */
typedef struct {
  int64_t row, column, rows, columns;
} block;

static block block_at(const gemm_plan *plan, const gemm_task *task, int64_t row, int64_t column) {
  return (block){row, column, nntc_min(plan->block_depth, task->depth.end - row),
                 nntc_min(plan->block_columns, task->columns.end - column)};
}

/* Where a is small, b is read in the order of its memory. */
static block block_after(const gemm_plan *plan, const gemm_task *task, block at) {
  const bool goes_down = has_few_rows(plan->gemm) && plan->gemm->b.row_step == 1;
  const block below = block_at(plan, task, at.row + at.rows, goes_down ? at.column : task->columns.begin);
  const block beside = block_at(plan, task, goes_down ? task->depth.begin : at.row, at.column + at.columns);
  return (goes_down ? below.rows > 0 : beside.columns <= 0) ? below : beside;
}

static nntc_prefetch_range later_rows_of_c(const nntc_product *product, int64_t first) {
  const nntc_matrix c = {product->c, product->c_step, 1};
  nntc_prefetch_range rows = runs_of(c, first, product->rows - first, 0, product->columns);
  rows.for_writing = true;
  return rows;
}

/* Prefetching has a price of its own, so it is kept for what the caches are unlikely to hold. */
static void choose_prefetch(const gemm_plan *plan, int64_t top, block at, block next, nntc_product *product) {
  const nntc_gemm *gemm = plan->gemm;
  const bool a_is_large = gemm->rows * gemm->depth > CACHED_FLOATS;
  const bool b_is_large = gemm->depth * gemm->columns > CACHED_FLOATS;
  if (gemm->a.column_step == 1 && product->rows > FEW_ROWS) {
    const nntc_matrix c = {product->c, product->c_step, 1};
    const int64_t later_rows = product->rows - ROWS_AHEAD;
    if (!gemm->b_packer.pack) product->ahead[0] = runs_of(gemm->b, next.row, next.rows, next.column, next.columns);
    if (a_is_large && at.columns < LONG_SIDE)
      product->ahead[0] = runs_of(product->a, ROWS_AHEAD, later_rows, 0, at.rows);
    if (gemm->rows * gemm->columns > CACHED_FLOATS && at.rows < LONG_SIDE) {
      product->ahead[1] = runs_of(c, ROWS_AHEAD, later_rows, 0, at.columns);
    }
    return;
  }
  if (!gemm->b_packer.pack && (b_is_large || product->rows <= FEW_ROWS)) {
    product->ahead[0] = runs_of(gemm->b, next.row, next.rows, next.column, next.columns);
  }
  if (a_is_large && next.row != at.row && product->rows * next.rows <= MAX_PREFETCHED_FLOATS) {
    product->ahead[1] = runs_of(gemm->a, top, product->rows, next.row, next.rows);
  } else if (plan->column_parts > 1 && gemm->a.column_step != 1) {
    /* Threads that share the rows of c lose lines to each other's hardware prefetchers. */
    product->ahead[1] = later_rows_of_c(product, NNTC_TILE_ROWS);
  }
}

/* One or two rows read b in long runs, which the CPU prefetches by itself. */
static void use_packed_b(const gemm_plan *plan, block at, block next, nntc_product *product) {
  const nntc_gemm *gemm = plan->gemm;
  const int64_t width = nntc_panels_for(plan->device->kernels, NULL, 0, gemm->columns).width;
  product->b = gemm->packed_b + at.column * gemm->depth + at.row * width;
  product->b_step = width;
  product->panel_step = width * gemm->depth;
  if (!product->accumulate) product->ahead[1] = later_rows_of_c(product, ROWS_AHEAD);
  if (product->rows <= 2 || next.rows <= 0 || next.columns <= 0) return;
  product->ahead[0] = (nntc_prefetch_range){gemm->packed_b + next.column * gemm->depth + next.row * width,
                                            nntc_ceil_div(next.columns, width), next.rows * width, product->panel_step};
}

/* Else an epilogue follows each task. */
static bool finishes_in_tiles(const gemm_plan *plan) {
  const nntc_gemm *gemm = plan->gemm;
  return gemm->epilogue && !plan->device->bf16 && !gemm->relu && gemm->columns % plan->device->kernels->lanes == 0;
}

static void pack_block(const gemm_plan *plan, const nntc_panels *panels, int64_t row, int64_t column, float *scratch) {
  const nntc_gemm *gemm = plan->gemm;
  if (gemm->b_packer.pack) {
    gemm->b_packer.pack(gemm->b_packer.source, plan->device->kernels, panels, row, column, scratch);
  } else {
    plan->device->kernels->pack(panels, 0, panels->depth, nntc_matrix_at(gemm->b, row, column));
  }
}

/* Returns the step from one converted panel to the next. */
static int64_t pack_bf16_block(const gemm_plan *plan, const nntc_panels *b, block at, float *stage) {
  const nntc_bf16_kernels *bf16 = plan->device->bf16;
  const bool is_transposed = plan->gemm->b.row_step == 1;
  const int64_t depth = is_transposed ? TRANSPOSED_STAGE_DEPTH : STAGE_DEPTH,
                columns = is_transposed ? b->width : at.columns;
  const int64_t panel_step = nntc_ceil_div(at.rows, bf16->values_per_float) * b->width;
  for (int64_t column = 0; column < at.columns; column += columns) {
    for (int64_t row = 0; row < at.rows; row += depth) {
      const nntc_panels part = {stage, nntc_min(depth, at.rows - row), nntc_min(columns, at.columns - column),
                                b->width};
      pack_block(plan, &part, at.row + row, at.column + column, stage + plan->a_floats);
      bf16->convert(&part, b->data + column / b->width * panel_step + row / bf16->values_per_float * b->width,
                    panel_step);
    }
  }
  return panel_step;
}

static void multiply_block(const gemm_plan *plan, const gemm_task *task, block at, block next, float *scratch) {
  const nntc_gemm *gemm = plan->gemm;
  const nntc_kernels *kernels = plan->device->kernels;
  const nntc_panels b = nntc_panels_for(kernels, scratch, at.rows, at.columns);
  const bool first = at.row == task->depth.begin;
  nntc_product product = {.rows = nntc_length(task->rows),
                          .columns = at.columns,
                          .depth = at.rows,
                          .a = nntc_matrix_at(gemm->a, task->rows.begin, at.row),
                          .b = b.data,
                          .b_step = b.width,
                          .panel_step = b.width * at.rows,
                          .c = task->c + task->rows.begin * gemm->columns + at.column,
                          .c_step = gemm->columns,
                          .bias = first && task->bias ? task->bias + at.column : NULL,
                          .accumulate = !first,
                          .relu = gemm->relu && at.row + at.rows == task->depth.end};
  float *strip = scratch + plan->panel_floats;
  if (plan->device->bf16) {
    product.panel_step = pack_bf16_block(plan, &b, at, strip);
    plan->device->bf16->product(kernels, &product);
    return;
  }
  if (gemm->packed_b) {
    use_packed_b(plan, at, next, &product);
  } else if (plan->reads_b_in_place) {
    product.b = nntc_matrix_at(gemm->b, at.row, at.column).data;
    product.b_step = gemm->b.row_step;
    product.panel_step = kernels->panel_width;
  } else {
    pack_block(plan, &b, at.row, at.column, strip + plan->a_floats);
    choose_prefetch(plan, task->rows.begin, at, next, &product);
  }
  if (finishes_in_tiles(plan) && at.row + at.rows == task->depth.end) {
    product.epilogue = gemm->epilogue;
    product.first_column = at.column;
  }
  if (plan->a_floats) {
    multiply_by_strips(kernels, &product, strip);
  } else {
    kernels->product(&product);
  }
}

static void finish_task(const gemm_plan *plan, const gemm_task *task) {
  const nntc_gemm *gemm = plan->gemm;
  if (gemm->epilogue)
    nntc_finish_block(plan->device->kernels, gemm->epilogue, gemm->columns, task->rows, task->columns);
}

static void run_builtin_task(const void *context, int64_t index, int slot) {
  const gemm_plan *plan = context;
  const gemm_task task = task_at(plan, index);
  for (block at = block_at(plan, &task, task.depth.begin, task.columns.begin), next; at.rows > 0 && at.columns > 0;
       at = next) {
    next = block_after(plan, &task, at);
    multiply_block(plan, &task, at, next, plan->scratch + slot * plan->slot_floats);
  }
  if (!finishes_in_tiles(plan)) finish_task(plan, &task);
}

static void run_openblas_task(const void *context, int64_t index, int slot) {
  const gemm_plan *plan = context;
  const nntc_gemm *gemm = plan->gemm;
  const gemm_task task = task_at(plan, index);
  const int64_t rows = nntc_length(task.rows), columns = nntc_length(task.columns);
  float *c = task.c + task.rows.begin * gemm->columns + task.columns.begin;

  for (int64_t row = 0; task.bias && row < rows; row++) {
    memcpy(c + row * gemm->columns, task.bias + task.columns.begin, (size_t)columns * sizeof *c);
  }
  nntc_openblas_multiply(plan->device->blas, rows, columns, nntc_length(task.depth),
                         nntc_matrix_at(gemm->a, task.rows.begin, task.depth.begin),
                         nntc_matrix_at(gemm->b, task.depth.begin, task.columns.begin), c, gemm->columns, task.bias);
  for (int64_t row = 0; gemm->relu && row < rows; row++, c += gemm->columns) {
    plan->device->kernels->activate(NNTC_RELU, c, c, columns);
  }
  finish_task(plan, &task);
}

static void add_partial_results(const void *context, int64_t begin, int64_t end) {
  const gemm_plan *plan = context;
  float *c = plan->gemm->c + begin;
  for (int64_t part = 1; part < plan->depth_parts; part++) {
    plan->device->kernels->add(c, c, partial_result(plan, part) + begin, end - begin, false);
  }
}

static bool suits_openblas(const nntc_gemm *gemm) {
  const int64_t longest_step = nntc_max(gemm->a.row_step * gemm->a.column_step, gemm->b.row_step * gemm->b.column_step);
  const int64_t longest_side = nntc_max(gemm->depth, nntc_max(gemm->rows, gemm->columns));
  return !gemm->b_packer.pack && nntc_max(longest_step, longest_side) <= INT_MAX;
}

void nntc_gemm_run(const nntc_device *device, const nntc_gemm *gemm, void *scratch) {
  gemm_plan plan = plan_gemm(device, gemm);
  plan.scratch = scratch;
  if (device->blas && !device->bf16 && suits_openblas(gemm)) {
    if (nntc_openblas_has_own_threads(device->blas)) plan.row_parts = plan.column_parts = plan.depth_parts = 1;
    nntc_threads_run(device->threads, task_count(&plan), run_openblas_task, &plan);
  } else {
    nntc_threads_run(device->threads, task_count(&plan), run_builtin_task, &plan);
  }
  if (plan.depth_parts > 1) {
    nntc_threads_split(device->threads, gemm->rows * gemm->columns, plan.depth_parts, add_partial_results, &plan);
  }
}
