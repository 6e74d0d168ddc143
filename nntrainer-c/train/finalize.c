#include "nntrainer-c/train/finalize.h"

#include "nntrainer-c/formats/io.h"
#include "nntrainer-c/model/loaded_files.h"
#include "nntrainer-c/model/save.h"
#include "nntrainer-c/train/evaluate.h"
#include "nntrainer-c/train/statistics.h"

enum { SCORED_SAMPLES = 256 };

/* These passes are short, and also follow a cancellation, so nothing cancels them. */
static nntc_status reopen_data(nntc_trainer *trainer, nntc_trainer_data *data) {
  NNTC_TRY(nntc_trainer_data_open(trainer, data));
  data->training.trainer = data->validation.trainer = NULL;
  return trainer->has_tried_feature_cache ? nntc_trainer_use_features(trainer, data) : NNTC_OK;
}

nntc_status nntc_trainer_update_statistics(nntc_trainer *trainer) {
  nntc_trainer_data data;
  if (!trainer->has_stale_statistics || !trainer->can_reread_data || trainer->holds_best) return NNTC_OK;
  NNTC_TRY(reopen_data(trainer, &data));
  NNTC_TRY(nntc_recompute_statistics(&data.training));
  trainer->has_stale_statistics = false;
  return NNTC_OK;
}

nntc_status nntc_trainer_prepare_for_change(nntc_trainer *trainer) {
  const nntc_status status = nntc_trainer_update_statistics(trainer);
  return status == NNTC_NOT_FINITE ? NNTC_OK : status;
}

/* Held-out samples are among those scored, so that the score does not depend on the seed. */
static nntc_status score_on_training_set(const nntc_trainer_data *data, nntc_score *score) {
  nntc_loader whole = data->training;
  nntc_scores scores;
  int64_t checksum;
  whole.held_out = 0;
  NNTC_TRY(nntc_loader_fingerprint(&whole, &checksum));
  const nntc_status status =
      nntc_loader_evaluate_briefly(nntc_loader_subset(&whole, NNTC_PHASE_EVALUATE, SCORED_SAMPLES), &scores);
  if (status == NNTC_NOT_FINITE) nntc_error_context("the weights have diverged, and are not saved");
  NNTC_TRY(status);
  *score = nntc_score_of(&scores);
  score->data = checksum;
  return NNTC_OK;
}

static nntc_status score(nntc_trainer *trainer, nntc_training_summary *summary) {
  nntc_trainer_data data;
  NNTC_TRY(reopen_data(trainer, &data));
  if (trainer->holds_best && data.validates) summary->validation = nntc_score_of(&trainer->record.best);
  if (summary->validation.samples) NNTC_TRY(nntc_loader_fingerprint(&data.validation, &summary->validation.data));
  return score_on_training_set(&data, &summary->training);
}

nntc_status nntc_trainer_prepare_to_save(nntc_trainer *trainer) {
  nntc_training_summary *summary = &nntc_state_of(trainer->model)->summary;
  summary->recent_loss = trainer->holds_best ? 0 : trainer->recent_loss;
  summary->is_from_dataset |= trainer->model->is_training;
  NNTC_TRY(nntc_trainer_update_statistics(trainer));
  if (!trainer->can_reread_data || summary->training.samples) return NNTC_OK;
  const nntc_status status = score(trainer, summary);

  /* Samples that have been damaged or deleted since the run must not keep its weights from being saved. */
  const bool is_data_gone = status == NNTC_BAD_DATA || (status == NNTC_IO_ERROR && !nntc_system_is_at_fault());
  if (is_data_gone) summary->validation = (nntc_score){0};
  return is_data_gone ? NNTC_OK : status;
}

nntc_status nntc_trainer_save(nntc_trainer *trainer, nntc_destination to, const char *dtype, uint32_t flags) {
  const char *path = nntc_destination_name(&to);
  const nntc_save_options options = {.dtype = dtype, flags, trainer->position.epochs, to.path ? NULL : &to};
  if (!(flags & NNTC_SAVE_DRY_RUN)) NNTC_TRY_IN(nntc_trainer_prepare_to_save(trainer), "saving %s", path);
  return nntc_save_weights(trainer->model, path, options);
}

nntc_status nntc_trainer_score_saved_best(nntc_trainer *trainer, const nntc_trainer_data *data) {
  const nntc_compiled_model *model = trainer->model;
  const char *path = nntc_settings_of(model)->model.save_best_path;
  nntc_scores *best = &trainer->record.best_saved;
  if (!path || best->samples || nntc_state_of(model)->steps || nntc_is_missing(path)) return NNTC_OK;

  nntc_training_summary saved;
  nntc_score ours = {data->validation.samples};
  const nntc_known_file *known;
  NNTC_TRY(nntc_read_summary(model, nntc_file_at(path), &saved));
  NNTC_TRY(nntc_loader_fingerprint(&data->validation, &ours.data));
  NNTC_TRY(nntc_known_files_find_at(&model->store->known_files, path, &known));
  const bool is_loaded = known && known->is_input;
  const bool is_comparable =
      saved.model == nntc_module_checksum(model) && ours.data && nntc_scores_compare(&saved.validation, &ours);
  /* A file records only the loss and the accuracy. */
  if (is_loaded && (!is_comparable || nntc_settings_of(model)->model.has_monitor)) {
    NNTC_TRY(nntc_loader_evaluate(data->validation, best));
  } else if (is_comparable) {
    *best = (nntc_scores){ours.samples, {saved.validation.loss, saved.validation.accuracy}};
  }
  if (best->samples) nntc_warn(model->context, "%s stays as it is until an epoch validates better", path);
  return NNTC_OK;
}
