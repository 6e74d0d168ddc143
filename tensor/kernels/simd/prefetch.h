/* Software prefetching, for access patterns that the hardware prefetcher does not predict. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_PREFETCH_H
#define NNTC_TENSOR_KERNELS_SIMD_PREFETCH_H

#include "base/sizes.h"
#include "tensor/kernels/simd/vector.h"

enum { STREAM_AHEAD = 192 }; /* Even a plain walk gains from this, at the starts of pages. */

/* The place may lie past the end of x, so its address is made as a number. */
INLINE void prefetch(const float *x, int64_t ahead) {
  const uintptr_t address = (uintptr_t)x + (uintptr_t)ahead * sizeof *x;
  __builtin_prefetch((const void *)address, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
}

#endif
