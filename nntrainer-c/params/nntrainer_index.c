/* Between NNTrainer's order of a weight's elements and ours. */
#include "graph/parameter.h"

static int64_t nntrainer_row(const nntc_parameter_spec *spec, int64_t row) {
  const int64_t block = spec->nntrainer.swapped_rows;
  return row < 2 * block ? (row + block) % (2 * block) : row;
}

int64_t nntc_index_from_nntrainer(const nntc_parameter_spec *spec, int64_t nntrainer_index) {
  const int64_t rows = spec->shape.dims[0], row_size = nntc_shape_elements(&spec->shape) / rows;
  if (!spec->nntrainer.swaps_axes) {
    return nntrainer_row(spec, nntrainer_index / row_size) * row_size + nntrainer_index % row_size;
  }
  const int64_t cell = row_size / spec->shape.dims[1], pair = nntrainer_index / cell;
  return nntrainer_row(spec, pair % rows) * row_size + pair / rows * cell + nntrainer_index % cell;
}

int64_t nntc_index_to_nntrainer(const nntc_parameter_spec *spec, int64_t index) {
  const int64_t rows = spec->shape.dims[0], row_size = nntc_shape_elements(&spec->shape) / rows;
  const int64_t row = nntrainer_row(spec, index / row_size), within = index % row_size;
  if (!spec->nntrainer.swaps_axes) return row * row_size + within;
  const int64_t cell = row_size / spec->shape.dims[1];
  return (within / cell * rows + row) * cell + within % cell;
}
