#include "nntrainer-c/runtime/feed.h"

#include <inttypes.h>

#include "base/random.h"
#include "base/text.h"
#include "nntrainer-c/runtime/datasets.h"

static nntc_status fail_too_few(const nntc_data_config *config, int64_t samples, int64_t batch_size) {
  if (config->drop_last) {
    nntc_error_set("drop_last leaves nothing of %" PRId64 " samples in batches of %" PRId64, samples, batch_size);
  } else {
    nntc_error_set("batch normalization cannot train on one sample");
  }
  return nntc_blame(NNTC_BAD_DATA, config->section, NULL);
}

/* A last batch that is too small to train batch normalization is dropped. */
static bool is_too_small(const nntc_feed *feed, int64_t samples) {
  return feed->purpose == NNTC_TO_TRAIN && samples < feed->engine->least_batch;
}

nntc_status nntc_feed_compile_last_batch(const nntc_feed *feed) {
  const int64_t last = feed->samples % feed->engine->blueprint.settings.model.batch_size;
  nntc_program *program;
  return last ? nntc_engine_prepare(feed->engine, feed->purpose, last, &program) : NNTC_OK;
}

static nntc_status cut_into_batches(nntc_feed *feed, int64_t offered, bool drops_last) {
  const int64_t batch_size = feed->engine->blueprint.settings.model.batch_size, rest = offered % batch_size;
  feed->samples = offered - (drops_last || is_too_small(feed, rest) ? rest : 0);
  if (!feed->samples) return fail_too_few(feed->config, offered, batch_size);
  feed->batches = nntc_ceil_div(feed->samples, batch_size);
  return nntc_feed_compile_last_batch(feed);
}

nntc_status nntc_feed_open(nntc_feed *feed, nntc_engine *engine, nntc_split split, nntc_purpose purpose) {
  const nntc_settings *settings = &engine->blueprint.settings;
  const nntc_data_config *config = &settings->data[split];
  const nntc_dataset *dataset = &engine->datasets[split];
  nntc_program *program;
  if (!config->section) {
    return nntc_blame_document(NNTC_FAIL(NNTC_BAD_MODEL, "there is no [%s] section", nntc_split_sections[split]),
                               settings->document);
  }
  NNTC_TRY(nntc_engine_prepare(engine, purpose, settings->model.batch_size, &program));
  NNTC_TRY(nntc_engine_open_dataset(engine, split));
  *feed = (nntc_feed){engine, dataset, purpose, config, .batches = INT64_MAX};
  return dataset->source.kind->fetch ? NNTC_OK : cut_into_batches(feed, dataset->samples, config->drop_last);
}

nntc_status nntc_feed_hold_out(nntc_feed *training, int64_t count, nntc_feed *held) {
  training->held_out = count;
  *held = *training;
  held->purpose = NNTC_TO_EVALUATE;
  held->takes_held_out = true;
  NNTC_TRY(cut_into_batches(training, training->dataset->samples - count, training->config->drop_last));
  return cut_into_batches(held, count, false);
}

nntc_feed nntc_feed_subset(const nntc_feed *training, nntc_purpose purpose, int64_t most) {
  const int64_t batch_size = training->engine->blueprint.settings.model.batch_size;
  nntc_feed subset = *training;
  subset.purpose = purpose;
  subset.is_subset = true;
  subset.samples = nntc_min(subset.dataset->samples - subset.held_out, nntc_ceil_div(most, batch_size) * batch_size);
  subset.batches = nntc_ceil_div(subset.samples, batch_size);
  return subset;
}

nntc_status nntc_feed_check_cancelled(const nntc_feed *feed) {
  const bool is_cancelled = feed->is_cancelled && __atomic_load_n(feed->is_cancelled, __ATOMIC_RELAXED);
  return is_cancelled ? NNTC_FAIL(NNTC_CANCELLED, "training was cancelled") : NNTC_OK;
}

/* The names are no layer's. */
static uint64_t key_for(uint64_t seed, const char *name) { return nntc_random_bits(seed, nntc_hash_name(name)); }

/* One at random from each of so many equal stretches, so that samples sorted by class are held out in proportion. */
static int64_t held_sample(const nntc_feed *feed, int64_t index) {
  const nntc_range stretch = nntc_share(feed->dataset->samples, 1, index, feed->held_out);
  const uint64_t seed = (uint64_t)feed->engine->blueprint.settings.model.seed;
  const uint64_t draw = nntc_random_bits(key_for(seed, "#hold_out"), (uint64_t)index);
  return stretch.begin + (int64_t)(draw % (uint64_t)(stretch.end - stretch.begin));
}

static int64_t sample_at(const nntc_feed *feed, uint64_t order, int64_t place) {
  const int64_t held = feed->held_out, rest = feed->dataset->samples - held;
  if (feed->takes_held_out) return held_sample(feed, place);
  const bool shuffles = feed->is_subset || (feed->config->shuffle && !feed->dataset->source.kind->fetch);
  if (shuffles) place = nntc_random_order(order, rest, place);
  if (!held) return place;
  const int64_t stretch = ((place + 1) * held - 1) / rest; /* Each one before it has given up a sample. */
  return place + stretch + (place + stretch >= held_sample(feed, stretch));
}

/* Afterwards the feed's samples are those of this pass so far. */
static nntc_status fetch(nntc_feed *feed, int64_t batch) {
  const int64_t batch_size = feed->dataset->source.batch_size;
  int64_t count;
  bool ends;
  NNTC_TRY(nntc_blame(feed->dataset->source.kind->fetch(feed->dataset, &count, &ends), feed->config->section, NULL));
  const bool dropped = (feed->config->drop_last && count < batch_size) || is_too_small(feed, count);
  if (dropped && !batch) return fail_too_few(feed->config, count, batch_size);
  feed->samples = batch * batch_size + (dropped ? 0 : count);
  feed->batches = ends ? batch + !dropped : INT64_MAX;
  return NNTC_OK;
}

nntc_status nntc_feed_run(nntc_feed *feed, int64_t epoch, int64_t batch, nntc_program **program) {
  nntc_engine *engine = feed->engine;
  const nntc_model_config *model = &engine->blueprint.settings.model;
  *program = NULL;
  NNTC_TRY(nntc_feed_check_cancelled(feed));
  if (feed->dataset->source.kind->fetch) NNTC_TRY(fetch(feed, batch));
  if (batch == feed->batches) return NNTC_OK;
  const int64_t first = batch * model->batch_size, count = nntc_min(model->batch_size, feed->samples - first);
  const uint64_t seed = feed->purpose == NNTC_TO_TRAIN ? nntc_engine_run_seed(engine) : 0;
  const uint64_t order = nntc_random_bits(key_for(seed, "#shuffle"), (uint64_t)epoch);

  if (feed->kept && nntc_stash_is_open(feed->kept)) {
    NNTC_TRY(nntc_features_prepare(feed->features, feed->purpose, count, program));
  }
  const bool is_head = *program != NULL;
  if (!is_head) NNTC_TRY(nntc_engine_prepare(engine, feed->purpose, count, program));
  for (int64_t row = 0; row < count; row++) {
    const int64_t sample = sample_at(feed, order, first + row);
    NNTC_TRY(is_head ? nntc_features_read(feed->kept, sample, *program, row)
                     : nntc_dataset_read(feed->dataset, sample, row, engine->batch_inputs, engine->batch_labels));
  }
  return nntc_engine_run(engine, *program);
}
