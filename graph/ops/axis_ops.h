/* The ops that index, resample or accumulate along one axis. They take any rank and either layout. */
#ifndef NNTC_GRAPH_OPS_AXIS_OPS_H
#define NNTC_GRAPH_OPS_AXIS_OPS_H

#include "graph/graph.h"

/* lookup.c. Gives int32 indices from 0 up, for ones that may count from the end. One out of range stops the step. */
nntc_value nntc_wrapped_indices(nntc_graph *g, nntc_value indices, int64_t length);

/* take.c. What an index past an end of the axis reads. A reflection does not repeat the end. */
typedef enum { NNTC_PAD_ZEROS, NNTC_PAD_REFLECT, NNTC_PAD_EDGE, NNTC_PAD_WRAP } nntc_pad_mode;

/* Output i reads first + i * step or, with a period, first + i % period * step + i / period * period_step. That covers
 * strided and reversed slices, padding, tiling and channel shuffles. */
typedef struct {
  int64_t first, step, period, period_step;
  nntc_pad_mode outside;
} nntc_index_map;

/* Returns the index that output i reads on an axis of that length, or -1 for a zero. */
int64_t nntc_index_map_at(const nntc_index_map *map, int64_t i, int64_t length);
nntc_value nntc_take_by_map(nntc_graph *g, nntc_value x, int axis, int64_t size, nntc_index_map map);

/* These two read their indices in row-major order, as a list, and wrap them as above. */
nntc_value nntc_take(nntc_graph *g, nntc_value x, nntc_value indices, int axis);
/* Puts entry i of the axis at indices[i] among zeros. Entries that meet are summed, or else the last one stays. */
nntc_value nntc_scatter(nntc_graph *g, nntc_value x, nntc_value indices, int axis, int64_t size, bool sums);

/* resize.c. The choices are those of ONNX's Resize. */
typedef enum { NNTC_NEAREST, NNTC_LINEAR, NNTC_CUBIC } nntc_filter;
typedef enum { NNTC_ROUND_HALF_DOWN, NNTC_ROUND_HALF_UP, NNTC_ROUND_DOWN, NNTC_ROUND_UP } nntc_rounding;

typedef enum {
  NNTC_HALF_PIXEL,
  NNTC_HALF_PIXEL_SYMMETRIC,
  NNTC_PYTORCH_HALF_PIXEL,
  NNTC_ALIGN_CORNERS,
  NNTC_ASYMMETRIC,
  NNTC_CROP_AND_RESIZE, /* Outputs that lie outside the input are zeros. */
} nntc_coordinates;

typedef struct {
  nntc_filter filter;
  nntc_coordinates coordinates;
  nntc_rounding rounding; /* For the nearest neighbour. */
  float scale;            /* The output's size over the input's, before the former is rounded. */
  float cubic_coefficient;
  nntc_interval crop; /* In fractions of the axis. */
  bool antialias, excludes_outside;
} nntc_resampling;

nntc_value nntc_resize(nntc_graph *g, nntc_value x, int axis, int64_t size, const nntc_resampling *how);

/* softmax.c */
nntc_value nntc_log_softmax(nntc_graph *g, nntc_value x, int axis);

/* cumsum.c. It takes fp32 and int32. An exclusive sum leaves out the element itself. */
nntc_value nntc_cumsum(nntc_graph *g, nntc_value x, int axis, bool exclusive, bool reverse);

#endif
