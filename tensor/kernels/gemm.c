#include "tensor/kernels/gemm.h"

#include <limits.h>
#include <string.h>

enum {
  BLOCK_DEPTH = 256,    /* A tile of a, at this depth, stays in the first-level cache... */
  BLOCK_FLOATS = 32768, /* ...while a packed block of b streams from the second. */
  MOST_BLOCK_COLUMNS = 512,
  PACKING_ROWS = 12, /* Packing a block costs about as much as multiplying this many rows by it. */
};

/* How the product is cut into tasks, and each task into blocks. */
typedef struct {
  const nntc_device *device;
  const nntc_gemm *gemm;
  int64_t slots, row_parts, column_parts, depth_parts;
  int64_t block_depth, block_columns;
  int64_t panel_floats, a_floats, slot_floats, partial_floats;
  float *scratch;
} gemm_plan;

static int64_t task_count(const gemm_plan *plan) { return plan->row_parts * plan->column_parts * plan->depth_parts; }

/* Picks the grid of tasks whose slowest has the least to multiply and pack. */
static void choose_grid(gemm_plan *plan, int64_t tasks) {
  const nntc_gemm *gemm = plan->gemm;
  const int64_t width = plan->device->kernels->panel_width;
  const int64_t tiles = nntc_ceil_div(gemm->rows, NNTC_TILE_ROWS), panels = nntc_ceil_div(gemm->columns, width);
  int64_t best = INT64_MAX;
  for (int64_t column_parts = 1; column_parts <= nntc_min(tasks, panels); column_parts++) {
    const int64_t row_parts = nntc_min(tasks / column_parts, tiles);
    const int64_t cost =
        (nntc_ceil_div(tiles, row_parts) * NNTC_TILE_ROWS + PACKING_ROWS) * nntc_ceil_div(panels, column_parts);
    if (cost >= best) continue;
    best = cost;
    plan->row_parts = row_parts;
    plan->column_parts = column_parts;
  }
}

/* A weight gradient is a small result of long sums. Cutting the sums lets each thread read only its own samples.
 * Returns the most rows for which that pays. */
static int64_t rows_for_long_sums(const nntc_device *device, const nntc_gemm *gemm) {
  const int64_t longest_side = gemm->depth / 2 / device->thread_count;
  return !gemm->relu && gemm->depth >= 1024 && gemm->columns <= longest_side ? longest_side : 0;
}

/* Scratch has room for the largest blocks of any smaller product too, so that a smaller batch fits the same plan. */
static void size_scratch(gemm_plan *plan) {
  const nntc_gemm *gemm = plan->gemm;
  const nntc_kernels *kernels = plan->device->kernels;
  const int64_t depth = nntc_min(nntc_round_up(gemm->depth, 8), BLOCK_DEPTH),
                columns = nntc_min(gemm->columns, MOST_BLOCK_COLUMNS);
  plan->panel_floats = nntc_min(nntc_panels_floats(kernels, depth, columns), BLOCK_FLOATS);
  plan->a_floats = gemm->a.column_step == 1 ? 0 : nntc_scratch_floats(depth * NNTC_TILE_ROWS);
  plan->slot_floats =
      plan->panel_floats + plan->a_floats +
      nntc_scratch_floats(gemm->b_packer.scratch_rows * (columns + kernels->lanes) + gemm->b_packer.scratch_floats);
  plan->partial_floats =
      nntc_scratch_floats(nntc_min(gemm->rows, rows_for_long_sums(plan->device, gemm)) * gemm->columns);
}

static gemm_plan plan_gemm(const nntc_device *device, const nntc_gemm *gemm) {
  gemm_plan plan = {.device = device, .gemm = gemm, .row_parts = 1, .column_parts = 1, .depth_parts = 1};
  const int64_t work = nntc_product_work(gemm->rows, gemm->columns, gemm->depth);
  plan.slots = nntc_min(nntc_tasks_for(device->thread_count, work), device->thread_count);
  if (gemm->rows <= rows_for_long_sums(device, gemm)) {
    plan.depth_parts = plan.slots;
  } else {
    choose_grid(&plan, plan.slots);
  }

  const int64_t width = device->kernels->panel_width;
  const int64_t columns = nntc_ceil_div(nntc_ceil_div(gemm->columns, width), plan.column_parts) * width;
  plan.block_depth = nntc_even_block(nntc_ceil_div(gemm->depth, plan.depth_parts), BLOCK_DEPTH, 8);
  const int64_t column_limit = nntc_min(BLOCK_FLOATS / plan.block_depth, MOST_BLOCK_COLUMNS);
  plan.block_columns = nntc_min(nntc_even_block(columns, column_limit, width), gemm->columns);
  size_scratch(&plan);
  return plan;
}

size_t nntc_gemm_scratch_bytes(const nntc_device *device, const nntc_gemm *gemm) {
  const gemm_plan plan = plan_gemm(device, gemm);
  return (size_t)(plan.slots * plan.slot_floats + (plan.slots - 1) * plan.partial_floats) * sizeof(float);
}

/* The first part of the depth is summed in c itself. */
static float *partial_result(const gemm_plan *plan, int64_t part) {
  if (part == 0) return plan->gemm->c;
  return plan->scratch + plan->slots * plan->slot_floats + (part - 1) * plan->partial_floats;
}

/* A transposed a would be read at a long stride, which caches hold badly. */
static void pack_tile_of_a(float *to, nntc_matrix a, int64_t rows, int64_t depth) {
  for (int64_t k = 0; k < depth; k++, to += NNTC_TILE_ROWS, a.data += a.column_step) {
    if (rows == NNTC_TILE_ROWS) {
      memcpy(to, a.data, NNTC_TILE_ROWS * sizeof(float));
    } else {
      for (int64_t r = 0; r < rows; r++) to[r] = a.data[r];
    }
  }
}

/* `a` starts at the block's depth, and `c` at its column. */
static void multiply_block(const gemm_plan *plan, const nntc_tile_job *job, nntc_range rows, nntc_matrix a, float *c,
                           float *packed_a) {
  for (int64_t row = rows.begin; row < rows.end; row += NNTC_TILE_ROWS) {
    const int64_t count = nntc_min(NNTC_TILE_ROWS, rows.end - row);
    nntc_matrix tile = nntc_matrix_at(a, row, 0);
    if (plan->a_floats) {
      pack_tile_of_a(packed_a, tile, count, job->depth);
      tile = (nntc_matrix){packed_a, 1, NNTC_TILE_ROWS};
    }
    const float *a_rows[NNTC_TILE_ROWS];
    float *c_rows[NNTC_TILE_ROWS];
    for (int64_t r = 0; r < count; r++) {
      a_rows[r] = tile.data + r * tile.row_step;
      c_rows[r] = c + (row + r) * plan->gemm->columns;
    }
    plan->device->kernels->tile(job, a_rows, c_rows, count);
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

static void run_builtin_task(const void *context, int64_t index, int slot) {
  const gemm_plan *plan = context;
  const nntc_gemm *gemm = plan->gemm;
  const nntc_kernels *kernels = plan->device->kernels;
  const gemm_task task = task_at(plan, index);
  float *panels = plan->scratch + slot * plan->slot_floats, *packed_a = panels + plan->panel_floats;

  for (int64_t k = task.depth.begin; k < task.depth.end; k += plan->block_depth) {
    const int64_t depth = nntc_min(plan->block_depth, task.depth.end - k);
    const bool first = k == task.depth.begin, last = k + depth == task.depth.end;
    for (int64_t column = task.columns.begin; column < task.columns.end; column += plan->block_columns) {
      const nntc_tile_job job = {
          .b = nntc_panels_for(kernels, panels, depth, nntc_min(plan->block_columns, task.columns.end - column)),
          .outer = {.count = 1},
          .inner = {.count = 1},
          .depth = depth,
          .a_step = plan->a_floats ? NNTC_TILE_ROWS : 1,
          .bias = first && task.bias ? task.bias + column : NULL,
          .accumulate = !first,
          .relu = last && gemm->relu};
      if (gemm->b_packer.pack) {
        gemm->b_packer.pack(gemm->b_packer.source, kernels, &job.b, k, column, packed_a + plan->a_floats);
      } else {
        kernels->pack(&job.b, 0, depth, nntc_matrix_at(gemm->b, k, column));
      }
      multiply_block(plan, &job, task.rows, nntc_matrix_at(gemm->a, 0, k), task.c + column, packed_a);
    }
  }
}

static void run_openblas_task(const void *context, int64_t index, int slot) {
  const gemm_plan *plan = context;
  const nntc_gemm *gemm = plan->gemm;
  const gemm_task task = task_at(plan, index);
  const int64_t rows = task.rows.end - task.rows.begin, columns = task.columns.end - task.columns.begin;
  float *c = task.c + task.rows.begin * gemm->columns + task.columns.begin;

  for (int64_t row = 0; task.bias && row < rows; row++) {
    memcpy(c + row * gemm->columns, task.bias + task.columns.begin, (size_t)columns * sizeof *c);
  }
  nntc_openblas_multiply(plan->device->blas, rows, columns, task.depth.end - task.depth.begin,
                         nntc_matrix_at(gemm->a, task.rows.begin, task.depth.begin),
                         nntc_matrix_at(gemm->b, task.depth.begin, task.columns.begin), c, gemm->columns, task.bias);
  for (int64_t row = 0; gemm->relu && row < rows; row++, c += gemm->columns) {
    plan->device->kernels->activate(NNTC_RELU, c, c, columns);
  }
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
  if (device->blas && suits_openblas(gemm)) {
    if (nntc_openblas_has_own_threads(device->blas)) plan.row_parts = plan.column_parts = plan.depth_parts = 1;
    nntc_threads_run(device->threads, task_count(&plan), run_openblas_task, &plan);
  } else {
    nntc_threads_run(device->threads, task_count(&plan), run_builtin_task, &plan);
  }
  if (plan.depth_parts > 1) {
    nntc_threads_split(device->threads, gemm->rows * gemm->columns, plan.depth_parts, add_partial_results, &plan);
  }
}
