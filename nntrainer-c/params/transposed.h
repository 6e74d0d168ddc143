/* Reading a matrix as its transpose, a band of columns at a time. */
#ifndef NNTC_PARAMS_TRANSPOSED_H
#define NNTC_PARAMS_TRANSPOSED_H

#include "base/region.h"
#include "graph/parameter.h"
#include "tensor/quant/stream.h"

/* Holds the latest band of any number of matrices. Start one with {.memory.context = context}. */
typedef struct {
  nntc_workspace memory;
  const void *owner;
  int64_t first_column;
} nntc_band_cache;

/* Replaces the source of a matrix of that shape with one of its transpose, which refers to the region and the cache. */
nntc_status nntc_transpose_source(nntc_source *source, const nntc_shape *shape, nntc_band_cache *cache,
                                  nntc_region *region);

static inline nntc_shape nntc_transposed_shape(const nntc_shape *matrix) {
  const nntc_shape shape = {2, {matrix->dims[1], matrix->dims[0]}};
  return shape;
}

/* Returns whether a file that has the parameter in that dtype has its transpose. Quantized files have our order. */
static inline bool nntc_is_transposed_in(const nntc_parameter *parameter, const nntc_dtype *dtype) {
  return parameter->spec->is_transposed && dtype && nntc_dtype_is_float(dtype);
}

/* Returns the shape that a parameter has in the API and in files of that dtype. */
static inline nntc_shape nntc_outer_shape(const nntc_parameter *parameter, const nntc_dtype *dtype) {
  const nntc_shape *shape = &parameter->tensor.shape;
  return nntc_is_transposed_in(parameter, dtype) ? nntc_transposed_shape(shape) : *shape;
}

#endif
