/* Opening a model's datasets, in step with its schema. */
#ifndef NNTC_RUNTIME_DATASETS_H
#define NNTC_RUNTIME_DATASETS_H

#include "nntrainer-c/data/given.h"
#include "nntrainer-c/runtime/engine.h"

/* Of a section that exists. It stays open. */
nntc_status nntc_engine_open_dataset(nntc_engine *engine, nntc_split split);

/* With a count of 0, the split goes back to what the description says. */
nntc_status nntc_engine_give_samples(nntc_engine *engine, nntc_split split, const nntc_given_samples *samples);

/* Samples without labels, from files of any kind: one for each input, or else one table. */
nntc_status nntc_engine_open_inputs(nntc_engine *engine, const char *const *paths, nntc_dataset *dataset);

/* If the description asks for a standardization that the weights did not bring, takes it from [train_set]. */
nntc_status nntc_engine_need_standardization(nntc_engine *engine);

/* Swaps in the schema of loaded weights, if they have one, without the parts that do not fit this model. */
void nntc_engine_adopt_schema(nntc_engine *engine, nntc_schema *schema);

/* Null for an output without a name. */
const char *nntc_engine_class_name(const nntc_engine *engine, size_t index);

#endif
