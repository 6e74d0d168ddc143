/* The element types of ONNX's tensors, under the numbers that its specification gives them. */
#ifndef NNTC_FRONTENDS_ONNX_TYPES_H
#define NNTC_FRONTENDS_ONNX_TYPES_H

typedef enum {
  NNTC_ONNX_FLOAT = 1,
  NNTC_ONNX_UINT8 = 2,
  NNTC_ONNX_INT8 = 3,
  NNTC_ONNX_UINT16 = 4,
  NNTC_ONNX_INT16 = 5,
  NNTC_ONNX_INT32 = 6,
  NNTC_ONNX_INT64 = 7,
  NNTC_ONNX_BOOL = 9,
  NNTC_ONNX_FLOAT16 = 10,
  NNTC_ONNX_DOUBLE = 11,
  NNTC_ONNX_UINT32 = 12,
  NNTC_ONNX_UINT64 = 13,
  NNTC_ONNX_BFLOAT16 = 16,
  NNTC_ONNX_UINT4 = 21, /* These two are only exported. */
  NNTC_ONNX_INT4 = 22,
} nntc_onnx_type;

#endif
