#include "nntrainer-c/train/hyperparameters.h"

#include <string.h>

#include "base/text.h"
#include "nntrainer-c/frontends/ini/checksums.h"
#include "nntrainer-c/frontends/nntrainer/old_keys.h"
#include "nntrainer-c/model/reconfigure.h"

static bool is_optimizer_section(const char *section) {
  return nntc_same_name(nntc_canonical_section_name(section), NNTC_OPTIMIZER_SECTION);
}

bool nntc_is_hyperparameter(const char *section, const char *key) {
  if (nntc_same_name(section, NNTC_MODEL_SECTION)) return nntc_same_name(key, "seed") || nntc_same_name(key, "threads");
  if (!is_optimizer_section(section) && !nntc_same_name(section, NNTC_SCHEDULE_SECTION)) return false;
  return nntc_same_name(key, "learning_rate") || nntc_same_name(key, "max_learning_rate") ||
         nntc_same_name(key, "min_learning_rate");
}

void nntc_locate_key(const nntc_document *document, const char **section, const char **key) {
  *section = NNTC_MODEL_SECTION;
  if (!nntc_is_hyperparameter(NNTC_SCHEDULE_SECTION, *key)) return;
  *section = NNTC_SCHEDULE_SECTION;
  if (!nntc_same_name(*key, "learning_rate")) return;
  const nntc_section *schedule = nntc_document_find(document, NNTC_SCHEDULE_SECTION);
  if (schedule && nntc_section_find(schedule, "max_learning_rate")) {
    *key = "max_learning_rate";
  } else if (!schedule || !nntc_section_find(schedule, *key)) {
    *section = NNTC_OPTIMIZER_SECTION;
  }
}

/* Other held-out samples would be ones that the weights have been trained on, so they change only before any step. */
static void set_seed(nntc_trainer *trainer, int64_t seed) {
  nntc_store *store = trainer->model->store;
  nntc_settings_of(trainer->model)->model.seed = seed;
  store->seed = (uint64_t)seed;
  if (store->state.steps || trainer->model->is_training || store->hold_out_seed == store->seed) return;
  store->state.parameters.seed = store->shuffle_seed = store->hold_out_seed = store->seed;
  nntc_splits_close_described(nntc_splits_of(trainer->model));
  nntc_trainer_on_new_data(trainer);
}

static nntc_status set_threads(nntc_trainer *trainer, int64_t threads) {
  NNTC_TRY(nntc_reconfigure(trainer->model, (nntc_change){.threads = &threads}));
  nntc_settings_of(trainer->model)->model.threads = threads;
  return NNTC_OK;
}

static void scale_rate_factors(const nntc_parameters *parameters, double scale) {
  for (size_t i = 0; i < parameters->list.count; i++) parameters->list.items[i].rate_factor *= scale;
}

/* The rates of learning_rate_for stay as they are. Programs hold them as multiples of the base rate. */
static nntc_status keep_rates_by_name(nntc_compiled_model *model, const nntc_schedule *wanted) {
  const double scale = nntc_schedule_base_rate(&nntc_settings_of(model)->schedule) / nntc_schedule_base_rate(wanted);
  const int64_t budget = model->session.memory.budget;
  scale_rate_factors(nntc_parameters_of(model), scale);
  const nntc_status status = nntc_reconfigure(model, (nntc_change){.memory_budget = &budget});
  if (status != NNTC_OK) scale_rate_factors(nntc_parameters_of(model), 1 / scale);
  return status;
}

static nntc_status set_rates(nntc_trainer *trainer, const nntc_settings *wanted) {
  nntc_schedule_config *config = &nntc_settings_of(trainer->model)->schedule.config;
  const nntc_schedule_config *rates = &wanted->schedule.config;
  if (config->learning_rate_for.count) NNTC_TRY(keep_rates_by_name(trainer->model, &wanted->schedule));
  config->learning_rate = rates->learning_rate;
  config->max_learning_rate = rates->max_learning_rate;
  config->min_learning_rate = rates->min_learning_rate;
  /* A list of rates keeps its length, which follows from the key `iteration`. */
  if (config->rates.count)
    memcpy((double *)config->rates.items, rates->rates.items, config->rates.count * sizeof(double));
  if (wanted->optimizer.type) trainer->schedule_checksum = nntc_schedule_checksum(wanted);
  return NNTC_OK;
}

static nntc_status apply_hyperparameter(nntc_trainer *trainer, const nntc_document *document, const char *section,
                                        const char *key, nntc_region *work) {
  nntc_settings wanted;
  NNTC_TRY(nntc_upgrade_old_keys(document, work, &document));
  NNTC_TRY(nntc_settings_parse(&wanted, document, work));
  if (nntc_same_name(key, "threads")) return set_threads(trainer, wanted.model.threads);
  if (nntc_same_name(key, "seed")) {
    set_seed(trainer, wanted.model.seed);
    return NNTC_OK;
  }
  if (is_optimizer_section(section) && nntc_document_find(wanted.document, NNTC_SCHEDULE_SECTION)) {
    return NNTC_FAIL(NNTC_BAD_CALL, "[" NNTC_SCHEDULE_SECTION "] sets the rate, so change it there");
  }
  return set_rates(trainer, &wanted);
}

nntc_status nntc_trainer_set_hyperparameter(nntc_trainer *trainer, nntc_document *document, const char *section,
                                            const char *key, const char *value) {
  nntc_document draft = {.region.context = document->region.context};
  nntc_region work = {.context = &trainer->model->store->silent}; /* Compiling has given the warnings. */
  nntc_status status = nntc_document_copy(&draft, document);
  if (status != NNTC_OK) goto done;
  status = nntc_document_set(&draft, section, key, value);
  if (status != NNTC_OK) goto done;
  status = apply_hyperparameter(trainer, &draft, section, key, &work);
done:
  nntc_region_release(&work);
  NNTC_TRY(nntc_document_commit(document, &draft, status));
  const bool has_new_session =
      nntc_same_name(key, "threads") || nntc_settings_of(trainer->model)->schedule.config.learning_rate_for.count;
  return has_new_session ? nntc_trainer_fit_budget(trainer) : NNTC_OK;
}
