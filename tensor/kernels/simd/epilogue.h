/* What follows a convolution, on a block of its result that is still in the cache. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_EPILOGUE_H
#define NNTC_TENSOR_KERNELS_SIMD_EPILOGUE_H

#include "tensor/kernels/kernels.h"
#include "tensor/kernels/simd/vector.h"

enum { EPILOGUE_VECTORS = 2 };

INLINE void finish_vectors(const nntc_epilogue *by, const nntc_result_block *block, int64_t at, int vectors,
                           int64_t left, bool normalizes, bool adds) {
  const vfloat low = vsplat(by->low), high = vsplat(by->high);
  vfloat mean[EPILOGUE_VECTORS], scale[EPILOGUE_VECTORS], shift[EPILOGUE_VECTORS];
  UNROLL for (int64_t v = 0; v < (int64_t)normalizes * vectors; v++) {
    mean[v] = vload_n(by->mean + block->column + at + v * LANES, left);
    scale[v] = vload_n(by->scale + block->column + at + v * LANES, left);
    shift[v] = vload_n(by->shift + block->column + at + v * LANES, left);
  }
  const float *residual = by->residual, *result = by->result;
  for (float *const *row = block->rows, *const *end = row + block->count; row < end; row++) {
    float *y = *row + at;
    UNROLL for (int v = 0; v < vectors; v++, y += LANES) {
      vfloat value = vload_n(y, left);
      if (normalizes) value = vfma(value - mean[v], scale[v], shift[v]);
      if (adds) value += vload_n(residual + (y - result), left);
      vstore_n(y, vmax(low, vmin(high, value)), left);
    }
  }
}

INLINE void finish_block(const nntc_epilogue *by, const nntc_result_block *block, bool normalizes, bool adds) {
  const int64_t step = (int64_t)EPILOGUE_VECTORS * LANES;
  int64_t at = 0;
  for (; at + step <= block->columns; at += step)
    finish_vectors(by, block, at, EPILOGUE_VECTORS, LANES, normalizes, adds);
  for (; at < block->columns; at += LANES) finish_vectors(by, block, at, 1, block->columns - at, normalizes, adds);
}

static void finish(const nntc_epilogue *by, const nntc_result_block *block) {
  if (by->mean) {
    finish_block(by, block, true, by->residual != NULL);
  } else {
    finish_block(by, block, false, by->residual != NULL);
  }
}

#endif
