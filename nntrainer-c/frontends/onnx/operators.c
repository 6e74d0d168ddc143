/* The list of the operators' tables. */
#include "base/sizes.h"
#include "nntrainer-c/frontends/onnx/model.h"

extern const nntc_onnx_operator nntc_onnx_activation_operators[], nntc_onnx_arithmetic_operators[],
    nntc_onnx_convolution_operators[], nntc_onnx_dropout_operators[], nntc_onnx_einsum_operators[],
    nntc_onnx_indexing_operators[], nntc_onnx_normalization_operators[], nntc_onnx_pooling_operators[],
    nntc_onnx_product_operators[], nntc_onnx_quantization_operators[], nntc_onnx_recurrent_operators[],
    nntc_onnx_reduction_operators[], nntc_onnx_resize_operators[], nntc_onnx_shape_operators[];

static const nntc_onnx_operator *const tables[] = {
    nntc_onnx_activation_operators,    nntc_onnx_arithmetic_operators, nntc_onnx_convolution_operators,
    nntc_onnx_dropout_operators,       nntc_onnx_einsum_operators,     nntc_onnx_indexing_operators,
    nntc_onnx_normalization_operators, nntc_onnx_pooling_operators,    nntc_onnx_product_operators,
    nntc_onnx_quantization_operators,  nntc_onnx_recurrent_operators,  nntc_onnx_reduction_operators,
    nntc_onnx_resize_operators,        nntc_onnx_shape_operators,
};

const nntc_onnx_operator *nntc_onnx_find_operator(const char *name) {
  for (size_t i = 0; i < NNTC_COUNT(tables); i++) {
    for (const nntc_onnx_operator *op = tables[i]; op->name; op++) {
      if (strcmp(op->name, name) == 0) return op;
    }
  }
  return NULL;
}
