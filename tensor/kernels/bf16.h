/* Products whose operands are rounded to bf16, and whose sums are in fp32. The right operand is packed as floats and
 * then converted. The left operand stays in floats, and is converted a few rows at a time as it is read. So
 * these take the same jobs as the float kernels that they stand in for. */
#ifndef NNTC_TENSOR_KERNELS_BF16_H
#define NNTC_TENSOR_KERNELS_BF16_H

#include "tensor/kernels/kernels.h"

typedef struct {
  const char *name;
  int64_t values_per_float; /* Converted rows lie in groups of so many, each in the place of one row of floats. */
  /* Converts float panels to the form that the two functions below read, in panels of the same width that start
   * `panel_step` apart. Those may be the float panels themselves. */
  void (*convert)(const nntc_panels *panels, float *to, int64_t panel_step);
  /* One of a's steps must be 1. */
  void (*product)(const nntc_kernels *kernels, const nntc_product *product);
  /* The job's a_step must be 1. Its b is the whole of the converted panels, and its loops start at `first_row`. */
  void (*tile)(const nntc_kernels *kernels, const nntc_tile_job *job, int64_t first_row, const float *const *a,
               float *const *c, int64_t rows);
} nntc_bf16_kernels;

/* The first rounds the operands and calls any table of float kernels. The second uses AVX-512 BF16 or Arm's BFDOT. */
extern const nntc_bf16_kernels nntc_bf16_emulated, nntc_bf16_native;

/* Returns the best bf16 kernels that this CPU can run with that table, or null in a build without any. */
const nntc_bf16_kernels *nntc_bf16_kernels_for(const nntc_kernels *kernels);

/* Converts panels in place, unless `bf16` is null. */
static inline void nntc_convert_panels(const nntc_bf16_kernels *bf16, const nntc_panels *panels) {
  if (bf16) bf16->convert(panels, panels->data, panels->depth * panels->width);
}

/* Runs a product in bf16, or in fp32 if `bf16` is null. */
static inline void nntc_run_product(const nntc_kernels *kernels, const nntc_bf16_kernels *bf16,
                                    const nntc_product *product) {
  if (bf16) {
    bf16->product(kernels, product);
  } else {
    kernels->product(product);
  }
}

#endif
