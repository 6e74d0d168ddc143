/* Running an op that works along one axis, in either layout. */
#ifndef NNTC_GRAPH_OPS_ALONG_AXIS_H
#define NNTC_GRAPH_OPS_ALONG_AXIS_H

#include "graph/op.h"

/* Some of the lines along the axis, in input 0 and output 0. Index i of the line at (row, column) is at
 * row * x_row + i * step + column in x, and likewise in y. Offsets are in elements. */
typedef struct {
  const void *x;
  void *y;
  int64_t x_size, y_size; /* The sizes of the axis. */
  int64_t rows, columns, x_row, y_row, step;
} nntc_axis_block;

typedef void nntc_axis_block_fn(const nntc_call *call, const nntc_axis_block *block);

/* The input and the output may differ only in the size of that axis. No two blocks share an element. */
void nntc_run_along_axis(const nntc_call *call, int axis, nntc_axis_block_fn *run);

/* The shape rule and the batch rule of an op whose params start with an nntc_resized_axis. */
typedef struct {
  int axis;
  int64_t size;
} nntc_resized_axis;

nntc_status nntc_infer_resized_axis(const nntc_call *call, nntc_tensor *out);
bool nntc_batch_along_axis(nntc_batch_query *q);

#endif
