#include "graph/initializer.h"

#include <math.h>
#include <string.h>

#include "base/random.h"
#include "base/text.h"
#include "graph/parameter.h"
#include "tensor/quant/stream.h"

const char *const nntc_initializer_names[] = {
    "zeros",         "ones",           "none",      "lecun_normal", "lecun_uniform",
    "xavier_normal", "xavier_uniform", "he_normal", "he_uniform",   NULL};

static double symmetric_uniform(uint64_t key, uint64_t index) { return 2 * nntc_random_uniform(key, index) - 1; }

/* A random value is draw * sqrt(gain / fans). */
typedef struct {
  double (*draw)(uint64_t key, uint64_t index);
  double gain;
  bool uses_fan_out;
  float constant;
} initializer;

/* The rows are in the order of nntc_initializer_names. */
static const initializer initializers[] = {
    {.constant = 0},
    {.constant = 1},
    {.constant = 0},
    {.draw = nntc_random_normal, .gain = 1},
    {.draw = symmetric_uniform, .gain = 1}, /* NNTrainer's gain, not the usual 3. */
    {.draw = nntc_random_normal, .gain = 2, .uses_fan_out = true},
    {.draw = symmetric_uniform, .gain = 6, .uses_fan_out = true},
    {.draw = nntc_random_normal, .gain = 2},
    {.draw = symmetric_uniform, .gain = 6},
    {.draw = symmetric_uniform, .gain = 1}, /* PyTorch's kaiming_uniform_ with a = sqrt(5). No key names it. */
};

enum { KAIMING_UNIFORM = NNTC_COUNT(initializers) - 1 };
_Static_assert(KAIMING_UNIFORM + 1 == NNTC_COUNT(nntc_initializer_names), "one row for each name");

int nntc_adapter_initializer(bool is_up, bool as_nntrainer) {
  if (as_nntrainer) return is_up ? NNTC_LECUN_NORMAL : NNTC_ZEROS;
  return is_up ? NNTC_ZEROS : KAIMING_UNIFORM;
}

static double fans(const nntc_parameter_spec *spec, bool uses_fan_out) {
  if (spec->initializer == KAIMING_UNIFORM) return (double)nntc_shape_last(&spec->shape);
  const nntc_shape *shape = &spec->nntrainer.shape;
  const int64_t n = shape->dims[0], c = shape->dims[1], h = shape->dims[2], w = shape->dims[3];
  const bool matrix = n == 1 && c == 1;
  const int64_t in = matrix && h > 1 ? h : c * h * w, out = matrix ? w : n * h * w;
  return (double)(uses_fan_out ? in + out : in);
}

typedef struct {
  const nntc_parameter_spec *spec;
  uint64_t key;
} initial_values;

/* Generates values in row-major order. Each depends only on the key and on its own index. */
static nntc_status read_initial_values(void *self, int64_t first, int64_t count, float *values) {
  const initial_values *start = self;
  const initializer *rule = &initializers[start->spec->initializer];
  const double scale = sqrt(rule->gain / fans(start->spec, rule->uses_fan_out));
  for (int64_t i = 0; i < count; i++) {
    values[i] = rule->draw ? (float)(rule->draw(start->key, (uint64_t)(first + i)) * scale) : rule->constant;
  }
  return NNTC_OK;
}

/* The random stream is keyed by name, so that adding a layer does not change the other layers' initial weights. */
nntc_status nntc_initialize_parameter(const nntc_parameter *parameter, uint64_t seed, nntc_workspace *workspace) {
  initial_values start = {parameter->spec, nntc_random_bits(seed, nntc_hash_name(parameter->name))};
  const nntc_tensor *tensor = &parameter->tensor;
  if (parameter->spec->role == NNTC_ROLE_OPTIMIZER_STATE) {
    memset(tensor->data, 0, nntc_tensor_bytes(tensor));
    return NNTC_OK;
  }
  if (tensor->layout == NNTC_ROW_MAJOR) {
    return nntc_fill_from(tensor, (nntc_source){read_initial_values, &start}, workspace);
  }
  float values[NNTC_CHUNK_FLOATS];
  for (int64_t first = 0, total = nntc_tensor_elements(tensor); first < total; first += NNTC_CHUNK_FLOATS) {
    const int64_t count = nntc_min(total - first, NNTC_CHUNK_FLOATS);
    NNTC_TRY(read_initial_values(&start, first, count, values));
    nntc_tensor_write(tensor, first, count, values);
  }
  return NNTC_OK;
}

nntc_status nntc_initialize_parameters(const nntc_parameters *parameters) {
  nntc_workspace workspace = {.context = parameters->region->context};
  nntc_status status = NNTC_OK;
  for (size_t i = 0; status == NNTC_OK && i < parameters->list.count; i++) {
    status = nntc_initialize_parameter(&parameters->list.items[i], parameters->seed, &workspace);
    nntc_parameter_release_pages(&parameters->list.items[i]);
  }
  nntc_workspace_release(&workspace);
  return status;
}
