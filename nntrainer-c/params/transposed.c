#include "nntrainer-c/params/transposed.h"

#include <string.h>

#include "base/sizes.h"

/* Narrower bands would take a read for every few elements. */
enum { BAND_COLUMNS = 256, MAX_BAND_FLOATS = 1 << 20 };

typedef struct {
  nntc_source matrix;
  int64_t rows, columns, band_columns;
  nntc_band_cache *cache;
} transposed;

/* The band holds the columns one after the other. */
static nntc_status read_band(const transposed *t, int64_t first_column) {
  nntc_band_cache *cache = t->cache;
  if (cache->owner == t && cache->first_column == first_column) return NNTC_OK;
  cache->owner = NULL;
  float *band = cache->memory.block, part[BAND_COLUMNS];
  const int64_t count = nntc_min(t->band_columns, t->columns - first_column);
  for (int64_t row = 0; row < t->rows; row++) {
    NNTC_TRY(t->matrix.read(t->matrix.self, row * t->columns + first_column, count, part));
    for (int64_t i = 0; i < count; i++) band[i * t->rows + row] = part[i];
  }
  cache->owner = t;
  cache->first_column = first_column;
  return NNTC_OK;
}

static nntc_status read_transposed(void *self, int64_t first, int64_t count, float *values) {
  const transposed *t = self;
  const int64_t band_floats = t->band_columns * t->rows;
  for (int64_t done = 0, run; done < count; done += run) {
    const int64_t at = (first + done) % band_floats;
    run = nntc_min(count - done, band_floats - at);
    NNTC_TRY(read_band(t, (first + done) / band_floats * t->band_columns));
    memcpy(values + done, (const float *)t->cache->memory.block + at, (size_t)run * sizeof *values);
  }
  return NNTC_OK;
}

/* The cache grows here, so that reading allocates nothing. */
nntc_status nntc_transpose_source(nntc_source *source, const nntc_shape *shape, nntc_band_cache *cache,
                                  nntc_region *region) {
  const int64_t rows = shape->dims[0], columns = shape->dims[1];
  const int64_t band_columns = nntc_clamp(MAX_BAND_FLOATS / rows, 1, nntc_min(columns, BAND_COLUMNS));
  cache->owner = NULL;
  transposed *t = NNTC_NEW(region, transposed, 1);
  if (!t || !nntc_workspace_reserve(&cache->memory, (size_t)(band_columns * rows) * sizeof(float)))
    return NNTC_NO_MEMORY;
  *t = (transposed){*source, rows, columns, band_columns, cache};
  *source = (nntc_source){read_transposed, t};
  return NNTC_OK;
}
