#include "nntrainer-c/frontends/nntrainer/weight_order.h"

#include <string.h>

#include "base/sizes.h"
#include "nntrainer-c/params/values.h"
#include "tensor/kernels/kernels.h"

enum { BAND_FLOATS = 1 << 16 };

static int64_t nntrainer_row(const nntc_parameter_spec *spec, int64_t row) {
  const int64_t block = spec->nntrainer.swapped_rows;
  if (row >= 2 * block) return row;
  return row < block ? row + block : row - block;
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

static int64_t origin_of(const nntc_reordering *r, int64_t index) {
  return (r->to_nntrainer ? nntc_index_from_nntrainer : nntc_index_to_nntrainer)(r->spec, index);
}

/* Cells are the runs that both orders keep together. A column of them is mostly one run at the origin, and so one read.
 */
static nntc_status fill_band(const nntc_reordering *r, int64_t index) {
  const nntc_shape *shape = &r->spec->shape;
  const bool swaps = r->spec->nntrainer.swaps_axes;
  const int64_t all_rows = shape->dims[swaps && r->to_nntrainer], row_size = nntc_shape_elements(shape) / all_rows;
  const int64_t cell = nntc_shape_product(shape, swaps ? 2 : 1, shape->rank), block = r->spec->nntrainer.swapped_rows;
  const int64_t most_rows = nntc_clamp(BAND_FLOATS / row_size, 1, all_rows);
  const int64_t top = index / row_size / most_rows * most_rows, rows = nntc_min(most_rows, all_rows - top);

  r->band->owner = NULL;
  float *band = nntc_workspace_reserve(&r->band->memory, (size_t)(most_rows * (row_size + cell)) * sizeof(float));
  if (!band) return NNTC_NO_MEMORY;
  float *cells = band + most_rows * row_size;
  for (int64_t column = 0; column < row_size; column += cell) {
    for (int64_t row = 0, run; row < rows; row += run) {
      const int64_t at = (top + row) * row_size + column, origin = origin_of(r, at);
      run = block ? nntc_min(rows - row, block - (top + row) % block) : rows - row;
      NNTC_TRY(r->from.read(r->from.self, origin, run * cell, cells));
      float *to = band + row * row_size + column;
      for (int64_t within = 0; within < cell; within++) {
        for (int64_t i = 0; i < run; i++) to[i * row_size + within] = cells[i * cell + within];
      }
    }
  }
  r->band->owner = r;
  r->band->elements = (nntc_range){top * row_size, (top + rows) * row_size};
  return NNTC_OK;
}

static nntc_status read_reordered(void *self, int64_t first, int64_t count, float *values) {
  const nntc_reordering *r = self;
  const nntc_range *held = &r->band->elements;
  for (int64_t at = first, run; at < first + count; at += run) {
    if (r->band->owner != r || at < held->begin || at >= held->end) NNTC_TRY(fill_band(r, at));
    run = nntc_min(first + count, held->end) - at;
    memcpy(values + (at - first), (float *)r->band->memory.block + (at - held->begin), (size_t)run * sizeof(float));
  }
  return NNTC_OK;
}

nntc_source nntc_source_of_reordering(nntc_reordering *reordering) {
  const nntc_nntrainer_weight *layout = &reordering->spec->nntrainer;
  if (reordering->band->owner == reordering) reordering->band->owner = NULL; /* It may have described another weight. */
  return layout->swaps_axes || layout->swapped_rows ? (nntc_source){read_reordered, reordering} : reordering->from;
}

nntc_status nntc_transpose_from_nntrainer(const nntc_reordering *r, float *into) {
  const int64_t rows = r->spec->shape.dims[0], columns = r->spec->shape.dims[1];
  const int64_t most = nntc_clamp(BAND_FLOATS / rows, 1, columns);
  const int64_t block = r->spec->nntrainer.swapped_rows ? r->spec->nntrainer.swapped_rows : rows;
  r->band->owner = NULL;
  float *band = nntc_workspace_reserve(&r->band->memory, (size_t)(most * rows) * sizeof(float));
  if (!band) return NNTC_NO_MEMORY;
  for (int64_t left = 0; left < columns; left += most) {
    const int64_t count = nntc_min(most, columns - left);
    NNTC_TRY(r->from.read(r->from.self, left * rows, count * rows, band));
    NNTC_TRY(nntc_check_encodable(&nntc_dtype_fp32, left * rows, count * rows, band));
    for (int64_t top = 0; into && top < rows; top += block) {
      float *to = into + nntc_index_from_nntrainer(r->spec, left * rows + top);
      nntc_default_kernels()->transpose(to, columns, band + top, rows, count, block);
    }
  }
  return NNTC_OK;
}

void nntc_read_in_nntrainer_order(const nntc_parameter *weight, float *to) {
  float values[NNTC_CHUNK_FLOATS];
  for (int64_t first = 0, total = nntc_tensor_elements(&weight->tensor); first < total; first += NNTC_CHUNK_FLOATS) {
    const int64_t count = nntc_min(total - first, NNTC_CHUNK_FLOATS);
    nntc_parameter_read(weight, first, count, values);
    for (int64_t i = 0; i < count; i++) to[nntc_index_to_nntrainer(weight->spec, first + i)] = values[i];
  }
}

static size_t rank_of(const nntc_network *network, const char *layer) {
  size_t node;
  return nntc_name_index_find(&network->by_name, layer, &node) ? network->nodes.items[node].rank : SIZE_MAX;
}

/* The uses are in the order in which the layers run. */
const nntc_parameter *nntc_nntrainer_weight_at(const nntc_network *network, const nntc_parameters *parameters,
                                               const char *layer, size_t index) {
  const nntc_weight_use *uses = parameters->uses.items;
  const size_t rank = rank_of(network, layer);
  size_t first = 0;
  for (size_t end = parameters->uses.count; first < end;) {
    const size_t middle = first + (end - first) / 2;
    if (rank_of(network, uses[middle].layer) < rank) {
      first = middle + 1;
    } else {
      end = middle;
    }
  }
  const bool exists = index < parameters->uses.count - first && rank_of(network, uses[first + index].layer) == rank;
  return exists ? &parameters->list.items[uses[first + index].parameter] : NULL;
}
