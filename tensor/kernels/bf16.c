/* Chooses the bf16 kernels, and emulates them. A product of two bf16 values is exact in fp32, so the emulation differs
 * from the instructions only in how its sums round. */
#include "tensor/kernels/bf16.h"

#include "tensor/dtypes/half.h"
#include "tensor/kernels/device.h"

#if defined(NNTC_ARM_KERNELS) && defined(__aarch64__)
#include "tensor/integer/arm_features.h"
#endif

enum { STRIP_DEPTH = 256, STRIP_ROWS = 2 * NNTC_TILE_ROWS };

__attribute__((noinline)) static void round_values(float *to, const float *from, int64_t count) {
  for (int64_t i = 0; i < count; i++) to[i] = nntc_bits_float((uint32_t)nntc_bf16_round(from[i]) << 16);
}

/* It also rounds the zeros that fill the last vector, and any stale values behind those. */
static void round_panels(const nntc_panels *panels, float *to, int64_t panel_step) {
  for (int64_t column = 0; column < panels->columns; column += panels->width, to += panel_step) {
    round_values(to, panels->data + column * panels->depth, panels->depth * panels->width);
  }
}

static nntc_matrix round_strip(float *strip, nntc_matrix a, int64_t rows, int64_t depth) {
  if (a.column_step == 1) {
    for (int64_t i = 0; i < rows; i++) round_values(strip + i * depth, a.data + i * a.row_step, depth);
    return (nntc_matrix){strip, depth, 1};
  }
  for (int64_t i = 0; i < depth; i++) round_values(strip + i * rows, a.data + i * a.column_step, rows);
  return (nntc_matrix){strip, 1, rows};
}

static void emulate_product(const nntc_kernels *kernels, const nntc_product *whole) {
  float strip[STRIP_ROWS * STRIP_DEPTH];
  for (int64_t done = 0; done < whole->depth; done += STRIP_DEPTH) {
    nntc_product part = *whole;
    part.depth = nntc_min(whole->depth - done, STRIP_DEPTH);
    part.b += done * whole->b_step;
    part.bias = done ? NULL : whole->bias;
    part.accumulate |= done > 0;
    part.relu &= done + part.depth == whole->depth;
    part.ahead[0] = part.ahead[1] = (nntc_prefetch_range){0};
    for (int64_t row = 0; row < whole->rows; row += STRIP_ROWS) {
      part.rows = nntc_min(whole->rows - row, STRIP_ROWS);
      part.a = round_strip(strip, nntc_matrix_at(whole->a, row, done), part.rows, part.depth);
      part.c = whole->c + row * whole->c_step;
      kernels->product(&part);
    }
  }
}

static void emulate_tile(const nntc_kernels *kernels, const nntc_tile_job *job, int64_t first_row,
                         const float *const *a, float *const *c, int64_t rows) {
  const int64_t chunks = nntc_ceil_div(job->depth, STRIP_DEPTH), count = job->outer.count * job->inner.count * chunks;
  float strip[NNTC_TILE_ROWS][STRIP_DEPTH];
  const float *rounded[NNTC_TILE_ROWS];
  for (int r = 0; r < NNTC_TILE_ROWS; r++) rounded[r] = strip[r];
  if (!count) kernels->tile(job, a, c, rows);
  nntc_tile_job part = {job->b, {1}, {1}, .a_step = 1, .bias = job->bias, .accumulate = job->accumulate};
  for (int64_t i = 0; i < count; i++) {
    const int64_t outer = i / chunks / job->inner.count, inner = i / chunks % job->inner.count;
    const int64_t done = i % chunks * STRIP_DEPTH, at = outer * job->outer.a_step + inner * job->inner.a_step + done;
    part.depth = nntc_min(job->depth - done, STRIP_DEPTH);
    part.b.data =
        job->b.data + (first_row + done) * job->b.width + outer * job->outer.b_step + inner * job->inner.b_step;
    part.relu = job->relu && i + 1 == count;
    for (int64_t r = 0; r < rows; r++) round_values(strip[r], a[r] + at, part.depth);
    kernels->tile(&part, rounded, c, rows);
    part.bias = NULL;
    part.accumulate = true;
  }
}

const nntc_bf16_kernels nntc_bf16_emulated = {"emulated", 1, round_panels, emulate_product, emulate_tile};

const nntc_bf16_kernels *nntc_bf16_kernels_for(const nntc_kernels *kernels) {
#ifdef NNTC_X86_KERNELS
  if (kernels == &nntc_kernels_avx512 && __builtin_cpu_supports("avx512bf16")) return &nntc_bf16_native;
#elif defined(NNTC_ARM_KERNELS) && defined(__aarch64__)
  if (kernels == &nntc_kernels_neon && nntc_detect_arm_features().bf16) return &nntc_bf16_native;
#endif
  return &nntc_bf16_emulated;
}
