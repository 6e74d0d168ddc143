#include "tensor/dtypes/block_codec.h"

#include <math.h>

/* The search tries this many grids side by side, one in each lane of its loops. */
enum { CANDIDATES = 16 };

typedef struct {
  float scale[CANDIDATES], offset[CANDIDATES];
  float error[CANDIDATES]; /* Less a constant. */
} candidates;

/* Rounds the values to each grid, and replaces that with the grid that fits those codes best, by least squares. */
static void refit(const nntc_grid_type *type, const float *values, const float *importance, float largest_offset,
                  candidates *c) {
  const float low = (float)type->min_code, high = (float)type->max_code;
  float inverse[CANDIDATES], codes[CANDIDATES] = {0}, squares[CANDIDATES] = {0}, products[CANDIDATES] = {0};
  float weights = 0, sum = 0;
  for (int k = 0; k < CANDIDATES; k++) inverse[k] = nntc_inverse_scale(c->scale[k]);
  for (int i = 0; i < type->group_size; i++) {
    const float x = values[i], weight = importance[i];
    weights += weight;
    sum += weight * x;
#pragma GCC unroll 1
    for (int k = 0; k < CANDIDATES; k++) {
      const float code = nntc_nearest_code((x - c->offset[k]) * inverse[k], low, high), weighted = weight * code;
      codes[k] += weighted;
      squares[k] += weighted * code;
      products[k] += weighted * x;
    }
  }
  for (int k = 0; k < CANDIDATES; k++) {
    const float determinant = weights * squares[k] - codes[k] * codes[k];
    float offset = 0;
    if (type->offset != NNTC_NO_OFFSET && determinant > 1e-4f * weights * squares[k]) {
      offset = (squares[k] * sum - codes[k] * products[k]) / determinant;
      offset = offset < largest_offset ? offset : largest_offset;
    }
    const float scale = squares[k] > 0 ? (products[k] - offset * codes[k]) / squares[k] : 0;
    c->scale[k] = scale;
    c->offset[k] = offset;
    c->error[k] = scale * (offset * codes[k] - products[k]) + offset * (offset * weights - 2 * sum);
  }
}

/* The candidates put the extremes of the normalized values at several distances from the last codes. */
static candidates first_candidates(const nntc_grid_type *type) {
  candidates c = {0};
  for (int k = 0; k < CANDIDATES; k++) {
    if (type->offset == NNTC_NO_OFFSET) {
      c.scale[k] = 1 / ((float)type->min_code + 0.2f * (float)(10 - k));
      continue;
    }
    const int row = k / 4, column = k % 4;
    const float lowest = 0.3f * (float)(row - 2), highest = (float)type->max_code + 0.3f * (float)(column - 1);
    c.scale[k] = 1 / (highest - lowest);
    c.offset[k] = -lowest * c.scale[k];
  }
  return c;
}

nntc_grid nntc_fit_grid(const nntc_grid_type *type, const float *values, const float *importance) {
  float least = type->offset == NNTC_ANY_OFFSET ? values[0] : 0, most = values[0];
  for (int i = 0; i < type->group_size; i++) {
    least = values[i] < least ? values[i] : least;
    most = values[i] > most ? values[i] : most;
  }
  /* Without an offset the value of the largest magnitude takes the lowest code, so the scale may be negative. */
  const bool has_offset = type->offset != NNTC_NO_OFFSET;
  const float origin = has_offset ? least : 0, unit = has_offset ? most - least : most > -least ? most : least;
  const float inverse = nntc_inverse_scale(unit);
  if (inverse == 0) return (nntc_grid){0, origin};
  float normalized[NNTC_MAX_GRID_GROUP];
  for (int i = 0; i < type->group_size; i++) normalized[i] = (values[i] - origin) * inverse;

  candidates c = first_candidates(type);
  const float largest_offset = type->offset == NNTC_NEGATIVE_OFFSET ? -origin * inverse : INFINITY;
  refit(type, normalized, importance, largest_offset, &c);
  if (has_offset) refit(type, normalized, importance, largest_offset, &c);
  int best = 0;
  for (int k = 1; k < CANDIDATES; k++) best = c.error[k] < c.error[best] ? k : best;
  return (nntc_grid){c.scale[best] * unit, origin + c.offset[best] * unit};
}

float nntc_grid_error(const nntc_grid_type *type, nntc_grid grid, const float *values, const float *importance) {
  const float inverse = nntc_inverse_scale(grid.scale), low = (float)type->min_code, high = (float)type->max_code;
  float errors[NNTC_MAX_GRID_GROUP], sum = 0;
  for (int i = 0; i < type->group_size; i++) {
    const float x = values[i] - grid.offset, error = x - grid.scale * nntc_nearest_code(x * inverse, low, high);
    errors[i] = importance[i] * error * error;
  }
  for (int i = 0; i < type->group_size; i++) sum += errors[i];
  return sum;
}

void nntc_encode_blocks(void *dtype, void *bytes, const float *values, int64_t count) {
  const nntc_dtype *self = dtype;
  const nntc_block_codec *codec = self->codec;
  const int size = (int)self->block_elements, group_size = codec->grid.group_size;
  const float low = (float)codec->grid.min_code, high = (float)codec->grid.max_code;
  float ones[NNTC_MAX_BLOCK_ELEMENTS];
  for (int i = 0; i < size; i++) ones[i] = 1;
  for (char *block = bytes; count > 0; count -= size, values += size, block += self->block_bytes) {
    nntc_grid grids[NNTC_MAX_BLOCK_GROUPS];
    int8_t codes[NNTC_MAX_BLOCK_ELEMENTS];
    codec->fit(&codec->grid, block, values, ones);
    codec->read_grids(block, grids);
    for (int first = 0; first < size; first += group_size) {
      const nntc_grid grid = grids[first / group_size];
      const float inverse = nntc_inverse_scale(grid.scale);
      for (int i = first; i < first + group_size; i++) {
        codes[i] = (int8_t)nntc_nearest_code((values[i] - grid.offset) * inverse, low, high);
      }
    }
    codec->write_codes(block, codes);
  }
}
