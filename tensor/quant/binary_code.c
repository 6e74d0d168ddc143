/* value = the sum of k scales, each with a sign. Fitting starts greedily, then alternates between the best scales for
 * the signs and the best signs for the scales.
 *
 * A negative value takes the opposite signs of its magnitude, and magnitudes with the same signs form an interval. So
 * fitting never stores a sign: it needs only the count and the sum of the magnitudes in each interval. */
#include <math.h>
#include <string.h>

#include "tensor/quant/quantizer.h"

enum { MAX_PLANES = 4, MAX_CODES = 1 << MAX_PLANES, MAX_CELLS = MAX_CODES / 2, ROUNDS = 15 };

typedef struct {
  int code;
  double from; /* It ends where the next begins. */
  double count, sum;
} cell;

typedef struct {
  nntc_group_reader group;
  int planes;
  double scales[MAX_PLANES];
  cell cells[MAX_CELLS];
  int cell_count;
} fitting;

static double sign_of(int code, int plane) { return code >> plane & 1 ? 1 : -1; }

static double level_of(int code, const double *scales, int planes) {
  double level = 0;
  for (int plane = 0; plane < planes; plane++) level += sign_of(code, plane) * scales[plane];
  return level;
}

static void measure_cells(fitting *f) {
  double counts_from[MAX_CELLS + 1] = {0}, sums_from[MAX_CELLS + 1] = {0};
  const float *values;
  for (int64_t first = 0, size; first < f->group.count && (size = f->group.read(f->group.self, first, &values));
       first += size) {
    for (int i = 0; i < f->cell_count; i++) {
      double count, sum;
      nntc_default_kernels()->tail_sum(values, size, (float)f->cells[i].from, &count, &sum);
      counts_from[i] += count;
      sums_from[i] += sum;
    }
  }
  for (int i = 0; i < f->cell_count; i++) {
    f->cells[i].count = counts_from[i] - counts_from[i + 1];
    f->cells[i].sum = sums_from[i] - sums_from[i + 1];
  }
}

/* Each plane takes the sign of what the others leave over, and its mean magnitude as its scale. */
static void fit_greedily(fitting *f) {
  f->cells[0] = (cell){.code = 1};
  f->cell_count = 1;
  for (int plane = 0; plane < f->planes; plane++) {
    double end = INFINITY, residual = 0;
    for (ptrdiff_t i = f->cell_count - 1; plane && i >= 0; i--) {
      const cell whole = f->cells[i];
      f->cells[2 * i + 1] =
          (cell){whole.code | 1 << plane, fmin(fmax(level_of(whole.code, f->scales, plane), whole.from), end)};
      f->cells[2 * i] = whole;
      end = whole.from;
    }
    f->cell_count = 1 << plane;
    measure_cells(f);
    for (const cell *c = f->cells; c < f->cells + f->cell_count; c++) {
      residual += fabs(c->sum - c->count * level_of(c->code, f->scales, plane));
    }
    f->scales[plane] = residual / (double)f->group.count;
  }
}

/* Least squares, by Gauss-Jordan elimination. Where planes repeat there is no single answer, and it returns false. */
static bool solve_scales(const fitting *f, double *scales) {
  const int k = f->planes;
  double system[MAX_PLANES][MAX_PLANES + 1] = {{0}};
  for (const cell *c = f->cells; c < f->cells + f->cell_count; c++) {
    for (int i = 0; i < k; i++) {
      for (int j = 0; j < k; j++) system[i][j] += sign_of(c->code, i) * sign_of(c->code, j) * c->count;
      system[i][k] += sign_of(c->code, i) * c->sum;
    }
  }
  for (int pivot = 0; pivot < k; pivot++) {
    if (system[pivot][pivot] < 1e-9 * (double)f->group.count) return false;
    for (int i = 0; i < k; i++) {
      const double factor = i == pivot ? 0 : system[i][pivot] / system[pivot][pivot];
      for (int j = 0; j <= k; j++) system[i][j] -= factor * system[pivot][j];
    }
  }
  for (int i = 0; i < k; i++) scales[i] = fabs(system[i][k] / system[i][i]);
  return true;
}

/* The codes by ascending level, and the midpoints between neighbours. */
typedef struct {
  float codes[MAX_CODES], thresholds[MAX_CODES - 1];
} codebook;

static codebook codebook_of(const double *scales, int planes) {
  codebook result = {0};
  double levels[MAX_CODES] = {0};
  for (int code = 0; code < 1 << planes; code++) {
    const double level = level_of(code, scales, planes);
    int at = code;
    for (; at > 0 && levels[at - 1] > level; at--) {
      levels[at] = levels[at - 1];
      result.codes[at] = result.codes[at - 1];
    }
    levels[at] = level;
    result.codes[at] = (float)code;
  }
  for (int i = 0; i + 1 < 1 << planes; i++) result.thresholds[i] = (float)((levels[i] + levels[i + 1]) / 2);
  return result;
}

static void fit_in_passes(const nntc_dtype *dtype, float *scales, nntc_group_reader group) {
  fitting f = {.group = group, .planes = dtype->scales_per_group};
  fit_greedily(&f);
  double better[MAX_PLANES] = {0};
  for (int round = 0; round < ROUNDS && solve_scales(&f, better); round++) {
    if (memcmp(better, f.scales, sizeof better) == 0) break;
    memcpy(f.scales, better, sizeof better);
    const codebook book = codebook_of(f.scales, f.planes);
    for (int i = 0; i < f.cell_count; i++) {
      f.cells[i] = (cell){(int)book.codes[f.cell_count + i], i ? book.thresholds[f.cell_count + i - 1] : 0};
    }
    measure_cells(&f);
  }
  for (int plane = 0; plane < f.planes; plane++) scales[plane] = (float)f.scales[plane];
}

typedef struct {
  const float *values;
  int64_t count;
} whole_group;

static int64_t read_whole(void *self, int64_t first, const float **values) {
  const whole_group *group = self;
  *values = group->values;
  return group->count;
}

static void fit(const nntc_dtype *dtype, float *scales, int32_t *zero_point, const float *values, int64_t count) {
  fit_in_passes(dtype, scales, (nntc_group_reader){read_whole, &(whole_group){values, count}, count});
}

static void quantize(const nntc_dtype *dtype, nntc_run_qparams by, float *codes, const float *values, int64_t count) {
  double scales[MAX_PLANES];
  for (int plane = 0; plane < dtype->scales_per_group; plane++) scales[plane] = by.scales[plane];
  const codebook book = codebook_of(scales, dtype->scales_per_group);
  nntc_default_kernels()->staircase(book.thresholds, book.codes, dtype->max_code, codes, values, count);
}

static void dequantize(const nntc_dtype *dtype, nntc_run_qparams by, float *values, int64_t count) {
  nntc_default_kernels()->signed_sum(by.scales, dtype->scales_per_group, values, count);
}

const nntc_quantizer nntc_quantizer_binary_code = {
    .fit = fit, .fit_in_passes = fit_in_passes, .quantize = quantize, .dequantize = dequantize};
