/* GPTQ (Frantar et al., 2023), in the form without an inverse that Chee et al. call LDLQ. For inputs X, changing a row
 * of weights by e changes the outputs by e H e^T in squared error, where the Hessian H is X^T X. The columns are
 * rounded one at a time, and each makes up for the errors of those before it. */
#ifndef NNTC_TENSOR_QUANT_GPTQ_H
#define NNTC_TENSOR_QUANT_GPTQ_H

#include "tensor/kernels/gemm.h"

enum { NNTC_GPTQ_PANEL = 64 };

/* What the products run on. Start one with {device, .scratch.context = context}, and release the scratch. */
typedef struct {
  nntc_device device;
  nntc_workspace scratch;
} nntc_gemm_runner;

/* Returns the device without its narrower arithmetic, and without OpenBLAS and the memory that it takes. */
static inline nntc_device nntc_exact_device(const nntc_device *device) {
  return (nntc_device){device->kernels, device->thread_count, .threads = device->threads};
}

nntc_status nntc_gemm_runner_run(nntc_gemm_runner *runner, nntc_gemm gemm);

/* Replaces the upper triangle of a positive definite matrix with R, where R^T R is the matrix. The panel has room for
 * NNTC_GPTQ_PANEL rows. */
nntc_status nntc_cholesky(nntc_gemm_runner *runner, float *matrix, int64_t size, float *panel);

typedef struct {
  int64_t rows, columns;
  const float *factor; /* R, of the Hessian of these columns. */
  float *weights;      /* Transposed, so that each column is contiguous. They become the errors. */
  float *panel;        /* It has room for NNTC_GPTQ_PANEL columns. */
  /* Replaces the values of a column with the nearest ones that can be stored. */
  void (*round)(void *self, int64_t column, float *values);
  void *self;
} nntc_gptq;

/* Rounds the columns from the last to the first. */
nntc_status nntc_gptq_run(nntc_gemm_runner *runner, const nntc_gptq *job);

#endif
