#ifndef NNTC_TRAIN_CALIBRATION_QUANTIZE_MODEL_H
#define NNTC_TRAIN_CALIBRATION_QUANTIZE_MODEL_H

#include "nntc/integer.h"
#include "nntrainer-c/model/model.h"

typedef struct nntc_quantization_report {
  nntc_quantization_info info;
  NNTC_LIST(nntc_wide_tensor_info) wide_tensors;
  NNTC_LIST(nntc_quantized_layer_info) layers;
} nntc_quantization_report;

/* Calibrates, compares the integer model with the float one, and then saves it. The report goes to model->saved. */
nntc_status nntc_quantize_model(nntc_compiled_model *model, const nntc_integer_options *options, const char *path);

#endif
