/* spot MODEL.ini WEIGHTS <PCM: names the word in each second of raw sound, which is 16-bit, mono, in the machine's byte
 * order and at the model's sample rate. With an integer weight file, the layers behind the log-mel frames run in int8.
 * Build it with: cc spot.c $(pkg-config --cflags --libs nntrainer-c) */
#include <nntc/nntc.h>
#include <stdio.h>

enum { SAMPLES = 22050, CLASSES = 5 };

#define TRY(call)                       \
  do {                                  \
    const nntc_status tried = (call);   \
    if (tried != NNTC_OK) return tried; \
  } while (0)

static nntc_status open_model(const char *ini, const char *weights, nntc_model **model) {
  TRY(nntc_model_create(NULL, model));
  TRY(nntc_model_read_ini(*model, ini));
  TRY(nntc_model_set(*model, "Model", "batch_size", "1"));
  TRY(nntc_model_compile(*model, NNTC_INFERENCE));
  return nntc_model_load_weights(*model, &weights, 1, 0);
}

static nntc_status listen_to(nntc_model *model, FILE *microphone) {
  static int16_t pcm[SAMPLES];
  static float waveform[SAMPLES];
  float logits[CLASSES];
  for (size_t count; (count = fread(pcm, sizeof *pcm, SAMPLES, microphone));) {
    for (size_t i = 0; i < SAMPLES; i++) waveform[i] = i < count ? (float)pcm[i] / 32768 : 0;
    TRY(nntc_model_predict(model, 1, (const float *[]){waveform}, (float *[]){logits}));
    size_t best = 0;
    for (size_t i = 1; i < CLASSES; i++) best = logits[i] > logits[best] ? i : best;
    puts(nntc_model_class_name(model, best));
  }
  return NNTC_OK;
}

static bool has_our_sizes(const nntc_model *model) {
  return nntc_model_port(model, NNTC_PORT_INPUT, 0)->elements == SAMPLES &&
         nntc_model_port(model, NNTC_PORT_OUTPUT, 0)->elements == CLASSES && nntc_model_class_name(model, CLASSES - 1);
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fputs("usage: spot MODEL.ini WEIGHTS <PCM\n", stderr);
    return 2;
  }
  nntc_model *model = NULL;
  nntc_status status = open_model(argv[1], argv[2], &model);
  const bool fits = status == NNTC_OK && has_our_sizes(model);
  if (fits) status = listen_to(model, stdin);
  if (status != NNTC_OK) fprintf(stderr, "%s\n", nntc_last_error());
  if (status == NNTC_OK && !fits) fprintf(stderr, "the model needs %d inputs and %d named classes\n", SAMPLES, CLASSES);
  nntc_model_destroy(model);
  return status != NNTC_OK || !fits;
}
