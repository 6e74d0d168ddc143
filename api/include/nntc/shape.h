/* The logical extent of a tensor, whatever its order in memory. */
#ifndef NNTC_SHAPE_H
#define NNTC_SHAPE_H

#include <stdint.h>

#define NNTC_MAX_RANK 6

/* Rank 0 is one element. Values between layers have rank 4: batch, channels, height, width. */
typedef struct nntc_shape {
  int32_t rank;
  int64_t dims[NNTC_MAX_RANK];
} nntc_shape;

#endif
