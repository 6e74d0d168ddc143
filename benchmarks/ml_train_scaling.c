/* For scaling.py: builds a chain of LAYERS through nntrainer.h, and trains it on SAMPLES from a generator. */
#include <nntrainer.h>
#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 16 };

static int generate(float **inputs, float **labels, bool *last, void *user_data) {
  long *left = user_data;
  for (int i = 0; i < WIDTH; i++) inputs[0][i] = labels[0][i] = (float)((*left + i) % 7) / 8;
  *last = --*left == 0;
  return ML_ERROR_NONE;
}

static int add_layers(ml_train_model_h model, long count) {
  int failed = 0;
  for (long i = 0; i < count && !failed; i++) {
    ml_train_layer_h layer;
    failed = ml_train_layer_create(&layer, ML_TRAIN_LAYER_TYPE_FC) ||
             ml_train_layer_set_property(layer, "unit=16", "activation=tanh", i ? NULL : "input_shape=16", NULL) ||
             ml_train_model_add_layer(model, layer);
  }
  return failed;
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: %s LAYERS SAMPLES\n", argv[0]);
    return 2;
  }
  long samples = strtol(argv[2], NULL, 10);
  ml_train_model_h model;
  ml_train_optimizer_h optimizer;
  ml_train_dataset_h dataset;
  char *summary;
  if (ml_train_model_construct(&model) || add_layers(model, strtol(argv[1], NULL, 10)) ||
      ml_train_optimizer_create(&optimizer, ML_TRAIN_OPTIMIZER_TYPE_ADAM) ||
      ml_train_model_set_optimizer(model, optimizer) || ml_train_dataset_create(&dataset) ||
      ml_train_dataset_add_generator(dataset, ML_TRAIN_DATASET_MODE_TRAIN, generate, &samples) ||
      ml_train_model_set_dataset(model, dataset) ||
      ml_train_model_compile(model, "loss=mse", "batch_size=32", "threads=1", NULL) ||
      ml_train_model_run(model, "epochs=1", NULL) ||
      ml_train_model_get_summary(model, ML_TRAIN_SUMMARY_TENSOR, &summary)) {
    fprintf(stderr, "a call failed\n");
    return 1;
  }
  free(summary);
  return ml_train_model_destroy(model);
}
