#include "nntrainer-c/train/checkpoint_metadata.h"

#include <inttypes.h>
#include <string.h>
#include <zlib.h>

#include "base/text.h"
#include "nntrainer-c/formats/safetensors.h"
#include "nntrainer-c/frontends/ini/checksums.h"
#include "nntrainer-c/frontends/ini/class_weights.h"

#define OPTIMIZER_KEY NNTC_RUN_KEY_PREFIX "optimizer"
#define LAYER_KEY_PREFIX NNTC_RUN_KEY_PREFIX "layer."
#define SIMULATION_KEY NNTC_RUN_KEY_PREFIX "simulation"         /* Only in a run that simulates integers. */
#define TRAINED_KEY NNTC_RUN_KEY_PREFIX "trained"               /* Only where names choose what trains. */
#define LOSS_KEYS_KEY NNTC_RUN_KEY_PREFIX "loss_keys"           /* Only where the loss has any. */
#define MISSED_KEY_PREFIX NNTC_RUN_KEY_PREFIX "skipped_steps."  /* Only where there are any. */
#define PROVENANCE_KEY_PREFIX NNTC_RUN_KEY_PREFIX "provenance." /* Of a running mean, if it is one of these. */

static const char *const provenances[] = {[NNTC_INITIALIZED] = "initialized", [NNTC_LOADED_FROM_BIN] = "bin"};

typedef enum { COUNT, SEED, REAL, FLAG } field_type;

#define FIELD(key, member, type) \
  { NNTC_RUN_KEY_PREFIX key, offsetof(nntc_checkpoint_metadata, member), (type) }
#define SCORES(key)                                                                                                  \
  FIELD(#key ".samples", record.key.samples, COUNT), FIELD(#key ".loss", record.key.values[NNTC_METRIC_LOSS], REAL), \
      FIELD(#key ".accuracy", record.key.values[NNTC_METRIC_ACCURACY], REAL),                                        \
      FIELD(#key ".has_accuracy", record.key.has[NNTC_METRIC_ACCURACY], FLAG)

static const struct field {
  const char *key;
  size_t offset;
  field_type type;
} fields[] = {
    FIELD("steps", steps, COUNT),
    FIELD("epochs", position.epochs, COUNT),
    FIELD("epoch_steps", position.epoch_steps, COUNT),
    FIELD("epoch_samples", position.epoch_samples, COUNT),
    FIELD("epoch_loss", position.epoch_loss, REAL),
    FIELD("seed", seed, SEED),
    FIELD("layers", layers, COUNT),
    FIELD("schedule", schedule, COUNT),
    FIELD("data", record.data_checksum, COUNT),
    FIELD("loss", record.loss, REAL),
    FIELD("best_epoch", record.best_epoch, COUNT),
    FIELD("stale_epochs", record.epochs_without_improvement, COUNT),
    FIELD("reviewed_epochs", record.finalized_epochs, COUNT),
    SCORES(validation),
    SCORES(best_saved),
    SCORES(before),
    SCORES(best),
};

/* It is stored only where it differs from the epoch's samples. */
static const struct field loss_weight_field = FIELD("epoch_loss_weight", position.epoch_loss_weight, REAL);

/* These are stored only where they differ from the seed. */
static const struct field earlier_seeds[] = {FIELD("shuffle_seed", shuffle_seed, SEED),
                                             FIELD("hold_out_seed", hold_out_seed, SEED)};

/* These are stored only in a round of federated learning. */
static const struct field round_fields[] = {
    FIELD("round.begun", round.has_begun, FLAG),
    FIELD("round.start", round.checksums.start, COUNT),
    FIELD("round.samples", round.samples, COUNT),
    FIELD("round.steps", round.steps, COUNT),
};

/* The metrics after the accuracy are stored only where they were measured. */
static const struct field evaluations[] = {
    FIELD("validation", record.validation, REAL),
    FIELD("best_saved", record.best_saved, REAL),
    FIELD("before", record.before, REAL),
    FIELD("best", record.best, REAL),
};

NNTC_PRINTF(4, 5)
static nntc_status add_metadata(nntc_region *region, nntc_metadata *metadata, const char *key, const char *format,
                                ...) {
  char text[64];
  va_list arguments;
  va_start(arguments, format);
  nntc_format_message(text, sizeof text, format, arguments);
  va_end(arguments);
  const nntc_metadata_entry entry = {key, nntc_region_text(region, text, strlen(text))};
  return entry.key && entry.text ? NNTC_APPEND(region, metadata, entry) : NNTC_NO_MEMORY;
}

static nntc_status write_field(const struct field *field, const nntc_checkpoint_metadata *saved, nntc_region *region,
                               nntc_metadata *metadata) {
  const void *place = (const char *)saved + field->offset;
  if (field->type == REAL) return add_metadata(region, metadata, field->key, "%.17g", *(const double *)place);
  return add_metadata(region, metadata, field->key, "%" PRId64,
                      field->type == FLAG ? *(const bool *)place : *(const int64_t *)place);
}

static nntc_status write_metrics(const struct field *evaluation, const nntc_checkpoint_metadata *saved,
                                 nntc_region *region, nntc_metadata *metadata) {
  const nntc_scores *scores = (const void *)((const char *)saved + evaluation->offset);
  for (int i = NNTC_METRIC_ACCURACY + 1; i < NNTC_METRICS; i++) {
    if (!scores->has[i]) continue;
    NNTC_TRY(add_metadata(region, metadata, nntc_region_join(region, evaluation->key, ".", nntc_metric_names[i]),
                          "%.17g", scores->values[i]));
  }
  return NNTC_OK;
}

/* Returns a checksum of the names of the trainable parameters. It is 0 if the layers' keys decide that, since those
 * have checksums. */
static int64_t trained_checksum(const nntc_compiled_model *model) {
  if (!nntc_fine_tuning_names_weights(&model->session.compiler.fine_tuning)) return 0;
  const nntc_parameters *parameters = nntc_parameters_of(model);
  uint32_t sum = 0;
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    if (parameter->frozen || parameter->spec->role == NNTC_ROLE_OPTIMIZER_STATE || parameter->spec->is_range) continue;
    sum += (uint32_t)crc32(0, (const Bytef *)parameter->name, (uInt)strlen(parameter->name));
  }
  return (int64_t)sum + 1;
}

nntc_status nntc_write_checkpoint_metadata(const nntc_trainer *trainer, nntc_region *region, nntc_metadata *metadata) {
  const nntc_settings *settings = nntc_settings_of(trainer->model);
  const nntc_network *network = nntc_network_of(trainer->model);
  const nntc_checkpoint_metadata saved = {nntc_state_of(trainer->model)->steps,
                                          trainer->position,
                                          trainer->record,
                                          (int64_t)trainer->model->store->seed,
                                          (int64_t)network->nodes.count,
                                          nntc_trainer_schedule_checksum(trainer),
                                          .shuffle_seed = (int64_t)trainer->model->store->shuffle_seed,
                                          .hold_out_seed = (int64_t)trainer->model->store->hold_out_seed,
                                          .round = trainer->round};
  for (size_t i = 0; i < NNTC_COUNT(fields); i++) NNTC_TRY(write_field(&fields[i], &saved, region, metadata));
  for (size_t i = 0; i < NNTC_COUNT(evaluations); i++)
    NNTC_TRY(write_metrics(&evaluations[i], &saved, region, metadata));
  for (size_t i = 0; i < network->nodes.count; i++) {
    const nntc_node *node = &network->nodes.items[i];
    NNTC_TRY(add_metadata(region, metadata, nntc_region_join(region, LAYER_KEY_PREFIX, "", node->name), "%" PRId64,
                          nntc_layer_checksum(network, node)));
  }
  const nntc_parameters *parameters = nntc_parameters_of(trainer->model);
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    if (parameter->spec->is_running_mean && provenances[parameter->provenance]) {
      NNTC_TRY(add_metadata(region, metadata, nntc_region_join(region, PROVENANCE_KEY_PREFIX, "", parameter->name),
                            "%s", provenances[parameter->provenance]));
    }
    if (!nntc_state_of(trainer->model)->skipped_steps[i]) continue;
    NNTC_TRY(add_metadata(region, metadata, nntc_region_join(region, MISSED_KEY_PREFIX, "", parameter->name),
                          "%" PRId64, nntc_state_of(trainer->model)->skipped_steps[i]));
  }
  if (saved.position.epoch_loss_weight != (double)saved.position.epoch_samples) {
    NNTC_TRY(write_field(&loss_weight_field, &saved, region, metadata));
  }
  if (saved.shuffle_seed != saved.seed) NNTC_TRY(write_field(&earlier_seeds[0], &saved, region, metadata));
  if (saved.hold_out_seed != saved.seed) NNTC_TRY(write_field(&earlier_seeds[1], &saved, region, metadata));
  for (size_t i = 0; saved.round.has_begun && i < NNTC_COUNT(round_fields); i++) {
    NNTC_TRY(write_field(&round_fields[i], &saved, region, metadata));
  }
  const int64_t trained = trained_checksum(trainer->model);
  if (trained) NNTC_TRY(add_metadata(region, metadata, TRAINED_KEY, "%" PRId64, trained));
  const int64_t loss_keys = nntc_loss_checksum(settings);
  if (loss_keys) NNTC_TRY(add_metadata(region, metadata, LOSS_KEYS_KEY, "%" PRId64, loss_keys));
  const int64_t simulation = nntc_simulation_checksum(network, settings);
  if (simulation) NNTC_TRY(add_metadata(region, metadata, SIMULATION_KEY, "%" PRId64, simulation));
  return add_metadata(region, metadata, OPTIMIZER_KEY, "%s", settings->optimizer.type->name);
}

static nntc_status fail_malformed(const char *key) {
  return NNTC_FAIL(NNTC_BAD_DATA, "its '%s' is missing or malformed", key);
}

static bool read_field(const struct field *field, const char *text, nntc_checkpoint_metadata *saved) {
  void *place = (char *)saved + field->offset;
  int64_t number;
  if (field->type == REAL) return nntc_parse_real(text, place);
  if (!nntc_parse_integer(text, &number) || number < 0) return false;
  if (field->type == FLAG) {
    *(bool *)place = number;
    return true;
  }
  *(int64_t *)place = number;
  return field->type == SEED || number < INT64_C(1) << 62; /* The limit keeps counters from overflowing. */
}

static nntc_status read_optional_field(const struct field *field, const nntc_weight_file *file,
                                       nntc_checkpoint_metadata *saved) {
  const char *text = nntc_safetensors_metadata(file, field->key);
  return !text || read_field(field, text, saved) ? NNTC_OK : fail_malformed(field->key);
}

static nntc_status read_metrics(const struct field *evaluation, const nntc_weight_file *file, nntc_region *region,
                                nntc_checkpoint_metadata *saved) {
  nntc_scores *scores = (void *)((char *)saved + evaluation->offset);
  for (int i = NNTC_METRIC_ACCURACY + 1; i < NNTC_METRICS; i++) {
    const char *key = nntc_region_join(region, evaluation->key, ".", nntc_metric_names[i]);
    if (!key) return NNTC_NO_MEMORY;
    const char *text = nntc_safetensors_metadata(file, key);
    scores->has[i] = text != NULL;
    if (text && !nntc_parse_real(text, &scores->values[i])) return fail_malformed(key);
  }
  return NNTC_OK;
}

/* Losses under other keys cannot be compared with those in the checkpoint. */
static nntc_status check_loss_keys(const nntc_settings *settings, const nntc_weight_file *file) {
  const char *text = nntc_safetensors_metadata(file, LOSS_KEYS_KEY);
  int64_t checksum = 0;
  if (text && !nntc_parse_integer(text, &checksum)) return fail_malformed(LOSS_KEYS_KEY);
  if (checksum == nntc_loss_checksum(settings)) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA,
                   "it is of a different loss: [Model] class_weights, label_smoothing, class_axis or huber_delta "
                   "differed");
}

static nntc_status check_layers(const nntc_network *network, const nntc_weight_file *file, int64_t saved_layers,
                                nntc_region *region) {
  for (size_t i = 0; i < network->nodes.count; i++) {
    const nntc_node *node = &network->nodes.items[i];
    const char *key = nntc_region_join(region, LAYER_KEY_PREFIX, "", node->name);
    if (!key) return NNTC_NO_MEMORY;
    const char *text = nntc_safetensors_metadata(file, key);
    int64_t checksum;
    if (!text) return NNTC_FAIL(NNTC_BAD_DATA, "it is of a different model, with no layer '%s'", node->name);
    if (nntc_parse_integer(text, &checksum) && checksum == nntc_layer_checksum(network, node)) continue;
    return NNTC_FAIL(NNTC_BAD_DATA, "it is of a different model: layer '%s' had other keys, inputs or loss",
                     node->name);
  }
  if (saved_layers == (int64_t)network->nodes.count) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "it is of a different model, with %" PRId64 " layers", saved_layers);
}

static nntc_status check_trained(const nntc_compiled_model *model, const nntc_weight_file *file) {
  const char *text = nntc_safetensors_metadata(file, TRAINED_KEY);
  int64_t checksum = 0;
  if (text && !nntc_parse_integer(text, &checksum)) return fail_malformed(TRAINED_KEY);
  if (checksum == trained_checksum(model)) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "it is of a different model: [Model] train, freeze or lora_targets differed");
}

nntc_status nntc_read_missed_steps(const nntc_parameter *weight, nntc_weight_file *file, int64_t steps,
                                   int64_t *missed) {
  const char *key = nntc_region_join(&file->region, MISSED_KEY_PREFIX, "", weight->name);
  if (!key) return NNTC_NO_MEMORY;
  const char *text = nntc_safetensors_metadata(file, key);
  *missed = 0;
  if (!text || (nntc_parse_integer(text, missed) && *missed >= 0 && *missed <= steps)) return NNTC_OK;
  return fail_malformed(key);
}

nntc_status nntc_read_provenance(nntc_parameter *mean, nntc_weight_file *file) {
  const char *key = nntc_region_join(&file->region, PROVENANCE_KEY_PREFIX, "", mean->name);
  if (!key) return NNTC_NO_MEMORY;
  const char *text = nntc_safetensors_metadata(file, key);
  for (size_t i = 0; text && i < NNTC_COUNT(provenances); i++) {
    if (provenances[i] && strcmp(text, provenances[i]) == 0) mean->provenance = (nntc_provenance)i;
  }
  return NNTC_OK;
}

/* Without the key, loading would take the ranges for those of a frozen backbone, and the run would go on in floats. */
static nntc_status check_simulation(const nntc_settings *settings, const nntc_weight_file *file) {
  nntc_integer_setup setup;
  if (!file->info.activations || nntc_section_find(settings->model_section, "activation_dtype")) return NNTC_OK;
  NNTC_TRY(nntc_parse_integer_setup(file->info.activations, &setup));
  if (setup.frozen_only) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA,
                   "its run simulates %s; resume with its activation_dtype (--activations) and save_dtype",
                   nntc_code_type_names[setup.type]);
}

nntc_status nntc_read_checkpoint_metadata(const nntc_compiled_model *model, const nntc_weight_file *file,
                                          nntc_region *region, nntc_checkpoint_metadata *saved) {
  const char *optimizer = nntc_safetensors_metadata(file, OPTIMIZER_KEY);
  const char *wanted = nntc_settings_of(model)->optimizer.type->name;
  *saved = (nntc_checkpoint_metadata){0};
  if (!optimizer) return NNTC_FAIL(NNTC_BAD_DATA, "it is not a checkpoint: it holds weights, but no run");
  for (size_t i = 0; i < NNTC_COUNT(fields); i++) {
    const char *text = nntc_safetensors_metadata(file, fields[i].key);
    if (text && read_field(&fields[i], text, saved)) continue;
    return fail_malformed(fields[i].key);
  }
  for (size_t i = 0; i < NNTC_COUNT(evaluations); i++) NNTC_TRY(read_metrics(&evaluations[i], file, region, saved));
  saved->position.epoch_loss_weight = (double)saved->position.epoch_samples;
  NNTC_TRY(read_optional_field(&loss_weight_field, file, saved));
  saved->shuffle_seed = saved->hold_out_seed = saved->seed;
  for (size_t i = 0; i < NNTC_COUNT(earlier_seeds); i++) NNTC_TRY(read_optional_field(&earlier_seeds[i], file, saved));
  for (size_t i = 0; i < NNTC_COUNT(round_fields); i++) NNTC_TRY(read_optional_field(&round_fields[i], file, saved));
  if (saved->record.finalized_epochs > saved->position.epochs) {
    return NNTC_FAIL(NNTC_BAD_DATA, "its counts of epochs disagree");
  }
  NNTC_TRY(check_layers(nntc_network_of(model), file, saved->layers, region));
  NNTC_TRY(check_trained(model, file));
  NNTC_TRY(check_loss_keys(nntc_settings_of(model), file));
  NNTC_TRY(check_simulation(nntc_settings_of(model), file));
  const char *simulation = nntc_safetensors_metadata(file, SIMULATION_KEY);
  if (simulation && !nntc_parse_integer(simulation, &saved->simulation)) return fail_malformed(SIMULATION_KEY);
  if (strcmp(optimizer, wanted) == 0) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "it is of a different optimizer: %s, not %s", optimizer, wanted);
}
