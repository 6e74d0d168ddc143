#include "tensor/shape.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/sizes.h"

bool nntc_shape_checked_elements(const nntc_shape *shape, int64_t *elements) {
  /* A size of zero must not hide an overflow among the others, since parts of the product are used too. */
  int64_t product = 1;
  for (int axis = 0; axis < shape->rank; axis++) {
    if (shape->dims[axis] < 0 || !nntc_checked_multiply(product, nntc_max(shape->dims[axis], 1), &product)) {
      return false;
    }
  }
  *elements = nntc_shape_elements(shape);
  return true;
}

int64_t nntc_shape_product(const nntc_shape *shape, int begin, int end) {
  int64_t product = 1;
  for (int axis = begin; axis < end; axis++) product *= shape->dims[axis];
  return product;
}

bool nntc_shape_equal(const nntc_shape *a, const nntc_shape *b) {
  return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof a->dims[0]) == 0;
}

nntc_shape nntc_shape_with_rank(const nntc_shape *shape, int rank) {
  assert(rank <= NNTC_MAX_RANK);
  nntc_shape padded = {0};
  while (padded.rank < rank - shape->rank) padded.dims[padded.rank++] = 1;
  for (int axis = 0; axis < shape->rank; axis++) padded.dims[padded.rank++] = shape->dims[axis];
  return padded;
}

bool nntc_shape_broadcasts_to(const nntc_shape *small, const nntc_shape *full) {
  if (small->rank > full->rank) return false;
  for (int back = 1; back <= small->rank; back++) {
    const int64_t size = small->dims[small->rank - back];
    if (size != 1 && size != full->dims[full->rank - back]) return false;
  }
  return true;
}

nntc_shape nntc_shape_without_first(const nntc_shape *shape) {
  nntc_shape rest = {0};
  for (int axis = 1; axis < shape->rank; axis++) rest.dims[rest.rank++] = shape->dims[axis];
  return rest;
}

nntc_shape nntc_shape_squeeze(const nntc_shape *shape) {
  nntc_shape rest = {0};
  for (int axis = 0; axis < shape->rank; axis++) {
    if (shape->dims[axis] != 1) rest.dims[rest.rank++] = shape->dims[axis];
  }
  return rest;
}

nntc_shape_text nntc_shape_format(const nntc_shape *shape) {
  nntc_shape_text result = {"scalar"};
  size_t used = 0;
  for (int axis = 0; axis < shape->rank; axis++) {
    used += (size_t)snprintf(result.text + used, sizeof result.text - used, "%s%" PRId64, axis ? ":" : "",
                             shape->dims[axis]);
  }
  return result;
}
