/* A unit test for any layer type, built in or registered. layer_test.hpp wraps it for GoogleTest. */
#ifndef NNTC_LAYER_CHECK_H
#define NNTC_LAYER_CHECK_H

#include "nntc/context.h"
#include "nntc/shape.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum nntc_check_input_kind {
  NNTC_CHECK_VARIABLE = 0, /* Its gradient is checked. */
  NNTC_CHECK_CONSTANT = 1, /* It has none. */
  NNTC_CHECK_INDICES = 2,  /* A constant of whole numbers. */
} nntc_check_input_kind;

typedef struct nntc_check_input {
  nntc_shape shape; /* N:C:H:W, with the same N in all. */
  nntc_check_input_kind kind;
  float low, high; /* Random values are at least `low` and below `high`. Two zeros stand for -1 and 1. */
} nntc_check_input;

typedef struct nntc_layer_check {
  size_t struct_size; /* sizeof(nntc_layer_check) */
  const char *type;
  const char *keys; /* Such as "unit=3 | activation=tanh", or null. */
  const nntc_check_input *inputs;
  size_t input_count;
  const nntc_shape *output_shapes; /* What its outputs must be, from output 0 on. */
  size_t output_count;
} nntc_layer_check;

/* Trains the layer alone on random values, which are the same in every run, and checks:
 * - the shapes of its outputs, for the batch and for a single sample;
 * - the gradients of its weights and variable inputs, against finite differences;
 * - that each sample alone gives the same output, unless an op says that it mixes samples;
 * - that memory reuse changes no bit, and that it reads no dead memory;
 * - that every instruction set of this CPU gives the same results, to rounding;
 * - that its weights survive saving and loading in each built-in dtype, and that it runs from each.
 * A fault gives NNTC_CHECK_FAILED, and nntc_last_error says which. Keep the shapes to a few dozen elements: rounding
 * hides the gradients of large ones. It uses a file in $TMPDIR or /tmp. */
NNTC_API nntc_status nntc_check_layer(const nntc_context *context, const nntc_layer_check *check);

#ifdef __cplusplus
}
#endif
#endif
