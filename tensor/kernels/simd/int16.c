/* Products in 16-bit integers on AVX2 or AVX-512 VNNI. The norms of the codes in a row of a and in a column of b have a
 * product below 2^31. So by the Cauchy-Schwarz inequality no result overflows.
 *
 * Each row of the weight has a scale. If those rows are b's columns, it is applied to the sums. Otherwise it varies
 * along the depth, and is applied to a before that is quantized. */
#include "tensor/kernels/int16.h"

#include <math.h>

#include "tensor/dtypes/half.h"
#include "tensor/kernels/simd/vector.h"
#include "tensor/quant/groups.h"

enum { PANEL_WIDTH = TILE_VECTORS * LANES, GROUP = NNTC_INT16_GROUP, HALF = GROUP / 2, QUARTER = GROUP / 4 };
enum { MAX_DEPTH = NNTC_INT16_MAX_DEPTH, MAX_CELLS = MAX_DEPTH / 2, MAX_COLUMNS = NNTC_INT16_MAX_COLUMNS };
enum { A_NORM = 24500, B_NORM = 87000, MAX_B_CODE = 8191 }; /* A code of a and one of b have a sum of 16 bits. */
enum { Q4_BYTES = 2 + HALF, Q8_BYTES = 2 + GROUP, ROWS_AHEAD = 8 };

/* The tiles' steps are in assembly, since GCC would copy or spill the sums around intrinsics. */
#ifdef NNTC_ISA_AVX512

enum { ROWS = NNTC_TILE_ROWS };

INLINE vuint vdot(vuint a, vuint b, vuint sums) {
#ifdef INT16_KERNELS /* Tests build a second copy that runs on any AVX2 machine. */
  return sums + (vuint)(((vint)(a << 16) >> 16) * ((vint)(b << 16) >> 16)) + (vuint)(((vint)a >> 16) * ((vint)b >> 16));
#else
#define INT16_KERNELS nntc_int16_avx512_vnni
  __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
#endif
}

INLINE vuint vcorrection(vuint first, vuint second) { return (vuint){0}; }

#else

#define INT16_KERNELS nntc_int16_avx2
enum { ROWS = 4 };

/* Winograd's inner product: (a0 + b1)(a1 + b0) is a0 b0 + a1 b1, and two terms that each belong to one operand. That
 * trades every other multiplication for an addition, for which there are more units. Cells i and i + 8 are paired. */
INLINE void add_products(vuint *sums, vuint a0, vuint a1, const vuint *b0, const vuint *b1) {
  vuint first, second;
  __asm__(
      "vpaddw %[b10], %[a0], %[first]\n\tvpaddw %[b00], %[a1], %[second]\n\t"
      "vpaddw %[b11], %[a0], %[a0]\n\tvpaddw %[b01], %[a1], %[a1]\n\t"
      "vpmaddwd %[second], %[first], %[first]\n\tvpmaddwd %[a1], %[a0], %[a0]\n\t"
      "vpaddd %[first], %[left], %[left]\n\tvpaddd %[a0], %[right], %[right]"
      : [left] "+x"(sums[0]), [right] "+x"(sums[1]), [a0] "+&x"(a0), [a1] "+&x"(a1), [first] "=&x"(first),
        [second] "=&x"(second)
      : [b00] "x"(b0[0]), [b01] "x"(b0[1]), [b10] "x"(b1[0]), [b11] "x"(b1[1]));
}

INLINE vuint vcorrection(vuint first, vuint second) {
  return (vuint)_mm256_madd_epi16((__m256i)first, (__m256i)second);
}

#endif

typedef struct {
  _Alignas(vfloat) float values[MAX_DEPTH];
  float scales[MAX_COLUMNS];
  vuint corrections[MAX_COLUMNS / LANES];
  float cells[LANES * MAX_CELLS]; /* Some columns of b, before they are transposed. */
} stage;

_Static_assert(sizeof(stage) <= NNTC_INT16_STAGE_FLOATS * sizeof(float), "the stage must fit its scratch");

INLINE vfloat vfloats(vint v) { return __builtin_convertvector(v, vfloat); }
INLINE vuint vload_cells(const float *from) { return (vuint)vload(from); }

/* Adding 1.5 * 2^23 rounds, and leaves the code in the low bits. */
INLINE vfloat vcells(vfloat low, float low_factor, vfloat high, float high_factor) {
  const vuint first = (vuint)vfma(low, vsplat(low_factor), vsplat(0x1.8p23f));
  return (vfloat)((first & 0xffff) | (vuint)vfma(high, vsplat(high_factor), vsplat(0x1.8p23f)) << 16);
}

/* Quantizes whole groups, whose cells start `step` apart. */
INLINE void quantize_run(float *cells, int64_t step, const float *values, int64_t count, float factor) {
  for (; count > 0; count -= GROUP, values += GROUP, cells += step) {
    UNROLL for (int i = 0; i < HALF; i += LANES) {
      vstore(cells + i, vcells(vload(values + i), factor, vload(values + HALF + i), factor));
    }
  }
}

/* Values too small to scale up become zeros. */
INLINE float factor_for(float size, float limit) { return size > 0x1p-100f ? limit / size : 0; }

INLINE float largest_b_code(const nntc_int16_job *job) {
  return (float)nntc_min((int64_t)(B_NORM / sqrtf((float)job->block_depth)), MAX_B_CODE);
}

INLINE nntc_range block_from(const nntc_int16_job *job, int64_t first) {
  return (nntc_range){first, nntc_min(first + job->block_depth, job->gemm->depth)};
}

/* The weight's rows, and how they are laid out if they are in q4_0 or q8_0. */
typedef struct {
  const nntc_tensor *tensor;
  int64_t first_row, width;
  int64_t block_bytes, row_bytes; /* 0 for other dtypes. */
} weight_rows;

static weight_rows rows_of(const nntc_int16_job *job) {
  const nntc_tensor *tensor = job->weight.tensor;
  weight_rows rows = {tensor, job->weight.first_row, nntc_shape_last(&tensor->shape)};
  if (rows.width % GROUP == 0 && tensor->dtype == &nntc_dtype_q4_0) rows.block_bytes = Q4_BYTES;
  if (rows.width % GROUP == 0 && tensor->dtype == &nntc_dtype_q8_0) rows.block_bytes = Q8_BYTES;
  rows.row_bytes = rows.width / GROUP * rows.block_bytes;
  return rows;
}

INLINE const uint8_t *block_at(const weight_rows *w, int64_t row, int64_t column) {
  return (const uint8_t *)w->tensor->data + (w->first_row + row) * w->row_bytes + column / GROUP * w->block_bytes;
}

INLINE uint16_t scale_bits(const uint8_t *block) { return (uint16_t)(block[0] | block[1] << 8); }

/* Nearly all scales are normal numbers. */
INLINE float block_scale(const uint8_t *block) {
  const uint32_t half = scale_bits(block);
  if (__builtin_expect(!(half & 0x7c00), 0)) return nntc_half_value((uint16_t)half);
  return nntc_bits_float((half & 0x8000) << 16 | (((half & 0x7fff) << 13) + (0x70U << 23)));
}

/* Decodes a run of a row, and pads it with zeros to whole groups. */
static void decode_run(float *values, const weight_rows *w, int64_t row, nntc_range run) {
  const int64_t count = nntc_length(run), block_bytes = w->block_bytes;
  if (!block_bytes) {
    nntc_tensor_decode(w->tensor, (w->first_row + row) * w->width + run.begin, count, values);
    for (int64_t i = count; i % GROUP; i++) values[i] = 0;
    return;
  }
  const uint8_t *block = block_at(w, row, run.begin);
  const uintptr_t ahead = (uintptr_t)(ROWS_AHEAD * w->row_bytes);
  for (const float *end = values + count; values < end; values += GROUP, block += block_bytes) {
    const vfloat scale = vsplat(block_scale(block));
    __builtin_prefetch((const void *)((uintptr_t)block + ahead)); /* NOLINT(performance-no-int-to-ptr) */
    UNROLL for (int i = 0; i < HALF; i += LANES) {
      const vint bytes = vload_bytes(block + 2 + i);
      if (block_bytes == Q4_BYTES) {
        vstore(values + i, vfma(vfloats(bytes & 15), scale, -8 * scale));
        vstore(values + HALF + i, vfma(vfloats(bytes >> 4), scale, -8 * scale));
      } else {
        vstore(values + i, vfma(vfloats(bytes ^ 128), scale, -128 * scale));
        vstore(values + HALF + i, vfma(vfloats(vload_bytes(block + 2 + HALF + i) ^ 128), scale, -128 * scale));
      }
    }
  }
}

INLINE float largest_of(const float *values, int64_t count) {
  vfloat largest = VZERO;
  for (int64_t i = 0; i < count; i += LANES) largest = vmax(vabs(vload(values + i)), largest);
  return vlargest(largest);
}

/* Bounds the magnitudes in a run of q4_0 or q8_0. Scales order as their bits do. */
INLINE float bound_by_scales(const weight_rows *w, int64_t row, nntc_range run) {
  int64_t largest = 0;
  for (const uint8_t *block = block_at(w, row, run.begin), *end = block_at(w, row, run.end); block < end;
       block += w->block_bytes) {
    largest = nntc_max(largest, scale_bits(block) & 0x7fff);
  }
  return nntc_half_value((uint16_t)largest) * (w->block_bytes == Q4_BYTES ? 8.0f : 128.0f);
}

static float bound_of_row(const weight_rows *w, int64_t row) {
  if (w->block_bytes) return bound_by_scales(w, row, (nntc_range){0, w->width});
  float values[MAX_DEPTH], largest = 0;
  for (int64_t done = 0; done < w->width; done += MAX_DEPTH) {
    const nntc_range run = {done, nntc_min(done + MAX_DEPTH, w->width)};
    decode_run(values, w, row, run);
    largest = larger(largest_of(values, nntc_length(run)), largest);
  }
  return largest;
}

static void measure(const void *context, int64_t begin, int64_t end) {
  const nntc_int16_job *job = context;
  const weight_rows w = rows_of(job);
  for (int64_t row = begin; row < end; row++) job->bounds[row] = row < job->gemm->depth ? bound_of_row(&w, row) : 0;
}

/* Returns the norm of whole groups, or a bound on it where their squares leave the range of floats. */
INLINE float norm_of(const float *values, int64_t count) {
  vfloat squares[GROUP / LANES] = {0};
  for (int64_t at = 0; at < count; at += GROUP) {
    UNROLL for (int64_t i = 0; i < GROUP / LANES; i++) {
      squares[i] = vfma(vload(values + at + i * LANES), vload(values + at + i * LANES), squares[i]);
    }
  }
  UNROLL for (int i = 1; i < GROUP / LANES; i++) squares[0] += squares[i];
  const float sum = vsum(squares[0]);
  return sum < 0x1p-100f || sum == INFINITY ? largest_of(values, count) * sqrtf((float)count) : sqrtf(sum);
}

INLINE float *cells_of_tile(const nntc_int16_job *job, nntc_range depth, int64_t top) {
  return job->cells + (depth.begin * job->padded_rows + top * job->block_depth) / 2;
}

INLINE nntc_int16_row *rows_of_block(const nntc_int16_job *job, nntc_range depth) {
  return job->rows + depth.begin / job->block_depth * job->padded_rows;
}

/* The scale is not finite if one of the values is not. */
INLINE nntc_int16_row quantize_row(const nntc_int16_job *job, int64_t row, nntc_range depth, float *cells) {
  const int64_t count = nntc_length(depth), padded = nntc_round_up(count, GROUP);
  const float *values = nntc_matrix_at(job->gemm->a, row, depth.begin).data, *bounds = job->bounds + depth.begin;
  const bool is_scaled = !job->weight.transposed;
  float copy[MAX_DEPTH];
  if (is_scaled || count < padded) {
    for (int64_t i = 0; i < padded; i += LANES) {
      const vfloat x = i < count ? vload_n(values + i, count - i) : VZERO;
      vstore(copy + i, is_scaled ? x * vload(bounds + i) : x);
    }
    values = copy;
  }
  const float norm = norm_of(values, padded);
  quantize_run(cells, (int64_t)ROWS * HALF, values, padded, factor_for(norm, A_NORM));
  vuint corrections = {0};
  for (int64_t i = 0; i < padded; i += GROUP, cells += (int64_t)ROWS * HALF) {
    corrections += vcorrection(vload_cells(cells), vload_cells(cells + HALF - LANES));
  }
  nntc_int16_row result = {norm / A_NORM};
  UNROLL for (int i = 0; i < LANES; i++) result.correction += corrections[i];
  return result;
}

/* The rows that the last tile lacks repeat a's last. */
static void quantize(const void *context, int64_t begin, int64_t end) {
  const nntc_int16_job *job = context;
  for (int64_t row = begin * ROWS; row < end * ROWS; row++) {
    for (nntc_range depth = block_from(job, 0); depth.begin < job->gemm->depth; depth = block_from(job, depth.end)) {
      float *cells = cells_of_tile(job, depth, row - row % ROWS) + row % ROWS * HALF;
      rows_of_block(job, depth)[row] = quantize_row(job, nntc_min(row, job->gemm->rows - 1), depth, cells);
    }
  }
}

/* A block of b. Each row of a panel has a cell for each column. */
typedef struct {
  const nntc_int16_job *job;
  nntc_range depth, columns;
  int64_t cells, padded_columns;
  stage *stage;
  float *panels;
} packed_block;

static void pack_transposed(const packed_block *b) {
  const weight_rows w = rows_of(b->job);
  const float limit = largest_b_code(b->job);
  stage *s = b->stage;
  for (int64_t first = 0; first < b->padded_columns; first += LANES) {
    for (int64_t i = 0; i < LANES; i++) {
      const int64_t row = nntc_min(b->columns.begin + first + i, b->columns.end - 1);
      decode_run(s->values, &w, row, b->depth);
      const float bound = w.block_bytes ? bound_by_scales(&w, row, b->depth) : largest_of(s->values, 2 * b->cells);
      s->scales[first + i] = bound / limit;
      quantize_run(s->cells + i * MAX_CELLS, HALF, s->values, 2 * b->cells, factor_for(bound, limit));
    }
    float *panel = b->panels + first / PANEL_WIDTH * PANEL_WIDTH * b->cells;
    b->job->kernels->transpose(panel + first % PANEL_WIDTH, PANEL_WIDTH, s->cells, MAX_CELLS, LANES, b->cells);
  }
}

/* Rows past the depth have a bound of 0, so they become zeros. */
static void pack_as_is(const packed_block *b) {
  const weight_rows w = rows_of(b->job);
  const float limit = largest_b_code(b->job);
  float *low = b->stage->values, *high = low + MAX_COLUMNS;
  memset(low, 0, sizeof(float) * 2 * MAX_COLUMNS);
  for (int64_t i = 0; i < b->padded_columns; i++) b->stage->scales[i] = 1 / limit;
  for (int64_t cell = 0; cell < b->cells; cell++) {
    const int64_t row = b->depth.begin + cell / HALF * GROUP + cell % HALF;
    if (row < b->depth.end) decode_run(low, &w, row, b->columns);
    if (row + HALF < b->depth.end) decode_run(high, &w, row + HALF, b->columns);
    const float low_factor = factor_for(b->job->bounds[row], limit);
    const float high_factor = factor_for(b->job->bounds[row + HALF], limit);
    float *to = b->panels + cell * PANEL_WIDTH;
    for (int64_t column = 0; column < b->padded_columns; column += PANEL_WIDTH, to += PANEL_WIDTH * b->cells) {
      UNROLL for (int i = 0; i < PANEL_WIDTH; i += LANES) {
        vstore(to + i, vcells(vload(low + column + i), low_factor, vload(high + column + i), high_factor));
      }
    }
  }
}

static void sum_corrections(const packed_block *b) {
  for (int64_t column = 0; column < b->padded_columns; column += LANES) {
    const float *cells = b->panels + column / PANEL_WIDTH * PANEL_WIDTH * b->cells + column % PANEL_WIDTH;
    vuint sum = {0};
    for (int64_t group = 0; group < b->cells / HALF; group++, cells += (int64_t)HALF * PANEL_WIDTH) {
      UNROLL for (int64_t i = 0; i < QUARTER; i++) {
        sum += vcorrection(vload_cells(cells + i * PANEL_WIDTH), vload_cells(cells + (i + QUARTER) * PANEL_WIDTH));
      }
    }
    b->stage->corrections[column / LANES] = sum;
  }
}

INLINE vuint vsplat_cell(const float *from) {
  uint32_t cell;
  memcpy(&cell, from, sizeof cell);
  return (vuint){0} + cell;
}

typedef vuint tile_sums[ROWS][TILE_VECTORS];

INLINE void multiply_group(tile_sums sums, const float *a, const float *b) {
#ifdef NNTC_ISA_AVX512
  UNROLL_TWICE for (int64_t i = 0; i < HALF; i++) {
    vuint right[TILE_VECTORS];
    UNROLL for (int64_t v = 0; v < TILE_VECTORS; v++) right[v] = vload_cells(b + i * PANEL_WIDTH + v * LANES);
    UNROLL for (int64_t r = 0; r < ROWS; r++) {
      const vuint left = vsplat_cell(a + r * HALF + i);
      UNROLL for (int v = 0; v < TILE_VECTORS; v++) sums[r][v] = vdot(left, right[v], sums[r][v]);
    }
  }
#else
  UNROLL for (int64_t i = 0; i < QUARTER; i++, a++, b += PANEL_WIDTH) {
    const float *later = b + (int64_t)QUARTER * PANEL_WIDTH;
    const vuint b0[] = {vload_cells(b), vload_cells(b + LANES)},
                b1[] = {vload_cells(later), vload_cells(later + LANES)};
    UNROLL for (int64_t r = 0; r < ROWS; r++) {
      add_products(sums[r], vsplat_cell(a + r * HALF), vsplat_cell(a + r * HALF + QUARTER), b0, b1);
    }
  }
#endif
}

/* It is out of line, so that the sums have all the registers. Each group prefetches a line of the next tile of a. */
__attribute__((noinline)) static void multiply_tile(tile_sums to, const float *a, const float *b, int64_t groups,
                                                    uintptr_t ahead) {
  tile_sums sums = {0};
  for (; groups > 0; groups--, a += (int64_t)ROWS * HALF, b += (int64_t)HALF * PANEL_WIDTH) {
    __builtin_prefetch((const void *)((uintptr_t)a + ahead)); /* NOLINT(performance-no-int-to-ptr) */
    multiply_group(sums, a, b);
  }
  UNROLL for (int r = 0; r < ROWS; r++) { UNROLL for (int v = 0; v < TILE_VECTORS; v++) to[r][v] = sums[r][v]; }
}

INLINE void store_sums(const packed_block *b, tile_sums sums, const nntc_int16_row *of_rows, float *c, int64_t column,
                       int64_t rows, int64_t columns) {
  const nntc_gemm *gemm = b->job->gemm;
  const int64_t c_step = gemm->columns;
  const bool adds = b->depth.begin > 0;
  const vfloat floor = vsplat(gemm->relu && b->depth.end == gemm->depth ? 0 : -INFINITY);
  for (int64_t v = 0; columns > 0; v++, column += LANES, columns -= LANES) {
    const vfloat scales = vload(b->stage->scales + column);
    const vfloat bias = gemm->bias ? vload_n(gemm->bias + b->columns.begin + column, columns) : VZERO;
    const vuint corrections = b->stage->corrections[column / LANES];
    UNROLL for (int64_t r = 0; r < rows; r++) {
      float *to = c + r * c_step + column;
      const vfloat products = vfloats((vint)(sums[r][v] - corrections - of_rows[r].correction)) * scales;
      vstore_n(to, vmax(floor, vfma(products, vsplat(of_rows[r].scale), adds ? vload_n(to, columns) : bias)), columns);
    }
  }
}

static void multiply_rows(const packed_block *b, nntc_range all) {
  const nntc_int16_job *job = b->job;
  const int64_t c_step = job->gemm->columns, columns = nntc_length(b->columns);
  const nntc_int16_row *of_rows = rows_of_block(job, b->depth);
  for (int64_t top = all.begin; top < all.end; top += ROWS) {
    const int64_t rows = nntc_min(all.end - top, ROWS);
    const float *a = cells_of_tile(job, b->depth, top);
    float *c = job->gemm->c + top * c_step + b->columns.begin;
    for (int64_t first = 0; first < columns; first += PANEL_WIDTH) {
      const int64_t ahead = ROWS * job->block_depth / 2 + first / PANEL_WIDTH % ROWS * HALF;
      tile_sums sums;
      for (int64_t r = 0; r < rows; r++) __builtin_prefetch(c + r * c_step + first, 1);
      multiply_tile(sums, a, b->panels + first * b->cells, b->cells / HALF, (uintptr_t)ahead * sizeof *a);
      if (rows == ROWS && columns - first >= PANEL_WIDTH) {
        store_sums(b, sums, of_rows + top, c, first, ROWS, PANEL_WIDTH);
        continue;
      }
      for (int64_t r = 0; r < rows; r++) {
        store_sums(b, sums + r, of_rows + top + r, c + r * c_step, first, 1, nntc_min(columns - first, PANEL_WIDTH));
      }
    }
  }
}

static void multiply(const nntc_int16_job *job, nntc_range rows, nntc_range columns, float *scratch) {
  packed_block b = {job,
                    block_from(job, 0),
                    columns,
                    .padded_columns = nntc_round_up(nntc_length(columns), PANEL_WIDTH),
                    .stage = (stage *)scratch,
                    .panels = scratch + NNTC_INT16_STAGE_FLOATS};
  for (; b.depth.begin < job->gemm->depth; b.depth = block_from(job, b.depth.end)) {
    b.cells = nntc_round_up(nntc_length(b.depth), GROUP) / 2;
    (job->weight.transposed ? pack_transposed : pack_as_is)(&b);
    sum_corrections(&b);
    multiply_rows(&b, rows);
  }
}

const nntc_int16_kernels INT16_KERNELS = {ROWS, measure, quantize, multiply};
