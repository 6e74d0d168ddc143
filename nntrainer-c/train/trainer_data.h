/* The training and validation loaders of a run, and a checksum of their data. */
#ifndef NNTC_TRAIN_TRAINER_DATA_H
#define NNTC_TRAIN_TRAINER_DATA_H

#include "nntrainer-c/data/app_dataset.h"
#include "nntrainer-c/train/loader.h"
#include "nntrainer-c/train/trainer.h"

typedef struct {
  nntc_loader training;
  nntc_loader validation; /* It has no dataset if nothing is evaluated. */
  bool validates;         /* The validation samples are separate from the training samples. */
} nntc_trainer_data;

/* Whether the run reads two datasets. */
static inline bool nntc_has_validation_dataset(const nntc_trainer_data *data) {
  return data->validation.dataset && data->validation.dataset != data->training.dataset;
}

nntc_status nntc_trainer_data_open(nntc_trainer *trainer, nntc_trainer_data *data);

/* Puts the checksum into the record, unless it is there. That reads every sample. */
nntc_status nntc_trainer_checksum_data(nntc_trainer *trainer, const nntc_trainer_data *data);

/* Computes a quick checksum that tells datasets apart, from their size and a few samples. It is 0 for a stream. */
nntc_status nntc_loader_fingerprint(const nntc_loader *loader, int64_t *checksum);

/* Reads every sample of files, so that a bad one is found before any step. */
nntc_status nntc_loader_check_samples(const nntc_loader *loader);

/* Compares the data with that of a resumed checkpoint, and restarts the epoch if it differs. */
nntc_status nntc_trainer_compare_data(nntc_trainer *trainer, const nntc_trainer_data *data);

/* Makes the loaders use cached features where they can. The first call runs the backbone on every sample. */
nntc_status nntc_trainer_use_features(nntc_trainer *trainer, nntc_trainer_data *data);

nntc_status nntc_trainer_set_samples(nntc_trainer *trainer, nntc_split split, const nntc_app_samples *samples);

#endif
