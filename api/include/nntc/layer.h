/* Layer types of the application's own. Once registered on a context, a type works wherever a built-in one does.
 *
 * A layer does not compute: its `build` function says what to compute, out of built-in layers, whose gradients are
 * known, and out of ops with their own forward and backward functions. It is called for each mode and batch size that
 * is compiled. A builder keeps its first error and ignores later calls, which then give the value 0. */
#ifndef NNTC_LAYER_H
#define NNTC_LAYER_H

#include <stdbool.h>

#include "nntc/context.h"
#include "nntc/shape.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nntc_builder nntc_builder; /* Valid during one call of `build`, as are its values. */
typedef int32_t nntc_value;               /* A tensor of fp32, N:C:H:W, that is yet to be computed. */

typedef struct nntc_layer_key {
  const char *name;
  const char *fallback; /* Null makes the key required. */
} nntc_layer_key;

typedef struct nntc_layer_descriptor {
  size_t struct_size; /* sizeof(nntc_layer_descriptor) */
  const char *name;   /* Up to 31 letters, digits and underscores. */
  /* Its keys beyond those of every layer. They are not copied, and must last as long as the context. */
  const nntc_layer_key *keys;
  size_t key_count;
  size_t min_inputs, max_inputs; /* 0 counts as 1. */
  /* Returns output 0, which keeps the batch size. */
  nntc_value (*build)(void *user_data, nntc_builder *builder);
  void *user_data;
} nntc_layer_descriptor;

/* Register everything before the context is shared or used. */
NNTC_API nntc_status nntc_context_add_layer(nntc_context *context, const nntc_layer_descriptor *layer);

NNTC_API nntc_value nntc_build_input(nntc_builder *builder, size_t index); /* 0 past the last, which is no error. */
NNTC_API nntc_shape nntc_build_shape(nntc_builder *builder, nntc_value value);
NNTC_API bool nntc_build_is_training(nntc_builder *builder);

/* The value of one of the layer's own keys. One that is no number fails the second call. */
NNTC_API const char *nntc_build_text(nntc_builder *builder, const char *key);
NNTC_API double nntc_build_number(nntc_builder *builder, const char *key);

/* A trained weight, saved as "<layer>.<name>" in this shape, of 1 to 3 axes; the value has axes of size 1 in front.
 * With several axes it is quantized on save, along the first. Declare it in every call of `build`.
 * The initializer is one such as "zeros" or "xavier_uniform". */
NNTC_API nntc_value nntc_build_weight(nntc_builder *builder, const char *name, const nntc_shape *shape,
                                      const char *initializer);

/* Applies any layer type but a loss, and gives its output 0. The keys are its own and `activation`, written as
 * "unit=8 | activation=relu", or null. Any weights are saved as "<layer>.<name>.<weight>". */
NNTC_API nntc_value nntc_build_layer(nntc_builder *builder, const char *name, const char *type, const char *keys,
                                     const nntc_value *inputs, size_t input_count);

typedef struct nntc_operand {
  float *data; /* Row-major. */
  nntc_shape shape;
} nntc_operand;

enum { NNTC_MAX_OP_INPUTS = 4 };

/* The functions run on the calling thread, and may be repeated, so they depend on their arguments alone. They write
 * nothing but their results, which arrive as zeros. */
typedef struct nntc_op_descriptor {
  size_t struct_size; /* sizeof(nntc_op_descriptor) */
  void (*forward)(const void *params, const nntc_operand *inputs, const nntc_operand *output);
  /* An input gradient that nothing needs has no data. Without this function, nothing before the op can be trained. */
  void (*backward)(const void *params, const nntc_operand *inputs, const nntc_operand *output_gradient,
                   const nntc_operand *input_gradients);
  const void *params; /* They are copied. */
  size_t params_size;
  /* Set it if no sample's result depends on the others. A memory budget may then run a few samples at a time. */
  bool samples_are_independent;
} nntc_op_descriptor;

NNTC_API nntc_value nntc_build_op(nntc_builder *builder, const nntc_op_descriptor *op, const nntc_value *inputs,
                                  size_t input_count, const nntc_shape *output_shape);

/* Gives the layer its next output: first 1, then 2. Other layers read it as "name(1)". */
NNTC_API void nntc_build_output(nntc_builder *builder, nntc_value value);

/* Fails the compilation with this cause, and returns 0. */
NNTC_API nntc_value nntc_build_refuse(nntc_builder *builder, const char *cause);

#ifdef __cplusplus
}
#endif
#endif
