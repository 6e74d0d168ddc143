/* How the matrix products of a Winograd convolution are cut up.
 *
 * A task has a block of rows and a band of columns, and shares nothing with other tasks. For each block of the depth
 * it transforms its left operand, a; then for each block of the band it transforms the right one, b, and multiplies. So
 * a is spread once for each band and b once for each block of rows, and larger blocks trade scratch for fewer repeats.
 * Where a band of the filter is a single block, it is transformed once and serves all of a thread's tasks. */
#ifndef NNTC_TENSOR_KERNELS_CONV_WINOGRAD_PLAN_H
#define NNTC_TENSOR_KERNELS_CONV_WINOGRAD_PLAN_H

#include "tensor/kernels/conv/conv.h"

enum { NNTC_WINOGRAD_PACKED_DEPTH = 16 }; /* The channels of a filter that are packed and transformed at once. */

typedef struct {
  int tile, planes;
  const nntc_bf16_kernels *bf16;    /* Null if the planes are multiplied in fp32. */
  int64_t tiles_down, tiles_across; /* These count the tiles of one sample. */
  int64_t rows, columns, depth;
  int64_t row_unit, row_parts, bands, depth_parts, tasks;
  int64_t slots; /* One for every thread, as any may take a task; or just one, and then the caller does them all. */
  int64_t block_rows, block_columns, block_depth, panel_width;

  /* Scratch, in floats. It has room for the blocks of any smaller batch too. */
  int64_t a_step, a_plane, b_plane, sums_plane, cell_floats, packed_floats, slot_floats, partial_filters;
} nntc_winograd_plan;

typedef struct {
  nntc_range rows, columns, depth;
  int64_t depth_part;
} nntc_winograd_task;

/* The side of a tile, or 0 where the method does not apply or does not pay. A sample must give the same bits in a batch
 * of any size, so the batch has a say only in the gradients of large filters, whose other method needs less scratch. */
int nntc_winograd_tile_for(const nntc_device *device, const nntc_conv *conv);

nntc_winograd_plan nntc_plan_winograd(const nntc_device *device, const nntc_conv *conv);
nntc_winograd_task nntc_winograd_task_at(const nntc_winograd_plan *plan, int64_t index);

#endif
