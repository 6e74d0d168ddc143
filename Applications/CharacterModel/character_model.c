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

enum { MOST_BYTES = 1 << 24, USUAL_STEPS = 1000, REPORTS = 5, SAMPLE_LENGTH = 400 };
static const char USUAL_TEXT[] = "/usr/share/common-licenses/GPL-3";

typedef struct {
  nntc_model *model;
  int64_t batch, window, vocabulary;
  unsigned char *text; /* As symbols, which number the bytes from the commonest on. */
  int64_t length;
  unsigned char byte_of[UCHAR_MAX + 1];
  uint64_t random;
} writer;

static void require(bool condition, const char *subject, const char *complaint) {
  if (condition) return;
  (void)fprintf(stderr, "%s: %s\n", subject, complaint);
  exit(1);
}

static void check(nntc_status status) { require(status == NNTC_OK, "character_model", nntc_last_error()); }

static void *zeros(int64_t count, size_t size) {
  void *memory = calloc((size_t)count, size);
  require(memory, "character_model", "out of memory");
  return memory;
}

/* From 0 to just below 1. */
static double draw(writer *w) {
  w->random = w->random * 6364136223846793005u + 1442695040888963407u;
  return (double)(w->random >> 11) * 0x1p-53;
}

static void open_model(writer *w, const char *path) {
  check(nntc_model_create(NULL, &w->model));
  check(nntc_model_read_ini(w->model, path));
  check(nntc_model_compile(w->model, NNTC_TRAINING));
  const nntc_port_info *output = nntc_model_port(w->model, NNTC_PORT_OUTPUT, 0);
  w->batch = nntc_model_plan(w->model)->batch_size;
  w->window = output->shape.dims[1];
  w->vocabulary = output->shape.dims[2];
  const nntc_port_info *input = nntc_model_port(w->model, NNTC_PORT_INPUT, 0);
  require(input && input->elements == w->window && output->shape.dims[0] == 1 && w->vocabulary <= UCHAR_MAX + 1 &&
              !nntc_model_port(w->model, NNTC_PORT_INPUT, 1) && !nntc_model_port(w->model, NNTC_PORT_OUTPUT, 1),
          path, "the model must turn T indices into 1:T:V probabilities, with V at most 256");
}

/* Each run of white space becomes one space. */
static void read_text(writer *w, const char *path) {
  FILE *file = fopen(path, "rb");
  require(file, path, "cannot be opened");
  w->text = zeros(MOST_BYTES, 1);
  for (int byte, previous = ' '; w->length < MOST_BYTES && (byte = getc(file)) != EOF; previous = byte) {
    if (isspace(byte)) byte = ' ';
    if (byte != ' ' || previous != ' ') w->text[w->length++] = (unsigned char)byte;
  }
  (void)fclose(file);
  require(w->length > w->window, path, "is no longer than the model's window");
}

/* Bytes too rare for the vocabulary become the commonest one. */
static void number_bytes(writer *w) {
  int64_t counts[UCHAR_MAX + 1] = {0};
  unsigned char symbol_of[UCHAR_MAX + 1] = {0};
  for (int64_t i = 0; i < w->length; i++) counts[w->text[i]]++;
  memset(w->byte_of, ' ', sizeof w->byte_of);
  for (int symbol = 0; symbol < w->vocabulary; symbol++) {
    int commonest = 0;
    for (int byte = 1; byte <= UCHAR_MAX; byte++) commonest = counts[byte] > counts[commonest] ? byte : commonest;
    if (!counts[commonest]) break;
    counts[commonest] = 0;
    symbol_of[commonest] = (unsigned char)symbol;
    w->byte_of[symbol] = (unsigned char)commonest;
  }
  for (int64_t i = 0; i < w->length; i++) w->text[i] = symbol_of[w->text[i]];
}

static void train(writer *w, long steps) {
  const int64_t positions = w->batch * w->window;
  float *inputs = zeros(positions, sizeof(float)), *labels = zeros(positions * w->vocabulary, sizeof(float));
  for (long step = 1; step <= steps; step++) {
    memset(labels, 0, (size_t)(positions * w->vocabulary) * sizeof *labels);
    for (int64_t sample = 0; sample < w->batch; sample++) {
      const unsigned char *passage = w->text + (int64_t)(draw(w) * (double)(w->length - w->window));
      for (int64_t t = 0, at = sample * w->window; t < w->window; t++, at++) {
        inputs[at] = passage[t];
        labels[at * w->vocabulary + passage[t + 1]] = 1;
      }
    }
    double loss;
    check(nntc_model_train_batch(w->model, w->batch, (const float *[]){inputs}, (const float *[]){labels}, &loss));
    if (step == 1 || step % (steps / REPORTS + 1) == 0 || step == steps) {
      printf("step %ld: %.2f bits per character\n", step, loss / (double)w->window / log(2));
    }
  }
  free(inputs);
  free(labels);
}

/* By the squares of the probabilities, which is a temperature of a half. */
static int64_t pick(writer *w, const float *probabilities) {
  double left = 0;
  for (int64_t i = 0; i < w->vocabulary; i++) left += probabilities[i] * probabilities[i];
  left *= draw(w);
  int64_t symbol = 0;
  while (symbol + 1 < w->vocabulary && (left -= probabilities[symbol] * probabilities[symbol]) >= 0) symbol++;
  return symbol;
}

/* Goes on from the start of the text. */
static void write_sample(writer *w) {
  float *symbols = zeros(w->window + SAMPLE_LENGTH, sizeof(float));
  float *probabilities = zeros(w->window * w->vocabulary, sizeof(float));
  for (int64_t t = 0; t < w->window; t++) symbols[t] = w->text[t];
  for (int64_t t = 0; t < SAMPLE_LENGTH; t++) {
    check(nntc_model_predict(w->model, 1, (const float *[]){symbols + t}, (float *[]){probabilities}));
    symbols[w->window + t] = (float)pick(w, probabilities + (w->window - 1) * w->vocabulary);
  }
  putchar('\n');
  for (int64_t t = 0; t < w->window + SAMPLE_LENGTH; t++) putchar(w->byte_of[(int)symbols[t]]);
  putchar('\n');
  free(symbols);
  free(probabilities);
}

int main(int argc, char **argv) {
  char *rest = "";
  const long steps = argc > 3 ? strtol(argv[3], &rest, 10) : USUAL_STEPS;
  require(argc >= 2 && argc <= 4 && steps > 0 && !*rest, "Usage", "character_model MODEL.ini [TEXT [STEPS]]");
  writer w = {0};
  open_model(&w, argv[1]);
  read_text(&w, argc > 2 ? argv[2] : USUAL_TEXT);
  number_bytes(&w);
  train(&w, steps);
  write_sample(&w);
  free(w.text);
  nntc_model_destroy(w.model);
  return 0;
}
