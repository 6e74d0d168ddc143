#include "nntrainer-c/training/safeguards.h"

#include <math.h>

nntc_status nntc_open_copy(nntc_run *run, nntc_stash_use use) {
  const nntc_variables *variables = &run->engine->blueprint.variables;
  size_t bytes = 0;
  if (nntc_stash_is_open(&run->stashes[use])) return NNTC_OK;
  for (size_t i = 0; i < variables->list.count; i++) {
    if (nntc_is_safeguarded(&variables->list.items[i])) bytes += nntc_tensor_bytes(&variables->list.items[i].tensor);
  }
  return nntc_run_open_stash(run, use, bytes, bytes <= nntc_run_spare_bytes(run));
}

static nntc_status torn_unless(nntc_status status, const nntc_run *run) {
  run->engine->blueprint.variables.is_torn |= status != NNTC_OK;
  return status;
}

typedef enum { TO_STASH, TO_MODEL } direction;

static nntc_status copy_weights(nntc_run *run, nntc_stash_use use, direction way) {
  const nntc_variables *variables = &run->engine->blueprint.variables;
  const nntc_stash *stash = &run->stashes[use];
  NNTC_TRY(nntc_engine_start(run->engine));
  NNTC_TRY(nntc_open_copy(run, use));
  for (size_t i = 0, at = 0; i < variables->list.count; i++) {
    if (!nntc_is_safeguarded(&variables->list.items[i])) continue;
    const nntc_raw_tensor *tensor = &variables->list.items[i].tensor;
    const size_t bytes = nntc_tensor_bytes(tensor);
    NNTC_TRY(way == TO_STASH ? nntc_stash_write(stash, at, tensor->data, bytes)
                             : torn_unless(nntc_stash_read(stash, at, tensor->data, bytes), run));
    nntc_variable_rest(&variables->list.items[i]);
    at += bytes;
  }
  return NNTC_OK;
}

/* By way of the idle copy of the latest, so that a failure leaves the earlier best whole. */
static nntc_status keep_as_best(nntc_run *run) {
  NNTC_TRY(copy_weights(run, NNTC_LATEST_WEIGHTS, TO_STASH));
  const nntc_stash earlier = run->stashes[NNTC_BEST_WEIGHTS];
  run->stashes[NNTC_BEST_WEIGHTS] = run->stashes[NNTC_LATEST_WEIGHTS];
  run->stashes[NNTC_LATEST_WEIGHTS] = earlier;
  return NNTC_OK;
}

/* The loss decides, since on a handful of samples accuracy moves only by luck; but that may not fall either. Where the
 * loss stays the same, as that of centroid_knn does, accuracy decides. */
static bool beats_the_best(const nntc_run_record *record, const nntc_metrics *scores) {
  if (scores->loss == record->best.loss) return scores->accuracy > record->best.accuracy;
  return scores->loss < record->best.loss && scores->accuracy >= record->before.accuracy;
}

nntc_status nntc_judge(nntc_run *run, const nntc_metrics *scores, bool *is_best) {
  nntc_run_record *record = &run->record;
  const bool is_start = !record->before.samples;
  *is_best = is_start || beats_the_best(record, scores);
  if (!*is_best) return record->stale_epochs++, NNTC_OK;
  if (run->engine->blueprint.settings.model.keep_best) {
    /* Taking the room for the latest now means that rolling back cannot fail for want of it. */
    if (is_start) NNTC_TRY(copy_weights(run, NNTC_BEST_WEIGHTS, TO_STASH));
    NNTC_TRY(keep_as_best(run));
  }
  if (is_start) record->before = *scores;
  record->best = *scores;
  record->best_epoch = is_start ? 0 : run->engine->position.epochs;
  record->stale_epochs = 0;
  return NNTC_OK;
}

nntc_status nntc_show_best(nntc_run *run) {
  if (!nntc_has_best(run->engine, &run->record) || run->shows_best) return NNTC_OK;
  NNTC_TRY(copy_weights(run, NNTC_LATEST_WEIGHTS, TO_STASH));
  run->shows_best = true;
  run->latest_summary = run->engine->summary;
  run->engine->summary = (nntc_training_summary){.steps = run->latest_summary.steps};
  return copy_weights(run, NNTC_BEST_WEIGHTS, TO_MODEL);
}

nntc_status nntc_show_latest(nntc_run *run) {
  if (!run->shows_best) return NNTC_OK;
  NNTC_TRY(copy_weights(run, NNTC_LATEST_WEIGHTS, TO_MODEL));
  run->engine->summary = run->latest_summary;
  run->shows_best = false;
  return NNTC_OK;
}

nntc_status nntc_keep_base(nntc_run *run) {
  nntc_stash *base = &run->stashes[NNTC_BASE_WEIGHTS];
  if (run->engine->blueprint.settings.model.pull_to_base == 0 || nntc_stash_is_open(base)) return NNTC_OK;
  const nntc_status status = copy_weights(run, NNTC_BASE_WEIGHTS, TO_STASH);
  if (status != NNTC_OK) nntc_stash_close(base);
  return status;
}

static nntc_status pull(const nntc_raw_tensor *weight, const nntc_stash *stash, size_t at, float share) {
  float base[NNTC_CHUNK_FLOATS];
  for (int64_t first = 0, total = nntc_tensor_elements(weight); first < total; first += NNTC_CHUNK_FLOATS) {
    const int64_t count = nntc_min(total - first, NNTC_CHUNK_FLOATS);
    float *values = nntc_floats(weight) + first;
    NNTC_TRY(nntc_stash_read(stash, at + (size_t)first * sizeof *base, base, (size_t)count * sizeof *base));
    for (int64_t i = 0; i < count; i++) values[i] += share * (base[i] - values[i]);
  }
  return NNTC_OK;
}

nntc_status nntc_pull_to_base(const nntc_run *run) {
  const nntc_settings *settings = &run->engine->blueprint.settings;
  const nntc_variables *variables = &run->engine->blueprint.variables;
  if (settings->model.pull_to_base == 0) return NNTC_OK;
  NNTC_TRY(nntc_engine_start(run->engine));
  const double rate = settings->schedule.type->rate(&settings->schedule.config, run->engine->position.steps - 1);
  const float share = (float)fmin(rate * settings->model.pull_to_base, 1);
  for (size_t i = 0, at = 0; i < variables->list.count; i++) {
    const nntc_variable *variable = &variables->list.items[i];
    if (!nntc_is_safeguarded(variable)) continue;
    if (variable->is_updated) {
      NNTC_TRY(torn_unless(pull(&variable->tensor, &run->stashes[NNTC_BASE_WEIGHTS], at, share), run));
    }
    nntc_variable_rest(variable);
    at += nntc_tensor_bytes(&variable->tensor);
  }
  return NNTC_OK;
}
