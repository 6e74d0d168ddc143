/* Files in QDQ form. Weights behind DequantizeLinear stay quantized, and a pair of QuantizeLinear and DequantizeLinear
 * becomes one fake quantization, from which a later pass makes integer kernels. */
#ifndef NNTC_ONNX_QDQ_H
#define NNTC_ONNX_QDQ_H

#include "nntrainer-c/frontends/onnx/model.h"

/* Rewrites the nodes that fit, and leaves the others to their plain operators. It runs once the model is connected. */
nntc_status nntc_onnx_fold_quantization(nntc_onnx_model *model);

/* These serve a float tensor whose `quantized` is set. A matrix may be held the other way round than the file has it.
 */

/* Gives the format that holds the values exactly. Its dtype is null if there is none. */
nntc_format nntc_onnx_quantized_format(const nntc_onnx_tensor *tensor, bool is_transposed);
nntc_status nntc_onnx_open_quantized(const nntc_onnx_tensor *tensor, bool is_transposed, nntc_region *region,
                                     nntc_backbone_weight *weight);
const char *nntc_onnx_name_of_codes(const nntc_onnx_tensor *tensor);
/* Turns it into a plain tensor in memory. */
nntc_status nntc_onnx_dequantize_tensor(nntc_onnx_model *model, nntc_onnx_tensor *tensor);

#endif
