/* Encoding a tensor a chunk at a time, from wherever its values are to wherever its bytes go. */
#ifndef NNTC_TENSOR_QUANT_STREAM_H
#define NNTC_TENSOR_QUANT_STREAM_H

#include "tensor/quant/groups.h"

/* Gives any run of values, in the order of the target's memory. */
typedef struct {
  nntc_status (*read)(void *self, int64_t first, int64_t count, float *values);
  void *self;
  const float *memory; /* If the values simply lie there, encoding need not copy them. */
} nntc_source;

/* Takes the payload in order. With no function, it is dropped. */
typedef struct {
  nntc_status (*append)(void *self, const void *bytes, size_t count);
  void *self;
} nntc_sink;

typedef struct {
  double signal, noise; /* Sums of the squared values and of the squared errors. */
  double largest_error;
} nntc_distortion;

/* Takes the values that were encoded, and those that came of them, which it overwrites. */
void nntc_add_distortion(nntc_distortion *distortion, const float *values, float *decoded, int64_t count);

/* Another way to encode than by rounding each value. The target has quantization parameters that are fitted to the
 * values, and it may change them. */
typedef nntc_status nntc_encode_fn(void *self, const nntc_tensor *target, nntc_source source, nntc_sink sink,
                                   nntc_distortion *distortion);
typedef struct {
  nntc_encode_fn *encode;
  void *self;
} nntc_encoder;

/* Fails on a NaN, an infinity or a value that the dtype cannot hold. `first` is for the message. */
nntc_status nntc_check_encodable(const nntc_dtype *dtype, int64_t first, int64_t count, const float *values);

/* Fills the target's scales and zero points, if its dtype has any. */
nntc_status nntc_fit_qparams(const nntc_tensor *target, nntc_source source, nntc_workspace *workspace);

/* The most that the workspaces of this file hold for that target. Only a registered quantizer needs a whole group. */
size_t nntc_encoding_bytes(const nntc_tensor *target);

/* Encodes into the sink or, given null, into the target's own memory. The distortion may be null. */
nntc_status nntc_encode_stream(const nntc_tensor *target, nntc_source source, const nntc_sink *sink,
                               nntc_distortion *distortion);

/* Fits the quantization parameters, then encodes into the target's own memory. */
nntc_status nntc_fill_from(const nntc_tensor *target, nntc_source source, nntc_workspace *workspace);

/* Fits the quantization parameters, then encodes into a sink. The target is left pointing at its parameters, which lie
 * in the first workspace. */
nntc_status nntc_encode_to_sink(nntc_tensor *target, nntc_source source, nntc_sink sink, nntc_workspace *parameters,
                                nntc_workspace *fitting, nntc_distortion *distortion);

#endif
