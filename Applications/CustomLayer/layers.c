#include "layers.h"

#include <math.h>
#include <stdio.h>

/* A layer made of built-in ones, so its backward pass comes free. */

static nntc_value build_rezero(void *user_data, nntc_builder *b) {
  const nntc_value x = nntc_build_input(b, 0);
  const int64_t width = nntc_build_shape(b, x).dims[3];
  char inward[80], outward[80];
  (void)snprintf(inward, sizeof inward, "unit=%.32s | activation=tanh", nntc_build_text(b, "unit"));
  (void)snprintf(outward, sizeof outward, "unit=%lld", (long long)width);

  const nntc_value hidden = nntc_build_layer(b, "inward", "fully_connected", inward, &x, 1);
  const nntc_value change = nntc_build_layer(b, "outward", "fully_connected", outward, &hidden, 1);
  const nntc_value gain = nntc_build_weight(b, "gain", &(nntc_shape){1, {width}}, "zeros");
  const nntc_value scaled = nntc_build_layer(b, "scaled", "multiply", NULL, (nntc_value[]){change, gain}, 2);
  return nntc_build_layer(b, "sum", "add", NULL, (nntc_value[]){x, scaled}, 2);
}

static const nntc_layer_key rezero_keys[] = {{"unit", NULL}};

const nntc_layer_descriptor rezero_layer = {
    sizeof(nntc_layer_descriptor), "rezero", rezero_keys, 1, .build = build_rezero,
};

/* A layer with forward and backward functions of its own. Its weight is one more input of the op. */

enum { X, FREQUENCY };

static int64_t elements_of(const nntc_operand *operand) {
  const int64_t *dims = operand->shape.dims;
  return dims[0] * dims[1] * dims[2] * dims[3];
}

static void snake_forward(const void *params, const nntc_operand *in, const nntc_operand *y) {
  const float amplitude = *(const float *)params;
  const int64_t width = y->shape.dims[3];
  for (int64_t i = 0, count = elements_of(y); i < count; i++) {
    const float wave = sinf(in[FREQUENCY].data[i % width] * in[X].data[i]);
    y->data[i] = in[X].data[i] + amplitude * wave * wave;
  }
}

static void snake_backward(const void *params, const nntc_operand *in, const nntc_operand *dy,
                           const nntc_operand *gradients) {
  const float amplitude = *(const float *)params;
  const int64_t width = dy->shape.dims[3];
  for (int64_t i = 0, count = elements_of(dy); i < count; i++) {
    const float x = in[X].data[i], frequency = in[FREQUENCY].data[i % width];
    const float of_phase = dy->data[i] * amplitude * sinf(2 * frequency * x);
    if (gradients[X].data) gradients[X].data[i] = dy->data[i] + of_phase * frequency;
    if (gradients[FREQUENCY].data) gradients[FREQUENCY].data[i % width] += of_phase * x;
  }
}

static nntc_value build_snake(void *user_data, nntc_builder *b) {
  const nntc_value x = nntc_build_input(b, 0);
  const nntc_shape shape = nntc_build_shape(b, x);
  const float amplitude = (float)nntc_build_number(b, "amplitude");
  const nntc_value frequency = nntc_build_weight(b, "frequency", &(nntc_shape){1, {shape.dims[3]}}, "ones");
  const nntc_op_descriptor op = {
      sizeof op, snake_forward, snake_backward, &amplitude, sizeof amplitude, .samples_are_independent = true,
  };
  return nntc_build_op(b, &op, (nntc_value[]){x, frequency}, 2, &shape);
}

static const nntc_layer_key snake_keys[] = {{"amplitude", "1"}};

const nntc_layer_descriptor snake_layer = {
    sizeof(nntc_layer_descriptor), "snake", snake_keys, 1, .build = build_snake,
};
