/* Encodes a weight by GPTQ, a block of rows at a time. The scales are fitted first, and stay as they are while the
 * codes are chosen, so the result is an ordinary tensor of its format. */
#ifndef NNTC_TRAIN_CALIBRATION_WEIGHT_ENCODER_H
#define NNTC_TRAIN_CALIBRATION_WEIGHT_ENCODER_H

#include "nntrainer-c/train/calibration/hessians.h"
#include "tensor/quant/stream.h"

typedef struct {
  nntc_hessians *hessians;
  const nntc_hessian *hessian; /* It has been factorized. */
  nntc_gemm_runner *runner;
} nntc_weight_encoder;

/* Returns what encoding that weight allocates beside the Hessians and the products' scratch. */
size_t nntc_weight_encoder_bytes(const nntc_tensor *target, int64_t max_segment);

/* It takes an nntc_weight_encoder. */
nntc_encode_fn nntc_encode_calibrated;

#endif
