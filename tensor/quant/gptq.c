#include "tensor/quant/gptq.h"

#include <math.h>
#include <string.h>

nntc_status nntc_gemm_runner_run(nntc_gemm_runner *runner, nntc_gemm gemm) {
  if (!gemm.depth) {
    memset(gemm.c, 0, (size_t)(gemm.rows * gemm.columns) * sizeof *gemm.c);
    return NNTC_OK;
  }
  void *scratch = nntc_workspace_reserve(&runner->scratch, nntc_gemm_scratch_bytes(&runner->device, &gemm) + 1);
  if (!scratch) return NNTC_NO_MEMORY;
  nntc_gemm_run(&runner->device, &gemm, scratch);
  return NNTC_OK;
}

static void add_multiple(float *restrict to, const float *restrict from, float factor, int64_t count) {
  for (int64_t i = 0; i < count; i++) to[i] += factor * from[i];
}

/* One product gives a panel what all earlier panels contribute to it. */
nntc_status nntc_cholesky(nntc_gemm_runner *runner, float *matrix, int64_t size, float *panel) {
  for (int64_t first = 0; first < size; first += NNTC_GPTQ_PANEL) {
    const int64_t end = nntc_min(first + NNTC_GPTQ_PANEL, size), width = size - first;
    const nntc_matrix above = {matrix + first, size, 1};
    NNTC_TRY(nntc_gemm_runner_run(runner,
                                  (nntc_gemm){end - first, width, first, nntc_transposed(above), above, .c = panel}));
    for (int64_t k = first; k < end; k++) {
      float *row = matrix + k * size + k;
      const float least = 1e-4f * row[0]; /* Rounding must not make the pivot vanish. */
      add_multiple(row, panel + (k - first) * (width + 1), -1, size - k);
      for (int64_t j = first; j < k; j++) add_multiple(row, matrix + j * size + k, -matrix[j * size + k], size - k);
      const float pivot = sqrtf(row[0] > least ? row[0] : least), inverse = 1 / pivot;
      row[0] = pivot;
      for (int64_t i = 1; i < size - k; i++) row[i] *= inverse;
    }
  }
  return NNTC_OK;
}

/* The error e H e^T is the sum over k of (R[k] . e)^2. Column k is rounded from the value that would make its term 0.
 */
nntc_status nntc_gptq_run(nntc_gemm_runner *runner, const nntc_gptq *job) {
  const int64_t rows = job->rows, size = job->columns;
  for (int64_t end = size, first; end > 0; end = first) {
    first = nntc_max(end - NNTC_GPTQ_PANEL, 0);
    const nntc_matrix factor = {job->factor + first * size + end, size, 1},
                      errors = {job->weights + end * rows, rows, 1};
    NNTC_TRY(nntc_gemm_runner_run(runner, (nntc_gemm){end - first, rows, size - end, factor, errors, .c = job->panel}));
    for (int64_t k = end - 1; k >= first; k--) {
      const float *r = job->factor + k * size, inverse = 1 / r[k];
      float *values = job->panel + (k - first) * rows, *weights = job->weights + k * rows;
      for (int64_t j = k + 1; j < end; j++) add_multiple(values, job->weights + j * rows, r[j], rows);
      for (int64_t i = 0; i < rows; i++) values[i] = weights[i] + values[i] * inverse;
      job->round(job->self, k, values);
      add_multiple(weights, values, -1, rows);
    }
  }
  return NNTC_OK;
}
