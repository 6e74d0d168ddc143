#include "nntrainer-c/train/trainer_data.h"

#include <inttypes.h>
#include <math.h>
#include <zlib.h>

#include "nntrainer-c/data/hold_out.h"
#include "nntrainer-c/data/splits.h"
#include "nntrainer-c/train/early_stopping.h"
#include "nntrainer-c/train/evaluate.h"
#include "nntrainer-c/train/finalize.h"

enum { FINGERPRINT_SAMPLES = 32 };

static nntc_status count_held_out(const nntc_settings *settings, const nntc_dataset *dataset, int64_t *count) {
  const bool is_asked = nntc_section_find(settings->model_section, "hold_out") != NULL;
  const double share = nntc_hold_out_share(settings);
  *count = dataset->held_out ? dataset->held_out : nntc_choose_hold_out(share, dataset->samples, 0).count;
  if (*count || !is_asked || share == 0) return NNTC_OK;
  return nntc_locate_error(NNTC_FAIL(NNTC_BAD_MODEL, "nothing can be held out of a generator, or of one sample"),
                           settings->model_section, "hold_out");
}

static nntc_status open_validation(nntc_trainer *trainer, nntc_trainer_data *data) {
  const nntc_settings *settings = nntc_settings_of(trainer->model);
  const nntc_context *context = trainer->model->context;
  data->validates = nntc_splits_of(trainer->model)->configs[NNTC_VALID_SET].section != NULL;
  if (data->validates) {
    if (!trainer->is_checked && settings->model.hold_out > 0) {
      nntc_warn(context, "hold_out has no effect beside [valid_set]");
    }
    return nntc_loader_open(&data->validation, trainer->model, NNTC_VALID_SET, NNTC_PHASE_EVALUATE);
  }
  int64_t held;
  NNTC_TRY(count_held_out(settings, data->training.dataset, &held));
  data->validates = held > 0;
  if (held) {
    if (!trainer->is_checked) {
      nntc_warn(context, "%" PRId64 " of the %" PRId64 " training samples are held out for validation", held,
                data->training.dataset->samples);
    }
    return nntc_loader_hold_out(&data->training, held, &data->validation);
  }
  if (!nntc_tracks_best(&settings->model)) return NNTC_OK;
  if (!trainer->is_checked) nntc_warn(context, "validation uses the training samples, which cannot show overfitting");
  return nntc_loader_open(&data->validation, trainer->model, NNTC_TRAIN_SET, NNTC_PHASE_EVALUATE);
}

nntc_status nntc_trainer_data_open(nntc_trainer *trainer, nntc_trainer_data *data) {
  *data = (nntc_trainer_data){0};
  NNTC_TRY(nntc_loader_open(&data->training, trainer->model, NNTC_TRAIN_SET, NNTC_PHASE_TRAIN));
  NNTC_TRY(open_validation(trainer, data));
  if (data->validation.dataset && !trainer->is_checked) NNTC_TRY(nntc_loader_reserve_metrics(&data->validation));
  data->training.trainer = data->validation.trainer = trainer;
  return NNTC_OK;
}

static uLong add_row(uLong crc, const nntc_ports *ports, float *const *rows) {
  for (size_t i = 0; i < ports->count; i++) {
    crc = crc32_z(crc, (const Bytef *)rows[i], (size_t)ports->items[i].info.elements * sizeof(float));
  }
  return crc;
}

/* Reads `count` samples, evenly spaced. Either result may be null. */
static nntc_status read_samples(const nntc_loader *loader, int64_t count, uLong *crc, bool *has_labels) {
  nntc_compiled_model *model = loader->model;
  const nntc_dataset *dataset = loader->dataset;
  nntc_program *program;
  NNTC_TRY(
      nntc_prepare_program(model, loader->phase, nntc_dataset_sizes(dataset, dataset->source.batch_size), &program));
  for (int64_t i = 0; i < count; i++) {
    NNTC_TRY(nntc_loader_check_cancelled(loader));
    NNTC_TRY(
        nntc_dataset_read(dataset, i * (dataset->samples / count), 0, model->session.inputs, model->session.labels));
    if (has_labels && !*has_labels) *has_labels = nntc_sample_has_label(program, 0);
    if (!crc) continue;
    *crc = add_row(*crc, &dataset->source.input_ports, dataset->rows);
    *crc = add_row(*crc, &dataset->source.label_ports, dataset->rows + dataset->source.input_ports.count);
  }
  return NNTC_OK;
}

nntc_status nntc_loader_check_samples(const nntc_loader *loader) {
  bool has_labels = false;
  if (loader->dataset->source.kind->files == NNTC_NO_FILES) return NNTC_OK;
  NNTC_TRY(read_samples(loader, loader->dataset->samples, NULL, &has_labels));
  if (has_labels) return NNTC_OK;
  return nntc_locate_error(NNTC_FAIL(NNTC_BAD_DATA, "no sample has a label: all are zeros or -100, which mean padding"),
                           loader->config->section, NULL);
}

nntc_status nntc_loader_fingerprint(const nntc_loader *loader, int64_t *checksum) {
  const int64_t seed = loader->takes_held_out ? (int64_t)loader->model->store->hold_out_seed : 0;
  const int64_t selection[] = {loader->dataset->samples, loader->held_out, seed};
  uLong crc = crc32_z(0, (const Bytef *)selection, sizeof selection);
  NNTC_TRY(read_samples(loader, nntc_min(loader->dataset->samples, FINGERPRINT_SAMPLES), &crc, NULL));
  *checksum = loader->dataset->samples ? (int64_t)crc : 0;
  return NNTC_OK;
}

/* What decides the batches counts as data too. */
static nntc_status add_loader(const nntc_loader *loader, uLong *crc) {
  const nntc_dataset *dataset = loader->dataset;
  const int64_t cut[] = {dataset->samples, loader->samples, loader->held_out, loader->config->shuffle,
                         dataset->source.batch_size};
  *crc = crc32_z(*crc, (const Bytef *)cut, sizeof cut);
  return read_samples(loader, dataset->samples, crc, NULL);
}

static nntc_status take_checksum(const nntc_trainer_data *data, int64_t *checksum) {
  uLong crc = 0;
  NNTC_TRY(add_loader(&data->training, &crc));
  if (nntc_has_validation_dataset(data)) NNTC_TRY(add_loader(&data->validation, &crc));
  *checksum = (int64_t)crc;
  return NNTC_OK;
}

nntc_status nntc_trainer_checksum_data(nntc_trainer *trainer, const nntc_trainer_data *data) {
  if (!trainer->has_data_checksum) NNTC_TRY(take_checksum(data, &trainer->record.data_checksum));
  trainer->has_data_checksum = true;
  return NNTC_OK;
}

nntc_status nntc_trainer_compare_data(nntc_trainer *trainer, const nntc_trainer_data *data) {
  const nntc_position *position = &trainer->position;
  int64_t checksum;
  if (!trainer->is_resumed) return NNTC_OK;
  NNTC_TRY(take_checksum(data, &checksum));
  trainer->is_resumed = false;
  const bool streams = data->training.dataset->source.kind->fetch;
  const bool is_same = checksum == trainer->record.data_checksum && position->epoch_steps < data->training.batches;
  if (is_same && !(streams && position->epoch_steps)) return NNTC_OK;
  if (trainer->record.data_checksum || position->epoch_steps) {
    nntc_warn(trainer->model->context, "%s, so a new epoch starts",
              is_same ? "a generator cannot resume within an epoch"
                      : "the data, or how it is cut into batches, has changed since the checkpoint");
  }
  nntc_trainer_on_new_data(trainer);
  trainer->record.data_checksum = checksum;
  trainer->has_data_checksum = true;
  return NNTC_OK;
}

nntc_status nntc_trainer_set_samples(nntc_trainer *trainer, nntc_split split, const nntc_app_samples *samples) {
  if (trainer->model->is_training) return NNTC_FAIL(NNTC_BAD_CALL, "samples cannot change while the model is training");
  if (split != NNTC_TEST_SET) NNTC_TRY(nntc_trainer_prepare_for_change(trainer));
  nntc_app_samples given = *samples;
  given.is_stopped = trainer->model->hooks.is_stopped;
  NNTC_TRY(nntc_splits_set_samples(nntc_splits_of(trainer->model), split, &given));
  if (split != NNTC_TEST_SET) nntc_trainer_on_new_data(trainer);
  return NNTC_OK;
}
