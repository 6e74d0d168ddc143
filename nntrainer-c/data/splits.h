/* Opening a model's datasets, in step with its schema. */
#ifndef NNTC_DATA_SPLITS_H
#define NNTC_DATA_SPLITS_H

#include "nntrainer-c/data/given.h"
#include "nntrainer-c/runtime/session.h"

/* Of a section that exists. It stays open. */
nntc_status nntc_engine_open_dataset(nntc_engine *engine, nntc_split split);

/* The inputs of [train_set] alone, whether it has labels or not. The caller closes the dataset. */
nntc_status nntc_engine_open_unlabeled(nntc_engine *engine, nntc_dataset *dataset);

/* With a count of 0, the split goes back to what the description says. */
nntc_status nntc_engine_give_samples(nntc_engine *engine, nntc_split split, const nntc_app_samples *samples);

/* Samples without labels, from files of any kind: one for each input, or else one table. */
nntc_status nntc_engine_open_inputs(nntc_engine *engine, const char *const *paths, nntc_dataset *dataset);

/* Takes the standardization and the image preprocessing from [train_set], unless the weights have brought theirs. */
nntc_status nntc_engine_need_standardization(nntc_engine *engine);

/* Call it before a save or its dry run, with the files to convert, if any. It completes the schema from [train_set],
 * and fails if a .bin file would lose a part of the schema. */
nntc_status nntc_engine_complete_schema(nntc_engine *engine, nntc_paths from, bool as_bin, bool is_dry_run);

/* Swaps in the schema of loaded weights, if they have one, without the parts that do not fit this model. */
void nntc_engine_adopt_schema(nntc_engine *engine, nntc_schema *schema);

/* Null for an output without a name. */
const char *nntc_engine_class_name(const nntc_engine *engine, size_t index);

#endif
