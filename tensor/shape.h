#ifndef NNTC_TENSOR_SHAPE_H
#define NNTC_TENSOR_SHAPE_H

#include <stdbool.h>

#include "nntc/shape.h"

#define NNTC_SHAPE(...) \
  ((nntc_shape){.rank = sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), .dims = {__VA_ARGS__}})

/* Returns false if a size is negative or the product overflows. */
bool nntc_shape_checked_elements(const nntc_shape *shape, int64_t *elements);

/* The product of the sizes from axis `begin` up to `end`, for a shape that has passed that check. */
int64_t nntc_shape_product(const nntc_shape *shape, int begin, int end);

static inline int64_t nntc_shape_elements(const nntc_shape *shape) { return nntc_shape_product(shape, 0, shape->rank); }
static inline int64_t nntc_shape_last(const nntc_shape *shape) {
  return shape->rank ? shape->dims[shape->rank - 1] : 1;
}

bool nntc_shape_equal(const nntc_shape *a, const nntc_shape *b);

/* Prepends axes of size 1 until the shape has that rank. */
nntc_shape nntc_shape_with_rank(const nntc_shape *shape, int rank);

/* Returns whether `small` broadcasts to `full` by NumPy's rule. */
bool nntc_shape_broadcasts_to(const nntc_shape *small, const nntc_shape *full);

nntc_shape nntc_shape_without_first(const nntc_shape *shape);
nntc_shape nntc_shape_squeeze(const nntc_shape *shape);

/* "32:1:28:28". Returned by value so that it can stand in an argument list: nntc_shape_format(&shape).text. */
typedef struct {
  char text[NNTC_MAX_RANK * 21];
} nntc_shape_text;

nntc_shape_text nntc_shape_format(const nntc_shape *shape);

#endif
