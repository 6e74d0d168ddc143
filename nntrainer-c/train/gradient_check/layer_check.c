#include "nntrainer-c/train/gradient_check/layer_check.h"

#include <limits.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/random.h"
#include "graph/batch_axis.h"
#include "nntrainer-c/formats/io.h"
#include "nntrainer-c/model/load.h"
#include "nntrainer-c/model/save.h"
#include "nntrainer-c/train/gradient_check/harness.h"

enum { MAX_PROBES = 48 }; /* For each tensor. */
static const double ROUNDING = 1e-4;

typedef struct {
  nntc_context context; /* The application's, less its log. */
  const nntc_layer_check *check;
  int64_t batch;
  nntc_harness first, second, third;
  unsigned char *stepped; /* The first harness's state after a step. */
  char path[PATH_MAX];
} checker;

static const nntc_parameter *parameter_at(const nntc_harness *harness, size_t index) {
  const nntc_parameters *parameters = nntc_parameters_of(harness->model);
  return index < parameters->list.count ? &parameters->list.items[index] : NULL;
}

static const float *in_copy(const nntc_harness *harness, const unsigned char *state, size_t parameter) {
  return (const float *)(state + nntc_state_of(harness->model)->offsets[parameter]);
}

static nntc_status reopen(checker *c, nntc_harness *harness, nntc_harness_options options) {
  nntc_harness_close(harness);
  return nntc_harness_open(harness, &c->context, c->check, options);
}

/* A tolerance of 0 asks for the same numbers. */
static nntc_status compare(const char *what, const float *actual, const float *expected, size_t count,
                           double tolerance) {
  for (size_t i = 0; i < count; i++) {
    if (fabs((double)actual[i] - expected[i]) <= tolerance * (1 + fabsf(expected[i]))) continue;
    return NNTC_FAIL(NNTC_CHECK_FAILED, "element %zu of %s is %.9g rather than %.9g", i, what, actual[i], expected[i]);
  }
  return NNTC_OK;
}

static nntc_status check_shapes(checker *c) {
  const nntc_ports *ports = &nntc_module_of(c->first.model)->ports[NNTC_PORT_OUTPUT];
  for (size_t i = 0; i < c->check->output_count; i++) {
    const nntc_shape *sample = &ports->items[i < ports->count ? i : 0].info.shape,
                     *expected = &c->check->output_shapes[i];
    const nntc_shape actual = NNTC_SHAPE(c->batch, sample->dims[0], sample->dims[1], sample->dims[2]);
    if (i < ports->count && nntc_shape_equal(&actual, expected)) continue;
    return NNTC_FAIL(NNTC_CHECK_FAILED, "output %zu has the shape %s rather than %s", i,
                     nntc_shape_format(&actual).text, nntc_shape_format(expected).text);
  }
  NNTC_TRY_IN(nntc_harness_predict(&c->first, 1), "with one sample");
  for (size_t v = 0; parameter_at(&c->first, v); v++) {
    if (parameter_at(&c->first, v)->spec->needs_two_samples) return NNTC_OK;
  }
  NNTC_TRY_IN(nntc_harness_step(&c->first, 1, NULL), "with one sample");
  return NNTC_OK;
}

static nntc_status loss_when_moved(checker *c, float *element, double distance, double *loss) {
  nntc_harness_rewind(&c->first);
  *element += (float)distance;
  return nntc_harness_step(&c->first, c->batch, loss);
}

/* At a kink the one-sided derivatives differ, and any subgradient between them is accepted. */
static nntc_status probe(checker *c, float *element, double gradient, double scale, double loss) {
  static const double distances[] = {1e-2, 2e-3};
  double left = 0, right = 0;
  for (size_t i = 0; i < NNTC_COUNT(distances); i++) {
    NNTC_TRY(loss_when_moved(c, element, -distances[i], &left));
    NNTC_TRY(loss_when_moved(c, element, distances[i], &right));
    left = (loss - left) / distances[i];
    right = (right - loss) / distances[i];
    const double slack = 2e-3 * scale + 2e-7 * (1 + fabs(loss)) / distances[i];
    if (gradient >= fmin(left, right) - slack && gradient <= fmax(left, right) + slack) return NNTC_OK;
  }
  return NNTC_FAIL(NNTC_CHECK_FAILED, "its gradient is %g, but finite differences give %g", gradient,
                   (left + right) / 2);
}

static nntc_status check_gradients(checker *c, double loss) {
  const nntc_parameter *parameter;
  for (size_t v = 0; (parameter = parameter_at(&c->first, v)); v++) {
    if (!nntc_parameter_is_trained(parameter)) continue;
    const int64_t count = nntc_tensor_elements(&parameter->tensor), probes = nntc_min(count, MAX_PROBES);
    const float *before = in_copy(&c->first, c->first.start, v), *after = in_copy(&c->first, c->stepped, v);
    double scale = 0;
    for (int64_t i = 0; i < count; i++) scale = fmax(scale, fabs((double)before[i] - after[i]));
    for (int64_t turn = 0; turn < probes; turn++) {
      const int64_t i = nntc_random_order(v, count, turn);
      NNTC_TRY_IN(probe(c, nntc_floats(&parameter->tensor) + i, (double)before[i] - after[i], scale, loss),
                  "element %lld of '%s'", (long long)i, parameter->name);
    }
  }
  return NNTC_OK;
}

static nntc_status check_variant(checker *c, nntc_harness_options options, double tolerance) {
  nntc_harness *variant = &c->second;
  NNTC_TRY(reopen(c, variant, options));
  NNTC_TRY(nntc_harness_predict(variant, c->batch));
  NNTC_TRY(compare("the outputs", variant->all_outputs, c->first.all_outputs, variant->output_floats, tolerance));
  NNTC_TRY(nntc_harness_step(variant, c->batch, NULL));
  const nntc_parameter *parameter;
  for (size_t v = 0; (parameter = parameter_at(variant, v)); v++) {
    NNTC_TRY(compare(parameter->name, parameter->tensor.data, in_copy(&c->first, c->stepped, v),
                     (size_t)nntc_tensor_elements(&parameter->tensor), tolerance));
  }
  return NNTC_OK;
}

static nntc_status claims_independence(const nntc_program *program, bool *claims) {
  nntc_region work = {.context = program->region.context};
  nntc_graph g = program->graph;
  g.region = &work;
  nntc_batch_map batch;
  *claims = nntc_map_batch(&g, &batch);
  for (size_t i = 0; *claims && i < g.ops.count; i++) {
    const char *layer = g.ops.items[i].layer;
    *claims = !batch.mixes[i] || !layer || strcmp(layer, NNTC_HARNESS_LAYER) != 0;
  }
  nntc_region_release(&work);
  return g.status;
}

/* A memory budget relies on that claim to run a few samples at a time. */
static nntc_status check_samples_alone(checker *c) {
  nntc_harness *variant = &c->second;
  nntc_program *program;
  NNTC_TRY(reopen(c, variant, (nntc_harness_options){0}));
  NNTC_TRY(nntc_prepare_program(variant->model, NNTC_PHASE_PREDICT, nntc_batch_of(variant->model, c->batch), &program));
  bool claims;
  NNTC_TRY(claims_independence(program, &claims));
  if (!claims) return NNTC_OK;
  const nntc_ports *ports = &nntc_module_of(variant->model)->ports[NNTC_PORT_OUTPUT];
  for (int64_t sample = 0; sample < c->batch; sample++) {
    nntc_harness_copy_to_front(variant, sample);
    NNTC_TRY(nntc_harness_predict(variant, 1));
    for (size_t i = 0; i < ports->count; i++) {
      const int64_t size = ports->items[i].info.elements;
      NNTC_TRY_IN(
          compare("its output", variant->outputs[i], c->first.outputs[i] + sample * size, (size_t)size, ROUNDING),
          "samples_are_independent is claimed, but with sample %lld alone", (long long)sample);
    }
  }
  return NNTC_OK;
}

static nntc_status load_and_predict(checker *c, nntc_harness *harness, const char *weight_dtype) {
  NNTC_TRY(reopen(c, harness, (nntc_harness_options){NNTC_INFERENCE, .weight_dtype = weight_dtype}));
  memset(nntc_state_of(harness->model)->pool.data, 0, nntc_state_of(harness->model)->bytes);
  NNTC_TRY(nntc_load_weights_as_compiled(harness->model, (nntc_paths){(const char *[]){c->path}, 1}));
  return nntc_harness_predict(harness, c->batch);
}

/* Under a dtype of 4 bits or fewer, an embedding is saved in 8. */
static bool has_widened_embedding(checker *c, const char *dtype) {
  for (size_t v = 0; parameter_at(&c->first, v); v++) {
    const bool is_embedding = parameter_at(&c->first, v)->spec->role == NNTC_ROLE_EMBEDDING;
    if (is_embedding && strncmp(c->first.model->saved.tensors.items[v].dtype, dtype, strlen(dtype)) != 0) return true;
  }
  return false;
}

/* Loaded as floats, each weight is off by no more than saving said. Kept in the dtype, it computes the same. */
static nntc_status check_dtype(checker *c, const char *dtype) {
  NNTC_TRY(nntc_save_weights(c->first.model, c->path, (nntc_save_options){.dtype = dtype}));
  NNTC_TRY(load_and_predict(c, &c->second, NULL));
  for (size_t v = 0; parameter_at(&c->second, v); v++) {
    const nntc_tensor *loaded = &parameter_at(&c->second, v)->tensor;
    NNTC_TRY(compare(parameter_at(&c->second, v)->name, loaded->data, parameter_at(&c->first, v)->tensor.data,
                     (size_t)nntc_tensor_elements(loaded),
                     c->first.model->saved.tensors.items[v].largest_error * (1 + ROUNDING)));
  }
  if (has_widened_embedding(c, dtype)) return NNTC_OK;
  NNTC_TRY(load_and_predict(c, &c->third, dtype));
  return compare("the outputs", c->third.all_outputs, c->second.all_outputs, c->second.output_floats, ROUNDING);
}

static nntc_status check_dtypes(checker *c) {
  static const char *const dtypes[] = {"fp32",  "fp16", "bf16", "qint16", "qint8", "qint4", "uint16", "uint8",
                                       "uint4", "q8_0", "q4_0", "bcq1",   "bcq2",  "bcq3",  "bcq4"};
  bool has_matrices = false;
  for (size_t v = 0; parameter_at(&c->first, v); v++) {
    has_matrices |= nntc_role_is_quantized(parameter_at(&c->first, v)->spec->role);
  }
  if (!parameter_at(&c->first, 0)) return NNTC_OK;
  int fd;
  NNTC_TRY(nntc_create_temporary(c->path, &fd));
  nntc_close(&fd);
  for (size_t i = 0; i < (has_matrices ? NNTC_COUNT(dtypes) : 1); i++) {
    NNTC_TRY_IN(check_dtype(c, dtypes[i]), "saved as %s", dtypes[i]);
  }
  return NNTC_OK;
}

static nntc_status check_all(checker *c) {
  nntc_harness *first = &c->first;
  double loss = 0;
  NNTC_TRY(reopen(c, first, (nntc_harness_options){0}));
  NNTC_TRY(check_shapes(c));
  nntc_harness_rewind(first);
  NNTC_TRY(nntc_harness_predict(first, c->batch));
  NNTC_TRY(nntc_harness_step(first, c->batch, &loss));
  c->stepped = nntc_region_copy(&first->document.region, nntc_state_of(first->model)->pool.data,
                                nntc_state_of(first->model)->bytes);
  if (!c->stepped) return NNTC_NO_MEMORY;

  NNTC_TRY(check_gradients(c, loss));
  NNTC_TRY(check_samples_alone(c));
  NNTC_TRY_IN(check_variant(c, (nntc_harness_options){.without_reuse = true}, 0), "without memory reuse");
  const nntc_kernels *kernels;
  for (size_t i = 0; (kernels = nntc_supported_kernels(i)); i++) {
    NNTC_TRY_IN(check_variant(c, (nntc_harness_options){.isa = kernels->name}, ROUNDING), "on %s", kernels->name);
  }
  nntc_harness_rewind(first);
  return check_dtypes(c);
}

nntc_status nntc_run_layer_check(const nntc_context *context, const nntc_layer_check *check) {
  checker c = {nntc_context_without_log(context), check, nntc_harness_batch(check)};
  const nntc_status status = check_all(&c);
  if (*c.path) unlink(c.path);
  nntc_harness_close(&c.first);
  nntc_harness_close(&c.second);
  nntc_harness_close(&c.third);
  if (status != NNTC_OK) nntc_error_context("checking %s", check->type);
  return status == NNTC_NOT_FINITE ? NNTC_CHECK_FAILED : status;
}
