#include "tensor/kernels/int16.h"

#include "tensor/kernels/encoded_weights.h"

enum { MIN_SIDE = 64 };

typedef struct {
  nntc_int16_job job;
  const nntc_int16_kernels *kernels;
  int64_t column_unit, row_parts, column_parts;
  int64_t slot_floats, bound_floats, cell_floats, row_floats;
  float *slots;
} int16_plan;

const nntc_int16_kernels *nntc_int16_kernels_for(const nntc_kernels *kernels) {
#ifdef NNTC_X86_KERNELS
  if (kernels == &nntc_kernels_avx512 && __builtin_cpu_supports("avx512vnni")) return &nntc_int16_avx512_vnni;
  if (kernels == &nntc_kernels_avx2) return &nntc_int16_avx2;
#endif
  return NULL;
}

bool nntc_int16_product_suits(const nntc_device *device, const nntc_gemm *gemm, const nntc_tensor *weight) {
  return device->int16 && nntc_weight_is_encoded(weight) && gemm->a.column_step == 1 &&
         nntc_min(gemm->columns, gemm->depth) >= MIN_SIDE;
}

/* The rows are padded enough for a tile of any height. */
static int16_plan lay_out(const nntc_device *device, const nntc_gemm *gemm) {
  const int64_t depth = nntc_even_block(gemm->depth, NNTC_INT16_MAX_DEPTH, NNTC_INT16_GROUP);
  const int64_t blocks = nntc_ceil_div(gemm->depth, depth), rows = gemm->rows + NNTC_TILE_ROWS;
  return (int16_plan){{device->kernels, gemm, .block_depth = depth, .padded_rows = rows},
                      .slot_floats = NNTC_INT16_STAGE_FLOATS + depth * NNTC_INT16_MAX_COLUMNS / 2,
                      .bound_floats = blocks * depth,
                      .cell_floats = blocks * rows * depth / 2,
                      .row_floats = blocks * rows * (int64_t)(sizeof(nntc_int16_row) / sizeof(float))};
}

size_t nntc_int16_product_scratch_bytes(const nntc_device *device, const nntc_gemm *gemm) {
  const int16_plan plan = lay_out(device, gemm);
  return (size_t)(plan.slot_floats * device->thread_count + plan.bound_floats + plan.cell_floats + plan.row_floats) *
         sizeof(float);
}

/* Threads share the columns, and so the packing. They share the rows too only if they outnumber the columns' units. */
static void share_out(int16_plan *plan, int64_t threads) {
  const nntc_gemm *gemm = plan->job.gemm;
  plan->column_unit = nntc_max(plan->job.kernels->panel_width, NNTC_INT16_GROUP);
  const int64_t units = nntc_ceil_div(gemm->columns, plan->column_unit);
  const int64_t fewest = nntc_ceil_div(units, NNTC_INT16_MAX_COLUMNS / plan->column_unit);
  plan->column_parts = nntc_min(nntc_round_up(fewest, threads), units);
  const bool is_even = plan->column_parts % threads == 0 || plan->column_parts >= 4 * threads;
  plan->row_parts = is_even ? 1
                            : nntc_min(nntc_max(threads / plan->column_parts, 2),
                                       nntc_ceil_div(gemm->rows, plan->kernels->tile_rows));
}

static void run_task(const void *context, int64_t task, int slot) {
  const int16_plan *plan = context;
  const nntc_gemm *gemm = plan->job.gemm;
  plan->kernels->multiply(&plan->job,
                          nntc_share(gemm->rows, plan->kernels->tile_rows, task / plan->column_parts, plan->row_parts),
                          nntc_share(gemm->columns, plan->column_unit, task % plan->column_parts, plan->column_parts),
                          plan->slots + slot * plan->slot_floats);
}

void nntc_int16_product_run_on(const nntc_int16_kernels *kernels, const nntc_device *device, const nntc_gemm *gemm,
                               nntc_weight_operand weight, void *scratch) {
  int16_plan plan = lay_out(device, gemm);
  nntc_int16_job *job = &plan.job;
  plan.kernels = kernels;
  plan.slots = scratch;
  job->weight = weight;
  job->bounds = plan.slots + plan.slot_floats * device->thread_count;
  job->cells = job->bounds + plan.bound_floats;
  job->rows = (nntc_int16_row *)(job->cells + plan.cell_floats);
  const int64_t work = nntc_product_work(gemm->rows + NNTC_TILE_ROWS, gemm->columns, gemm->depth);
  const int64_t threads = nntc_threads_for(device->thread_count, work);
  share_out(&plan, threads);

  if (!weight.transposed) nntc_threads_split(device->threads, plan.bound_floats, gemm->columns, kernels->measure, job);
  nntc_threads_split(device->threads, nntc_ceil_div(gemm->rows, kernels->tile_rows),
                     3 * kernels->tile_rows * gemm->depth, kernels->quantize, job);
  nntc_threads_run(threads > 1 ? device->threads : NULL, plan.row_parts * plan.column_parts, run_task, &plan);
}

void nntc_int16_product_run(const nntc_device *device, const nntc_gemm *gemm, nntc_weight_operand weight,
                            void *scratch) {
  nntc_int16_product_run_on(nntc_int16_kernels_for(device->kernels), device, gemm, weight, scratch);
}
