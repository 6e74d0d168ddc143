/* What ops run on: a kernel table, a matrix-product backend and threads. */
#ifndef NNTC_TENSOR_KERNELS_DEVICE_H
#define NNTC_TENSOR_KERNELS_DEVICE_H

#include "base/threads.h"
#include "tensor/kernels/bf16.h"
#include "tensor/kernels/kernels.h"
#include "tensor/kernels/openblas.h"

typedef enum { NNTC_BLAS_NEVER, NNTC_BLAS_IF_PRESENT, NNTC_BLAS_REQUIRED } nntc_blas_choice;

typedef struct {
  /* Known when planning. */
  const nntc_kernels *kernels;
  int thread_count;
  nntc_blas_choice blas_choice;
  bool winograd;                 /* Without it, 3 by 3 convolutions are slower, round less and need less scratch. */
  const nntc_bf16_kernels *bf16; /* Unless it is null, products round their operands to bf16. */
  bool bf16_winograd;            /* So may Winograd's method, whose results are then off by about a hundredth. */
  bool int16;                    /* Large products with a quantized weight run in 16-bit integers. */
  bool separates_convs;          /* No op runs several convolutions, so that the input of each can be observed. */
  /* Set by nntc_device_start. */
  nntc_threads *threads;
  const nntc_openblas *blas;
} nntc_device;

extern const nntc_kernels nntc_kernels_neon;

/* The tables that this CPU can run, best first; null past the last. */
const nntc_kernels *nntc_supported_kernels(size_t index);

/* Honours NNTC_GEMM, and NNTC_ISA if `isa` is null. A thread count of 0 picks one to suit the machine.
 * OpenBLAS takes memory of its own, so it is ruled out when memory is bounded. */
nntc_status nntc_device_choose(nntc_device *device, const char *isa, int thread_count, bool bounded_memory);

nntc_status nntc_device_start(nntc_device *device, const nntc_context *context);
void nntc_device_stop(nntc_device *device);

#endif
