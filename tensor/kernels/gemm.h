/* The threaded, cache-blocked matrix product. */
#ifndef NNTC_TENSOR_KERNELS_GEMM_H
#define NNTC_TENSOR_KERNELS_GEMM_H

#include "tensor/kernels/device.h"

/* A right operand that exists only as it is packed, such as the patches of an image. */
typedef struct {
  /* Fills the panels with the block that starts at that row and column. */
  void (*pack)(const void *source, const nntc_kernels *kernels, const nntc_panels *panels, int64_t row, int64_t column,
               float *scratch);
  const void *source;
  int64_t scratch_rows;   /* Its scratch holds this many rows of the block, each with a vector to spare... */
  int64_t scratch_floats; /* ...and this many floats more. */
} nntc_packer;

/* c = a * b + bias, then perhaps ReLU. The rows of c lie back to back. */
typedef struct {
  int64_t rows, columns, depth;
  nntc_matrix a, b;
  nntc_packer b_packer; /* Replaces b if set. */
  float *c;
  const float *bias; /* One bias for each column, or null. */
  bool relu;
  const nntc_epilogue *epilogue; /* May be null. */
  const float *packed_b;         /* What nntc_gemm_pack made of the same b, or null. It changes no result. */
  bool is_weight_gradient;       /* Then only the depth varies with the batch size and the length. */
} nntc_gemm;

/* Returns the scratch that the product needs. It reads none of the data pointers. */
size_t nntc_gemm_scratch_bytes(const nntc_device *device, const nntc_gemm *gemm);
void nntc_gemm_run(const nntc_device *device, const nntc_gemm *gemm, void *scratch);

/* Packs a transposed b of floats, for many products. */
int64_t nntc_gemm_packed_floats(const nntc_device *device, const nntc_gemm *gemm); /* 0 if it cannot. */
void nntc_gemm_pack(const nntc_device *device, const nntc_gemm *gemm, float *packed);

/* Applies an epilogue to a block of its result, whose rows are `step` apart. */
void nntc_finish_block(const nntc_kernels *kernels, const nntc_epilogue *epilogue, int64_t step, nntc_range rows,
                       nntc_range columns);

/* The narrowest panels that hold that many columns. */
static inline nntc_panels nntc_panels_for(const nntc_kernels *kernels, float *data, int64_t depth, int64_t columns) {
  return (nntc_panels){data, depth, columns, nntc_min(kernels->panel_width, nntc_round_up(columns, kernels->lanes))};
}

/* Rounds a count of floats up to whole cache lines. */
static inline int64_t nntc_scratch_floats(int64_t count) { return nntc_round_up(count, NNTC_FLOATS_PER_LINE); }

/* Rounds up to an odd number of cache lines, so that consecutive planes map to different cache sets. */
static inline int64_t nntc_plane_floats(int64_t count) { return nntc_scratch_floats(count) | NNTC_FLOATS_PER_LINE; }

static inline int64_t nntc_panels_floats(const nntc_kernels *kernels, int64_t depth, int64_t columns) {
  return nntc_scratch_floats(depth * nntc_round_up(columns, nntc_panels_for(kernels, NULL, depth, columns).width));
}

/* With packed weights a second thread has nothing to pack again, so it pays for this many times less work. */
enum { NNTC_PACKED_WORK_FACTOR = 3 };

/* Multiply-adds, in the units of work that threads are given out by. */
static inline int64_t nntc_product_work(int64_t rows, int64_t columns, int64_t depth) {
  const double work = (double)rows * (double)columns * (double)depth / 8;
  return work < 0x1p60 ? (int64_t)work : INT64_C(1) << 60;
}

#endif
