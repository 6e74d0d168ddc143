#include "nntrainer-c/runtime/statistics.h"

#include <math.h>

#include "tensor/ops/running_statistics.h"

/* The standard error of a mean over so many samples is 3% of their deviation. */
enum { MOST_SAMPLES = 1024 };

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

nntc_status nntc_recompute_statistics(const nntc_feed *training) {
  nntc_engine *engine = training->engine;
  const nntc_variables *variables = &engine->blueprint.variables;
  bool is_needed = false;
  for (size_t i = 0; i < variables->list.count; i++) {
    const nntc_variable *mean = &variables->list.items[i];
    if (!is_trained_mean(mean)) continue;
    engine->averages[i] =
        (nntc_average){keeps_moving_average(engine, mean) ? NNTC_KEEP_STATISTICS : NNTC_POOLED_STATISTICS};
    is_needed |= !keeps_moving_average(engine, mean);
  }
  if (!is_needed) return NNTC_OK;

  nntc_feed subset = nntc_feed_for_statistics(training);
  for (int64_t batch = 0; batch < subset.batches; batch++) {
    nntc_program *program;
    NNTC_TRY_IN(nntc_feed_run(&subset, 0, batch, &program), "recomputing the running statistics");
  }
  return NNTC_OK;
}
