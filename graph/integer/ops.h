/* The ops of integer inference, and those that calibrate and simulate it. */
#ifndef NNTC_GRAPH_INTEGER_OPS_H
#define NNTC_GRAPH_INTEGER_OPS_H

#include "graph/graph.h"
#include "tensor/format.h"
#include "tensor/integer/kernels.h"

/* An activation's nntc_encoding is itself a value, worked out from a range that is state. So a new calibration, like
 * new weights, needs no new program. */
typedef struct {
  nntc_value codes, encoding;
} nntc_quantized_value;

/* conversions.c. The range is an nntc_interval, and is absent for a fixed rule. A type that is given by
 * its address is read in each step. Floats have an encoding whose scale is 0, which only a simulation takes. */
nntc_value nntc_encoding_from(nntc_graph *g, const nntc_code_type *type, nntc_range_rule rule, nntc_value range,
                              nntc_interval clamp);
nntc_value nntc_emit_quantize(nntc_graph *g, nntc_code_type type, nntc_value x, nntc_value encoding);
nntc_value nntc_emit_dequantize(nntc_graph *g, nntc_quantized_value x);
/* Stops the step if the range has never been measured. */
void nntc_require_calibrated(nntc_graph *g, nntc_value range);

/* A request to convert a float op to integer arithmetic. */
typedef struct {
  nntc_op op;
  nntc_integer_rule rule;
  nntc_quantized_value in[2]; /* Its activations. A weight stays in `op`, and is qint8 by channel. */
  nntc_value encoding;        /* The output's encoding. */
  const nntc_op *norm;        /* A batch normalization to fold in, or null. */
} nntc_integer_request;

/* These give the codes of the output. */
typedef nntc_value nntc_integer_emitter(nntc_graph *g, const nntc_integer_request *request);
nntc_integer_emitter nntc_integer_product;                        /* products.c */
nntc_integer_emitter nntc_integer_combine, nntc_integer_divide;   /* arithmetic.c */
nntc_integer_emitter nntc_integer_table, nntc_integer_softmax;    /* tables.c */
nntc_integer_emitter nntc_integer_pool;                           /* pooling.c */
nntc_integer_emitter nntc_integer_concat, nntc_integer_rearrange; /* shaping.c */

/* Requantizes x to another encoding. */
nntc_value nntc_emit_requantize(nntc_graph *g, nntc_quantized_value x, nntc_value encoding);

bool nntc_op_broadcasts_codes(const nntc_op *op);

/* rules.c */
nntc_integer_rule nntc_integer_rule_of(const nntc_op *op);

/* methods.c */
typedef struct {
  nntc_integer_emitter *emit;
  int activations; /* The number of leading inputs that are activations. */
  bool has_weight; /* Input 1 is a weight. */
  bool takes_clamp;
} nntc_integer_method;

extern const nntc_integer_method nntc_integer_methods[NNTC_INTEGER_KERNELS];

/* fake_quantize.c. Values are rounded but stay floats, and gradients pass straight through where nothing is clamped. */
nntc_value nntc_fake_quantize(nntc_graph *g, nntc_value x, nntc_value encoding);
nntc_value nntc_fake_quantize_weight(nntc_graph *g, nntc_value weight, const nntc_tensor *format,
                                     const nntc_code_type *type);

/* The params of the second. Nothing is rounded while the type is NNTC_FLOAT_CODES. */
typedef struct {
  nntc_tensor format;
  const nntc_code_type *type;
} nntc_weight_rounding;

/* observers.c. Gives the range after it has observed each sample of x. It is infinite if |x| exceeds `limit`. */
nntc_value nntc_observe_range(nntc_graph *g, nntc_value range, nntc_value x, int64_t samples,
                              const nntc_code_type *type, float limit);

/* A probe passes a float value to a callback, which calibration uses to measure the model. */
typedef struct {
  nntc_status (*see)(void *self, size_t id, const float *values, int64_t count);
  void *self;
  size_t id;
} nntc_probe;

void nntc_attach_probe(nntc_graph *g, nntc_value x, nntc_probe probe, bool in_row_major_order);

/* The rest of this file serves the integer ops themselves. */
static inline const nntc_encoding *nntc_encoding_in(const nntc_tensor *tensor) {
  return (const nntc_encoding *)tensor->data;
}
static inline size_t nntc_code_bytes(const nntc_tensor *tensor) { return tensor->dtype->block_bytes; }
static inline void *nntc_codes_from(const nntc_tensor *tensor, int64_t index) {
  return (char *)tensor->data + (size_t)index * nntc_code_bytes(tensor);
}
static inline const nntc_code_kernels *nntc_code_kernels_of(const nntc_call *call) {
  return nntc_integer_tile_for(call->device->kernels)->kernels;
}

/* These convert between real values and quantized codes that are held in floats. They can work in place. */
void nntc_round_to_codes(const nntc_kernels *kernels, const nntc_encoding *by, float *codes, const float *x,
                         int64_t count);
void nntc_scale_codes(const nntc_kernels *kernels, const nntc_encoding *by, float *codes_then_values, int64_t count);

/* The shape rule that keeps the dtype of input 0. */
nntc_status nntc_infer_like_input(const nntc_call *call, nntc_tensor *out);

#endif
