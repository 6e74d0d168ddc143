/* A quantizer maps between real values and a dtype's codes, given the parameters of their group. */
#ifndef NNTC_TENSOR_QUANT_QUANTIZER_H
#define NNTC_TENSOR_QUANT_QUANTIZER_H

#include "tensor/dtypes/dtype.h"
#include "tensor/kernels/kernels.h"

#define NNTC_SMALLEST_SCALE 1e-8f

/* Half of the largest float. A code stands for up to half a step more than the data, which must not overflow. */
#define NNTC_LARGEST_AFFINE 0x1p127f

/* The values of one group, which `read` gives a part at a time. It returns the size of the part that starts at
 * `first`, or 0 after a failure. */
typedef struct {
  int64_t (*read)(void *self, int64_t first, const float **values);
  void *self;
  int64_t count;
} nntc_group_reader;

struct nntc_quantizer {
  /* Given all of a group's values, which are finite. The zero point is null unless the dtype needs one. */
  void (*fit)(const nntc_dtype *dtype, float *scales, int32_t *zero_point, const float *values, int64_t count);
  /* The same in passes, for a group that is too large to hold. May be null. */
  void (*fit_in_passes)(const nntc_dtype *dtype, float *scales, nntc_group_reader group);
  void (*quantize)(const nntc_dtype *dtype, nntc_run_qparams by, float *codes, const float *values, int64_t count);
  void (*dequantize)(const nntc_dtype *dtype, nntc_run_qparams by, float *codes_then_values, int64_t count);
  /* Fitting needs only the lowest and highest value, scales are positive, zero points are allowed, and a run may span
   * several groups. */
  bool is_affine;
  nntc_quantizer_descriptor registered; /* The descriptor of a registered quantizer. */
};

extern const nntc_quantizer nntc_quantizer_affine, nntc_quantizer_binary_code;

static inline bool nntc_dtype_needs_zero_points(const nntc_dtype *dtype) {
  return dtype->quantizer && dtype->quantizer->is_affine && dtype->min_code == 0;
}

nntc_status nntc_find_quantizer(const nntc_context *context, const char *name, const nntc_quantizer **quantizer);
nntc_status nntc_register_quantizer(nntc_context *context, const nntc_quantizer_descriptor *descriptor);

#endif
