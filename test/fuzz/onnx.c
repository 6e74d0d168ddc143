/* ONNX files, through tracing to a step. After one choice, an input is a file, or else a recipe for one: bytes that
 * choose its tensors, operators and attributes. Mutating a file's own bytes seldom gets as far as an operator. */
#include <string.h>

#include "nntc/file.h"
#include "test/fuzz/harness.h"

typedef struct {
  unsigned char bytes[1 << 14];
  size_t count;
} message;

static void put_varint(message *m, uint64_t number) {
  for (; m->count < sizeof m->bytes; number >>= 7) {
    m->bytes[m->count++] = (unsigned char)((number & 127) | (number > 127 ? 128 : 0));
    if (number <= 127) return;
  }
}

static void put_number(message *m, unsigned tag, int64_t number) {
  put_varint(m, tag << 3);
  put_varint(m, (uint64_t)number);
}

static void put_raw(message *m, const void *bytes, size_t count) {
  if (count > sizeof m->bytes - m->count) return;
  memcpy(m->bytes + m->count, bytes, count);
  m->count += count;
}

static void put_bytes(message *m, unsigned tag, const void *bytes, size_t count) {
  put_varint(m, tag << 3 | 2);
  put_varint(m, count);
  put_raw(m, bytes, count);
}

static void put_text(message *m, unsigned tag, const char *text) { put_bytes(m, tag, text, strlen(text)); }

/* The inner message is emptied for its next use. */
static void put_message(message *m, unsigned tag, message *inner) {
  put_bytes(m, tag, inner->bytes, inner->count);
  inner->count = 0;
}

/* Value 0 is an operand that is left out. */
static void put_name(message *m, unsigned tag, size_t value) {
  put_bytes(m, tag, &(char){(char)('0' + value)}, value != 0);
}

enum { FLOAT = 1, INT8 = 3, INT32 = 6, INT64 = 7, BOOL = 9 };
enum { MAX_NODES = 6 };

static const int64_t integers[] = {1, 0, 2, -1, 3, 4, -2, 6, 7, 9, 1 << 20, INT32_MAX, INT64_MAX, INT64_MIN};
static const float reals[] = {1, 0, 0.5f, 2, -1, 1e-5f, 3e38f, -__builtin_inff(), __builtin_nanf("")};
static const int64_t sizes[] = {2, 1, 3, 4, 6, 8, 0};
static const int types[] = {FLOAT, INT64, FLOAT, INT64, BOOL, INT32, INT8};

/* Each row has an operator, the most inputs that it takes, and its attributes, each behind a letter for its type. */
static const struct {
  const char *type;
  size_t inputs;
  const char *attributes[4];
} operators[] = {
    {"Add", 2},
    {"Mul", 2},
    {"Sub", 2},
    {"Div", 2},
    {"Pow", 2},
    {"Max", 3},
    {"Mod", 2, {"ifmod"}},
    {"Equal", 2},
    {"Less", 2},
    {"And", 2},
    {"Not", 1},
    {"Where", 3},
    {"Relu", 1},
    {"Sigmoid", 1},
    {"Sqrt", 1},
    {"Erf", 1},
    {"IsNaN", 1},
    {"Identity", 1},
    {"Clip", 3},
    {"PRelu", 2},
    {"Cast", 1, {"ito"}},
    {"CastLike", 2},
    {"Softmax", 1, {"iaxis"}},
    {"LogSoftmax", 1, {"iaxis"}},
    {"MatMul", 2},
    {"Gemm", 3, {"itransA", "itransB", "falpha", "fbeta"}},
    {"Conv", 3, {"lstrides", "lpads", "ldilations", "igroup"}},
    {"Conv", 3, {"sauto_pad", "lstrides"}},
    {"ConvTranspose", 3, {"lstrides", "lpads", "loutput_padding", "igroup"}},
    {"ConvTranspose", 3, {"sauto_pad", "lstrides", "loutput_shape", "ldilations"}},
    {"MaxPool", 1, {"lkernel_shape", "lstrides", "lpads", "iceil_mode"}},
    {"AveragePool", 1, {"lkernel_shape", "lstrides", "lpads", "sauto_pad"}},
    {"GlobalAveragePool", 1},
    {"BatchNormalization", 5, {"fmomentum", "itraining_mode"}},
    {"InstanceNormalization", 3, {"fepsilon"}},
    {"GroupNormalization", 3, {"inum_groups"}},
    {"LayerNormalization", 3, {"iaxis", "fepsilon"}},
    {"Dropout", 3},
    {"RandomUniformLike", 1},
    {"LSTM", 8, {"sdirection", "ilayout"}},
    {"GRU", 6, {"sdirection", "ilinear_before_reset"}},
    {"RNN", 6, {"sdirection", "ilayout"}},
    {"Shape", 1, {"istart", "iend"}},
    {"Reshape", 2, {"iallowzero"}},
    {"Flatten", 1, {"iaxis"}},
    {"Squeeze", 2},
    {"Unsqueeze", 2},
    {"Transpose", 1, {"lperm"}},
    {"Expand", 2},
    {"Tile", 2},
    {"Concat", 3, {"iaxis"}},
    {"Split", 2, {"iaxis", "inum_outputs"}},
    {"Slice", 5},
    {"Gather", 2, {"iaxis"}},
    {"GatherElements", 2, {"iaxis"}},
    {"GatherND", 2, {"ibatch_dims"}},
    {"SplitToSequence", 2, {"iaxis", "ikeepdims"}},
    {"SequenceAt", 2},
    {"Range", 3},
    {"ConstantOfShape", 1},
    {"Trilu", 2, {"iupper"}},
    {"Pad", 4, {"smode"}},
    {"Resize", 4, {"smode", "laxes"}},
    {"ReduceMean", 2, {"ikeepdims"}},
    {"ReduceMax", 2, {"ikeepdims"}},
    {"ReduceSum", 2, {"ikeepdims"}},
    {"QuantizeLinear", 3, {"iaxis"}},
    {"DequantizeLinear", 3, {"iaxis"}},
    {"DynamicQuantizeLinear", 1},
    {"MatMulInteger", 4},
};

static void add_input(fuzz_bytes *recipe, message *graph, size_t value) {
  static message dimension, shape, tensor, type, input;
  for (size_t axis = 0, rank = 1 + fuzz_choose(recipe, 5); axis < rank; axis++) {
    const int64_t size = FUZZ_PICK(recipe, sizes);
    if (size && (axis || size < 3)) put_number(&dimension, 1, size);
    put_message(&shape, 1, &dimension);
  }
  put_number(&tensor, 1, FUZZ_PICK(recipe, types));
  put_message(&tensor, 2, &shape);
  put_message(&type, 1, &tensor);
  put_name(&input, 1, value);
  put_message(&input, 2, &type);
  put_message(graph, 11, &input);
}

/* A few elements are each chosen, and more are all the same. */
static void add_initializer(fuzz_bytes *recipe, message *graph, size_t value) {
  static message tensor;
  const int type = FUZZ_PICK(recipe, types);
  int64_t elements = 1;
  for (size_t axis = 0, rank = fuzz_choose(recipe, 5); axis < rank; axis++) {
    const int64_t size = FUZZ_PICK(recipe, sizes);
    put_number(&tensor, 1, size);
    elements *= size;
  }
  for (int64_t i = 0, choice = 0; i < elements; i++) {
    if (!i || elements <= 8) choice = (int64_t)fuzz_choose(recipe, 256);
    if (type == FLOAT) {
      put_bytes(&tensor, 4, &reals[choice % NNTC_COUNT(reals)], sizeof(float));
    } else {
      put_number(&tensor, type == INT64 ? 7 : 5, integers[choice % NNTC_COUNT(integers)]);
    }
  }
  put_number(&tensor, 2, type);
  put_name(&tensor, 8, value);
  put_message(graph, 5, &tensor);
}

static void add_attribute(fuzz_bytes *recipe, message *node, const char *typed_name) {
  static const char *const words[] = {"SAME_UPPER", "SAME_LOWER", "VALID",   "reverse", "bidirectional",
                                      "linear",     "cubic",      "reflect", "edge",    "wrap"};
  static message attribute;
  put_text(&attribute, 1, typed_name + 1);
  switch (typed_name[0]) {
    case 'f':
      put_number(&attribute, 20, 1);
      put_varint(&attribute, 2 << 3 | 5);
      put_raw(&attribute, &FUZZ_PICK(recipe, reals), sizeof(float));
      break;
    case 'i':
      put_number(&attribute, 20, 2);
      put_number(&attribute, 3, FUZZ_PICK(recipe, integers));
      break;
    case 's': put_text(&attribute, 4, FUZZ_PICK(recipe, words)); break;
    default:
      put_number(&attribute, 20, 7);
      for (size_t count = fuzz_choose(recipe, 7); count--;) put_number(&attribute, 8, FUZZ_PICK(recipe, integers));
  }
  put_message(node, 5, &attribute);
}

/* Each input is one of the earlier values, counted from the last, or a new initializer. Returns the last value. */
static size_t add_node(fuzz_bytes *recipe, message *graph, size_t last) {
  static message node;
  const size_t row = fuzz_choose(recipe, NNTC_COUNT(operators)), earlier = last;
  for (size_t count = operators[row].inputs - fuzz_choose(recipe, operators[row].inputs); count--;) {
    const size_t back = fuzz_choose(recipe, 2 * earlier + 2);
    if (back % 2) add_initializer(recipe, graph, ++last);
    put_name(&node, 1, back % 2 ? last : earlier - back / 2);
  }
  const size_t chosen = fuzz_choose(recipe, 64);
  for (size_t i = 0; i < NNTC_COUNT(operators[row].attributes) && operators[row].attributes[i]; i++) {
    if (chosen >> i & 1) add_attribute(recipe, &node, operators[row].attributes[i]);
  }
  for (size_t count = chosen >> 4 == 3 ? 2 : 1; count--;) put_name(&node, 2, ++last);
  put_text(&node, 4, operators[row].type);
  put_message(graph, 1, &node);
  return last;
}

static nntc_file file_from_recipe(fuzz_bytes recipe) {
  static const int64_t opsets[] = {20, 11, 13};
  static message model, graph, part;
  model.count = 0;
  put_number(&model, 1, 10);
  put_number(&part, 2, FUZZ_PICK(&recipe, opsets));
  put_message(&model, 8, &part);
  size_t last = 0;
  for (size_t count = 1 + fuzz_choose(&recipe, 2); count--;) add_input(&recipe, &graph, ++last);
  for (size_t count = 1 + fuzz_choose(&recipe, MAX_NODES); count--;) last = add_node(&recipe, &graph, last);
  put_name(&part, 1, last);
  put_message(&graph, 12, &part);
  put_message(&model, 7, &graph);
  return nntc_file_in_buffer(model.bytes, model.count);
}

static void use_file(nntc_file file, nntc_mode mode) {
  nntc_model *model;
  if (!SUCCEEDS(nntc_model_create(fuzz_context(), &model))) return;
  const bool trains = mode == NNTC_TRAINING;
  const bool is_compiled = SUCCEEDS(nntc_model_read(model, &file)) &&
                           (!trains || (SUCCEEDS(nntc_model_set(model, "Model", "loss", "mse")) &&
                                        SUCCEEDS(nntc_model_set(model, "Model", "batch_size", "3")))) &&
                           SUCCEEDS(nntc_model_compile(model, mode));
  CHECK(is_compiled || !strstr(nntc_last_error(), "internal error"));
  if (is_compiled && fuzz_is_small(model)) {
    fuzz_predict(model);
    if (trains) fuzz_give_samples(model);
    if (trains) fuzz_train(model, 1);
  }
  nntc_model_destroy(model);
}

void fuzz(fuzz_bytes input) {
  const size_t way = fuzz_choose(&input, 8);
  const nntc_mode mode = way % 2 ? NNTC_TRAINING : NNTC_INFERENCE;
  if (way >= 2) {
    use_file(file_from_recipe(input), mode);
    return;
  }
  fuzz_write("model.onnx", input);
  fuzz_write("data", (fuzz_bytes){(unsigned char[64]){0}, 64});
  use_file(nntc_file_at("model.onnx"), mode);
}
