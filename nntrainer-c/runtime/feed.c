#include "nntrainer-c/runtime/feed.h"

#include <inttypes.h>

#include "base/random.h"
#include "base/text.h"

/* With one port the whole text is the path, commas and all. */
static nntc_status list_paths(nntc_engine *engine, const char *text, size_t count, const char ***paths) {
  nntc_texts listed = {&text, 1};
  if (count > 1) NNTC_TRY(nntc_key_assign(&(nntc_key){.parse = nntc_parse_texts_key}, text, &engine->region, &listed));
  if (listed.count != count) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "the model needs %zu files, not %zu", count, listed.count);
  }
  *paths = NNTC_NEW(&engine->region, const char *, count);
  if (!*paths) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < count; i++) {
    (*paths)[i] = nntc_resolve_path(engine->blueprint.settings.document, listed.items[i], true, &engine->region);
    if (!(*paths)[i]) return NNTC_NO_MEMORY;
  }
  return NNTC_OK;
}

static nntc_status open_dataset(nntc_engine *engine, const nntc_data_config *config, nntc_dataset *dataset) {
  const nntc_ports inputs = engine->report.ports[NNTC_PORT_INPUT], labels = engine->report.ports[NNTC_PORT_LABEL];
  const char **input_paths = NULL, **label_paths = NULL;
  NNTC_TRY(nntc_blame(list_paths(engine, config->path, inputs.count, &input_paths), config->section, "path"));
  NNTC_TRY(
      nntc_blame(list_paths(engine, config->label_path, labels.count, &label_paths), config->section, "label_path"));
  NNTC_TRY(nntc_blame(nntc_dataset_open(dataset, engine->region.context, inputs, input_paths, labels, label_paths),
                      config->section, NULL));
  /* The formats scale bytes differently, so a mix-up must not pass. */
  for (size_t i = 0; i < inputs.count; i++) {
    const nntc_array_format format = dataset->inputs[i].format;
    if ((int)format == config->type) continue;
    nntc_dataset_close(dataset);
    return nntc_blame(
        NNTC_FAIL(NNTC_BAD_DATA, "%s is in the %s format", input_paths[i], nntc_array_format_names[format]),
        config->section, "type");
  }
  return NNTC_OK;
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
  if (!dataset->samples) NNTC_TRY(open_dataset(engine, config, dataset));

  const int64_t samples = dataset->samples - (config->drop_last ? dataset->samples % batch_size : 0);
  if (!samples) {
    return nntc_blame(NNTC_FAIL(NNTC_BAD_DATA, "drop_last leaves nothing of %" PRId64 " samples in batches of %" PRId64,
                                dataset->samples, batch_size),
                      config->section, NULL);
  }
  *feed = (nntc_feed){engine, dataset, purpose, config->shuffle, samples, nntc_ceil_div(samples, batch_size)};
  return samples % batch_size ? nntc_engine_prepare(engine, purpose, samples % batch_size, &program) : NNTC_OK;
}

nntc_status nntc_feed_run(const nntc_feed *feed, int64_t epoch, int64_t batch, nntc_program **program) {
  nntc_engine *engine = feed->engine;
  const nntc_model_config *model = &engine->blueprint.settings.model;
  const int64_t first = batch * model->batch_size, count = nntc_min(model->batch_size, feed->samples - first);
  const uint64_t stream = nntc_random_bits((uint64_t)model->seed, nntc_hash_name("#shuffle")); /* No layer's name. */
  const uint64_t key = nntc_random_bits(stream, (uint64_t)epoch);

  NNTC_TRY(nntc_engine_prepare(engine, feed->purpose, count, program));
  for (int64_t row = 0; row < count; row++) {
    const int64_t sample = feed->shuffle ? nntc_random_order(key, feed->dataset->samples, first + row) : first + row;
    NNTC_TRY(nntc_dataset_read(feed->dataset, sample, row, engine->batch_inputs, engine->batch_labels));
  }
  return nntc_engine_run(engine, *program);
}
