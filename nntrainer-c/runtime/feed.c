#include "nntrainer-c/runtime/feed.h"

#include <inttypes.h>

#include "base/random.h"
#include "base/text.h"
#include "nntrainer-c/runtime/datasets.h"

static nntc_status fail_too_few(const nntc_data_config *config, int64_t samples, int64_t batch_size) {
  return nntc_blame(NNTC_FAIL(NNTC_BAD_DATA, "drop_last leaves nothing of %" PRId64 " samples in batches of %" PRId64,
                              samples, batch_size),
                    config->section, NULL);
}

nntc_status nntc_feed_open(nntc_feed *feed, nntc_engine *engine, nntc_split split, nntc_purpose purpose) {
  const nntc_settings *settings = &engine->blueprint.settings;
  const nntc_data_config *config = &settings->data[split];
  const int64_t batch_size = settings->model.batch_size;
  nntc_dataset *dataset = &engine->datasets[split];
  nntc_program *program;
  if (!config->section) {
    return nntc_blame_document(NNTC_FAIL(NNTC_BAD_MODEL, "there is no [%s] section", nntc_split_sections[split]),
                               settings->document);
  }
  NNTC_TRY(nntc_engine_prepare(engine, purpose, batch_size, &program));
  NNTC_TRY(nntc_engine_open_dataset(engine, split));
  *feed = (nntc_feed){engine, dataset, purpose, config, .batches = INT64_MAX};
  if (dataset->source.kind->fetch) return NNTC_OK;

  const int64_t samples = dataset->samples - (config->drop_last ? dataset->samples % batch_size : 0);
  if (!samples) return fail_too_few(config, dataset->samples, batch_size);
  feed->samples = samples;
  feed->batches = nntc_ceil_div(samples, batch_size);
  return samples % batch_size ? nntc_engine_prepare(engine, purpose, samples % batch_size, &program) : NNTC_OK;
}

/* Afterwards the feed's samples are those of this pass so far. */
static nntc_status fetch(nntc_feed *feed, int64_t batch) {
  const int64_t batch_size = feed->dataset->source.batch_size;
  int64_t count;
  bool ends;
  NNTC_TRY(nntc_blame(feed->dataset->source.kind->fetch(feed->dataset, &count, &ends), feed->config->section, NULL));
  const bool dropped = feed->config->drop_last && count < batch_size;
  if (dropped && !batch) return fail_too_few(feed->config, count, batch_size);
  feed->samples = batch * batch_size + (dropped ? 0 : count);
  feed->batches = ends ? batch + !dropped : INT64_MAX;
  return NNTC_OK;
}

nntc_status nntc_feed_run(nntc_feed *feed, int64_t epoch, int64_t batch, nntc_program **program) {
  nntc_engine *engine = feed->engine;
  const nntc_model_config *model = &engine->blueprint.settings.model;
  const bool streams = feed->dataset->source.kind->fetch, shuffles = feed->config->shuffle && !streams;
  *program = NULL;
  if (streams) NNTC_TRY(fetch(feed, batch));
  if (batch == feed->batches) return NNTC_OK;
  const int64_t first = batch * model->batch_size, count = nntc_min(model->batch_size, feed->samples - first);
  const uint64_t stream = nntc_random_bits((uint64_t)model->seed, nntc_hash_name("#shuffle")); /* No layer's name. */
  const uint64_t key = nntc_random_bits(stream, (uint64_t)epoch);

  NNTC_TRY(nntc_engine_prepare(engine, feed->purpose, count, program));
  for (int64_t row = 0; row < count; row++) {
    const int64_t sample = shuffles ? nntc_random_order(key, feed->dataset->samples, first + row) : first + row;
    NNTC_TRY(nntc_dataset_read(feed->dataset, sample, row, engine->batch_inputs, engine->batch_labels));
  }
  return nntc_engine_run(engine, *program);
}
