#include "nntrainer-c/files/classic_order.h"

#include <string.h>

#include "base/sizes.h"

enum { BAND_FLOATS = 1 << 16 };

static int64_t origin_of(const nntc_reordering *r, int64_t index) {
  return (r->to_classic ? nntc_index_from_classic : nntc_index_to_classic)(r->spec, index);
}

/* Cells are the runs that both orders keep together. A column of them is mostly one run at the origin, and so one read.
 */
static nntc_status fill_band(const nntc_reordering *r, int64_t index) {
  const nntc_shape *shape = &r->spec->shape;
  const bool swaps = r->spec->classic.swaps_axes;
  const int64_t all_rows = shape->dims[swaps && r->to_classic], row_size = nntc_shape_elements(shape) / all_rows;
  const int64_t cell = nntc_shape_product(shape, swaps ? 2 : 1, shape->rank);
  const int64_t most_rows = nntc_clamp(BAND_FLOATS / row_size, 1, all_rows);
  const int64_t top = index / row_size / most_rows * most_rows, rows = nntc_min(most_rows, all_rows - top);

  r->band->owner = NULL;
  float *band = nntc_workspace_reserve(&r->band->memory, (size_t)(most_rows * (row_size + cell)) * sizeof(float));
  if (!band) return NNTC_NO_MEMORY;
  float *cells = band + most_rows * row_size;
  for (int64_t column = 0; column < row_size; column += cell) {
    for (int64_t row = 0, run; row < rows; row += run) {
      const int64_t at = (top + row) * row_size + column, origin = origin_of(r, at);
      for (run = 1; row + run < rows && origin_of(r, at + run * row_size) == origin + run * cell;) run++;
      NNTC_TRY(r->from.read(r->from.self, origin, run * cell, cells));
      for (int64_t i = 0; i < run; i++) {
        memcpy(band + (row + i) * row_size + column, cells + i * cell, (size_t)cell * sizeof(float));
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
  const nntc_classic_form *form = &reordering->spec->classic;
  if (reordering->band->owner == reordering) reordering->band->owner = NULL; /* It may have described another weight. */
  return form->swaps_axes || form->swapped_rows ? (nntc_source){read_reordered, reordering} : reordering->from;
}
