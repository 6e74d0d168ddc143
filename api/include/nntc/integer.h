/* Quantization that learns from data: of the weights alone, or into a model that runs in integers.
 * nntc_model_load_weights recognizes such a file, and runs it so. */
#ifndef NNTC_INTEGER_H
#define NNTC_INTEGER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "nntc/model.h"
#include "nntc/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/* How an activation's range is chosen from its values. */
typedef enum nntc_calibration {
  NNTC_CALIBRATE_ROBUST = 0,      /* The least and the greatest, without the outliers that may be clamped. */
  NNTC_CALIBRATE_PERCENTILE = 1,  /* Leaves 0.01% of them outside each end. */
  NNTC_CALIBRATE_LEAST_ERROR = 2, /* The least squared error of rounding and clamping together. */
  NNTC_CALIBRATE_MIN_MAX = 3,     /* The least and the greatest of all samples. */
} nntc_calibration;

enum {
  NNTC_INTEGER_FORCE = 1,   /* Saves the model even if it is far worse than the float one. */
  NNTC_INTEGER_UNIFORM = 2, /* Keeps no tensor in 16 bits or in floats. */
};

/* Set struct_size, and activations or weight_dtype, and leave zero whatever else you do not need. */
typedef struct nntc_integer_options {
  size_t struct_size;
  const char *activations;  /* "qint8", "uint8" or "qint16". Null quantizes only the weights. */
  const char *weight_dtype; /* As for nntc_model_save_weights, but weights that have no other become qint8. */
  nntc_calibration calibration;

  /* Samples as nntc_model_predict takes them. Without any, that many are drawn from [train_set]: by default 1024,
   * and the extreme ones among the rest. */
  const float *const *inputs;
  int64_t samples;

  /* Files of float weights. Without any, the model's own weights are used. */
  const char *const *sources;
  size_t source_count;

  const char *const *input_paths; /* In place of [train_set]: files as nntc_model_predict_files takes them. */
  uint32_t flags;
  nntc_tensor *const *input_tensors; /* In place of [train_set]: tensors as nntc_model_run takes them. */
  uint32_t save_flags;               /* Only without activations: NNTC_SAVE_MERGE_LORA and NNTC_SAVE_TRAINED_ONLY. */
} nntc_integer_options;

/* Calibrates a compiled model and saves it as an integer model; [Model] integer_layers and float_islands say which
 * layers. The samples need no labels. Tensors that the dtype cannot hold are kept in 16 bits or in floats. If the
 * outputs are still far from the float model's, it fails with NNTC_CHECK_FAILED. A failure saves nothing.
 * The model is left as it was. It keeps to [Model] memory_budget, or fails before it reads a sample.
 * Without activations it saves as nntc_model_save_weights or nntc_model_convert_weights does, but weights of fewer than
 * 8 bits get the codes that keep their layers' outputs on the samples (GPTQ). By default it draws only as many samples
 * as that needs. Of the report there is then only their number, and none if no weight needed them. */
NNTC_API nntc_status nntc_model_quantize(nntc_model *model, const nntc_integer_options *options, const char *path);

/* Later releases may add fields at the end of these three. */
typedef struct nntc_quantization_info {
  int64_t samples, outliers; /* Those that were drawn, and the outliers among them. */
  double output_error;       /* The root mean square error over the spread of the float outputs, from 0 to 1. */
  double top1_agreement;     /* The share of samples that keep their most probable class. */
  bool has_top1_agreement;   /* An output holds the probabilities of classes. */
} nntc_quantization_info;

/* How the last nntc_model_quantize compares with the float model, on all the samples; null before one. */
NNTC_API const nntc_quantization_info *nntc_model_quantization(const nntc_model *model);

typedef struct nntc_wide_tensor_info {
  const char *name; /* Of a weight, of an activation's range, or "<layer>.softmax", ".sigmoid" or ".tanh". */
  const char *layer;
  const char *dtype; /* "qint16" or "fp32". */
} nntc_wide_tensor_info;

/* The tensors that the last nntc_model_quantize kept in 16 bits or in floats; null past the last. */
NNTC_API const nntc_wide_tensor_info *nntc_model_wide_tensor(const nntc_model *model, size_t index);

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
