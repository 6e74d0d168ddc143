/* Opens a model's datasets, and keeps its schema consistent with them. */
#ifndef NNTC_DATA_SPLITS_H
#define NNTC_DATA_SPLITS_H

#include "nntrainer-c/data/app_dataset.h"
#include "nntrainer-c/data/config.h"
#include "nntrainer-c/params/store.h"
#include "nntrainer-c/params/weight_sources.h"

typedef struct nntc_splits {
  const nntc_settings *settings;
  const nntc_module *module;
  nntc_store *store;
  nntc_data_config configs[NNTC_SPLITS];
  nntc_dataset datasets[NNTC_SPLITS]; /* Each is opened on first use. */
  nntc_workspace frame_rows;          /* Resizing frames reuses it. */
} nntc_splits;

void nntc_splits_close(nntc_splits *splits);

/* Opens a split whose section exists. It stays open. */
nntc_status nntc_splits_open(nntc_splits *splits, nntc_split split);

/* Finds the shape of an input in [train_set], of which only the settings and the configs are needed. It leaves the
 * shape as it is if there is no such set, its files are absent, or their format does not say. */
nntc_status nntc_splits_measure(const nntc_splits *splits, const nntc_shape_request *request, nntc_region *work,
                                nntc_shape *shape);

/* Opens only the inputs of [train_set], whether it has labels or not. The caller closes the dataset. */
nntc_status nntc_splits_open_unlabeled(nntc_splits *splits, nntc_dataset *dataset);

/* Sets the application's samples for a split. A count of 0 restores the split's section. */
nntc_status nntc_splits_set_samples(nntc_splits *splits, nntc_split split, const nntc_app_samples *samples);

/* Opens samples without labels, from files of any kind: one for each input, or else one table. */
nntc_status nntc_splits_open_inputs(nntc_splits *splits, const char *const *paths, nntc_dataset *dataset);

/* Opens the rows of a table that are given as text, which must outlive the dataset. Windows have a stride of 1. */
nntc_status nntc_splits_open_text(nntc_splits *splits, const char *text, nntc_dataset *dataset);

/* Gives a source without samples, which has the model's tokenizer and chat template. It refers to the region. */
nntc_status nntc_splits_text_source(const nntc_splits *splits, nntc_region *region, nntc_data_source *source);

/* Fits the standardization and the image preprocessing to [train_set], unless they were loaded with the weights. */
nntc_status nntc_splits_fit_preprocessing(nntc_splits *splits);

/* Fits only the image preprocessing, which reads no file. */
nntc_status nntc_splits_fit_image_preprocessing(nntc_splits *splits);

/* Returns the options of the first section of that kind, but for what concerns only its own file. */
nntc_data_options nntc_splits_options_for(const nntc_splits *splits, const nntc_data_kind *kind);

/* Completes the schema from [train_set] before a save or its dry run. `from` lists any files to convert. Fails if a
 * .bin file would lose part of the schema. */
nntc_status nntc_splits_complete_schema(nntc_splits *splits, nntc_paths from, bool as_bin, bool is_dry_run);

/* Swaps in the schema of loaded weights, if they have one, without the parts that do not fit this model. */
void nntc_splits_adopt_schema(nntc_splits *splits, nntc_schema *schema);

/* Returns null for an output without a name. */
const char *nntc_splits_class_name(const nntc_splits *splits, size_t index);

/* Closes the datasets that the schema describes, such as tables and image folders, so that they see a change of it. */
void nntc_splits_close_described(nntc_splits *splits);

#endif
