/* Making a model that runs in integers. nntc_model_load_weights recognizes such a file, and runs it so. */
#ifndef NNTC_INTEGER_H
#define NNTC_INTEGER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "nntc/model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* How an activation's range is chosen from its values. */
typedef enum nntc_calibration {
  NNTC_CALIBRATE_MIN_MAX = 0,
  NNTC_CALIBRATE_PERCENTILE = 1,  /* Leaves 0.01% of them outside each end. */
  NNTC_CALIBRATE_LEAST_ERROR = 2, /* The least squared error of rounding and clamping together. */
} nntc_calibration;

/* Set struct_size and activations, and leave zero whatever else you do not need. */
typedef struct nntc_integer_options {
  size_t struct_size;
  const char *activations;  /* "qint8", "uint8" or "qint16". */
  const char *weight_dtype; /* As for nntc_model_save_weights, but weights that have no other become qint8. */
  nntc_calibration calibration;

  /* Samples as nntc_model_predict takes them. Without any, that many are drawn from [train_set]: by default 1024. */
  const float *const *inputs;
  int64_t samples;

  /* Files of float weights. Without any, the model's own weights are used. */
  const char *const *sources;
  size_t source_count;
} nntc_integer_options;

/* Calibrates a compiled model and saves it as an integer model; [Model] integer_layers and float_islands say which
 * layers. The model is left as it was. Meanwhile there are two more pools, a float and an integer one. */
NNTC_API nntc_status nntc_model_quantize(nntc_model *model, const nntc_integer_options *options, const char *path);

/* Later releases may add fields at the end. */
typedef struct nntc_quantized_layer_info {
  const char *name;
  double signal_to_noise; /* Of its output against the float model's, in dB, on up to 32 of the samples. */
  bool is_float_island;
} nntc_quantized_layer_info;

/* The layers of the last nntc_model_quantize, but for those folded into a later one; null past the last. */
NNTC_API const nntc_quantized_layer_info *nntc_model_quantized_layer(const nntc_model *model, size_t index);

#ifdef __cplusplus
}
#endif
#endif
