/* The Hessians X^T X of the inputs X that weights multiply, and then their Cholesky factors. Together they are larger
 * than the weights, so they lie in a temporary file unless they are few, and pass through memory a panel at a time. */
#ifndef NNTC_TRAIN_CALIBRATION_HESSIANS_H
#define NNTC_TRAIN_CALIBRATION_HESSIANS_H

#include "base/region.h"
#include "nntrainer-c/train/spill_buffer.h"
#include "tensor/quant/gptq.h"

/* That of one input, for each group of a convolution. A wide input is cut into segments, and only their blocks on the
 * diagonal are kept. */
typedef struct {
  int64_t width, groups, segment_width;
  int64_t rows; /* Those of X so far. */
  size_t offset;
} nntc_hessian;

static inline int64_t nntc_segment_count(const nntc_hessian *h) { return nntc_ceil_div(h->width, h->segment_width); }

static inline nntc_range nntc_segment_at(const nntc_hessian *h, int64_t index) {
  return (nntc_range){index * h->segment_width, nntc_min((index + 1) * h->segment_width, h->width)};
}

/* The factor of one segment, whose columns are sorted by the mean square of their inputs. */
typedef struct {
  int64_t size;
  float *matrix;
  int32_t *order; /* The segment's column for each of the factor's. */
} nntc_factor;

/* Start one with {.region.context = context, .max_segment = ...}. */
typedef struct {
  nntc_region region;
  int64_t max_segment;
  NNTC_LIST(nntc_hessian) list;
  size_t bytes;
  nntc_spill_buffer spill;
  float *panels[2];
  nntc_factor factor;
  size_t factor_offset; /* Where that came from, plus 1. */
} nntc_hessians;

/* Returns what they allocate, apart from the list, if they are in a file. */
size_t nntc_hessians_working_bytes(int64_t max_segment);

/* Appends one to the list. All come before nntc_hessians_open. */
nntc_status nntc_hessians_add(nntc_hessians *all, int64_t width, int64_t groups);
nntc_status nntc_hessians_open(nntc_hessians *all, bool may_be_in_memory, const char *folder);
void nntc_hessians_release(nntc_hessians *all);

/* Adds rows of inputs to one segment. The caller counts them in h->rows once all segments have them. */
nntc_status nntc_hessian_accumulate(nntc_hessians *all, nntc_gemm_runner *runner, const nntc_hessian *h, int64_t group,
                                    int64_t segment, nntc_matrix x, int64_t rows);

/* Damps it, and replaces it with its factors. */
nntc_status nntc_hessian_factorize(nntc_hessians *all, nntc_gemm_runner *runner, const nntc_hessian *h);

/* Makes all->factor that of the segment. */
nntc_status nntc_hessian_load(nntc_hessians *all, const nntc_hessian *h, int64_t group, int64_t segment);

#endif
