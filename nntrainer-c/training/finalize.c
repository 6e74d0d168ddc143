#include "nntrainer-c/training/finalize.h"

#include "nntrainer-c/files/io.h"
#include "nntrainer-c/runtime/evaluate.h"
#include "nntrainer-c/runtime/loaded_files.h"
#include "nntrainer-c/runtime/save.h"
#include "nntrainer-c/runtime/statistics.h"

enum { SCORED_SAMPLES = 256 };

/* These passes are short, and also follow a cancellation, so nothing cancels them. */
static nntc_status reopen_data(nntc_run *run, nntc_run_data *data) {
  NNTC_TRY(nntc_run_data_open(run, data));
  data->training.is_cancelled = data->judging.is_cancelled = NULL;
  return run->has_sought_features ? nntc_run_use_features(run, data) : NNTC_OK;
}

nntc_status nntc_run_update_statistics(nntc_run *run) {
  nntc_run_data data;
  if (!run->has_stale_statistics || !run->can_reread_data || run->shows_best) return NNTC_OK;
  NNTC_TRY(reopen_data(run, &data));
  NNTC_TRY(nntc_recompute_statistics(&data.training));
  run->has_stale_statistics = false;
  return NNTC_OK;
}

nntc_status nntc_run_prepare_for_change(nntc_run *run) {
  const nntc_status status = nntc_run_update_statistics(run);
  return status == NNTC_NOT_FINITE ? NNTC_OK : status;
}

/* Held-out samples are among those scored, so that the score does not depend on the seed. */
static nntc_status score_on_training_set(const nntc_run_data *data, nntc_score *score) {
  nntc_feed whole = data->training;
  nntc_metrics metrics;
  int64_t checksum;
  whole.held_out = 0;
  NNTC_TRY(nntc_feed_fingerprint(&whole, &checksum));
  const nntc_status status = nntc_feed_evaluate(nntc_feed_subset(&whole, NNTC_TO_EVALUATE, SCORED_SAMPLES), &metrics);
  if (status == NNTC_NOT_FINITE) nntc_error_context("the weights have diverged, and are not saved");
  NNTC_TRY(status);
  *score = nntc_score_of(&metrics);
  score->data = checksum;
  return NNTC_OK;
}

static nntc_status score(nntc_run *run, nntc_training_summary *summary) {
  nntc_run_data data;
  NNTC_TRY(reopen_data(run, &data));
  if (run->shows_best && data.validates) summary->validation = nntc_score_of(&run->record.best);
  if (summary->validation.samples) NNTC_TRY(nntc_feed_fingerprint(&data.judging, &summary->validation.data));
  return score_on_training_set(&data, &summary->training);
}

nntc_status nntc_run_prepare_to_save(nntc_run *run) {
  nntc_training_summary *summary = &run->engine->summary;
  summary->recent_loss = run->shows_best ? 0 : run->recent_loss;
  summary->is_from_dataset |= run->engine->is_training;
  NNTC_TRY(nntc_run_update_statistics(run));
  if (!run->can_reread_data || summary->training.samples) return NNTC_OK;
  const nntc_status status = score(run, summary);

  /* Samples that have been damaged or deleted since the run must not keep its weights from being saved. */
  const bool is_data_gone = status == NNTC_BAD_DATA || (status == NNTC_IO_ERROR && !nntc_system_is_at_fault());
  if (is_data_gone) summary->validation = (nntc_score){0};
  return is_data_gone ? NNTC_OK : status;
}

nntc_status nntc_run_save(nntc_run *run, const char *path, const char *dtype, uint32_t flags) {
  if (!(flags & NNTC_SAVE_DRY_RUN)) NNTC_TRY_IN(nntc_run_prepare_to_save(run), "saving %s", path);
  return nntc_engine_save(run->engine, (nntc_paths){0}, path, dtype, flags);
}

nntc_status nntc_run_score_saved_best(nntc_run *run, const nntc_run_data *data) {
  const nntc_engine *engine = run->engine;
  const char *path = engine->blueprint.settings.model.save_best_path;
  nntc_metrics *best = &run->record.best_saved;
  if (!path || best->samples || engine->position.steps || nntc_is_missing(path)) return NNTC_OK;

  nntc_training_summary saved;
  nntc_score ours = {data->judging.samples};
  const nntc_known_file *known;
  NNTC_TRY(nntc_read_summary(engine, nntc_file_at(path), &saved));
  NNTC_TRY(nntc_feed_fingerprint(&data->judging, &ours.data));
  NNTC_TRY(nntc_known_files_find_at(engine->known_files, path, &known));
  if (saved.model == nntc_engine_model_checksum(engine) && ours.data && nntc_scores_compare(&saved.validation, &ours)) {
    *best = (nntc_metrics){ours.samples, saved.validation.loss, saved.validation.accuracy};
  } else if (known && known->is_input) {
    NNTC_TRY(nntc_feed_evaluate(data->judging, best));
  }
  if (best->samples) nntc_log(engine->region.context, "%s stays as it is until an epoch validates better", path);
  return NNTC_OK;
}
