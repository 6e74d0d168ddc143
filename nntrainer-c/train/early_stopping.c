#include "nntrainer-c/train/early_stopping.h"

#include <math.h>

nntc_status nntc_open_snapshot(nntc_trainer *trainer, nntc_spill_use use) {
  const nntc_parameters *parameters = nntc_parameters_of(trainer->model);
  size_t bytes = 0;
  if (nntc_spill_is_open(&trainer->spills[use])) return NNTC_OK;
  for (size_t i = 0; i < parameters->list.count; i++) {
    if (nntc_is_in_snapshot(&parameters->list.items[i])) bytes += nntc_tensor_bytes(&parameters->list.items[i].tensor);
  }
  return nntc_trainer_open_spill(trainer, use, bytes, bytes <= nntc_trainer_free_budget(trainer));
}

static nntc_status mark_inconsistent_on_failure(nntc_status status, const nntc_trainer *trainer) {
  nntc_parameters_of(trainer->model)->is_inconsistent |= status != NNTC_OK;
  return status;
}

typedef enum { TO_SPILL, TO_MODEL } direction;

static nntc_status copy_weights(nntc_trainer *trainer, nntc_spill_use use, direction way) {
  const nntc_parameters *parameters = nntc_parameters_of(trainer->model);
  const nntc_spill_buffer *spill = &trainer->spills[use];
  NNTC_TRY(nntc_session_start(&trainer->model->session));
  NNTC_TRY(nntc_open_snapshot(trainer, use));
  for (size_t i = 0, at = 0; i < parameters->list.count; i++) {
    if (!nntc_is_in_snapshot(&parameters->list.items[i])) continue;
    const nntc_tensor *tensor = &parameters->list.items[i].tensor;
    const size_t bytes = nntc_tensor_bytes(tensor);
    NNTC_TRY(way == TO_SPILL ? nntc_spill_write(spill, at, tensor->data, bytes)
                             : mark_inconsistent_on_failure(nntc_spill_read(spill, at, tensor->data, bytes), trainer));
    nntc_parameter_release_pages(&parameters->list.items[i]);
    at += bytes;
  }
  return NNTC_OK;
}

/* Writes to the unused snapshot of the latest weights and swaps, so that a failure leaves the previous best intact. */
static nntc_status snapshot_as_best(nntc_trainer *trainer) {
  NNTC_TRY(copy_weights(trainer, NNTC_LATEST_WEIGHTS, TO_SPILL));
  const nntc_spill_buffer earlier = trainer->spills[NNTC_BEST_WEIGHTS];
  trainer->spills[NNTC_BEST_WEIGHTS] = trainer->spills[NNTC_LATEST_WEIGHTS];
  trainer->spills[NNTC_LATEST_WEIGHTS] = earlier;
  return NNTC_OK;
}

static double loss_of(const nntc_scores *scores) { return scores->values[NNTC_METRIC_LOSS]; }
static double accuracy_of(const nntc_scores *scores) { return scores->values[NNTC_METRIC_ACCURACY]; }

/* Scores from a file may lack the monitored metric. The rule without a monitor then holds, until they are beaten. */
static bool can_monitor(const nntc_model_config *keys, const nntc_scores *a, const nntc_scores *b) {
  return keys->has_monitor && (keys->monitor == NNTC_METRIC_LOSS || (a->has[keys->monitor] && b->has[keys->monitor]));
}

/* The lower loss breaks a tie. */
static bool is_better_by(nntc_metric metric, const nntc_scores *scores, const nntc_scores *best) {
  if (scores->values[metric] == best->values[metric]) return loss_of(scores) < loss_of(best);
  return (scores->values[metric] < best->values[metric]) == nntc_metric_is_error(metric);
}

bool nntc_beats_saved_best(const nntc_trainer *trainer, const nntc_scores *scores) {
  const nntc_model_config *keys = &nntc_settings_of(trainer->model)->model;
  const nntc_scores *best = &trainer->record.best_saved;
  if (!best->samples) return true;
  return is_better_by(can_monitor(keys, scores, best) ? (nntc_metric)keys->monitor : NNTC_METRIC_ACCURACY, scores,
                      best);
}

/* Without a monitor the loss decides, since on a handful of samples accuracy moves only by luck; but that may not fall
 * either. Where the loss stays the same, as that of centroid_knn does, accuracy decides. */
static bool improves_on_best(const nntc_model_config *keys, const nntc_run_state *record, const nntc_scores *scores) {
  const nntc_scores *best = &record->best;
  if (can_monitor(keys, scores, best)) return is_better_by((nntc_metric)keys->monitor, scores, best);
  if (loss_of(scores) == loss_of(best)) return accuracy_of(scores) > accuracy_of(best);
  return loss_of(scores) < loss_of(best) && accuracy_of(scores) >= accuracy_of(&record->before);
}

nntc_status nntc_track_best(nntc_trainer *trainer, const nntc_scores *scores, bool *is_best) {
  const nntc_settings *settings = nntc_settings_of(trainer->model);
  nntc_run_state *record = &trainer->record;
  const bool is_start = !record->before.samples;
  if (is_start && !scores->has[settings->model.monitor]) {
    return nntc_locate_error(
        NNTC_FAIL(NNTC_BAD_DATA, "%s is undefined for the validation labels, which are too few or all alike",
                  nntc_metric_names[settings->model.monitor]),
        settings->model_section, "monitor");
  }
  *is_best = is_start || improves_on_best(&settings->model, record, scores);
  if (!*is_best) {
    record->epochs_without_improvement++;
    return NNTC_OK;
  }
  if (settings->model.keep_best) {
    /* Allocating both snapshots now means that restoring the best weights cannot run out of memory. */
    if (is_start) NNTC_TRY(copy_weights(trainer, NNTC_BEST_WEIGHTS, TO_SPILL));
    NNTC_TRY(snapshot_as_best(trainer));
  }
  if (is_start) record->before = *scores;
  record->best = *scores;
  record->best_epoch = is_start ? 0 : trainer->position.epochs;
  record->epochs_without_improvement = 0;
  return NNTC_OK;
}

nntc_status nntc_restore_best(nntc_trainer *trainer) {
  if (!nntc_has_best(trainer->model, &trainer->record) || trainer->holds_best) return NNTC_OK;
  NNTC_TRY(copy_weights(trainer, NNTC_LATEST_WEIGHTS, TO_SPILL));
  trainer->holds_best = true;
  trainer->latest_summary = nntc_state_of(trainer->model)->summary;
  nntc_state_of(trainer->model)->summary = (nntc_training_summary){.steps = trainer->latest_summary.steps};
  return copy_weights(trainer, NNTC_BEST_WEIGHTS, TO_MODEL);
}

nntc_status nntc_restore_latest(nntc_trainer *trainer) {
  if (!trainer->holds_best) return NNTC_OK;
  NNTC_TRY(copy_weights(trainer, NNTC_LATEST_WEIGHTS, TO_MODEL));
  nntc_state_of(trainer->model)->summary = trainer->latest_summary;
  trainer->holds_best = false;
  return NNTC_OK;
}

nntc_status nntc_snapshot_base(nntc_trainer *trainer) {
  nntc_spill_buffer *base = &trainer->spills[NNTC_STARTING_WEIGHTS];
  if (nntc_settings_of(trainer->model)->model.pull_to_base == 0 || nntc_spill_is_open(base)) return NNTC_OK;
  const nntc_status status = copy_weights(trainer, NNTC_STARTING_WEIGHTS, TO_SPILL);
  if (status != NNTC_OK) nntc_spill_close(base);
  return status;
}

static nntc_status pull(const nntc_tensor *weight, const nntc_spill_buffer *spill, size_t at, float share) {
  float base[NNTC_CHUNK_FLOATS];
  for (int64_t first = 0, total = nntc_tensor_elements(weight); first < total; first += NNTC_CHUNK_FLOATS) {
    const int64_t count = nntc_min(total - first, NNTC_CHUNK_FLOATS);
    float *values = nntc_floats(weight) + first;
    NNTC_TRY(nntc_spill_read(spill, at + (size_t)first * sizeof *base, base, (size_t)count * sizeof *base));
    for (int64_t i = 0; i < count; i++) values[i] += share * (base[i] - values[i]);
  }
  return NNTC_OK;
}

nntc_status nntc_pull_to_base(const nntc_trainer *trainer) {
  const nntc_settings *settings = nntc_settings_of(trainer->model);
  const nntc_parameters *parameters = nntc_parameters_of(trainer->model);
  if (settings->model.pull_to_base == 0) return NNTC_OK;
  NNTC_TRY(nntc_session_start(&trainer->model->session));
  const double rate = nntc_trainer_learning_rate(trainer, nntc_state_of(trainer->model)->steps - 1);
  for (size_t i = 0, at = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    if (!nntc_is_in_snapshot(parameter)) continue;
    if (parameter->is_updated) {
      const double factor = parameter->rate_factor > 0 ? parameter->rate_factor : 1;
      const float share = (float)fmin(rate * factor * settings->model.pull_to_base, 1);
      NNTC_TRY(mark_inconsistent_on_failure(
          pull(&parameter->tensor, &trainer->spills[NNTC_STARTING_WEIGHTS], at, share), trainer));
    }
    nntc_parameter_release_pages(parameter);
    at += nntc_tensor_bytes(&parameter->tensor);
  }
  return NNTC_OK;
}
