/* Software prefetching, for access patterns that the hardware prefetcher does not predict. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_PREFETCH_H
#define NNTC_TENSOR_KERNELS_SIMD_PREFETCH_H

#include "tensor/kernels/kernels.h"
#include "tensor/kernels/simd/vector.h"

enum { STREAM_AHEAD = 192 }; /* Even a plain walk gains from this, at the starts of pages. */

/* The place may lie past the end of x, so its address is made as a number. */
INLINE void prefetch(const float *x, int64_t ahead) {
  const uintptr_t address = (uintptr_t)x + (uintptr_t)ahead * sizeof *x;
  __builtin_prefetch((const void *)address, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
}

/* It also takes the line from any other core that has it, which a store would otherwise wait for. */
INLINE void prefetch_for_writing(const float *x, int64_t ahead) {
  const uintptr_t address = (uintptr_t)x + (uintptr_t)ahead * sizeof *x;
  __builtin_prefetch((const void *)address, 1); /* NOLINT(performance-no-int-to-ptr) */
}

/* Memory is prefetched a few lines before each tile, since a burst would wait for it just as reading does. */
typedef struct {
  nntc_prefetch_range left;
  int64_t at, lines_each;
} prefetcher;

INLINE prefetcher prefetcher_for(nntc_prefetch_range runs, int64_t tiles) {
  return (prefetcher){
      runs, 0,
      runs.count > 0 ? nntc_ceil_div(runs.count * nntc_ceil_div(runs.floats, NNTC_FLOATS_PER_LINE), tiles) : 0};
}

/* Where it stands is stored once for each run. A store and a load for each line would cost a product several percent.
 */
INLINE void prefetch_share(prefetcher *f, int64_t tiles) {
  for (int64_t lines = f->lines_each * tiles; lines && f->left.count > 0;) {
    const float *run = f->left.data;
    const int64_t end = nntc_min(f->at + lines * NNTC_FLOATS_PER_LINE, f->left.floats);
    int64_t at = f->at;
    for (; at < end; at += NNTC_FLOATS_PER_LINE, lines--) {
      if (f->left.for_writing) {
        prefetch_for_writing(run, at);
      } else {
        prefetch(run, at);
      }
    }
    f->at = at;
    if (at < f->left.floats) return;
    f->at = 0;
    if (--f->left.count) f->left.data += f->left.step;
  }
}

/* Out of line, as a copy in each shape of tile would be a tenth of their code. */
__attribute__((noinline, unused)) static void prefetch_shares(prefetcher *both, int64_t tiles) {
  prefetch_share(&both[0], tiles);
  prefetch_share(&both[1], tiles);
}

#endif
