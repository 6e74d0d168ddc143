/* Registers the two layers of layers.c, and trains a model that uses them to follow a wave on a slope. */
#include <math.h>
#include <nntc/nntc.h>
#include <stdio.h>
#include <stdlib.h>

#include "layers.h"

enum { SAMPLES = 64, STEPS = 600 };

/* An INI file could say the same. */
static const char *const keys[][3] = {
    {"Model", "batch_size", "64"},
    {"Model", "loss", "mse"},
    {"Optimizer", "type", "adam"},
    {"Optimizer", "learning_rate", "0.01"},
    {"spread", "type", "fully_connected"},
    {"spread", "input_shape", "1"},
    {"spread", "unit", "16"},
    {"waves", "type", "snake"},
    {"waves", "amplitude", "2"},
    {"block", "type", "rezero"},
    {"block", "unit", "8"},
    {"answer", "type", "fully_connected"},
    {"answer", "unit", "1"},
};

static void check(nntc_status status) {
  if (status == NNTC_OK) return;
  (void)fprintf(stderr, "custom_layer: %s\n", nntc_last_error());
  exit(1);
}

int main(void) {
  nntc_context *context;
  check(nntc_context_create(NULL, &context));
  check(nntc_context_add_layer(context, &rezero_layer));
  check(nntc_context_add_layer(context, &snake_layer));

  nntc_model *model;
  check(nntc_model_create(context, &model));
  for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
    check(nntc_model_set(model, keys[i][0], keys[i][1], keys[i][2]));
  }
  check(nntc_model_compile(model, NNTC_TRAINING));

  float x[SAMPLES], y[SAMPLES];
  for (int i = 0; i < SAMPLES; i++) {
    x[i] = 6 * (float)i / SAMPLES - 3;
    y[i] = x[i] / 2 + sinf(2 * x[i]);
  }
  double first_loss = 0, loss = 0;
  for (int step = 0; step < STEPS; step++) {
    check(nntc_model_train_batch(model, SAMPLES, (const float *[]){x}, (const float *[]){y}, &loss));
    if (step == 0) first_loss = loss;
  }
  printf("the loss fell from %.5f to %.5f\n", first_loss, loss);

  nntc_model_destroy(model);
  nntc_context_destroy(context);
  return 0;
}
