#include "nntrainer-c/train/calibration/quantize_model.h"

#include <math.h>
#include <stdio.h>

#include <string.h>
#include "nntrainer-c/model/load.h"
#include "nntrainer-c/model/reconfigure.h"
#include "nntrainer-c/model/save.h"
#include "nntrainer-c/runtime/budget.h"
#include "nntrainer-c/train/calibration/calibrate.h"

/* A model that is degraded beyond this is far worse than the float one. */
#define MAX_DEGRADATION 0.5

enum { LAYER_SAMPLES = 32, LAYER_VALUES = 1024 };

typedef enum { IGNORING_LAYERS, RECORDING_LAYERS, COMPARING_LAYERS } layer_phase;

/* Evenly spaced values of a layer's output in the float model, over the first samples. */
typedef struct {
  float values[LAYER_VALUES];
  int64_t seen, total; /* Elements of that output: those of this pass so far, and those that count. */
  double signal, noise;
  bool is_island;
} layer_record;

typedef struct {
  nntc_calibrator calibrator;
  nntc_compiled_model *model;
  const nntc_integer_options *options;
  int64_t pool_budget; /* What the calibrator leaves of the memory budget; 0 for none. */
  layer_phase phase;
  layer_record *layers;                   /* By node. */
  nntc_output_error measured, of_trusted; /* On all samples, and without the corrupt ones. */
  nntc_region report_region;
} quantizer;

static nntc_status observe_output(void *self, size_t node, const float *values, int64_t count) {
  quantizer *q = self;
  if (q->phase == IGNORING_LAYERS) return NNTC_OK;
  layer_record *layer = &q->layers[node];
  const int64_t stride = nntc_ceil_div(layer->total, LAYER_VALUES) | 1;
  const int64_t end = nntc_min(layer->seen + count, layer->total);
  for (int64_t i = nntc_ceil_div(layer->seen, stride); i * stride < end; i++) {
    const float value = values[i * stride - layer->seen];
    if (q->phase == RECORDING_LAYERS) layer->values[i] = value;
    if (q->phase == RECORDING_LAYERS || !isfinite(layer->values[i])) continue;
    layer->signal += (double)layer->values[i] * layer->values[i];
    layer->noise += pow((double)layer->values[i] - value, 2);
  }
  layer->seen += count;
  return NNTC_OK;
}

static nntc_status observe_island(void *self, size_t node, const float *values, int64_t count) {
  ((quantizer *)self)->layers[node].is_island = true;
  return NNTC_OK;
}

static void start_pass(quantizer *q, layer_phase phase) {
  const nntc_module *module = &q->calibrator.samples.module;
  const int64_t samples = nntc_min(q->calibrator.samples.inliers, LAYER_SAMPLES);
  q->phase = phase;
  for (size_t i = 0; i < module->layer_count; i++) {
    const nntc_shape *shape = &module->layers[i].output_shape;
    q->layers[i].seen = 0;
    q->layers[i].total = samples * nntc_shape_product(shape, 1, shape->rank);
  }
}

static nntc_status begin_integers(quantizer *q, nntc_previous_configuration *floats) {
  nntc_integer_setup setup = q->model->session.compiler.integer;
  setup.mode = NNTC_RUN_INTEGERS;
  return nntc_reconfigure_begin(q->model, (nntc_change){.integer = &setup}, floats);
}

/* The calibrating session and the integer one take turns, so the budget must hold the larger and the calibrator. */
static nntc_status fit_budget(quantizer *q, int64_t budget) {
  nntc_compiled_model *model = q->model;
  nntc_previous_configuration floats;
  size_t in_floats, in_integers = 0;
  NNTC_TRY(nntc_session_least_budget(&model->session, &in_floats));
  NNTC_TRY(begin_integers(q, &floats));
  const nntc_status status = nntc_session_least_budget(&model->session, &in_integers);
  nntc_reconfigure_rollback(model, &floats);
  NNTC_TRY(status);
  const size_t beside =
      nntc_calibration_bytes(model, q->options) + model->session.compiler.module.layer_count * sizeof(layer_record);
  const size_t needed = nntc_max_bytes(in_floats, in_integers) + beside;
  if (needed > (uint64_t)budget) {
    return nntc_locate_error(
        NNTC_FAIL(NNTC_NO_MEMORY, "calibration runs the float model, and needs %zu bytes (%.2f MiB)", needed,
                  ceil((double)needed / 0x1p20 * 100) / 100),
        nntc_settings_of(model)->model_section, "memory_budget");
  }
  q->pool_budget = budget - (int64_t)beside;
  return nntc_reconfigure(model, (nntc_change){.memory_budget = &q->pool_budget});
}

/* Swaps out the inactive weights, so that they do not count against the budget. */
static nntc_status page_out(const quantizer *q, nntc_previous_configuration *previous) {
  return q->pool_budget ? nntc_state_page_out(&previous->state, q->model->session.memory.swap_dir) : NNTC_OK;
}

static nntc_status compare_integers(quantizer *q, nntc_previous_configuration *floats) {
  const nntc_samples *samples = &q->calibrator.samples;
  NNTC_TRY(page_out(q, floats));
  NNTC_TRY(nntc_inherit_parameters(q->model, floats, false));
  start_pass(q, COMPARING_LAYERS);
  NNTC_TRY(nntc_compare_with_reference(&q->calibrator.reference, (nntc_range){0, samples->trusted}, &q->of_trusted));
  q->measured = q->of_trusted;
  if (samples->trusted == samples->count) return NNTC_OK;
  return nntc_compare_with_reference(&q->calibrator.reference, (nntc_range){0, samples->count}, &q->measured);
}

/* It runs the very kernels that the file will run, on weights that are rounded as the file's will be. */
static nntc_status measure_integers(quantizer *q) {
  nntc_compiled_model *model = q->model;
  nntc_previous_configuration floats;
  nntc_format format = nntc_settings_of(model)->model.save_dtype;
  if (q->options->weight_dtype) NNTC_TRY(nntc_parse_format(model->context, q->options->weight_dtype, &format));
  nntc_pool_release(&model->session.arena);
  NNTC_TRY(nntc_round_weights(&q->calibrator, &format));
  NNTC_TRY(begin_integers(q, &floats));
  const nntc_status status = compare_integers(q, &floats);
  nntc_reconfigure_rollback(model, &floats);
  return status == NNTC_OK ? nntc_round_weights(&q->calibrator, NULL) : status;
}

static nntc_status refuse_if_far_worse(const quantizer *q) {
  const nntc_output_error *measured = &q->of_trusted;
  if (nntc_degradation(*measured) <= MAX_DEGRADATION) return NNTC_OK;
  if (q->options->flags & NNTC_INTEGER_FORCE) return NNTC_OK;
  char classes[80] = "", worst[80] = "";
  if (measured->has_classes) {
    (void)snprintf(classes, sizeof classes, ", and %lld of %lld samples change their class",
                   (long long)measured->top1_changes, (long long)measured->samples);
  }
  if (measured->class_error > MAX_DEGRADATION) {
    (void)snprintf(worst, sizeof worst, ", including most that either model puts in class %lld",
                   (long long)measured->worst_class);
  }
  return NNTC_FAIL(
      NNTC_CHECK_FAILED,
      "the integer model is far worse than the float one, so nothing is saved: the error of its outputs is "
      "%.0f%% of their spread%s%s; use wider dtypes or quantization-aware training, or override with --force "
      "(NNTC_INTEGER_FORCE)",
      100 * measured->error, classes, worst);
}

static const char *copy_of(const char *name, nntc_region *region) {
  return nntc_region_text(region, name, strlen(name));
}

/* The report outlives the parameters and the description that its names come from. */
static nntc_status fill_report(const quantizer *q, nntc_region *region, nntc_quantization_report *report) {
  const nntc_module *module = nntc_module_of(q->model);
  const nntc_precisions *precisions = q->model->session.compiler.integer.precisions;
  const nntc_samples *samples = &q->calibrator.samples;
  const double changed = (double)q->measured.top1_changes / (double)q->measured.samples;
  report->info = (nntc_quantization_info){samples->count, samples->count - samples->inliers, q->measured.error,
                                          q->measured.has_classes ? 1 - changed : 0, q->measured.has_classes};
  for (size_t i = 0; i < precisions->list.count; i++) {
    const nntc_precision *p = precisions->list.items[i];
    if (!nntc_is_kept_wide(p)) continue;
    const nntc_wide_tensor_info info = {copy_of(p->name, region), copy_of(p->layer, region),
                                        nntc_code_type_names[p->type]};
    NNTC_TRY(info.name && info.layer ? NNTC_APPEND(region, &report->wide_tensors, info) : NNTC_NO_MEMORY);
  }
  for (size_t i = 0; i < module->layer_count; i++) {
    const layer_record *layer = &q->layers[module->layer_order[i]];
    const nntc_quantized_layer_info info = {copy_of(module->layers[module->layer_order[i]].name, region),
                                            layer->noise > 0 ? 10 * log10(layer->signal / layer->noise) : INFINITY,
                                            layer->is_island};
    if (!info.name) return NNTC_NO_MEMORY;
    if (layer->seen) NNTC_TRY(NNTC_APPEND(region, &report->layers, info));
  }
  return NNTC_OK;
}

static nntc_status calibrate(quantizer *q) {
  nntc_calibrator *c = &q->calibrator;
  if (!(q->layers = NNTC_NEW(&c->region, layer_record, q->model->session.compiler.module.layer_count))) {
    return NNTC_NO_MEMORY;
  }
  NNTC_TRY(nntc_calibrate_ranges(c));
  start_pass(q, RECORDING_LAYERS);
  NNTC_TRY(nntc_record_reference(&c->reference, &c->samples, &c->region));
  q->phase = IGNORING_LAYERS;
  NNTC_TRY(nntc_choose_precisions(c));
  return measure_integers(q);
}

/* The model's session is the calibrating one. Saving comes last, so that a failure leaves no file. */
static nntc_status quantize(quantizer *q, nntc_previous_configuration *original, const char *path) {
  nntc_compiled_model *model = q->model;
  const nntc_integer_options *o = q->options;
  if (!nntc_parameters_of(model)->activations) return NNTC_FAIL(NNTC_BAD_MODEL, "no layer would run in integers");
  if (original->session.memory.budget) NNTC_TRY(fit_budget(q, original->session.memory.budget));
  NNTC_TRY(page_out(q, original));
  NNTC_TRY(o->source_count ? nntc_load_weights_as_compiled(model, (nntc_paths){o->sources, o->source_count})
                           : nntc_inherit_parameters(model, original, false));
  NNTC_TRY(nntc_save_weights(model, path, (nntc_save_options){.dtype = o->weight_dtype, .flags = NNTC_SAVE_DRY_RUN}));
  NNTC_TRY(nntc_session_start(&model->session));
  NNTC_TRY_IN(calibrate(q), "calibrating");
  NNTC_TRY(refuse_if_far_worse(q));

  nntc_quantization_report *report = NNTC_NEW(&q->report_region, nntc_quantization_report, 1);
  if (!report) return NNTC_NO_MEMORY;
  NNTC_TRY(fill_report(q, &q->report_region, report));
  NNTC_TRY(nntc_save_weights(model, path, (nntc_save_options){.dtype = o->weight_dtype}));
  const nntc_region earlier = model->quantization_region;
  model->quantization_region = q->report_region;
  model->saved.quantization = report;
  q->report_region = earlier;
  return NNTC_OK;
}

nntc_status nntc_quantize_model(nntc_compiled_model *model, const nntc_integer_options *options, const char *path) {
  if (model->store->external.start) {
    return NNTC_FAIL(NNTC_BAD_CALL, "a model in the application's block cannot be quantized");
  }
  quantizer q = {
      {model, options, .region.context = model->context}, model, options, .report_region.context = model->context};
  nntc_integer_setup setup = nntc_ini_integer_setup(model->description.ini, NNTC_INFERENCE);
  setup.type = nntc_code_type_named(options->activations);
  setup.mode = NNTC_OBSERVE_RANGES;
  setup.is_uniform = options->flags & NNTC_INTEGER_UNIFORM;
  setup.observer = (nntc_observer){observe_output, observe_island, &q};

  /* The session is compiled without the budget, so that a refusal can name all that calibration needs. */
  const nntc_change change = {.memory_budget = &(int64_t){0}, .integer = &setup, .for_inference = true};
  nntc_previous_configuration original;
  NNTC_TRY(nntc_reconfigure_begin(model, change, &original));
  const nntc_status status = quantize(&q, &original, path);
  nntc_calibrator_release(&q.calibrator);
  nntc_region_release(&q.report_region);
  nntc_reconfigure_rollback(model, &original);
  return status;
}
