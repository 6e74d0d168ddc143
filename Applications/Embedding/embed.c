/* Personalizing a model inside an app: cc embed.c $(pkg-config --cflags --libs nntrainer-c)
 * It learns from 23 samples in memory, a few steps at a time, and never ends up worse than it began.
 * Given a path, it keeps a checkpoint there, and a second start goes on from it. */
#include <nntc/nntc.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char ini[] =
    "[Model]\n loss = cross\n batch_size = 8\n epochs = 60\n memory_budget = 1MiB\n keep_best = true\n patience = 10\n"
    "[Optimizer]\n type = adam\n learning_rate = 0.02\n"
    "[hidden]\n type = fully_connected\n input_shape = 2\n unit = 16\n activation = relu\n"
    "[gesture]\n type = fully_connected\n unit = 3\n activation = softmax\n";

enum { SAMPLES = 23, CLASSES = 3 };
static float swipes[SAMPLES][2], gestures[SAMPLES][CLASSES];

/* Stands in for the user, who swipes left, right or up, never twice alike. */
static void record_swipes(void) {
  static const float directions[CLASSES][2] = {{-1, 0}, {1, 0}, {0, 1}};
  for (int i = 0; i < SAMPLES; i++) {
    swipes[i][0] = directions[i % CLASSES][0] + 0.1F * (float)(i * 5 % 7 - 3);
    swipes[i][1] = directions[i % CLASSES][1] + 0.1F * (float)(i * 3 % 5 - 2);
    gestures[i][i % CLASSES] = 1;
  }
}

static nntc_status personalize(nntc_model *model, const char *checkpoint) {
  const nntc_file description = nntc_file_in_buffer(ini, strlen(ini)); /* Or nntc_file_in_descriptor, for an asset. */
  const float *inputs[] = {swipes[0]}, *labels[] = {gestures[0]};
  nntc_status status = nntc_model_read_ini_from(model, &description);
  if (!status && checkpoint) status = nntc_model_set(model, "Model", "checkpoint_path", checkpoint);
  if (!status) status = nntc_model_compile(model, NNTC_TRAINING);
  if (!status) status = nntc_model_set_samples(model, NNTC_TRAIN_SET, SAMPLES, inputs, labels);
  if (!status && checkpoint && access(checkpoint, F_OK) == 0) status = nntc_model_resume(model, checkpoint);

  /* Between these calls the app is free to draw, to predict with the best weights so far, or to be killed. */
  do {
    if (!status) status = nntc_model_train_steps(model, 10, NULL, NULL);
  } while (!status && !nntc_model_run_info(model)->is_finished);
  return status;
}

int main(int argc, char **argv) {
  const float swipe_up[] = {0.1F, 0.9F}, *inputs[] = {swipe_up};
  float odds[CLASSES], *outputs[] = {odds};
  nntc_model *model = NULL;
  record_swipes();

  nntc_status status = nntc_model_create(NULL, &model);
  if (!status) status = personalize(model, argc > 1 ? argv[1] : NULL);
  if (!status) status = nntc_model_predict(model, 1, inputs, outputs);
  if (status) {
    fprintf(stderr, "%s\n", nntc_last_error());
  } else {
    const nntc_run_info *run = nntc_model_run_info(model);
    printf("accuracy on held-out swipes: %.0f%% before, %.0f%% after\n", 100 * run->before.accuracy,
           100 * run->best.accuracy);
    printf("a new swipe is 'up' with probability %.2f\n", odds[2]);
  }
  nntc_model_destroy(model);
  return status || odds[2] < 0.9F;
}
