/* Personalizing a model inside an app: cc embed.c $(pkg-config --cflags --libs nntrainer-c)
 * It learns from 23 samples in memory, a few steps at a time, and never ends up worse than it began.
 * Given a path, it keeps a checkpoint there, and a second start resumes from it. */
#include <nntc/nntc.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define TRY(call)                       \
  do {                                  \
    const nntc_status tried = (call);   \
    if (tried != NNTC_OK) return tried; \
  } while (0)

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
  TRY(nntc_model_read_ini_from(model, &description));
  if (checkpoint) TRY(nntc_model_set(model, "Model", "checkpoint_path", checkpoint));
  TRY(nntc_model_compile(model, NNTC_TRAINING));
  TRY(nntc_model_set_samples(model, NNTC_TRAIN_SET, SAMPLES, inputs, labels));
  if (checkpoint && access(checkpoint, F_OK) == 0) TRY(nntc_model_resume(model, checkpoint));
  /* Between these calls the app is free to draw, to predict with the best weights so far, or to be killed. */
  do {
    TRY(nntc_model_train_steps(model, 10, NULL, NULL));
  } while (!nntc_model_run_info(model)->is_finished);
  return NNTC_OK;
}

static nntc_status train_and_predict(const char *checkpoint, nntc_model **model, float probabilities[CLASSES]) {
  const float swipe_up[] = {0.1F, 0.9F}, *inputs[] = {swipe_up};
  float *outputs[] = {probabilities};
  TRY(nntc_model_create(NULL, model));
  TRY(personalize(*model, checkpoint));
  return nntc_model_predict(*model, 1, inputs, outputs);
}

int main(int argc, char **argv) {
  float probabilities[CLASSES] = {0};
  nntc_model *model = NULL;
  record_swipes();
  const nntc_status status = train_and_predict(argc > 1 ? argv[1] : NULL, &model, probabilities);
  if (status != NNTC_OK) {
    fprintf(stderr, "%s\n", nntc_last_error());
  } else {
    const nntc_run_info *run = nntc_model_run_info(model);
    printf("accuracy on held-out swipes: %.0f%% before, %.0f%% after\n", 100 * run->before.accuracy,
           100 * run->best.accuracy);
    printf("a new swipe is 'up' with probability %.2f\n", probabilities[2]);
  }
  nntc_model_destroy(model);
  return status != NNTC_OK || probabilities[2] < 0.9F;
}
