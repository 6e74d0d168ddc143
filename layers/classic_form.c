/* Between NNTrainer's order of a weight's elements and ours. */
#include "layers/variable.h"

static int64_t classic_row(const nntc_weight_spec *spec, int64_t row) {
  const int64_t block = spec->classic.swapped_rows;
  return row < 2 * block ? (row + block) % (2 * block) : row;
}

int64_t nntc_index_from_classic(const nntc_weight_spec *spec, int64_t classic_index) {
  const int64_t rows = spec->shape.dims[0], row_size = nntc_shape_elements(&spec->shape) / rows;
  if (!spec->classic.swaps_axes) {
    return classic_row(spec, classic_index / row_size) * row_size + classic_index % row_size;
  }
  const int64_t cell = row_size / spec->shape.dims[1], pair = classic_index / cell;
  return classic_row(spec, pair % rows) * row_size + pair / rows * cell + classic_index % cell;
}

int64_t nntc_index_to_classic(const nntc_weight_spec *spec, int64_t index) {
  const int64_t rows = spec->shape.dims[0], row_size = nntc_shape_elements(&spec->shape) / rows;
  const int64_t row = classic_row(spec, index / row_size), within = index % row_size;
  if (!spec->classic.swaps_axes) return row * row_size + within;
  const int64_t cell = row_size / spec->shape.dims[1];
  return (within / cell * rows + row) * cell + within % cell;
}
