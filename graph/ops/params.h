/* The params of the forward ops that have a struct of their own, for code that translates a graph to another format.
 * Such code knows an op by the name of its type. */
#ifndef NNTC_GRAPH_OPS_PARAMS_H
#define NNTC_GRAPH_OPS_PARAMS_H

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

#endif
