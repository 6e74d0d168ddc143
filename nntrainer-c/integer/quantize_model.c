#include "nntrainer-c/integer/quantize_model.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "nntrainer-c/integer/histogram.h"
#include "nntrainer-c/runtime/batches.h"
#include "nntrainer-c/runtime/feed.h"
#include "nntrainer-c/runtime/forms.h"
#include "nntrainer-c/runtime/load.h"
#include "nntrainer-c/runtime/save.h"

enum { DEFAULT_SAMPLES = 1024, SAMPLES_COMPARED = 32 };

typedef enum { FINDING_EXTREMES, COUNTING, SHOWING_FLOATS, SHOWING_INTEGERS } phase;

/* One sample's output of a layer's last op, from the float model and from the integer one. */
typedef struct {
  float *values[2];
  int64_t count, capacity;
  double signal, noise;
  bool is_island;
} layer_record;

typedef struct {
  nntc_engine *engine;
  const nntc_integer_options *options;
  nntc_region region;
  phase phase;
  nntc_histogram **histograms; /* By variable. */
  layer_record *layers;        /* By node. */
  const float **inputs;        /* By port, for samples that the caller gives. */
  float **outputs;
} quantizer;

static nntc_interval *range_of(const quantizer *q, size_t variable) {
  return q->engine->blueprint.variables.list.items[variable].tensor.data;
}

static nntc_status see_range(void *self, size_t variable, const float *values, int64_t count) {
  quantizer *q = self;
  nntc_interval *range = range_of(q, variable);
  if (q->phase == COUNTING) nntc_histogram_add(q->histograms[variable], values, count);
  if (q->phase != FINDING_EXTREMES) return NNTC_OK;
  const nntc_kernels *kernels = q->engine->blueprint.device.kernels;
  if (!kernels->all_within(values, count, NNTC_LARGEST_RANGE)) {
    return NNTC_FAIL(NNTC_NOT_FINITE, "an activation is not finite, or is beyond %g", NNTC_LARGEST_RANGE);
  }
  kernels->widen_range(&range->low, &range->high, false, values, count);
  return NNTC_OK;
}

static nntc_status see_output(void *self, size_t node, const float *values, int64_t count) {
  quantizer *q = self;
  layer_record *layer = &q->layers[node];
  if (q->phase < SHOWING_FLOATS) return NNTC_OK;
  if (count > layer->capacity) {
    if (!(layer->values[0] = NNTC_NEW(&q->region, float, 2 * (size_t)count))) return NNTC_NO_MEMORY;
    layer->values[1] = layer->values[0] + count;
    layer->capacity = count;
  }
  memcpy(layer->values[q->phase - SHOWING_FLOATS], values, (size_t)count * sizeof *values);
  layer->count = count;
  return NNTC_OK;
}

static nntc_status see_island(void *self, size_t node, const float *values, int64_t count) {
  ((quantizer *)self)->layers[node].is_island = true;
  return see_output(self, node, values, count);
}

/* Outputs go to a place that holds one batch, and are not looked at. */
static nntc_status make_ports(quantizer *q) {
  const nntc_report *report = &q->engine->report;
  const nntc_ports *outputs = &report->ports[NNTC_PORT_OUTPUT];
  q->inputs = NNTC_NEW(&q->region, const float *, report->ports[NNTC_PORT_INPUT].count);
  q->outputs = NNTC_NEW(&q->region, float *, outputs->count);
  if (!q->inputs || !q->outputs) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < outputs->count; i++) {
    q->outputs[i] = NNTC_NEW(&q->region, float, (size_t)(report->plan.batch_size * outputs->items[i].info.elements));
    if (!q->outputs[i]) return NNTC_NO_MEMORY;
  }
  return NNTC_OK;
}

static nntc_status run_given(quantizer *q, nntc_range samples) {
  const nntc_ports *ports = &q->engine->report.ports[NNTC_PORT_INPUT];
  for (int64_t first = samples.begin, count; first < samples.end; first += count) {
    count = nntc_min(samples.end - first, q->engine->report.plan.batch_size);
    for (size_t i = 0; i < ports->count; i++) {
      if (q->options->inputs[i]) q->inputs[i] = q->options->inputs[i] + first * ports->items[i].info.elements;
    }
    NNTC_TRY_IN(nntc_engine_predict(q->engine, count, q->inputs, q->outputs), "the batch from sample %lld",
                (long long)first);
  }
  return NNTC_OK;
}

/* Runs the first samples of a shuffled [train_set], in the order that the draw decides. */
static nntc_status run_drawn(quantizer *q, int64_t draw, int64_t samples) {
  nntc_engine *engine = q->engine;
  nntc_feed feed;
  nntc_program *program;
  NNTC_TRY(nntc_feed_open(&feed, engine, NNTC_TRAIN_SET,
                          engine->blueprint.network.label_count ? NNTC_TO_EVALUATE : NNTC_TO_PREDICT));
  if (feed.batches == INT64_MAX) {
    return NNTC_FAIL(NNTC_BAD_CALL, "a generator cannot give the same samples twice, so pass them in the options");
  }
  nntc_data_config shuffled = *feed.config;
  shuffled.shuffle = true;
  feed.config = &shuffled;
  feed.samples = nntc_min(feed.samples, samples);
  for (int64_t batch = 0; batch * engine->blueprint.settings.model.batch_size < feed.samples; batch++) {
    NNTC_TRY(nntc_feed_run(&feed, draw, batch, &program));
  }
  return NNTC_OK;
}

static nntc_status run_all(quantizer *q, phase now) {
  const int64_t samples = q->options->samples ? q->options->samples : DEFAULT_SAMPLES;
  q->phase = now;
  NNTC_TRY_IN(q->options->inputs ? run_given(q, (nntc_range){0, samples}) : run_drawn(q, 0, samples), "calibrating");
  return NNTC_OK;
}

static nntc_status run_one(quantizer *q, phase now, int64_t sample) {
  q->phase = now;
  return q->options->inputs ? run_given(q, (nntc_range){sample, sample + 1}) : run_drawn(q, sample, 1);
}

/* A range that holds nothing but zero is still told from one that was never measured. */
static nntc_status calibrate(quantizer *q) {
  const nntc_variables *variables = &q->engine->blueprint.variables;
  const size_t count = variables->list.count;
  for (size_t i = 0; i < count; i++) {
    if (variables->list.items[i].spec.is_range) *range_of(q, i) = (nntc_interval){0, FLT_MIN};
  }
  NNTC_TRY(run_all(q, FINDING_EXTREMES));
  if (q->options->calibration == NNTC_CALIBRATE_MIN_MAX) return NNTC_OK;

  if (!(q->histograms = NNTC_NEW(&q->region, nntc_histogram *, count))) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < count; i++) {
    if (!variables->list.items[i].spec.is_range) continue;
    if (!(q->histograms[i] = NNTC_NEW(&q->region, nntc_histogram, 1))) return NNTC_NO_MEMORY;
    q->histograms[i]->extremes = *range_of(q, i);
  }
  NNTC_TRY(run_all(q, COUNTING));
  for (size_t i = 0; i < count; i++) {
    if (!q->histograms[i]) continue;
    const nntc_interval range =
        nntc_histogram_range(q->histograms[i], q->options->calibration, q->engine->blueprint.integer.type);
    if (range.high - range.low >= FLT_MIN) *range_of(q, i) = range;
  }
  return NNTC_OK;
}

/* The engine is in its integer form, and the float one waits. */
static nntc_status compare(quantizer *q, nntc_engine *floats) {
  nntc_engine *engine = q->engine;
  const nntc_network *network = &engine->blueprint.network;
  const int64_t samples = q->options->samples ? nntc_min(q->options->samples, SAMPLES_COMPARED) : SAMPLES_COMPARED;
  for (int64_t sample = 0; sample < samples; sample++) {
    nntc_swap_forms(engine, floats);
    const nntc_status status = run_one(q, SHOWING_FLOATS, sample);
    nntc_swap_forms(engine, floats);
    NNTC_TRY(status);
    NNTC_TRY(run_one(q, SHOWING_INTEGERS, sample));
    for (layer_record *layer = q->layers; layer < q->layers + network->nodes.count; layer++) {
      const nntc_kernels *kernels = engine->blueprint.device.kernels;
      if (!layer->count) continue;
      layer->signal += kernels->squared_distance(layer->values[0], NULL, layer->count);
      layer->noise += kernels->squared_distance(layer->values[0], layer->values[1], layer->count);
    }
  }
  for (size_t i = 0; i < network->order.count; i++) {
    const layer_record *layer = &q->layers[network->order.items[i]];
    const nntc_quantized_layer_info info = {network->nodes.items[network->order.items[i]].name,
                                            layer->noise > 0 ? 10 * log10(layer->signal / layer->noise) : INFINITY,
                                            layer->is_island};
    if (layer->count) NNTC_TRY(NNTC_APPEND(&engine->saved.region, &engine->saved.layers, info));
  }
  return NNTC_OK;
}

static nntc_status compare_with_file(quantizer *q, const char *path) {
  nntc_engine *engine = q->engine, floats;
  nntc_integer_setup setup = engine->blueprint.integer;
  setup.mode = NNTC_RUN_INTEGERS;
  setup.observer.see_range = NULL;
  nntc_status status = nntc_engine_change_form(engine, NNTC_INFERENCE, setup, &floats);
  if (status == NNTC_OK) status = nntc_engine_load_as_compiled(engine, (nntc_paths){&path, 1}, false);
  if (status == NNTC_OK) status = compare(q, &floats);
  nntc_swap_forms(engine, &floats);
  nntc_drop_form(&floats);
  return status;
}

/* The engine is in its observing form. */
static nntc_status quantize(quantizer *q, const nntc_engine *original, const char *path) {
  nntc_engine *engine = q->engine;
  const nntc_integer_options *o = q->options;
  if (!engine->blueprint.variables.activations) return NNTC_FAIL(NNTC_BAD_MODEL, "no layer would run in integers");
  NNTC_TRY(nntc_engine_save(engine, (nntc_paths){0}, path, o->weight_dtype, NNTC_SAVE_DRY_RUN));
  NNTC_TRY(o->source_count ? nntc_engine_load_as_compiled(engine, (nntc_paths){o->sources, o->source_count}, false)
                           : nntc_engine_inherit(engine, original, false));
  if (!(q->layers = NNTC_NEW(&q->region, layer_record, engine->blueprint.network.nodes.count))) return NNTC_NO_MEMORY;
  if (o->inputs) NNTC_TRY(make_ports(q));
  NNTC_TRY(calibrate(q));
  NNTC_TRY(nntc_engine_save(engine, (nntc_paths){0}, path, o->weight_dtype, 0));
  NNTC_TRY_IN(compare_with_file(q, path), "%s is saved, but comparing it with the float model failed", path);
  return NNTC_OK;
}

nntc_status nntc_engine_quantize(nntc_engine *engine, const nntc_integer_options *options, const char *path) {
  quantizer q = {engine, options, .region.context = engine->region.context};
  nntc_integer_setup setup = nntc_integer_setup_of(&engine->blueprint.settings, NNTC_INFERENCE);
  setup.type = nntc_code_type_named(options->activations);
  setup.mode = NNTC_OBSERVE_RANGES;
  setup.observer = (nntc_observer){see_range, see_output, see_island, &q};
  nntc_engine original;
  nntc_status status = nntc_engine_change_form(engine, NNTC_INFERENCE, setup, &original);
  if (status == NNTC_OK) status = quantize(&q, &original, path);
  nntc_swap_forms(engine, &original);
  nntc_drop_form(&original);
  nntc_region_release(&q.region);
  return status;
}
