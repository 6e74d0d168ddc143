/* A C program that uses every function of nntrainer.h, and misuses them. Its oracle is gradient descent in double. */
#include "nntrainer_test.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int failures;

void expect(bool holds, const char *what, int line) {
  if (!holds) printf("line %d: %s (last error: %s)\n", line, what, nntc_last_error());
  failures += !holds;
}

enum { IN = 3, OUT = 2, WEIGHTS = (IN + 1) * OUT, SAMPLES = 7 };

static float input_of(int sample, int i) { return sinf((float)(3 * sample + 5 * i)); }
static float label_of(int sample, int o) { return sample % OUT == o ? 1 : 0; }

typedef struct {
  int calls, fails_at;
  ml_train_model_h meddles_with;
} source;

static int generate(float **input, float **label, bool *last, void *user_data) {
  source *s = user_data;
  const int sample = s->calls++ % SAMPLES;
  EXPECT(!*last);
  for (int i = 0; i < IN; i++) input[0][i] = input_of(sample, i);
  for (int o = 0; o < OUT; o++) label[0][o] = label_of(sample, o);
  *last = sample == SAMPLES - 1;
  if (s->meddles_with) INVALID(ml_train_model_destroy(s->meddles_with));
  if (s->meddles_with) INVALID(ml_train_model_run(s->meddles_with, NULL));
  return s->calls == s->fails_at;
}

/* One epoch on the mean squared error, with weights as [in + 1][out]. Returns the mean loss. */
static double descend(double *w, int samples, int batch, double rate, int *hits) {
  double loss = 0;
  for (int first = 0; first < samples; first += batch) {
    const int count = samples - first < batch ? samples - first : batch;
    double gradient[WEIGHTS] = {0};
    for (int s = first; s < first + count; s++) {
      double y[OUT] = {0};
      for (int k = 0; k < WEIGHTS; k++) y[k % OUT] += w[k] * (k / OUT < IN ? input_of(s, k / OUT) : 1);
      for (int o = 0; o < OUT; o++) loss += pow(y[o] - label_of(s, o), 2) / OUT / samples;
      for (int k = 0; k < WEIGHTS; k++) {
        gradient[k] +=
            2 * (y[k % OUT] - label_of(s, k % OUT)) * (k / OUT < IN ? input_of(s, k / OUT) : 1) / count / OUT;
      }
      if (hits) *hits += (y[1] > y[0]) == s % OUT;
    }
    for (int k = 0; k < WEIGHTS; k++) w[k] -= rate * gradient[k];
  }
  return loss;
}

void expect_tensor(ml_tensors_info_h info, unsigned index, const char *name, const ml_tensor_dimension wanted) {
  ml_tensor_dimension dimension;
  ml_tensor_type_e type = ML_TENSOR_TYPE_UNKNOWN;
  char *found = NULL;
  memset(dimension, 0xff, sizeof dimension);
  OK(ml_tensors_info_get_tensor_dimension(info, index, dimension));
  OK(ml_tensors_info_get_tensor_type(info, index, &type));
  OK(ml_tensors_info_get_tensor_name(info, index, &found));
  EXPECT(type == 7 && found && strcmp(found, name) == 0 && memcmp(dimension, wanted, sizeof dimension) == 0);
  free(found);
}

static void read_weights(ml_train_model_h model, double *w) {
  ml_tensors_data_h data;
  ml_tensors_info_h info;
  OK(ml_train_model_get_weight(model, "fc", &data, &info));
  expect_tensor(info, 0, "fc:weight", (ml_tensor_dimension){1, 1, IN, OUT});
  expect_tensor(info, 1, "fc:bias", (ml_tensor_dimension){1, 1, 1, OUT});
  memset(w, 0, WEIGHTS * sizeof *w);
  for (unsigned t = 0; t < 2; t++) {
    void *values = NULL;
    size_t bytes = 0;
    OK(ml_tensors_data_get_tensor_data(data, t, &values, &bytes));
    for (size_t i = 0; i < bytes / sizeof(float); i++) *w++ = ((float *)values)[i];
  }
  OK(ml_tensors_data_destroy(data));
  OK(ml_tensors_info_destroy(info));
}

static bool has_weights(ml_train_model_h model, const double *wanted, double tolerance) {
  double w[WEIGHTS];
  bool same = true;
  read_weights(model, w);
  for (int k = 0; k < WEIGHTS; k++) same &= fabs(w[k] - wanted[k]) <= tolerance;
  return same;
}

static double figure(ml_train_model_h model, int level) {
  char *text = NULL;
  OK(ml_train_model_get_summary(model, (ml_train_summary_type_e)level, &text));
  const double number = text ? strtod(text, NULL) : NAN;
  free(text);
  return number;
}

static void write_file(const char *path, const void *bytes, size_t count) {
  FILE *file = fopen(path, "wb");
  EXPECT(file && fwrite(bytes, 1, count, file) == count);
  if (file) fclose(file);
}

static ml_train_model_h linear_model(ml_train_optimizer_type_e type, source *training) {
  ml_train_model_h model;
  ml_train_layer_h input, fc;
  ml_train_optimizer_h optimizer;
  ml_train_dataset_h dataset;
  OK(ml_train_model_construct(&model));
  OK(ml_train_layer_create(&input, ML_TRAIN_LAYER_TYPE_INPUT));
  OK(ml_train_layer_set_property_with_single_param(input, "input_shape = [1 : 1 : 3]"));
  OK(ml_train_model_add_layer(model, input));
  OK(ml_train_layer_create(&fc, ML_TRAIN_LAYER_TYPE_FC));
  OK(ml_train_layer_set_property(fc, "unit=9 | name=FC", "input_layers=input0", NULL));
  OK(ml_train_model_add_layer(model, fc));
  OK(ml_train_layer_set_property(fc, "unit=2", NULL));
  OK(ml_train_optimizer_create(&optimizer, type));
  OK(ml_train_model_set_optimizer(model, optimizer));
  OK(ml_train_optimizer_set_property_with_single_param(optimizer, "learning_rate=0.125"));
  OK(ml_train_dataset_create_with_generator(&dataset, generate, NULL, NULL));
  OK(ml_train_model_set_dataset(model, dataset));
  OK(ml_train_dataset_set_property(dataset, "buffer_size=4", "user_data", training, NULL));
  OK(ml_train_model_compile_with_single_param(model, "loss=mse | batch_size=4"));
  return model;
}

static void trains_as_gradient_descent_does(void) {
  source training = {0}, other = {0}, validation = {0}, test = {0};
  ml_train_model_h model = linear_model(ML_TRAIN_OPTIMIZER_TYPE_SGD, &training);
  double w[WEIGHTS];
  read_weights(model, w);
  OK(ml_train_model_run(model, "epochs=2", NULL));
  descend(w, SAMPLES, 4, 0.125, NULL);
  EXPECT(fabs(figure(model, 101) - descend(w, SAMPLES, 4, 0.125, NULL)) < 1e-5);
  EXPECT(has_weights(model, w, 1e-6) && training.calls == 2 * SAMPLES);

  ml_train_dataset_h dataset;
  OK(ml_train_dataset_create(&dataset));
  OK(ml_train_dataset_add_generator(dataset, TRAIN, generate, &training));
  OK(ml_train_dataset_add_generator(dataset, VALID, generate, &validation));
  OK(ml_train_dataset_add_generator(dataset, ML_TRAIN_DATASET_MODE_TEST, generate, &test));
  OK(ml_train_dataset_set_property_for_mode(dataset, TRAIN, "user_data", &other, NULL));
  OK(ml_train_model_set_dataset(model, dataset));
  for (int batch = 1; batch <= SAMPLES + 1; batch++) {
    char keys[64];
    snprintf(keys, sizeof keys, "epochs=1|batch_size=%d|drop_last=%s", batch, batch == 3 ? "true" : "false");
    OK(ml_train_model_run_with_single_param(model, keys));
    int hits = 0, used = batch == 3 ? 6 : SAMPLES;
    descend(w, used, batch, 0.125, NULL);
    EXPECT(has_weights(model, w, 1e-5) && fabs(figure(model, 102) - descend(w, used, 1, 0, &hits)) < 1e-5);
    EXPECT(fabs(figure(model, 103) - 100.0 * hits / used) < 1e-3 && other.calls == batch * SAMPLES);
    EXPECT(validation.calls == other.calls && test.calls == other.calls);
  }

  ml_tensors_info_h info;
  OK(ml_train_model_get_input_tensors_info(model, &info));
  expect_tensor(info, 0, "input0", (ml_tensor_dimension){SAMPLES + 1, 1, 1, IN});
  OK(ml_tensors_info_destroy(info));
  OK(ml_train_model_get_output_tensors_info(model, &info));
  expect_tensor(info, 0, "fc", (ml_tensor_dimension){SAMPLES + 1, 1, 1, OUT});
  OK(ml_tensors_info_destroy(info));
  char *summary = NULL;
  OK(ml_train_model_get_summary(model, ML_TRAIN_SUMMARY_TENSOR, &summary));
  EXPECT(summary && strstr(summary, "fully_connected") && strstr(summary, "8:1:1:2") && strstr(summary, "1:1:3:2"));
  free(summary);

  UNKNOWN(ml_train_model_run(model, "drop_last=true", NULL));
  other = (source){.fails_at = 2, .meddles_with = model};
  INVALID(ml_train_model_run(model, "drop_last=false", NULL));
  EXPECT(has_weights(model, w, 1e-5));
  OK(ml_train_model_destroy(model));
}

static void resumes_from_its_files(void) {
  source training = {0};
  double unbroken[WEIGHTS], halfway[WEIGHTS];
  ml_train_model_h model = linear_model(ML_TRAIN_OPTIMIZER_TYPE_ADAM, &training), twin;
  OK(ml_train_model_run(model, "epochs=2", "save_path = a [b]=c.weights | continue_train=false", NULL));
  OK(ml_train_model_save(model, "saved.ini", INI_WITH_BIN));
  INVALID(ml_train_model_save(model, "saved.ini", INI));
  OK(ml_train_model_save(model, "plain", BIN));
  read_weights(model, halfway);
  OK(ml_train_model_run(model, "epochs=4", "batch_size=2", "continue_train=true", "save_path=plain", NULL));
  read_weights(model, unbroken);
  OK(ml_train_model_destroy(model));

  twin = linear_model(ML_TRAIN_OPTIMIZER_TYPE_ADAM, &training);
  write_file("short.bin", "12345678", 8);
  UNKNOWN(ml_train_model_load(twin, "short.bin", BIN));
  INVALID(ml_train_model_load(twin, "absent.bin", BIN));
  INVALID(ml_train_model_load(twin, "saved.ini", INI));
  OK(ml_train_model_load(twin, "accelerator;a [b]=c.weights", BIN));
  OK(ml_train_model_run(twin, "epochs=4", "batch_size=2", "continue_train=true", NULL));
  EXPECT(has_weights(twin, unbroken, 0));
  OK(ml_train_model_destroy(twin));

  OK(ml_train_model_construct(&twin));
  INVALID(ml_train_model_load(twin, "short.bin", INI));
  OK(ml_train_model_load(twin, "saved.ini", INI_WITH_BIN));
  INVALID(ml_train_model_load(twin, "saved.ini", INI));
  OK(ml_train_model_compile(twin, NULL));
  EXPECT(has_weights(twin, halfway, 0));
  INVALID(ml_train_model_run(twin, NULL)); /* No file can hold a generator. */
  OK(ml_train_model_destroy(twin));
  OK(remove("saved.ini") || remove("saved.bin") || remove("short.bin") || remove("plain") || remove("a [b]=c.weights"));
}

static void takes_an_ini_file_and_data_files(void) {
  static const char ini[] =
      "[Model]\nloss = mse\nbatch_size = 7\n[Optimizer]\ntype = adam\n[LearningRateScheduler]\n"
      "type = constant\nlearning_rate = 9\n[fc]\ntype = fully_connected\ninput_shape = 3\nunit = 5\n";
  float records[SAMPLES][IN + OUT];
  for (int s = 0; s < SAMPLES; s++) {
    for (int i = 0; i < IN + OUT; i++) records[s][i] = i < IN ? input_of(s, i) : label_of(s, i - IN);
  }
  write_file("Data.dat", records, sizeof records);
  ml_train_model_h model = &model;
  write_file("model.ini", ini, sizeof ini - 3);
  INVALID(ml_train_model_construct_with_conf("model.ini", &model));
  EXPECT(!model && strstr(nntc_last_error(), "model.ini:12"));
  write_file("model.ini", ini, sizeof ini - 1);
  OK(ml_train_model_construct_with_conf("model.ini", &model));

  ml_train_layer_h layer, again;
  OK(ml_train_model_get_layer(model, "fc", &layer));
  OK(ml_train_model_get_layer(model, "fc", &again));
  EXPECT(layer == again);
  INVALID(ml_train_layer_destroy(layer));
  OK(ml_train_layer_set_property(layer, "unit=2", NULL));
  ml_train_optimizer_h optimizer;
  ml_train_lr_scheduler_h scheduler;
  OK(ml_train_optimizer_create(&optimizer, ML_TRAIN_OPTIMIZER_TYPE_SGD));
  OK(ml_train_lr_scheduler_create(&scheduler, ML_TRAIN_LR_SCHEDULER_TYPE_STEP));
  OK(ml_train_lr_scheduler_set_property(scheduler, "learning_rate=0.5, 0.25", NULL));
  OK(ml_train_optimizer_set_lr_scheduler(optimizer, scheduler));
  OK(ml_train_model_set_optimizer(model, optimizer));
  OK(ml_train_lr_scheduler_set_property_with_single_param(scheduler, "iteration=0"));
  OK(ml_train_model_compile(model, NULL));

  ml_train_dataset_h first, second;
  OK(ml_train_dataset_create_with_file(&first, "model.ini", "Data.dat", NULL));
  OK(ml_train_model_set_dataset(model, first));
  OK(ml_train_dataset_create(&second));
  OK(ml_train_dataset_add_file(second, TRAIN, "model.ini"));
  OK(ml_train_dataset_set_property_for_mode_with_single_param(second, TRAIN, "PATH=Data.dat"));
  OK(ml_train_model_set_dataset(model, second));
  OK(ml_train_dataset_destroy(first));
  double w[WEIGHTS];
  read_weights(model, w);
  OK(ml_train_model_run(model, "epochs=2", "fsu=true", NULL));
  descend(w, SAMPLES, SAMPLES, 0.5, NULL);
  descend(w, SAMPLES, SAMPLES, 0.25, NULL);
  EXPECT(has_weights(model, w, 1e-6) && fabs(figure(model, 102) - descend(w, SAMPLES, 1, 0, NULL)) < 1e-5);
  OK(ml_train_model_destroy(model));
  OK(remove("model.ini") || remove("Data.dat"));
}

/* One step leaves a finite weight whose loss is not. */
static void saves_no_diverged_weights(void) {
  static const char ini[] =
      "[Model]\nloss = mse\nbatch_size = 1\n[Optimizer]\ntype = sgd\nlearning_rate = 1e30\n[train_set]\ntype = file\n"
      "path = one.dat\n[fc]\ntype = fully_connected\ninput_shape = 1\nunit = 1\n";
  ml_train_model_h model;
  write_file("one.dat", (float[]){1, 9}, 2 * sizeof(float));
  write_file("model.ini", ini, sizeof ini - 1);
  OK(ml_train_model_construct_with_conf("model.ini", &model));
  OK(ml_train_model_compile(model, NULL));
  OK(ml_train_model_run(model, "epochs=1", NULL));
  UNKNOWN(ml_train_model_save(model, "diverged.bin", BIN));
  EXPECT(strstr(nntc_last_error(), "have diverged") && access("diverged.bin", F_OK) != 0);
  OK(ml_train_model_destroy(model));
  OK(remove("model.ini") || remove("one.dat"));
}

static void summarizes_its_layers_and_warnings(void) {
  static const char text[] =
      "[Model]\nloss = mse\nbeta1 = 0\n[Optimizer]\n"
      "[fc]\ntype = fully_connected\ninput_shape = 2\nunit = 2\nactivation = relu\n"
      "[zeros]\ntype = tensor\ndim = 1:1:2\n[sum]\ntype = addition\ninput_layers = fc,zeros\nbias_initializer = ones\n";
  ml_train_model_h model;
  ml_train_layer_h layer, activation;
  char *summary = NULL;
  write_file("model.ini", text, sizeof text - 1);
  OK(ml_train_model_construct_with_conf("model.ini", &model));
  OK(ml_train_model_compile(model, NULL));
  OK(ml_train_model_get_layer(model, "fc", &layer));
  OK(ml_train_model_get_layer(model, "fc/activation_realized", &activation));
  EXPECT(activation == layer);
  INVALID(ml_train_model_get_layer(model, "fc/flatten_realized", &activation));
  OK(ml_train_model_get_summary(model, ML_TRAIN_SUMMARY_MODEL, &summary));
  EXPECT(summary && strstr(summary, " \nsum ") && strstr(summary, "notice: [sum] bias_initializer has no effect"));
  EXPECT(summary && strstr(summary, "notice: [Model] beta1 has no effect"));
  free(summary);
  OK(ml_train_model_destroy(model));
  OK(remove("model.ini"));
}

int main(void) {
  char folder[] = "nntc-XXXXXX";
  if (chdir(getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp") != 0 || !mkdtemp(folder) || chdir(folder) != 0) return 1;
  trains_as_gradient_descent_does();
  resumes_from_its_files();
  takes_an_ini_file_and_data_files();
  saves_no_diverged_weights();
  summarizes_its_layers_and_warnings();
  keeps_to_the_rules_of_ownership();
  refuses_bad_arguments();
  takes_layers_up_to_the_limit();
  describes_tensors();
  OK(chdir("..") || rmdir(folder));
  return failures != 0;
}
