/* Deciding whether a run keeps its features, and where. */
#include "nntrainer-c/runtime/statistics.h"
#include "nntrainer-c/training/run_data.h"
#include "nntrainer-c/training/safeguards.h"

static const size_t largest_file = (size_t)1 << 30;

static bool may_vary(const nntc_feed *feed) {
  const nntc_given_samples *given = feed->dataset ? nntc_given_samples_of(feed->dataset) : NULL;
  return given && given->make;
}

static bool is_wanted(const nntc_engine *engine, const nntc_run_data *data) {
  const nntc_settings *settings = &engine->blueprint.settings;
  bool has_frozen = false;
  for (size_t i = 0; i < engine->blueprint.variables.list.count; i++) {
    has_frozen |= engine->blueprint.variables.list.items[i].frozen;
  }
  const bool is_steady = !may_vary(&data->training) && !may_vary(&data->judging);
  const bool by_default = is_steady && (settings->model.epochs > 1 || nntc_is_judged(&settings->model));
  const bool is_asked = nntc_section_find(settings->model_section, "cache_features");
  return has_frozen && data->training.dataset->samples && (is_asked ? settings->model.cache_features : by_default);
}

static nntc_status fill(nntc_features *features, const nntc_feed *feed, const nntc_stash *stash) {
  for (int64_t first = 0; first < feed->dataset->samples; first += feed->dataset->source.batch_size) {
    NNTC_TRY(nntc_feed_check_cancelled(feed));
    NNTC_TRY(nntc_features_compute(features, feed->dataset, first, stash));
  }
  return NNTC_OK;
}

/* Memory that nobody has limited may double. A file must be smaller than the samples, or reading it might not pay. */
static nntc_status keep(nntc_run *run, const nntc_feed *feed, nntc_stash_use use) {
  const size_t each = nntc_features_sample_bytes(run->features), spare = nntc_run_spare_bytes(run);
  const nntc_data_source *source = &feed->dataset->source;
  const int64_t sample = nntc_ports_elements(source->input_ports) + nntc_ports_elements(source->label_ports);
  size_t bytes;
  if (!feed->dataset->samples || !nntc_checked_bytes((size_t)feed->dataset->samples, each, &bytes)) return NNTC_OK;
  const bool in_memory = bytes <= (spare == SIZE_MAX ? run->engine->report.plan.pool_bytes : spare);
  if (!in_memory && (bytes > largest_file || each > (size_t)sample * sizeof(float))) return NNTC_OK;
  nntc_status status = nntc_run_open_stash(run, use, bytes, in_memory);
  if (status == NNTC_OK) status = fill(run->features, feed, &run->stashes[use]);
  if (status != NNTC_OK) nntc_stash_close(&run->stashes[use]);
  if (status != NNTC_IO_ERROR) return status;
  nntc_log(run->engine->region.context, "the backbone's features are not kept: %s", nntc_error_message());
  return NNTC_OK;
}

static nntc_status compile_head(const nntc_run *run, const nntc_feed *feed) {
  const int64_t batch_size = feed->dataset->source.batch_size, last = feed->samples % batch_size;
  nntc_program *program;
  if (feed->samples >= batch_size) NNTC_TRY(nntc_features_prepare(run->features, feed->purpose, batch_size, &program));
  return last ? nntc_features_prepare(run->features, feed->purpose, last, &program) : NNTC_OK;
}

static nntc_status keep_all(nntc_run *run, const nntc_run_data *data) {
  nntc_program *backbone;
  if (is_wanted(run->engine, data)) {
    NNTC_TRY(nntc_features_create(run->engine, nntc_run_spare_bytes(run), &run->features));
  }
  if (!run->features) return NNTC_OK;
  NNTC_TRY(compile_head(run, &data->training));
  const nntc_feed statistics = nntc_feed_for_statistics(&data->training);
  if (run->engine->has_batch_norm) NNTC_TRY(compile_head(run, &statistics));
  if (data->judging.dataset) NNTC_TRY(compile_head(run, &data->judging));
  NNTC_TRY(nntc_features_prepare(run->features, NNTC_TO_PREDICT, run->engine->report.plan.batch_size, &backbone));
  if (!backbone) return NNTC_OK;
  NNTC_TRY(keep(run, &data->training, NNTC_TRAIN_FEATURES));
  return nntc_judges_apart(data) ? keep(run, &data->judging, NNTC_VALID_FEATURES) : NNTC_OK;
}

nntc_status nntc_run_use_features(nntc_run *run, nntc_run_data *data) {
  if (!run->has_sought_features) {
    const nntc_status status = keep_all(run, data);
    if (status != NNTC_OK) return nntc_run_forget_features(run), status;
    run->has_sought_features = true;
  }
  data->training.features = data->judging.features = run->features;
  data->training.kept = &run->stashes[NNTC_TRAIN_FEATURES];
  data->judging.kept = &run->stashes[nntc_judges_apart(data) ? NNTC_VALID_FEATURES : NNTC_TRAIN_FEATURES];
  return NNTC_OK;
}
