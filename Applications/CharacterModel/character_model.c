/* Learns to predict the next character of a text, and then writes some of its own.
 *
 * Usage: character_model MODEL.ini [TEXT [STEPS]] */
#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <nntc/nntc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_BYTES = 1 << 24, DEFAULT_STEPS = 1000, REPORTS = 5, SAMPLE_LENGTH = 400 };
static const char DEFAULT_TEXT[] = "/usr/share/common-licenses/GPL-3";

typedef struct {
  nntc_model *model;
  int64_t batch, window, vocabulary;
  unsigned char *text; /* As tokens, which number the bytes from the most frequent on. */
  int64_t length;
  unsigned char byte_of[UCHAR_MAX + 1];
  uint64_t random;
} language_model;

static void require(bool condition, const char *subject, const char *message) {
  if (condition) return;
  (void)fprintf(stderr, "%s: %s\n", subject, message);
  exit(1);
}

static void check(nntc_status status) { require(status == NNTC_OK, "character_model", nntc_last_error()); }

static void *zeros(int64_t count, size_t size) {
  void *memory = calloc((size_t)count, size);
  require(memory, "character_model", "out of memory");
  return memory;
}

/* Returns a random number in [0, 1). */
static double uniform(language_model *lm) {
  lm->random = lm->random * 6364136223846793005u + 1442695040888963407u;
  return (double)(lm->random >> 11) * 0x1p-53;
}

static void open_model(language_model *lm, const char *path) {
  check(nntc_model_create(NULL, &lm->model));
  check(nntc_model_read_ini(lm->model, path));
  check(nntc_model_compile(lm->model, NNTC_TRAINING));
  const nntc_port_info *output = nntc_model_port(lm->model, NNTC_PORT_OUTPUT, 0);
  lm->batch = nntc_model_plan(lm->model)->batch_size;
  lm->window = output->shape.dims[1];
  lm->vocabulary = output->shape.dims[2];
  const nntc_port_info *input = nntc_model_port(lm->model, NNTC_PORT_INPUT, 0);
  require(input && input->elements == lm->window && output->shape.dims[0] == 1 && lm->vocabulary <= UCHAR_MAX + 1 &&
              !nntc_model_port(lm->model, NNTC_PORT_INPUT, 1) && !nntc_model_port(lm->model, NNTC_PORT_OUTPUT, 1),
          path, "the model must turn T indices into 1:T:V probabilities, with V at most 256");
}

/* Each run of white space becomes one space. */
static void read_text(language_model *lm, const char *path) {
  FILE *file = fopen(path, "rb");
  require(file, path, "cannot be opened");
  lm->text = zeros(MAX_BYTES, 1);
  for (int byte, previous = ' '; lm->length < MAX_BYTES && (byte = getc(file)) != EOF; previous = byte) {
    if (isspace(byte)) byte = ' ';
    if (byte != ' ' || previous != ' ') lm->text[lm->length++] = (unsigned char)byte;
  }
  (void)fclose(file);
  require(lm->length > lm->window, path, "is no longer than the model's window");
}

/* Bytes too rare for the vocabulary become the most frequent one. */
static void tokenize(language_model *lm) {
  int64_t counts[UCHAR_MAX + 1] = {0};
  unsigned char token_of[UCHAR_MAX + 1] = {0};
  for (int64_t i = 0; i < lm->length; i++) counts[lm->text[i]]++;
  memset(lm->byte_of, ' ', sizeof lm->byte_of);
  for (int token = 0; token < lm->vocabulary; token++) {
    int top = 0;
    for (int byte = 1; byte <= UCHAR_MAX; byte++) top = counts[byte] > counts[top] ? byte : top;
    if (!counts[top]) break;
    counts[top] = 0;
    token_of[top] = (unsigned char)token;
    lm->byte_of[token] = (unsigned char)top;
  }
  for (int64_t i = 0; i < lm->length; i++) lm->text[i] = token_of[lm->text[i]];
}

static void train(language_model *lm, long steps) {
  const int64_t positions = lm->batch * lm->window;
  float *inputs = zeros(positions, sizeof(float)), *labels = zeros(positions * lm->vocabulary, sizeof(float));
  for (long step = 1; step <= steps; step++) {
    memset(labels, 0, (size_t)(positions * lm->vocabulary) * sizeof *labels);
    for (int64_t sample = 0; sample < lm->batch; sample++) {
      const unsigned char *passage = lm->text + (int64_t)(uniform(lm) * (double)(lm->length - lm->window));
      for (int64_t t = 0, at = sample * lm->window; t < lm->window; t++, at++) {
        inputs[at] = passage[t];
        labels[at * lm->vocabulary + passage[t + 1]] = 1;
      }
    }
    double loss;
    check(nntc_model_train_batch(lm->model, lm->batch, (const float *[]){inputs}, (const float *[]){labels}, &loss));
    if (step == 1 || step % (steps / REPORTS + 1) == 0 || step == steps) {
      printf("step %ld: %.2f bits per character\n", step, loss / (double)lm->window / log(2));
    }
  }
  free(inputs);
  free(labels);
}

/* Samples by the squares of the probabilities, which is a temperature of a half. */
static int64_t sample_token(language_model *lm, const float *probabilities) {
  double left = 0;
  for (int64_t i = 0; i < lm->vocabulary; i++) left += probabilities[i] * probabilities[i];
  left *= uniform(lm);
  int64_t token = 0;
  while (token + 1 < lm->vocabulary && (left -= probabilities[token] * probabilities[token]) >= 0) token++;
  return token;
}

/* Continues the start of the text. */
static void generate(language_model *lm) {
  float *tokens = zeros(lm->window + SAMPLE_LENGTH, sizeof(float));
  float *probabilities = zeros(lm->window * lm->vocabulary, sizeof(float));
  for (int64_t t = 0; t < lm->window; t++) tokens[t] = lm->text[t];
  for (int64_t t = 0; t < SAMPLE_LENGTH; t++) {
    check(nntc_model_predict(lm->model, 1, (const float *[]){tokens + t}, (float *[]){probabilities}));
    tokens[lm->window + t] = (float)sample_token(lm, probabilities + (lm->window - 1) * lm->vocabulary);
  }
  putchar('\n');
  for (int64_t t = 0; t < lm->window + SAMPLE_LENGTH; t++) putchar(lm->byte_of[(int)tokens[t]]);
  putchar('\n');
  free(tokens);
  free(probabilities);
}

int main(int argc, char **argv) {
  char *rest = "";
  const long steps = argc > 3 ? strtol(argv[3], &rest, 10) : DEFAULT_STEPS;
  require(argc >= 2 && argc <= 4 && steps > 0 && !*rest, "Usage", "character_model MODEL.ini [TEXT [STEPS]]");
  language_model lm = {0};
  open_model(&lm, argv[1]);
  read_text(&lm, argc > 2 ? argv[2] : DEFAULT_TEXT);
  tokenize(&lm);
  train(&lm, steps);
  generate(&lm);
  free(lm.text);
  nntc_model_destroy(lm.model);
  return 0;
}
