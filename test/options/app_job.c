/* app_job MODEL.ini: does an app's job in the working directory, and prints its results exactly. It makes a bundle,
 * opens that from a descriptor, trains on frames in a budget, stops, resumes, predicts and saves quantized weights. */
#include <fcntl.h>
#include <nntc/nntc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { FRAMES = 30, CLASSES = 3, WIDTH = 28, HEIGHT = 20, STEPS_BEFORE_STOPPING = 7 };

static uint8_t pixels[FRAMES][HEIGHT * WIDTH][3];
static nntc_frame frames[FRAMES];
static int32_t classes[FRAMES];

static void require(bool condition, const char *failure) {
  if (condition) return;
  (void)fprintf(stderr, "app_job: %s\n", failure);
  exit(1);
}

static void check(nntc_status status) { require(status == NNTC_OK, nntc_last_error()); }

/* Noise, in which the channel that is the frame's class is brighter. */
static void make_frames(void) {
  uint32_t random = 1;
  for (int i = 0; i < FRAMES; i++) {
    classes[i] = i % CLASSES;
    frames[i] = (nntc_frame){pixels[i][0], WIDTH, HEIGHT, .format = NNTC_RGB};
    for (int at = 0; at < HEIGHT * WIDTH * 3; at++) {
      random = random * 1664525 + 1013904223;
      pixels[i][at / 3][at % 3] = (uint8_t)((random >> 25) + (at % 3 == classes[i] ? 100 : 0));
    }
  }
}

static void make_bundle(const char *ini) {
  nntc_model *model;
  check(nntc_model_create(NULL, &model));
  check(nntc_model_read_ini(model, ini));
  check(nntc_model_compile(model, NNTC_TRAINING));
  check(nntc_model_export(model, "bundle.safetensors", NULL));
  nntc_model_destroy(model);
}

static nntc_model *open_bundle(nntc_mode mode) {
  const int fd = open("bundle.safetensors", O_RDONLY);
  const nntc_file file = nntc_file_in_descriptor(fd, 0, -1);
  nntc_model *model;
  check(nntc_model_create(NULL, &model));
  check(nntc_model_read(model, &file));
  close(fd);
  check(nntc_model_compile(model, mode));
  return model;
}

static nntc_model *open_to_train(void) {
  nntc_model *model = open_bundle(NNTC_TRAINING);
  size_t least;
  char budget[24];
  check(nntc_model_least_budget(model, &least));
  (void)snprintf(budget, sizeof budget, "%zu", least);
  check(nntc_model_set(model, "Model", "memory_budget", budget));
  const nntc_plan_info *plan = nntc_model_plan(model);
  require(*plan->measures, "the budget is too large to matter");
  printf("pool: %zu bytes, with %s\n", plan->pool_bytes, plan->measures);
  check(nntc_model_set_sample_frames(model, NNTC_TRAIN_SET, FRAMES, frames, classes));
  return model;
}

static void predict(nntc_model *model, const char *title) {
  float probabilities[FRAMES][CLASSES];
  check(nntc_model_predict_frames(model, FRAMES, frames, (float *[]){probabilities[0]}));
  for (int i = 0; i < FRAMES; i++) {
    const float probability = probabilities[i][classes[i]];
    printf("%s: frame %d is %s with %a\n", title, i, nntc_model_class_name(model, classes[i]), probability);
    require(probability > 0.5f, "a frame is misclassified");
  }
}

static void train_and_stop(int checkpoint) {
  const nntc_destination to = nntc_to_descriptor(checkpoint);
  nntc_model *model = open_to_train();
  check(nntc_model_train_steps(model, STEPS_BEFORE_STOPPING, NULL, NULL));
  check(nntc_model_save_checkpoint_to(model, &to));
  nntc_model_destroy(model);
}

static nntc_model *resume_and_finish(int checkpoint) {
  const nntc_file from = nntc_file_in_descriptor(checkpoint, 0, -1);
  nntc_model *model = open_to_train();
  check(nntc_model_resume_from(model, &from, NULL));
  require(nntc_model_run_info(model)->steps == STEPS_BEFORE_STOPPING, "it has resumed at another step");
  check(nntc_model_train(model, NULL, NULL));
  printf("loss: %a\n", nntc_model_run_info(model)->loss);
  return model;
}

static void predict_quantized(nntc_model *trained, const char *dtype, const char *path) {
  check(nntc_model_save_weights(trained, path, dtype, 0));
  nntc_model *model = open_bundle(NNTC_INFERENCE);
  check(nntc_model_load_weights(model, &path, 1, 0));
  predict(model, dtype);
  nntc_model_destroy(model);
}

int main(int argc, char **argv) {
  require(argc == 2, "give an INI file");
  make_frames();
  make_bundle(argv[1]);
  const int checkpoint = open("checkpoint", O_RDWR | O_CREAT | O_EXCL, 0600);
  require(checkpoint >= 0, "cannot create the checkpoint");
  train_and_stop(checkpoint);
  nntc_model *model = resume_and_finish(checkpoint);
  close(checkpoint);
  predict(model, "fp32");
  predict_quantized(model, "qint8", "qint8.safetensors");
  predict_quantized(model, "qint4", "qint4.safetensors");
  predict_quantized(model, "q4_0", "q4_0.safetensors");
  nntc_model_destroy(model);
  return 0;
}
