/* The params of the forward ops that have a struct of their own, for code that translates a graph to another format.
 * Such code knows an op by the name of its type. */
#ifndef NNTC_GRAPH_OPS_PARAMS_H
#define NNTC_GRAPH_OPS_PARAMS_H

#include "graph/ops/along_axis.h"
#include "graph/ops/axis_ops.h"
#include "graph/ops/ops.h"

/* "constant" */
typedef struct {
  nntc_shape shape;
  const nntc_dtype *dtype;
  double first, step;
} nntc_arange_params;

/* "slice" and "place" */
typedef struct {
  int axis;
  int64_t begin, size; /* Where the part starts in the whole, and the size of the output. */
  bool adds;           /* Placing adds to what is there. */
} nntc_part_params;

/* "upsample" */
typedef struct {
  nntc_shape result;
  int64_t factors[2];
  bool bilinear, backward;
} nntc_upsample_params;

/* "reduce" */
typedef struct {
  nntc_shape result;
  nntc_reducer reducer;
} nntc_reduce_params;

/* "unary" */
typedef struct {
  nntc_unary_op function;
  float k;
} nntc_unary_params;

/* "gather" */
typedef struct {
  nntc_shape result;
  int axis;
  bool scatters;
} nntc_gather_params;

/* "take" */
typedef struct {
  nntc_resized_axis along;
  nntc_index_map map; /* It gives the indices, unless input 1 does. */
  enum { NNTC_GATHERS, NNTC_SCATTERS, NNTC_SCATTERS_SUMS } direction;
  bool has_indices;
  bool leaves_zeros; /* Some elements of the output may have no source. */
} nntc_take_params;

/* "resize" */
typedef struct {
  nntc_resized_axis along;
  nntc_resampling how;
  bool backward;
} nntc_resize_params;

/* "cumsum" */
typedef struct {
  nntc_resized_axis along;
  bool exclusive, reverse;
} nntc_cumsum_params;

#endif
