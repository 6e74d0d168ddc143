/* The extent of a tensor, and its order in memory. */
#ifndef NNTC_SHAPE_H
#define NNTC_SHAPE_H

#include <stdint.h>

#define NNTC_MAX_RANK 6

/* Rank 0 is one element. Values between layers have rank 4: batch, channels, height, width. */
typedef struct nntc_shape {
  int32_t rank;
  int64_t dims[NNTC_MAX_RANK];
} nntc_shape;

/* The order of the elements in memory. Shapes and indices are the same in both. */
typedef enum nntc_layout {
  NNTC_ROW_MAJOR = 0,     /* The last axis runs fastest. */
  NNTC_CHANNELS_LAST = 1, /* Axis 1 runs fastest, and the others keep their order. */
  NNTC_NCHW = NNTC_ROW_MAJOR,
  NNTC_NHWC = NNTC_CHANNELS_LAST,
} nntc_layout;

#endif
