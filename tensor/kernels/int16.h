/* Products of floats with an encoded weight in 16-bit integers, which x86 multiplies faster than floats. Both
 * operands are quantized as they are packed, so finely that a result is off by under 0.1% of its row's typical one. */
#ifndef NNTC_TENSOR_KERNELS_INT16_H
#define NNTC_TENSOR_KERNELS_INT16_H

#include "tensor/kernels/gemm.h"
#include "tensor/tensor.h"

/* Stands for a product's b: the rows of a weight from `first_row` on, or if transposed those as columns. */
typedef struct {
  const nntc_tensor *tensor;
  int64_t first_row;
  bool transposed;
} nntc_weight_operand;

/* Whether the device asks for this method, and the weight is encoded and large enough. The number of rows has no say,
 * so a row gives the same bits in any batch, and on any number of threads. */
bool nntc_int16_product_suits(const nntc_device *device, const nntc_gemm *gemm, const nntc_tensor *weight);

size_t nntc_int16_product_scratch_bytes(const nntc_device *device, const nntc_gemm *gemm);
void nntc_int16_product_run(const nntc_device *device, const nntc_gemm *gemm, nntc_weight_operand weight,
                            void *scratch);

/* The depth is cut into blocks, each with scales of its own. A block is padded to whole groups, in which values i and
 * i + 16 share a cell of 32 bits. */
enum { NNTC_INT16_GROUP = 32, NNTC_INT16_MAX_DEPTH = 768, NNTC_INT16_MAX_COLUMNS = 128 };
enum { NNTC_INT16_STAGE_FLOATS = 10 * NNTC_INT16_MAX_DEPTH };

/* One block of a row of a. */
typedef struct {
  float scale;
  uint32_t correction; /* What the tile adds to each of the row's sums, beyond its products. */
} nntc_int16_row;

typedef struct {
  const nntc_kernels *kernels;
  const nntc_gemm *gemm;
  nntc_weight_operand weight;
  int64_t block_depth, padded_rows;
  float *bounds;        /* Unless b is transposed: a bound on the magnitudes in each of its rows. */
  float *cells;         /* The codes of a: by block, by tile of rows, by group and by row. */
  nntc_int16_row *rows; /* By block and by row. */
} nntc_int16_job;

/* The three phases of a product. Threads share out each. */
typedef struct {
  int64_t tile_rows;
  nntc_range_fn *measure;  /* Sets the bounds of some rows of b. */
  nntc_range_fn *quantize; /* Sets the cells and rows of some tiles of a. */
  /* Computes a part of c that starts at a whole tile and group. The scratch has NNTC_INT16_STAGE_FLOATS, and then half
   * a float for each element of a block of b, in whole panels. */
  void (*multiply)(const nntc_int16_job *job, nntc_range rows, nntc_range columns, float *scratch);
} nntc_int16_kernels;

extern const nntc_int16_kernels nntc_int16_avx2, nntc_int16_avx512_vnni;

/* Returns the kernels that are faster than that table's floats on this CPU, or null. */
const nntc_int16_kernels *nntc_int16_kernels_for(const nntc_kernels *kernels);

/* The same as nntc_int16_product_run, on given kernels whose panels are as wide as the device's. */
void nntc_int16_product_run_on(const nntc_int16_kernels *kernels, const nntc_device *device, const nntc_gemm *gemm,
                               nntc_weight_operand weight, void *scratch);

#endif
