/* The activations of AArch64's portable table. Integer models fill their lookup tables with them, so they must give the
 * same bits on every CPU, which those of NEON do not: they fuse multiplies and adds. */
#define NNTC_COMPACT_KERNELS
#pragma GCC diagnostic ignored "-Wunused-function"
#include "tensor/kernels/simd/activation.h"

void nntc_unfused_activate(nntc_activation activation, float *y, const float *x, int64_t count) {
  activate_run(activation, y, x, count);
}
