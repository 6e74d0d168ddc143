/* The transforms of Winograd's F(2x2, 3x3) and F(4x4, 3x3), a vector of channels at a time. Each applies the same
 * line transform down the columns of a square and then along its rows. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_WINOGRAD_H
#define NNTC_TENSOR_KERNELS_SIMD_WINOGRAD_H

#include <math.h>

#include "tensor/kernels/kernels.h"
#include "tensor/kernels/simd/vector.h"

/* F(2, 3) interpolates at 0, +-1 and infinity, and F(4, 3) at 0, +-NEAR, +-FAR and infinity. The usual 1 and 2 would
 * round several times worse. */
#define NEAR 0.625f
#define FAR 1.5f
#define NEAR2 (NEAR * NEAR)
#define FAR2 (FAR * FAR)
#define ZERO_WEIGHT (1 / (NEAR2 * FAR2))
#define NEAR_WEIGHT (1 / (2 * NEAR2 * (NEAR2 - FAR2)))
#define FAR_WEIGHT (1 / (2 * FAR2 * (FAR2 - NEAR2)))

INLINE vfloat plus_times(vfloat sum, float factor, vfloat v) { return vfma(vsplat(factor), v, sum); }

INLINE void both_signs(vfloat *to, vfloat even, float factor, vfloat odd) {
  to[0] = plus_times(even, factor, odd);
  to[1] = plus_times(even, -factor, odd);
}

INLINE void transform_1d_f2(nntc_winograd_part part, vfloat *to, const vfloat *v) {
  if (part == NNTC_WINOGRAD_INPUT) {
    to[0] = v[0] - v[2];
    to[1] = v[1] + v[2];
    to[2] = v[2] - v[1];
    to[3] = v[3] - v[1];
  } else if (part == NNTC_WINOGRAD_FILTER) {
    to[0] = v[0];
    to[3] = v[2];
    both_signs(to + 1, (v[0] + v[2]) * 0.5f, 0.5f, v[1]);
  } else {
    to[0] = v[0];
    to[1] = v[0] + v[1];
    to[2] = v[0] - v[1];
    to[3] = v[1];
  }
}

INLINE void transform_1d_f4(nntc_winograd_part part, vfloat *to, const vfloat *v) {
  if (part == NNTC_WINOGRAD_INPUT) {
    const vfloat even_far = plus_times(v[4], -FAR2, v[2]), odd_far = plus_times(v[3], -FAR2, v[1]);
    const vfloat even_near = plus_times(v[4], -NEAR2, v[2]), odd_near = plus_times(v[3], -NEAR2, v[1]);
    to[0] = plus_times(even_far, -NEAR2, plus_times(v[2], -FAR2, v[0]));
    both_signs(to + 1, even_far, NEAR, odd_far);
    both_signs(to + 3, even_near, FAR, odd_near);
    to[5] = plus_times(plus_times(v[5], -FAR2, v[3]), -NEAR2, odd_far);
  } else if (part == NNTC_WINOGRAD_FILTER) {
    to[0] = v[0] * ZERO_WEIGHT;
    to[5] = v[2];
    both_signs(to + 1, plus_times(v[0], NEAR2, v[2]) * NEAR_WEIGHT, NEAR * NEAR_WEIGHT, v[1]);
    both_signs(to + 3, plus_times(v[0], FAR2, v[2]) * FAR_WEIGHT, FAR * FAR_WEIGHT, v[1]);
  } else {
    to[0] = v[0];
    to[5] = v[3];
    both_signs(to + 1, plus_times(v[0], NEAR2, v[2]), NEAR, plus_times(v[1], NEAR2, v[3]));
    both_signs(to + 3, plus_times(v[0], FAR2, v[2]), FAR, plus_times(v[1], FAR2, v[3]));
  }
}

/* These are the transposes of the two above. */
INLINE void inverse_1d_f2(nntc_winograd_part part, vfloat *to, const vfloat *v) {
  const vfloat sum = v[1] + v[2], difference = v[1] - v[2];
  if (part == NNTC_WINOGRAD_FILTER) {
    to[0] = plus_times(v[0], 0.5f, sum);
    to[1] = difference * 0.5f;
    to[2] = plus_times(v[3], 0.5f, sum);
  } else {
    to[0] = v[0] + sum;
    to[1] = difference + v[3];
  }
}

INLINE void inverse_1d_f4(nntc_winograd_part part, vfloat *to, const vfloat *v) {
  const vfloat even_near = v[1] + v[2], odd_near = v[1] - v[2], even_far = v[3] + v[4], odd_far = v[3] - v[4];
  if (part == NNTC_WINOGRAD_FILTER) {
    to[0] = plus_times(plus_times(v[0] * ZERO_WEIGHT, NEAR_WEIGHT, even_near), FAR_WEIGHT, even_far);
    to[1] = plus_times(odd_near * (NEAR * NEAR_WEIGHT), FAR * FAR_WEIGHT, odd_far);
    to[2] = plus_times(plus_times(v[5], NEAR2 * NEAR_WEIGHT, even_near), FAR2 * FAR_WEIGHT, even_far);
  } else {
    to[0] = v[0] + even_near + even_far;
    to[1] = plus_times(odd_near * NEAR, FAR, odd_far);
    to[2] = plus_times(even_near * NEAR2, FAR2, even_far);
    to[3] = plus_times(plus_times(v[5], NEAR * NEAR2, odd_near), FAR * FAR2, odd_far);
  }
}

INLINE void transform_1d(nntc_winograd_part part, int tile, vfloat *to, const vfloat *v) {
  if (tile == 2) {
    transform_1d_f2(part, to, v);
  } else {
    transform_1d_f4(part, to, v);
  }
}

INLINE void inverse_1d(nntc_winograd_part part, int tile, vfloat *to, const vfloat *v) {
  if (tile == 2) {
    inverse_1d_f2(part, to, v);
  } else {
    inverse_1d_f4(part, to, v);
  }
}

enum { MAX_POINTS = 6 };

/* Keeps the compiler from working out all 36 addresses ahead, and spilling them. */
#define OPAQUE(pointer) __asm__("" : "+r"(pointer))

INLINE void transform_vector(nntc_winograd_part part, int tile, float *planes, int64_t plane_step,
                             const float *const *cells, int64_t at) {
  const int side = nntc_winograd_side(part, tile), points = tile + 2;
  vfloat line[MAX_POINTS], half_done[MAX_POINTS][MAX_POINTS];
  UNROLL for (int x = 0; x < side; x++) {
    UNROLL for (int y = 0; y < side; y++) line[y] = vload(cells[y * side + x] + at);
    transform_1d(part, tile, half_done[x], line);
  }
  UNROLL for (int y = 0; y < points; y++) {
    vfloat done[MAX_POINTS];
    UNROLL for (int x = 0; x < side; x++) line[x] = half_done[x][y];
    transform_1d(part, tile, done, line);
    UNROLL for (int x = 0; x < points; x++, planes += plane_step) {
      OPAQUE(planes);
      vstore(planes, done[x]);
    }
  }
}

INLINE void transform_square(nntc_winograd_part part, int tile, const nntc_winograd_square *s,
                             const float *const *cells) {
  const int64_t count = s->count, plane_step = s->plane_step;
  float *planes = s->planes;
  for (int64_t at = 0; at < count; at += LANES) transform_vector(part, tile, planes + at, plane_step, cells, at);
}

INLINE void transform_part(int tile, const nntc_winograd_square *square, const float *const *cells) {
  switch (square->part) {
    case NNTC_WINOGRAD_INPUT: transform_square(NNTC_WINOGRAD_INPUT, tile, square, cells); break;
    case NNTC_WINOGRAD_FILTER: transform_square(NNTC_WINOGRAD_FILTER, tile, square, cells); break;
    case NNTC_WINOGRAD_OUTPUT: transform_square(NNTC_WINOGRAD_OUTPUT, tile, square, cells); break;
  }
}

__attribute__((noinline)) static void transform_whole_vectors(const nntc_winograd_square *square,
                                                              const float *const *cells) {
  if (square->tile == 2) {
    transform_part(2, square, cells);
  } else {
    transform_part(4, square, cells);
  }
}

INLINE void inverse_vector(nntc_winograd_part part, int tile, const nntc_winograd_square *s, float *const *cells,
                           int64_t at, int64_t left) {
  const int side = nntc_winograd_side(part, tile), points = tile + 2;
  const float *planes = s->planes + at;
  vfloat line[MAX_POINTS], half_done[MAX_POINTS][MAX_POINTS];
  UNROLL for (int y = 0; y < points; y++) {
    UNROLL for (int x = 0; x < points; x++, planes += s->plane_step) {
      OPAQUE(planes);
      line[x] = vload(planes);
    }
    inverse_1d(part, tile, half_done[y], line);
  }
  const vfloat bias = s->bias ? vload_n(s->bias + at, left) : VZERO, floor = vsplat(s->relu ? 0 : -INFINITY);
  UNROLL for (int x = 0; x < side; x++) {
    vfloat done[MAX_POINTS];
    UNROLL for (int y = 0; y < points; y++) line[y] = half_done[y][x];
    inverse_1d(part, tile, done, line);
    UNROLL for (int y = 0; y < side; y++) {
      vstore(cells[y * side + x] + at, part == NNTC_WINOGRAD_OUTPUT ? vmax(floor, done[y] + bias) : done[y]);
    }
  }
}

INLINE void inverse_square(nntc_winograd_part part, int tile, const nntc_winograd_square *square, float *const *cells) {
  const nntc_winograd_square s = *square;
  for (int64_t at = 0; at < s.count; at += LANES) inverse_vector(part, tile, &s, cells, at, s.count - at);
}

__attribute__((noinline)) static void inverse_whole_vectors(const nntc_winograd_square *square, float *const *cells) {
  if (square->part == NNTC_WINOGRAD_FILTER) {
    if (square->tile == 2) {
      inverse_square(NNTC_WINOGRAD_FILTER, 2, square, cells);
    } else {
      inverse_square(NNTC_WINOGRAD_FILTER, 4, square, cells);
    }
  } else {
    if (square->tile == 2) {
      inverse_square(NNTC_WINOGRAD_OUTPUT, 2, square, cells);
    } else {
      inverse_square(NNTC_WINOGRAD_OUTPUT, 4, square, cells);
    }
  }
}

/* A last, partial vector goes by way of the stack, which spares a second copy of each transform. */
typedef struct {
  nntc_winograd_square square;
  int cell_count;
  float values[MAX_POINTS * MAX_POINTS][LANES], *cells[MAX_POINTS * MAX_POINTS];
} square_tail;

INLINE nntc_winograd_square whole_vectors_of(nntc_winograd_square square) {
  square.count -= square.count % LANES;
  return square;
}

/* Returns where it starts. */
static int64_t prepare_tail(square_tail *tail, const nntc_winograd_square *square) {
  const int64_t start = whole_vectors_of(*square).count;
  const int side = nntc_winograd_side(square->part, square->tile);
  tail->square = *square;
  tail->square.planes += start;
  tail->square.count -= start;
  if (square->bias) tail->square.bias += start;
  tail->cell_count = side * side;
  for (size_t cell = 0; cell < NNTC_COUNT(tail->cells); cell++) tail->cells[cell] = tail->values[cell];
  return start;
}

static void winograd_transform(const nntc_winograd_square *square, const float *const *cells) {
  const nntc_winograd_square whole = whole_vectors_of(*square);
  transform_whole_vectors(&whole, cells);
  if (whole.count == square->count) return;
  square_tail tail;
  const int64_t start = prepare_tail(&tail, square);
  for (int i = 0; i < tail.cell_count; i++) vstore(tail.values[i], vload_part(cells[i] + start, tail.square.count));
  transform_whole_vectors(&tail.square, (const float *const *)tail.cells);
}

static void winograd_inverse_transform(const nntc_winograd_square *square, float *const *cells) {
  const nntc_winograd_square whole = whole_vectors_of(*square);
  inverse_whole_vectors(&whole, cells);
  if (whole.count == square->count) return;
  square_tail tail;
  const int64_t start = prepare_tail(&tail, square);
  inverse_whole_vectors(&tail.square, tail.cells);
  for (int i = 0; i < tail.cell_count; i++) vstore_part(cells[i] + start, vload(tail.values[i]), tail.square.count);
}

#endif
