#include "nntrainer-c/train/calibration/hessians.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The diagonal grows by at least this share. */
#define DAMPING 0.01

enum { PANEL = 128, MAX_BYTES_IN_MEMORY = 32 << 20 };

/* A segment is stored as its order, and then as panels of rows, each from the panel's first column on the diagonal. */
static size_t panel_offset(int64_t size, int64_t first) {
  return (size_t)(size + first * size - first * (first - PANEL) / 2) * sizeof(float);
}

static size_t panel_bytes(int64_t size, int64_t first) {
  return (size_t)(nntc_min(size - first, PANEL) * (size - first)) * sizeof(float);
}

static size_t segment_bytes(const nntc_hessian *h) {
  const int64_t last = (h->segment_width - 1) / PANEL * PANEL;
  return panel_offset(h->segment_width, last) + panel_bytes(h->segment_width, last);
}

static size_t segment_offset(const nntc_hessian *h, int64_t group, int64_t segment) {
  return h->offset + (size_t)(group * nntc_segment_count(h) + segment) * segment_bytes(h);
}

size_t nntc_hessians_working_bytes(int64_t max_segment) {
  return (size_t)(max_segment * (max_segment + 2 * (int64_t)PANEL + 1)) * sizeof(float);
}

nntc_status nntc_hessians_add(nntc_hessians *all, int64_t width, int64_t groups) {
  const nntc_hessian h = {width, groups, nntc_even_block(width, all->max_segment, 1), .offset = all->bytes};
  size_t bytes;
  if (!nntc_checked_bytes((size_t)(groups * nntc_segment_count(&h)), segment_bytes(&h), &bytes) ||
      bytes > NNTC_MAX_BYTES - all->bytes) {
    return NNTC_FAIL(NNTC_NO_MEMORY, "the statistics of the inputs are too large; set a memory_budget");
  }
  all->bytes += bytes;
  return NNTC_APPEND(&all->region, &all->list, h);
}

nntc_status nntc_hessians_open(nntc_hessians *all, bool may_be_in_memory, const char *folder) {
  size_t size = 1;
  for (size_t i = 0; i < all->list.count; i++) size = nntc_max_bytes(size, (size_t)all->list.items[i].segment_width);
  for (int i = 0; i < 2; i++) all->panels[i] = NNTC_NEW(&all->region, float, PANEL *size);
  all->factor.matrix = nntc_region_allocate_uncleared(&all->region, size * size, sizeof(float));
  all->factor.order = NNTC_NEW(&all->region, int32_t, size);
  if (!all->panels[0] || !all->panels[1] || !all->factor.matrix || !all->factor.order) return NNTC_NO_MEMORY;
  return nntc_spill_open(&all->spill, all->region.context, all->bytes,
                         may_be_in_memory && all->bytes <= MAX_BYTES_IN_MEMORY, folder);
}

void nntc_hessians_release(nntc_hessians *all) {
  nntc_spill_close(&all->spill);
  nntc_region_release(&all->region);
}

nntc_status nntc_hessian_accumulate(nntc_hessians *all, nntc_gemm_runner *runner, const nntc_hessian *h, int64_t group,
                                    int64_t segment, nntc_matrix x, int64_t rows) {
  const int64_t size = nntc_length(nntc_segment_at(h, segment));
  float *sums = all->panels[0], *earlier = all->panels[1];
  for (int64_t first = 0; first < size; first += PANEL) {
    const size_t offset = segment_offset(h, group, segment) + panel_offset(size, first);
    const size_t bytes = panel_bytes(size, first);
    const nntc_matrix rest = nntc_matrix_at(x, 0, first);
    const nntc_gemm gemm = {nntc_min(size - first, PANEL), size - first, rows, nntc_transposed(rest), rest, .c = sums};
    NNTC_TRY(nntc_gemm_runner_run(runner, gemm));
    if (h->rows) {
      NNTC_TRY(nntc_spill_read(&all->spill, offset, earlier, bytes));
      runner->device.kernels->add(sums, sums, earlier, gemm.rows * gemm.columns, false);
    }
    NNTC_TRY(nntc_spill_write(&all->spill, offset, sums, bytes));
  }
  return NNTC_OK;
}

/* Reads the upper triangle into the factor's matrix. Unless `places` is null, column i goes to places[i]. */
static nntc_status read_matrix(nntc_hessians *all, size_t offset, const int32_t *places) {
  const int64_t size = all->factor.size;
  float *matrix = all->factor.matrix;
  for (int64_t first = 0; first < size; first += PANEL) {
    NNTC_TRY(
        nntc_spill_read(&all->spill, offset + panel_offset(size, first), all->panels[0], panel_bytes(size, first)));
    for (int64_t i = first; i < nntc_min(first + PANEL, size); i++) {
      const float *row = all->panels[0] + (i - first) * (size - first + 1);
      if (!places) memcpy(matrix + i * (size + 1), row, (size_t)(size - i) * sizeof *row);
      for (int64_t j = i; places && j < size; j++) {
        matrix[nntc_min(places[i], places[j]) * size + nntc_max(places[i], places[j])] = row[j - i];
      }
    }
  }
  return NNTC_OK;
}

static nntc_status write_factor(nntc_hessians *all, size_t offset) {
  const int64_t size = all->factor.size;
  for (int64_t first = 0; first < size; first += PANEL) {
    for (int64_t i = first; i < nntc_min(first + PANEL, size); i++) {
      memcpy(all->panels[0] + (i - first) * (size - first + 1), all->factor.matrix + i * (size + 1),
             (size_t)(size - i) * sizeof(float));
    }
    NNTC_TRY(
        nntc_spill_write(&all->spill, offset + panel_offset(size, first), all->panels[0], panel_bytes(size, first)));
  }
  return nntc_spill_write(&all->spill, offset, all->factor.order, (size_t)size * sizeof(int32_t));
}

typedef struct {
  float square;
  int32_t index;
} column;

static int compare_columns(const void *a, const void *b) {
  const column *first = a, *second = b;
  if (first->square != second->square) return first->square < second->square ? -1 : 1;
  return first->index < second->index ? -1 : 1;
}

/* The columns with the largest inputs go last, and so are rounded first, while many others can make up for them. */
static nntc_status read_sorted(nntc_hessians *all, size_t offset) {
  const int64_t size = all->factor.size;
  column *columns = (column *)all->panels[1];
  int32_t *places = (int32_t *)(columns + size);
  NNTC_TRY(read_matrix(all, offset, NULL));
  for (int32_t i = 0; i < size; i++) {
    columns[i] = (column){all->factor.matrix[i * (size + 1)], i};
    if (!(columns[i].square < 0x1p120f)) return NNTC_FAIL(NNTC_NOT_FINITE, "its inputs are NaN, infinite or too large");
  }
  qsort(columns, (size_t)size, sizeof *columns, compare_columns);
  for (int32_t i = 0; i < size; i++) {
    all->factor.order[i] = columns[i].index;
    places[columns[i].index] = i;
  }
  return read_matrix(all, offset, places);
}

/* Few rows show correlations that other data lacks, so the fewer there are, the closer this comes to plain rounding.
 * Inputs that were always zero count as small ones. The median stands in for GPTQ's mean, which a few huge inputs can
 * dominate. */
static void damp(const nntc_factor *factor, int64_t rows) {
  const int64_t size = factor->size, step = size + 1;
  int64_t zeros = 0;
  while (zeros < size && factor->matrix[zeros * step] < 0x1p-100f) zeros++;
  const double median = zeros < size ? factor->matrix[(zeros + size) / 2 * step] : 1;
  const double share = fmin(DAMPING + 0.25 * (double)size / (double)rows, 1);
  for (int64_t i = 0; i < size; i++) {
    float *square = &factor->matrix[i * step];
    *square += (float)(share * (*square + median) / 2);
  }
}

nntc_status nntc_hessian_factorize(nntc_hessians *all, nntc_gemm_runner *runner, const nntc_hessian *h) {
  for (int64_t group = 0; group < h->groups; group++) {
    for (int64_t segment = 0; segment < nntc_segment_count(h); segment++) {
      const size_t offset = segment_offset(h, group, segment);
      all->factor.size = nntc_length(nntc_segment_at(h, segment));
      NNTC_TRY(read_sorted(all, offset));
      damp(&all->factor, h->rows);
      NNTC_TRY(nntc_cholesky(runner, all->factor.matrix, all->factor.size, all->panels[0]));
      NNTC_TRY(write_factor(all, offset));
    }
  }
  return NNTC_OK;
}

nntc_status nntc_hessian_load(nntc_hessians *all, const nntc_hessian *h, int64_t group, int64_t segment) {
  const size_t offset = segment_offset(h, group, segment);
  if (all->factor_offset == offset + 1) return NNTC_OK;
  all->factor_offset = 0;
  all->factor.size = nntc_length(nntc_segment_at(h, segment));
  NNTC_TRY(nntc_spill_read(&all->spill, offset, all->factor.order, (size_t)all->factor.size * sizeof(int32_t)));
  NNTC_TRY(read_matrix(all, offset, NULL));
  all->factor_offset = offset + 1;
  return NNTC_OK;
}
