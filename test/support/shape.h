// Lets a test write a shape as {2, 3, 4, 5}.
#ifndef NNTC_TEST_SUPPORT_SHAPE_H
#define NNTC_TEST_SUPPORT_SHAPE_H

#include <functional>
#include <numeric>
#include <vector>

#include "nntc/shape.h"

struct Shape : nntc_shape {
  Shape(const nntc_shape &shape) : nntc_shape(shape) {}
  Shape(std::initializer_list<int64_t> sizes) : Shape(std::vector<int64_t>(sizes)) {}
  explicit Shape(const std::vector<int64_t> &sizes) : nntc_shape{} {
    for (int64_t size : sizes) dims[rank++] = size;
  }
  operator const nntc_shape *() const { return this; }
  int64_t Elements() const { return std::accumulate(dims, dims + rank, int64_t{1}, std::multiplies<>()); }
};

#endif
