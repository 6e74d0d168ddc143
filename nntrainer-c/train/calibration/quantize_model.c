#include "nntrainer-c/train/calibration/quantize_model.h"

#include <math.h>
#include <stdio.h>

#include "nntrainer-c/model/load.h"
#include "nntrainer-c/model/save.h"
#include "nntrainer-c/runtime/budget.h"
#include "nntrainer-c/runtime/forms.h"
#include "nntrainer-c/train/calibration/calibrate.h"

/* A model that is degraded beyond this is far worse than the float one. */
#define LARGEST_DEGRADATION 0.5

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
  nntc_engine *engine;
  const nntc_integer_options *options;
  int64_t pool_budget; /* What the calibrator leaves of the memory budget; 0 for none. */
  layer_phase phase;
  layer_record *layers;                   /* By node. */
  nntc_output_error measured, of_trusted; /* On all samples, and without the corrupt ones. */
} quantizer;

static nntc_status see_output(void *self, size_t node, const float *values, int64_t count) {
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

static nntc_status see_island(void *self, size_t node, const float *values, int64_t count) {
  ((quantizer *)self)->layers[node].is_island = true;
  return NNTC_OK;
}

static void start_pass(quantizer *q, layer_phase phase) {
  const nntc_blueprint *blueprint = &q->engine->blueprint;
  const int64_t samples = nntc_min(q->calibrator.samples.inliers, LAYER_SAMPLES);
  q->phase = phase;
  for (size_t i = 0; i < blueprint->network.nodes.count; i++) {
    q->layers[i].seen = 0;
    q->layers[i].total = samples * nntc_shape_elements(&blueprint->sample_shapes[i]);
  }
}

static nntc_status start_integer_form(quantizer *q, nntc_engine *floats) {
  nntc_integer_setup setup = q->engine->blueprint.integer;
  setup.mode = NNTC_RUN_INTEGERS;
  return nntc_engine_change_form(q->engine, NNTC_INFERENCE, setup, floats);
}

/* The calibrating form and the integer one take turns, so the budget must hold the larger and the calibrator. */
static nntc_status fit_budget(quantizer *q, int64_t budget) {
  nntc_engine *engine = q->engine, floats;
  size_t in_floats, in_integers = 0;
  NNTC_TRY(nntc_engine_least_budget(engine, &in_floats));
  nntc_status status = start_integer_form(q, &floats);
  if (status == NNTC_OK) status = nntc_engine_least_budget(engine, &in_integers);
  nntc_swap_forms(engine, &floats);
  nntc_drop_form(&floats);
  NNTC_TRY(status);
  const size_t beside =
      nntc_calibration_bytes(engine, q->options) + engine->blueprint.network.nodes.count * sizeof(layer_record);
  const size_t needed = nntc_max_bytes(in_floats, in_integers) + beside;
  if (needed > (uint64_t)budget) {
    return nntc_locate_error(
        NNTC_FAIL(NNTC_NO_MEMORY, "calibration runs the float model, and needs %zu bytes (%.2f MiB)", needed,
                  ceil((double)needed / 0x1p20 * 100) / 100),
        engine->blueprint.settings.model_section, "memory_budget");
  }
  q->pool_budget = budget - (int64_t)beside;
  return nntc_engine_fit(engine, q->pool_budget, NULL);
}

/* A form that waits takes no memory from the budget. */
static nntc_status take_weights(quantizer *q, nntc_engine *waiting) {
  if (q->pool_budget) NNTC_TRY(nntc_engine_page_out(waiting));
  return nntc_engine_inherit(q->engine, waiting, false);
}

static nntc_status compare_integers(quantizer *q) {
  const nntc_samples *samples = &q->calibrator.samples;
  start_pass(q, COMPARING_LAYERS);
  NNTC_TRY(nntc_compare_with_reference(&q->calibrator.reference, (nntc_range){0, samples->trusted}, &q->of_trusted));
  q->measured = q->of_trusted;
  if (samples->trusted == samples->count) return NNTC_OK;
  return nntc_compare_with_reference(&q->calibrator.reference, (nntc_range){0, samples->count}, &q->measured);
}

/* It runs the very kernels that the file will run, on weights that are rounded as the file's will be. */
static nntc_status measure_integers(quantizer *q) {
  nntc_engine *engine = q->engine, floats;
  nntc_format format = engine->blueprint.settings.model.save_dtype;
  if (q->options->weight_dtype) NNTC_TRY(nntc_parse_format(engine->region.context, q->options->weight_dtype, &format));
  nntc_pool_release_arena(&engine->pool);
  NNTC_TRY(nntc_round_weights(&q->calibrator, &format));
  nntc_status status = start_integer_form(q, &floats);
  if (status == NNTC_OK) status = take_weights(q, &floats);
  if (status == NNTC_OK) status = compare_integers(q);
  nntc_swap_forms(engine, &floats);
  nntc_drop_form(&floats);
  return status == NNTC_OK ? nntc_round_weights(&q->calibrator, NULL) : status;
}

static nntc_status refuse_if_far_worse(const quantizer *q) {
  const nntc_output_error *measured = &q->of_trusted;
  if (nntc_degradation(*measured) <= LARGEST_DEGRADATION) return NNTC_OK;
  if (q->options->flags & NNTC_INTEGER_FORCE) return NNTC_OK;
  char classes[80] = "", worst[80] = "";
  if (measured->has_classes) {
    (void)snprintf(classes, sizeof classes, ", and %lld of %lld samples change their class",
                   (long long)measured->top1_changes, (long long)measured->samples);
  }
  if (measured->class_error > LARGEST_DEGRADATION) {
    (void)snprintf(worst, sizeof worst, ", including most that either model puts in class %lld",
                   (long long)measured->worst_class);
  }
  return NNTC_FAIL(
      NNTC_CHECK_FAILED,
      "the integer model is far worse than the float one, so nothing is saved: the error of its outputs is "
      "%.0f%% of their spread%s%s; use wider dtypes or quantization-aware training, or insist with --force "
      "(NNTC_INTEGER_FORCE)",
      100 * measured->error, classes, worst);
}

static nntc_status fill_report(const quantizer *q, nntc_quantization_report *report) {
  nntc_region *region = &q->engine->region;
  const nntc_network *network = &q->engine->blueprint.network;
  const nntc_precisions *precisions = q->engine->blueprint.integer.precisions;
  const nntc_samples *samples = &q->calibrator.samples;
  const double changed = (double)q->measured.top1_changes / (double)q->measured.samples;
  report->info = (nntc_quantization_info){samples->count, samples->count - samples->inliers, q->measured.error,
                                          q->measured.has_classes ? 1 - changed : 0, q->measured.has_classes};
  for (size_t i = 0; i < precisions->list.count; i++) {
    const nntc_precision *p = precisions->list.items[i];
    const nntc_wide_tensor_info info = {p->name, p->layer, nntc_code_type_names[p->type]};
    if (nntc_is_kept_wide(p)) NNTC_TRY(NNTC_APPEND(region, &report->wide_tensors, info));
  }
  for (size_t i = 0; i < network->order.count; i++) {
    const layer_record *layer = &q->layers[network->order.items[i]];
    const nntc_quantized_layer_info info = {network->nodes.items[network->order.items[i]].name,
                                            layer->noise > 0 ? 10 * log10(layer->signal / layer->noise) : INFINITY,
                                            layer->is_island};
    if (layer->seen) NNTC_TRY(NNTC_APPEND(region, &report->layers, info));
  }
  return NNTC_OK;
}

static nntc_status calibrate(quantizer *q) {
  nntc_calibrator *c = &q->calibrator;
  if (!(q->layers = NNTC_NEW(&c->region, layer_record, q->engine->blueprint.network.nodes.count)))
    return NNTC_NO_MEMORY;
  NNTC_TRY(nntc_calibrate_ranges(c));
  start_pass(q, RECORDING_LAYERS);
  NNTC_TRY(nntc_record_reference(&c->reference, &c->samples, &c->region));
  q->phase = IGNORING_LAYERS;
  NNTC_TRY(nntc_choose_precisions(c));
  return measure_integers(q);
}

/* The engine is in its calibrating form. Saving comes last, so that a failure leaves no file. */
static nntc_status quantize(quantizer *q, nntc_engine *original, const char *path) {
  nntc_engine *engine = q->engine;
  const nntc_integer_options *o = q->options;
  const int64_t budget = original->blueprint.settings.model.memory_budget;
  if (!engine->blueprint.parameters.activations) return NNTC_FAIL(NNTC_BAD_MODEL, "no layer would run in integers");
  if (budget) NNTC_TRY(fit_budget(q, budget));
  if (budget) NNTC_TRY(nntc_engine_page_out(original));
  NNTC_TRY(o->source_count ? nntc_engine_load_as_compiled(engine, (nntc_paths){o->sources, o->source_count}, false)
                           : take_weights(q, original));
  NNTC_TRY(nntc_engine_save(engine, (nntc_paths){0}, path, o->weight_dtype, NNTC_SAVE_DRY_RUN));
  NNTC_TRY_IN(calibrate(q), "calibrating");
  NNTC_TRY(refuse_if_far_worse(q));
  nntc_quantization_report *report = NNTC_NEW(&engine->region, nntc_quantization_report, 1);
  if (!report) return NNTC_NO_MEMORY;
  NNTC_TRY(fill_report(q, report));
  NNTC_TRY(nntc_engine_save(engine, (nntc_paths){0}, path, o->weight_dtype, 0));
  engine->saved.quantization = report;
  return NNTC_OK;
}

nntc_status nntc_engine_quantize(nntc_engine *engine, const nntc_integer_options *options, const char *path) {
  if (engine->pool.lent) return NNTC_FAIL(NNTC_BAD_CALL, "a model in the application's block cannot be quantized");
  quantizer q = {{engine, options, .region.context = engine->region.context}, engine, options};
  nntc_integer_setup setup = nntc_integer_setup_of(&engine->blueprint.settings, NNTC_INFERENCE);
  setup.type = nntc_code_type_named(options->activations);
  setup.mode = NNTC_OBSERVE_RANGES;
  setup.is_uniform = options->flags & NNTC_INTEGER_UNIFORM;
  setup.observer = (nntc_observer){see_output, see_island, &q};

  /* The new form is compiled without the budget, so that a refusal can name all that calibration needs. */
  nntc_engine original;
  const int64_t budget = engine->blueprint.settings.model.memory_budget;
  engine->blueprint.settings.model.memory_budget = 0;
  nntc_status status = nntc_engine_change_form(engine, NNTC_INFERENCE, setup, &original);
  original.blueprint.settings.model.memory_budget = budget;
  if (status == NNTC_OK) status = quantize(&q, &original, path);
  nntc_calibrator_release(&q.calibrator);
  nntc_swap_forms(engine, &original);
  nntc_drop_form(&original);
  nntc_engine_page_in(engine);
  return status;
}
