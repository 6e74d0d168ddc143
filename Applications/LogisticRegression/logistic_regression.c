/* Logistic regression through NNTrainer's C API. Each point of a square gets a random label, with a probability
 * that follows two true weights and a bias, and training recovers them. */
#include <math.h>
#include <nntrainer.h>
#include <stdio.h>
#include <stdlib.h>

static const float true_weights[2] = {3, -2}, true_bias = 0.5f;

static void check(int code) {
  if (code == ML_ERROR_NONE) return;
  fprintf(stderr, "error %d: %s\n", code, nntc_last_error());
  exit(EXIT_FAILURE);
}

typedef struct {
  uint64_t random;
  int made, samples_in_an_epoch;
} sampler;

static float uniform(sampler *s) {
  s->random = s->random * 6364136223846793005U + 1442695040888963407U;
  return (float)(s->random >> 40) * 0x1p-24f;
}

static int make_sample(float **input, float **label, bool *last, void *user_data) {
  sampler *s = user_data;
  float logit = true_bias;
  for (int i = 0; i < 2; i++) {
    input[0][i] = 4 * uniform(s) - 2;
    logit += true_weights[i] * input[0][i];
  }
  label[0][0] = uniform(s) < 1 / (1 + expf(-logit)) ? 1 : 0;
  *last = ++s->made % s->samples_in_an_epoch == 0;
  return ML_ERROR_NONE;
}

/* What is attached to the model is destroyed with it. */
static void describe(ml_train_model_h model, sampler *training, sampler *validation) {
  ml_train_layer_h layer;
  check(ml_train_layer_create(&layer, ML_TRAIN_LAYER_TYPE_FC));
  check(ml_train_layer_set_property(layer, "name=output", "input_shape=2", "unit=1", "activation=sigmoid", NULL));
  check(ml_train_model_add_layer(model, layer));

  ml_train_optimizer_h optimizer;
  check(ml_train_optimizer_create(&optimizer, ML_TRAIN_OPTIMIZER_TYPE_ADAM));
  check(ml_train_optimizer_set_property(optimizer, "learning_rate=0.1 | decay_rate=0.5 | decay_steps=200", NULL));
  check(ml_train_model_set_optimizer(model, optimizer));

  ml_train_dataset_h dataset;
  check(ml_train_dataset_create(&dataset));
  check(ml_train_dataset_add_generator(dataset, ML_TRAIN_DATASET_MODE_TRAIN, make_sample, training));
  check(ml_train_dataset_add_generator(dataset, ML_TRAIN_DATASET_MODE_VALID, make_sample, validation));
  check(ml_train_model_set_dataset(model, dataset));
}

static void report(ml_train_model_h model) {
  ml_tensors_data_h data;
  ml_tensors_info_h info;
  void *weights, *bias;
  size_t bytes;
  check(ml_train_model_get_weight(model, "output", &data, &info));
  check(ml_tensors_data_get_tensor_data(data, 0, &weights, &bytes));
  check(ml_tensors_data_get_tensor_data(data, 1, &bias, &bytes));
  printf("learned: %.2f %.2f %.2f\n", ((float *)weights)[0], ((float *)weights)[1], *(float *)bias);
  printf("true:    %.2f %.2f %.2f\n\n", true_weights[0], true_weights[1], true_bias);
  check(ml_tensors_data_destroy(data));
  check(ml_tensors_info_destroy(info));

  char *summary;
  check(ml_train_model_get_summary(model, ML_TRAIN_SUMMARY_TENSOR, &summary));
  fputs(summary, stdout);
  free(summary);
}

int main(void) {
  sampler training = {.random = 1, .samples_in_an_epoch = 6400},
          validation = {.random = 2, .samples_in_an_epoch = 1000};
  ml_train_model_h model;
  check(ml_train_model_construct(&model));
  describe(model, &training, &validation);
  check(ml_train_model_compile(model, "loss=cross", "batch_size=64", NULL));
  check(ml_train_model_run(model, "epochs=10", NULL));
  report(model);
  check(ml_train_model_destroy(model));
  return EXIT_SUCCESS;
}
