/* Decides whether a run caches the features of its frozen backbone, and where. */
#include "nntrainer-c/train/early_stopping.h"
#include "nntrainer-c/train/statistics.h"
#include "nntrainer-c/train/trainer_data.h"

static const size_t largest_file = (size_t)1 << 30;

static bool may_vary(const nntc_loader *loader) {
  const nntc_app_samples *given = loader->dataset ? nntc_app_samples_of(loader->dataset) : NULL;
  return given && given->make;
}

static bool is_wanted(const nntc_compiled_model *model, const nntc_trainer_data *data) {
  const nntc_settings *settings = nntc_settings_of(model);
  bool has_frozen = false;
  for (size_t i = 0; i < nntc_parameters_of(model)->list.count; i++) {
    has_frozen |= nntc_parameters_of(model)->list.items[i].frozen;
  }
  const bool is_steady = !may_vary(&data->training) && !may_vary(&data->validation);
  const bool by_default = is_steady && (settings->model.epochs > 1 || nntc_tracks_best(&settings->model));
  const bool is_asked = nntc_section_find(settings->model_section, "cache_features");
  return has_frozen && data->training.dataset->samples && (is_asked ? settings->model.cache_features : by_default);
}

static nntc_status fill(nntc_features *features, const nntc_loader *loader, const nntc_spill_buffer *spill) {
  for (int64_t first = 0; first < loader->dataset->samples; first += loader->dataset->source.batch_size) {
    NNTC_TRY(nntc_loader_check_cancelled(loader));
    NNTC_TRY(nntc_features_compute(features, loader->dataset, first, spill));
  }
  return NNTC_OK;
}

/* Without a budget, the cache may double the memory in use. In a file it must be smaller than the samples, or it might
 * be slower. */
static nntc_status cache_features(nntc_trainer *trainer, const nntc_loader *loader, nntc_spill_use use) {
  const size_t each = nntc_features_sample_bytes(trainer->features), spare = nntc_trainer_free_budget(trainer);
  const nntc_data_source *source = &loader->dataset->source;
  const int64_t sample = nntc_ports_elements(source->input_ports) + nntc_ports_elements(source->label_ports);
  size_t bytes;
  if (!loader->dataset->samples || !nntc_checked_bytes((size_t)loader->dataset->samples, each, &bytes)) return NNTC_OK;
  const bool in_memory = bytes <= (spare == SIZE_MAX ? trainer->model->session.plan.pool_bytes : spare);
  if (!in_memory && (bytes > largest_file || each > (size_t)sample * sizeof(float))) return NNTC_OK;
  nntc_status status = nntc_trainer_open_spill(trainer, use, bytes, in_memory);
  if (status == NNTC_OK) status = fill(trainer->features, loader, &trainer->spills[use]);
  if (status != NNTC_OK) nntc_spill_close(&trainer->spills[use]);
  if (status != NNTC_IO_ERROR) return status;
  nntc_warn(trainer->model->context, "the backbone's features are not cached: %s", nntc_error_message());
  return NNTC_OK;
}

static nntc_status compile_head(const nntc_trainer *trainer, const nntc_loader *loader) {
  const int64_t batch_size = loader->dataset->source.batch_size, last = loader->samples % batch_size;
  nntc_program *program;
  if (loader->samples >= batch_size) {
    NNTC_TRY(nntc_features_prepare(trainer->features, loader->phase, batch_size, &program));
  }
  return last ? nntc_features_prepare(trainer->features, loader->phase, last, &program) : NNTC_OK;
}

static int64_t length_of(const nntc_loader *loader) { return nntc_dataset_sizes(loader->dataset, 1).length; }

/* The features are for the length of the training set, so a validation set of another length runs the whole model. */
static nntc_status build_cache(nntc_trainer *trainer, const nntc_trainer_data *data) {
  nntc_program *backbone;
  if (is_wanted(trainer->model, data)) {
    NNTC_TRY(nntc_features_create(trainer->model, length_of(&data->training), nntc_trainer_free_budget(trainer),
                                  &trainer->features));
  }
  if (!trainer->features) return NNTC_OK;
  NNTC_TRY(compile_head(trainer, &data->training));
  const nntc_loader statistics = nntc_loader_for_statistics(&data->training);
  if (trainer->model->session.has_batch_norm) NNTC_TRY(compile_head(trainer, &statistics));
  const bool serves_validation = data->validation.dataset && length_of(&data->validation) == length_of(&data->training);
  if (serves_validation) NNTC_TRY(compile_head(trainer, &data->validation));
  NNTC_TRY(
      nntc_features_prepare(trainer->features, NNTC_PHASE_PREDICT, trainer->model->session.plan.batch_size, &backbone));
  if (!backbone) return NNTC_OK;
  NNTC_TRY(cache_features(trainer, &data->training, NNTC_TRAIN_FEATURES));
  if (!serves_validation || !nntc_has_validation_dataset(data)) return NNTC_OK;
  return cache_features(trainer, &data->validation, NNTC_VALID_FEATURES);
}

nntc_status nntc_trainer_use_features(nntc_trainer *trainer, nntc_trainer_data *data) {
  if (!trainer->has_tried_feature_cache) {
    const nntc_status status = build_cache(trainer, data);
    if (status != NNTC_OK) {
      nntc_trainer_clear_features(trainer);
      return status;
    }
    trainer->has_tried_feature_cache = true;
  }
  data->training.features = data->validation.features = trainer->features;
  data->training.cache = &trainer->spills[NNTC_TRAIN_FEATURES];
  data->validation.cache =
      &trainer->spills[nntc_has_validation_dataset(data) ? NNTC_VALID_FEATURES : NNTC_TRAIN_FEATURES];
  return NNTC_OK;
}
