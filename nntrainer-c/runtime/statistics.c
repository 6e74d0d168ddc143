#include "nntrainer-c/runtime/statistics.h"

#include <math.h>

#include "tensor/ops/running_statistics.h"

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

static bool is_trained_mean(const nntc_variable *variable) {
  return variable->spec.is_running_mean && !variable->frozen;
}

static bool keeps_moving_average(const nntc_engine *engine, const nntc_variable *mean) {
  return engine->trains_for_bin || mean->provenance == NNTC_LOADED_FROM_BIN ||
         (mean->provenance == NNTC_LOADED_OR_SET && mean->spec.has_explicit_momentum);
}

nntc_status nntc_find_running_statistics(nntc_engine *engine) {
  const nntc_variables *variables = &engine->blueprint.variables;
  engine->has_batch_norm = false;
  engine->least_batch = 1;
  for (size_t i = 0; i < variables->list.count; i++) {
    if (!is_trained_mean(&variables->list.items[i])) continue;
    engine->has_batch_norm = true;
    if (variables->list.items[i].spec.needs_two_samples) engine->least_batch = 2;
  }
  engine->averages = NNTC_NEW(&engine->region, nntc_average, engine->has_batch_norm ? variables->list.count : 1);
  return engine->averages ? NNTC_OK : NNTC_NO_MEMORY;
}

void nntc_average_with_recent_steps(nntc_engine *engine) {
  const nntc_variables *variables = &engine->blueprint.variables;
  for (size_t i = 0; engine->has_batch_norm && i < variables->list.count; i++) {
    const nntc_variable *mean = &variables->list.items[i];
    if (!is_trained_mean(mean)) continue;
    const double steps = (double)(engine->position.steps - engine->missed_steps[i + SCALE_AFTER_MEAN]);
    const double batches = fmin(steps / STEPS_PER_KEPT_BATCH, MOST_KEPT_BATCHES);
    engine->averages[i] =
        (nntc_average){keeps_moving_average(engine, mean) ? NNTC_MOVING_AVERAGE : NNTC_POOLED_STATISTICS,
                       batches * (double)engine->blueprint.settings.model.batch_size};
  }
}

nntc_feed nntc_feed_for_statistics(const nntc_feed *training) {
  return nntc_feed_subset(training, NNTC_TO_UPDATE_STATISTICS, MOST_SAMPLES);
}

static bool is_recomputed(const nntc_engine *engine, const nntc_variable *variable) {
  return is_trained_mean(variable) && !keeps_moving_average(engine, variable);
}

/* In a single batch, each layer has seen all samples before the next one sees any. */
static int64_t count_passes(const nntc_feed *subset, int64_t layers) {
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
  const nntc_variables *variables = &engine->blueprint.variables;
  int64_t layer = 0;
  for (size_t i = 0; i < variables->list.count; i++) {
    engine->averages[i] = (nntc_average){NNTC_KEEP_STATISTICS};
    if (!is_recomputed(engine, &variables->list.items[i])) continue;
    if (layer >= settled) engine->averages[i] = (nntc_average){NNTC_POOLED_STATISTICS, layer > settled ? prior : 0};
    layer++;
  }
}

/* A layer's input depends on the statistics of the layers before it, which are declared before its own. So the first
 * pass settles the first layer, and the other passes share out the rest. */
nntc_status nntc_recompute_statistics(const nntc_feed *training) {
  nntc_engine *engine = training->engine;
  const nntc_variables *variables = &engine->blueprint.variables;
  int64_t layers = 0;
  for (size_t i = 0; i < variables->list.count; i++) layers += is_recomputed(engine, &variables->list.items[i]);
  if (!layers) return NNTC_OK;

  nntc_feed subset = nntc_feed_for_statistics(training);
  const int64_t passes = count_passes(&subset, layers);
  for (int64_t pass = 0; pass < passes; pass++) {
    const int64_t settled = pass ? 1 + (layers - 1) * (pass - 1) / (passes - 1) : 0;
    start_pass(engine, settled, pass ? (double)subset.samples : 0);
    for (int64_t batch = 0; batch < subset.batches; batch++) {
      nntc_program *program;
      NNTC_TRY_IN(nntc_feed_run(&subset, 0, batch, &program), "recomputing the running statistics");
    }
  }
  return NNTC_OK;
}
