#include "nntrainer-c/runtime/statistics.h"

#include <math.h>

#include "graph/ops/running_statistics.h"

/* The standard error of a mean over so many samples is 3% of their deviation. */
enum { MOST_SAMPLES = 1024 };

/* A model gets a pass for each of its layers of batch normalization while all passes together touch no more than so
 * many activations and weights. A larger one gets the least number. */
enum { MOST_VALUES = 1 << 27, LEAST_PASSES = 3 };

/* Early in a run the weights change fast, so the statistics stand for a third of the steps so far. From 9 batches on,
 * each step has the weight of PyTorch's default momentum. */
enum { STEPS_PER_KEPT_BATCH = 3, MOST_KEPT_BATCHES = 9 };

/* A layer declares its mean, its variance and then its scale, which knows how long the layer was frozen. */
enum { SCALE_AFTER_MEAN = 2 };

static bool is_trained_mean(const nntc_parameter *parameter) {
  return parameter->spec.is_running_mean && !parameter->frozen;
}

static bool keeps_moving_average(const nntc_engine *engine, const nntc_parameter *mean) {
  return engine->trains_for_bin || mean->provenance == NNTC_LOADED_FROM_BIN ||
         (mean->provenance == NNTC_LOADED_OR_SET && mean->spec.has_explicit_momentum);
}

nntc_status nntc_find_running_statistics(nntc_engine *engine) {
  const nntc_parameters *parameters = &engine->blueprint.parameters;
  engine->has_batch_norm = false;
  engine->least_batch = 1;
  for (size_t i = 0; i < parameters->list.count; i++) {
    if (!is_trained_mean(&parameters->list.items[i])) continue;
    engine->has_batch_norm = true;
    if (parameters->list.items[i].spec.needs_two_samples) engine->least_batch = 2;
  }
  engine->averages = NNTC_NEW(&engine->region, nntc_average, engine->has_batch_norm ? parameters->list.count : 1);
  return engine->averages ? NNTC_OK : NNTC_NO_MEMORY;
}

void nntc_average_with_recent_steps(nntc_engine *engine) {
  const nntc_parameters *parameters = &engine->blueprint.parameters;
  for (size_t i = 0; engine->has_batch_norm && i < parameters->list.count; i++) {
    const nntc_parameter *mean = &parameters->list.items[i];
    if (!is_trained_mean(mean)) continue;
    const double steps = (double)(engine->position.steps - engine->missed_steps[i + SCALE_AFTER_MEAN]);
    const double batches = fmin(steps / STEPS_PER_KEPT_BATCH, MOST_KEPT_BATCHES);
    engine->averages[i] =
        (nntc_average){keeps_moving_average(engine, mean) ? NNTC_MOVING_AVERAGE : NNTC_POOLED_STATISTICS,
                       batches * (double)engine->blueprint.settings.model.batch_size};
  }
}

nntc_loader nntc_loader_for_statistics(const nntc_loader *training) {
  return nntc_loader_subset(training, NNTC_PHASE_STATISTICS, MOST_SAMPLES);
}

static bool is_recomputed(const nntc_engine *engine, const nntc_parameter *parameter) {
  return is_trained_mean(parameter) && !keeps_moving_average(engine, parameter);
}

/* In a single batch, each layer has seen all samples before the next one sees any. */
static int64_t count_passes(const nntc_loader *subset, int64_t layers) {
  if (subset->batches == 1) return nntc_min(layers, 1);
  const nntc_report *report = &subset->engine->report;
  double values = 0;
  for (size_t i = 0; i < report->layers.count; i++) {
    const nntc_layer_info *layer = &report->layers.items[i];
    values += ((double)layer->output_bytes / sizeof(float) + (double)layer->parameters) * (double)subset->batches;
  }
  return nntc_min(layers, nntc_max(LEAST_PASSES, (int64_t)(MOST_VALUES / values)));
}

/* The first `settled` layers keep their statistics, so the next one sees what it will in inference, and starts afresh.
 * Those behind it start from their last estimates, which stand for `prior` samples and steady the first batches. */
static void start_pass(nntc_engine *engine, int64_t settled, double prior) {
  const nntc_parameters *parameters = &engine->blueprint.parameters;
  int64_t layer = 0;
  for (size_t i = 0; i < parameters->list.count; i++) {
    engine->averages[i] = (nntc_average){NNTC_KEEP_STATISTICS};
    if (!is_recomputed(engine, &parameters->list.items[i])) continue;
    if (layer >= settled) engine->averages[i] = (nntc_average){NNTC_POOLED_STATISTICS, layer > settled ? prior : 0};
    layer++;
  }
}

/* A layer's input depends on the statistics of the layers before it, which are declared before its own. So the first
 * pass settles the first layer, and the other passes share out the rest. */
nntc_status nntc_recompute_statistics(const nntc_loader *training) {
  nntc_engine *engine = training->engine;
  const nntc_parameters *parameters = &engine->blueprint.parameters;
  int64_t layers = 0;
  for (size_t i = 0; i < parameters->list.count; i++) layers += is_recomputed(engine, &parameters->list.items[i]);
  if (!layers) return NNTC_OK;

  nntc_loader subset = nntc_loader_for_statistics(training);
  const int64_t passes = count_passes(&subset, layers);
  for (int64_t pass = 0; pass < passes; pass++) {
    const int64_t settled = pass ? 1 + (layers - 1) * (pass - 1) / (passes - 1) : 0;
    start_pass(engine, settled, pass ? (double)subset.samples : 0);
    for (int64_t batch = 0; batch < subset.batches; batch++) {
      nntc_program *program;
      NNTC_TRY_IN(nntc_loader_run(&subset, 0, batch, &program), "recomputing the running statistics");
    }
  }
  return NNTC_OK;
}
