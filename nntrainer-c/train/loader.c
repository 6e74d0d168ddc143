#include "nntrainer-c/train/loader.h"

#include <assert.h>
#include <inttypes.h>

#include "base/random.h"
#include "base/text.h"
#include "nntrainer-c/data/hold_out.h"
#include "nntrainer-c/data/splits.h"
#include "nntrainer-c/runtime/statistics.h"
#include "nntrainer-c/train/trainer.h"

static nntc_status fail_too_few(const nntc_data_config *config, int64_t samples, int64_t batch_size) {
  if (config->drop_last) {
    nntc_error_set("drop_last leaves nothing of %" PRId64 " samples in batches of %" PRId64, samples, batch_size);
  } else {
    nntc_error_set("batch normalization cannot train on one sample");
  }
  return nntc_locate_error(NNTC_BAD_DATA, config->section, NULL);
}

/* A last batch that is too small to train batch normalization is dropped. */
static bool is_too_small(const nntc_loader *loader, int64_t samples) {
  return loader->phase == NNTC_PHASE_TRAIN && samples < loader->min_batch_size;
}

nntc_status nntc_loader_compile_last_batch(const nntc_loader *loader) {
  const int64_t last = loader->samples % loader->model->session.plan.batch_size;
  nntc_program *program;
  return last ? nntc_prepare_program(loader->model, loader->phase, nntc_dataset_sizes(loader->dataset, last), &program)
              : NNTC_OK;
}

static nntc_status count_batches(nntc_loader *loader, int64_t offered, bool drops_last) {
  const int64_t batch_size = loader->model->session.plan.batch_size, rest = offered % batch_size;
  loader->samples = offered - (drops_last || is_too_small(loader, rest) ? rest : 0);
  if (!loader->samples) return fail_too_few(loader->config, offered, batch_size);
  loader->batches = nntc_ceil_div(loader->samples, batch_size);
  return nntc_loader_compile_last_batch(loader);
}

nntc_status nntc_loader_open(nntc_loader *loader, nntc_compiled_model *model, nntc_split split, nntc_phase phase) {
  const nntc_settings *settings = nntc_settings_of(model);
  const nntc_data_config *config = &nntc_splits_of(model)->configs[split];
  const nntc_dataset *dataset = &nntc_splits_of(model)->datasets[split];
  nntc_program *program;
  if (!config->section) {
    return nntc_locate_error_in_file(NNTC_FAIL(NNTC_BAD_MODEL, "there is no [%s] section", nntc_split_sections[split]),
                                     settings->document);
  }
  NNTC_TRY(nntc_prepare_program(model, phase, nntc_module_of(model)->max_sizes, &program));
  NNTC_TRY(nntc_splits_open(nntc_splits_of(model), split));
  *loader = (nntc_loader){model, dataset, phase, config, .batches = INT64_MAX};
  const nntc_sizes sizes = nntc_dataset_sizes(dataset, settings->model.batch_size);
  NNTC_TRY(nntc_least_training_batch(&model->session, sizes.length, &loader->min_batch_size));
  if (!is_too_small(loader, sizes.batch)) NNTC_TRY(nntc_prepare_program(model, phase, sizes, &program));
  return dataset->source.kind->fetch ? NNTC_OK : count_batches(loader, dataset->samples, config->drop_last);
}

nntc_status nntc_loader_hold_out(nntc_loader *training, int64_t count, nntc_loader *held) {
  assert(count > 0 && count < training->dataset->samples);
  training->held_out = count;
  *held = *training;
  held->phase = NNTC_PHASE_EVALUATE;
  held->takes_held_out = true;
  NNTC_TRY(count_batches(training, training->dataset->samples - count, training->config->drop_last));
  return count_batches(held, count, false);
}

nntc_loader nntc_loader_subset(const nntc_loader *training, nntc_phase phase, int64_t most) {
  const int64_t batch_size = training->model->session.plan.batch_size;
  nntc_loader subset = *training;
  subset.phase = phase;
  subset.is_subset = true;
  subset.samples = nntc_min(subset.dataset->samples - subset.held_out, nntc_ceil_div(most, batch_size) * batch_size);
  subset.batches = nntc_ceil_div(subset.samples, batch_size);
  return subset;
}

nntc_status nntc_loader_check_cancelled(const nntc_loader *loader) {
  if (!loader->trainer) return NNTC_OK;
  const nntc_cancel_token *token = loader->trainer->cancel_token;
  const bool is_cancelled = __atomic_load_n(&loader->trainer->is_cancelled, __ATOMIC_RELAXED) ||
                            (token && __atomic_load_n(&token->is_cancelled, __ATOMIC_RELAXED));
  return is_cancelled ? NNTC_FAIL(NNTC_CANCELLED, "training was cancelled") : NNTC_OK;
}

/* Derives a random key. The names cannot collide with a layer's. */
static uint64_t key_for(uint64_t seed, const char *name) { return nntc_random_bits(seed, nntc_hash_name(name)); }

static int64_t held_sample(const nntc_loader *loader, int64_t index) {
  const nntc_dataset *dataset = loader->dataset;
  if (dataset->held_out) return dataset->samples - dataset->held_out + index;
  return nntc_held_out_sample((nntc_hold_out){dataset->samples, loader->held_out, loader->model->store->hold_out_seed},
                              index);
}

static int64_t sample_at(const nntc_loader *loader, uint64_t order, int64_t place) {
  const int64_t held = loader->held_out, rest = loader->dataset->samples - held;
  if (loader->takes_held_out) return held_sample(loader, place);
  const bool shuffles = loader->is_subset || (loader->config->shuffle && !loader->dataset->source.kind->fetch);
  if (shuffles) place = nntc_random_order(order, rest, place);
  if (!held || loader->dataset->held_out) return place;
  const int64_t stratum = ((place + 1) * held - 1) / rest; /* Each one before it has given up a sample. */
  return place + stratum + (place + stratum >= held_sample(loader, stratum));
}

/* Fetches a stream's next batch. The loader's sample count is then that of this pass so far. */
static nntc_status fetch(nntc_loader *loader, int64_t batch) {
  const int64_t batch_size = loader->dataset->source.batch_size;
  int64_t count;
  bool ends;
  NNTC_TRY(nntc_locate_error(loader->dataset->source.kind->fetch(loader->dataset, &count, &ends),
                             loader->config->section, NULL));
  const bool dropped = (loader->config->drop_last && count < batch_size) || is_too_small(loader, count);
  if (dropped && !batch) return fail_too_few(loader->config, count, batch_size);
  loader->samples = batch * batch_size + (dropped ? 0 : count);
  loader->batches = ends ? batch + !dropped : INT64_MAX;
  return NNTC_OK;
}

/* Where samples vary in length, a batch is as long as its longest. */
static nntc_status batch_sizes(const nntc_loader *loader, uint64_t order, int64_t first, int64_t count,
                               nntc_sizes *sizes) {
  const nntc_dataset *dataset = loader->dataset;
  *sizes = nntc_dataset_sizes(dataset, count);
  if (!dataset->source.kind->sample_length) return NNTC_OK;
  sizes->length = 0;
  for (int64_t row = 0; row < count; row++) {
    int64_t length;
    NNTC_TRY(dataset->source.kind->sample_length(dataset, sample_at(loader, order, first + row), &length));
    sizes->length = nntc_max(sizes->length, length);
  }
  return NNTC_OK;
}

nntc_status nntc_loader_read(nntc_loader *loader, int64_t epoch, int64_t batch, nntc_program **program) {
  nntc_compiled_model *model = loader->model;
  const nntc_model_config *keys = &nntc_settings_of(model)->model;
  *program = NULL;
  NNTC_TRY(nntc_loader_check_cancelled(loader));
  if (loader->dataset->source.kind->fetch) NNTC_TRY(fetch(loader, batch));
  if (batch == loader->batches) return NNTC_OK;

  const int64_t first = batch * keys->batch_size, count = nntc_min(keys->batch_size, loader->samples - first);
  const uint64_t seed =
      loader->phase == NNTC_PHASE_TRAIN ? nntc_store_run_seed(model->store, model->store->shuffle_seed) : 0;
  const uint64_t order = nntc_random_bits(key_for(seed, "#shuffle"), (uint64_t)epoch);

  if (loader->cache && nntc_spill_is_open(loader->cache)) {
    NNTC_TRY(nntc_features_prepare(loader->features, loader->phase, count, program));
  }
  const bool is_head = *program != NULL;
  if (!is_head) {
    nntc_sizes sizes;
    NNTC_TRY(batch_sizes(loader, order, first, count, &sizes));
    NNTC_TRY(nntc_prepare_program(model, loader->phase, sizes, program));
  }
  for (int64_t row = 0; row < count; row++) {
    const int64_t sample = sample_at(loader, order, first + row);
    NNTC_TRY(is_head ? nntc_features_read(loader->cache, sample, *program, row)
                     : nntc_dataset_read(loader->dataset, sample, row, model->session.inputs, model->session.labels));
  }
  return NNTC_OK;
}

nntc_status nntc_loader_run(nntc_loader *loader, int64_t batch, nntc_program **program) {
  NNTC_TRY(nntc_loader_read(loader, 0, batch, program));
  return *program ? nntc_session_run(&loader->model->session, *program) : NNTC_OK;
}
