#include "nntrainer-c/training/run_data.h"

#include <inttypes.h>
#include <math.h>
#include <zlib.h>

#include "nntrainer-c/runtime/datasets.h"
#include "nntrainer-c/training/safeguards.h"
#include "nntrainer-c/training/finalize.h"

static const double default_hold_out = 0.2;
enum { FINGERPRINT_SAMPLES = 32 };

static nntc_status count_held_out(const nntc_settings *settings, const nntc_dataset *dataset, int64_t *count) {
  const bool is_asked = nntc_section_find(settings->model_section, "hold_out") != NULL;
  const double share = is_asked ? settings->model.hold_out : nntc_is_judged(&settings->model) ? default_hold_out : 0;
  const bool can = dataset->samples > 1;
  *count = can && share > 0 ? nntc_clamp(llround(share * (double)dataset->samples), 1, dataset->samples - 1) : 0;
  if (can || !is_asked || share == 0) return NNTC_OK;
  return nntc_blame(NNTC_FAIL(NNTC_BAD_MODEL, "nothing can be held out of a generator, or of one sample"),
                    settings->model_section, "hold_out");
}

static nntc_status open_judging(nntc_run *run, nntc_run_data *data) {
  const nntc_settings *settings = &run->engine->blueprint.settings;
  const nntc_context *context = run->engine->region.context;
  data->validates = settings->data[NNTC_VALID_SET].section != NULL;
  if (data->validates) {
    if (!run->is_checked && settings->model.hold_out > 0) {
      nntc_log(context, "hold_out has no effect beside [valid_set]");
    }
    return nntc_feed_open(&data->judging, run->engine, NNTC_VALID_SET, NNTC_TO_EVALUATE);
  }
  int64_t held;
  NNTC_TRY(count_held_out(settings, data->training.dataset, &held));
  data->validates = held > 0;
  if (held) {
    if (!run->is_checked) {
      nntc_log(context, "%" PRId64 " of the %" PRId64 " training samples are held out for validation", held,
               data->training.dataset->samples);
    }
    return nntc_feed_hold_out(&data->training, held, &data->judging);
  }
  if (!nntc_is_judged(&settings->model)) return NNTC_OK;
  if (!run->is_checked) nntc_log(context, "the run is judged by its training samples, which cannot show overfitting");
  return nntc_feed_open(&data->judging, run->engine, NNTC_TRAIN_SET, NNTC_TO_EVALUATE);
}

nntc_status nntc_run_data_open(nntc_run *run, nntc_run_data *data) {
  *data = (nntc_run_data){0};
  NNTC_TRY(nntc_feed_open(&data->training, run->engine, NNTC_TRAIN_SET, NNTC_TO_TRAIN));
  NNTC_TRY(open_judging(run, data));
  data->training.is_cancelled = data->judging.is_cancelled = &run->is_cancelled;
  return NNTC_OK;
}

static uLong add_row(uLong crc, const nntc_ports *ports, float *const *batches) {
  for (size_t i = 0; i < ports->count; i++) {
    crc = crc32_z(crc, (const Bytef *)batches[i], (size_t)ports->items[i].info.elements * sizeof(float));
  }
  return crc;
}

/* Reads so many samples, evenly spaced. The checksum may be null. */
static nntc_status read_samples(const nntc_feed *feed, int64_t count, uLong *crc) {
  nntc_engine *engine = feed->engine;
  const nntc_dataset *dataset = feed->dataset;
  nntc_program *program;
  NNTC_TRY(nntc_engine_prepare(engine, feed->purpose, dataset->source.batch_size, &program));
  for (int64_t i = 0; i < count; i++) {
    NNTC_TRY(nntc_feed_check_cancelled(feed));
    NNTC_TRY(nntc_dataset_read(dataset, i * (dataset->samples / count), 0, engine->batch_inputs, engine->batch_labels));
    if (!crc) continue;
    *crc = add_row(*crc, &dataset->source.input_ports, engine->batch_inputs);
    *crc = add_row(*crc, &dataset->source.label_ports, engine->batch_labels);
  }
  return NNTC_OK;
}

nntc_status nntc_feed_check_samples(const nntc_feed *feed) {
  return feed->dataset->source.kind->files == NNTC_NO_FILES ? NNTC_OK : read_samples(feed, feed->dataset->samples, NULL);
}

nntc_status nntc_feed_fingerprint(const nntc_feed *feed, int64_t *checksum) {
  const int64_t seed = feed->takes_held_out ? feed->engine->blueprint.settings.model.seed : 0;
  const int64_t selection[] = {feed->dataset->samples, feed->held_out, seed};
  uLong crc = crc32_z(0, (const Bytef *)selection, sizeof selection);
  NNTC_TRY(read_samples(feed, nntc_min(feed->dataset->samples, FINGERPRINT_SAMPLES), &crc));
  *checksum = feed->dataset->samples ? (int64_t)crc : 0;
  return NNTC_OK;
}

/* What decides the batches counts as data too. */
static nntc_status add_feed(const nntc_feed *feed, uLong *crc) {
  const nntc_dataset *dataset = feed->dataset;
  const int64_t cut[] = {dataset->samples, feed->samples, feed->held_out, feed->config->shuffle,
                         dataset->source.batch_size};
  *crc = crc32_z(*crc, (const Bytef *)cut, sizeof cut);
  return read_samples(feed, dataset->samples, crc);
}

static nntc_status take_checksum(const nntc_run_data *data, int64_t *checksum) {
  uLong crc = 0;
  NNTC_TRY(add_feed(&data->training, &crc));
  if (nntc_judges_apart(data)) NNTC_TRY(add_feed(&data->judging, &crc));
  *checksum = (int64_t)crc;
  return NNTC_OK;
}

nntc_status nntc_run_know_checksum(nntc_run *run, const nntc_run_data *data) {
  if (!run->knows_checksum) NNTC_TRY(take_checksum(data, &run->record.data_checksum));
  run->knows_checksum = true;
  return NNTC_OK;
}

nntc_status nntc_run_compare_data(nntc_run *run, const nntc_run_data *data) {
  const nntc_position *position = &run->engine->position;
  int64_t checksum;
  if (!run->is_resumed) return NNTC_OK;
  NNTC_TRY(take_checksum(data, &checksum));
  run->is_resumed = false;
  const bool streams = data->training.dataset->source.kind->fetch;
  const bool is_same = checksum == run->record.data_checksum && position->epoch_steps < data->training.batches;
  if (is_same && !(streams && position->epoch_steps)) return NNTC_OK;
  nntc_log(run->engine->region.context, "%s, so a new epoch starts",
           is_same ? "a generator cannot go on within an epoch"
                   : "the data, or how it is cut into batches, has changed since the checkpoint");
  nntc_run_note_new_data(run);
  run->record.data_checksum = checksum;
  run->knows_checksum = true;
  return NNTC_OK;
}

nntc_status nntc_run_give_samples(nntc_run *run, nntc_split split, const nntc_given_samples *samples) {
  if (run->engine->is_training) return NNTC_FAIL(NNTC_BAD_CALL, "samples cannot change while the model is training");
  if (split != NNTC_TEST_SET) NNTC_TRY(nntc_run_prepare_for_change(run));
  NNTC_TRY(nntc_engine_give_samples(run->engine, split, samples));
  if (split != NNTC_TEST_SET) nntc_run_note_new_data(run);
  return NNTC_OK;
}
