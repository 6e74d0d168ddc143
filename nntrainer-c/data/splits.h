/* Opening a model's datasets, in step with its schema. */
#ifndef NNTC_DATA_SPLITS_H
#define NNTC_DATA_SPLITS_H

#include "nntrainer-c/data/app_dataset.h"
#include "nntrainer-c/data/config.h"
#include "nntrainer-c/params/store.h"
#include "nntrainer-c/params/weight_sources.h"

typedef struct {
  const nntc_settings *settings;
  const nntc_module *module;
  nntc_store *store;
  nntc_data_config configs[NNTC_SPLITS];
  nntc_dataset datasets[NNTC_SPLITS]; /* Each is opened on first use. */
} nntc_splits;

void nntc_splits_close(nntc_splits *splits);

/* Of a section that exists. It stays open. */
nntc_status nntc_splits_open(nntc_splits *splits, nntc_split split);

/* The inputs of [train_set] alone, whether it has labels or not. The caller closes the dataset. */
nntc_status nntc_splits_open_unlabeled(nntc_splits *splits, nntc_dataset *dataset);

/* With a count of 0, the split goes back to what the description says. */
nntc_status nntc_splits_set_samples(nntc_splits *splits, nntc_split split, const nntc_app_samples *samples);

/* Samples without labels, from files of any kind: one for each input, or else one table. */
nntc_status nntc_splits_open_inputs(nntc_splits *splits, const char *const *paths, nntc_dataset *dataset);

/* Takes the standardization and the image preprocessing from [train_set], unless the weights have brought theirs. */
nntc_status nntc_splits_fit_preprocessing(nntc_splits *splits);

/* Call it before a save or its dry run, with the files to convert, if any. It completes the schema from [train_set],
 * and fails if a .bin file would lose a part of the schema. */
nntc_status nntc_splits_complete_schema(nntc_splits *splits, nntc_paths from, bool as_bin, bool is_dry_run);

/* Swaps in the schema of loaded weights, if they have one, without the parts that do not fit this model. */
void nntc_splits_adopt_schema(nntc_splits *splits, nntc_schema *schema);

/* Null for an output without a name. */
const char *nntc_splits_class_name(const nntc_splits *splits, size_t index);

/* Closes the datasets that the schema describes, such as tables and image folders, so that they see a change of it. */
void nntc_splits_close_described(nntc_splits *splits);

#endif
