#include "tensor/kernels/tiled_gemm.h"

/* Each tile packs its columns of b again, so a deeper product has higher tiles. A shallow one waits for whatever takes
 * the result, which is fastest in long rows. */
enum { TILE_FLOATS = 32768, MIN_ROWS = 2 * NNTC_TILE_ROWS, MAX_ROWS = 14 * NNTC_TILE_ROWS, ROWS_PER_DEPTH = 3 };
enum { DEEP = 128, DEEP_TILE_FLOATS = 65536, DEEP_ROWS = 42 * NNTC_TILE_ROWS };

typedef struct {
  nntc_device device; /* For one thread. */
  const nntc_gemm *gemm;
  int64_t rows, columns, tile_floats; /* The most in a tile. */
  int64_t bands, tiles_down, tiles_across, tasks;
  size_t slot_bytes;
  char *scratch;
  nntc_result_fn *take;
  const void *context;
} tiled_plan;

static tiled_plan plan_tiles(const nntc_device *device, const nntc_gemm *gemm) {
  tiled_plan plan = {.device = *device, .gemm = gemm};
  plan.device.thread_count = 1;
  plan.device.threads = NULL;
  plan.device.blas = NULL;
  const bool is_deep = gemm->depth > DEEP;
  const int64_t most_rows = is_deep ? DEEP_ROWS : nntc_clamp(ROWS_PER_DEPTH * gemm->depth, MIN_ROWS, MAX_ROWS);
  const int64_t worthwhile =
      nntc_tasks_for(device->thread_count, nntc_product_work(gemm->rows, gemm->columns, gemm->depth + 8));
  plan.bands = nntc_clamp(gemm->rows / MIN_ROWS, 1, nntc_min(worthwhile, device->thread_count));
  const int64_t band_rows = nntc_ceil_div(gemm->rows, plan.bands);
  plan.tile_floats = is_deep ? DEEP_TILE_FLOATS : TILE_FLOATS;
  plan.rows = nntc_even_block(band_rows, most_rows, NNTC_TILE_ROWS);
  plan.columns = nntc_even_block(gemm->columns, plan.tile_floats / plan.rows, NNTC_TILED_GEMM_UNIT);
  plan.tiles_down = nntc_ceil_div(band_rows, plan.rows);
  plan.tiles_across = nntc_ceil_div(gemm->columns, plan.columns);
  plan.tasks = nntc_min(worthwhile, plan.bands * plan.tiles_down * plan.tiles_across);
  /* The whole product's blocks are at least as large as any tile's, and do not grow as the depth shrinks. */
  plan.slot_bytes = (size_t)plan.tile_floats * sizeof(float) +
                    nntc_align(nntc_gemm_scratch_bytes(&plan.device, gemm), NNTC_VECTOR_ALIGNMENT);
  return plan;
}

size_t nntc_tiled_gemm_scratch_bytes(const nntc_device *device, const nntc_gemm *gemm) {
  return (size_t)device->thread_count * plan_tiles(device, gemm).slot_bytes;
}

/* Each thread starts on its own band of rows, as it does in other ops on a tensor of that shape. Within a band, tiles
 * follow each other downwards, so that their columns of b stay in the cache. */
static void run_task(const void *context, int64_t task, int slot) {
  const tiled_plan *plan = context;
  const nntc_gemm *whole = plan->gemm;
  const int64_t band_tiles = plan->tiles_down * plan->tiles_across;
  const nntc_range tiles = nntc_share(plan->bands * band_tiles, 1, task, plan->tasks);
  float *result = (float *)(plan->scratch + (size_t)slot * plan->slot_bytes);
  for (int64_t tile = tiles.begin; tile < tiles.end; tile++) {
    const nntc_range band = nntc_share(whole->rows, 1, tile / band_tiles, plan->bands);
    const int64_t top = band.begin + tile % plan->tiles_down * plan->rows;
    const int64_t left = tile % band_tiles / plan->tiles_down * plan->columns;
    if (top >= band.end) continue;
    const nntc_gemm part = {.rows = nntc_min(plan->rows, band.end - top),
                            .columns = nntc_min(plan->columns, whole->columns - left),
                            .depth = whole->depth,
                            .a = nntc_matrix_at(whole->a, top, 0),
                            .b = nntc_matrix_at(whole->b, 0, left),
                            .c = result};
    nntc_gemm_run(&plan->device, &part, result + plan->tile_floats);
    for (int64_t row = 0; row < part.rows; row++) {
      plan->take(plan->context, (top + row) * whole->columns + left, result + row * part.columns, part.columns);
    }
  }
}

void nntc_tiled_gemm_run(const nntc_device *device, const nntc_gemm *gemm, void *scratch, nntc_result_fn *take,
                         const void *context) {
  tiled_plan plan = plan_tiles(device, gemm);
  plan.scratch = scratch;
  plan.take = take;
  plan.context = context;
  nntc_threads_run(device->threads, plan.tasks, run_task, &plan);
}
