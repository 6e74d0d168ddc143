#include "nntrainer-c/train/checkpoint.h"

#include <inttypes.h>

#include "base/paths.h"
#include "nntrainer-c/formats/safetensors.h"
#include "nntrainer-c/model/load.h"
#include "nntrainer-c/model/save.h"
#include "nntrainer-c/params/base_checksum.h"
#include "nntrainer-c/params/base_files.h"
#include "nntrainer-c/params/values.h"
#include "nntrainer-c/train/checkpoint_metadata.h"
#include "nntrainer-c/train/early_stopping.h"
#include "nntrainer-c/train/finalize.h"
#include "nntrainer-c/train/trainer_data.h"

static const char *const snapshot_suffixes[] = {[NNTC_BEST_WEIGHTS] = "best", [NNTC_STARTING_WEIGHTS] = "base"};

typedef struct {
  const nntc_spill_buffer *spill;
  size_t offset;
} spilled_weight;

static nntc_status read_spilled(void *self, int64_t first, int64_t count, float *values) {
  const spilled_weight *weight = self;
  return nntc_spill_read(weight->spill, weight->offset + (size_t)first * sizeof *values, values,
                         (size_t)count * sizeof *values);
}

static nntc_status add_snapshot(const nntc_trainer *trainer, nntc_spill_use use, nntc_region *region,
                                nntc_file_extras *extras) {
  const nntc_parameters *parameters = nntc_parameters_of(trainer->model);
  for (size_t i = 0, at = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    if (!nntc_is_in_snapshot(parameter)) continue;
    const char *name = nntc_region_join(region, parameter->name, ".", snapshot_suffixes[use]);
    spilled_weight *weight = nntc_region_copy(region, &(spilled_weight){&trainer->spills[use], at}, sizeof *weight);
    if (!name || !weight) return NNTC_NO_MEMORY;
    NNTC_TRY(NNTC_APPEND(region, &extras->entries, (nntc_file_entry){name, parameter->tensor, {read_spilled, weight}}));
    at += nntc_tensor_bytes(&parameter->tensor);
  }
  return NNTC_OK;
}

static nntc_status write_checkpoint(nntc_trainer *trainer, nntc_destination target, uint32_t flags,
                                    nntc_region *region) {
  const nntc_parameters *parameters = nntc_parameters_of(trainer->model);
  nntc_file_extras extras = {.is_checkpoint = true, nntc_state_of(trainer->model)->steps};
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    if (parameter->spec->role != NNTC_ROLE_OPTIMIZER_STATE) continue;
    NNTC_TRY(NNTC_APPEND(region, &extras.entries,
                         (nntc_file_entry){parameter->name, parameter->tensor, .is_in_file = parameter->is_in_file}));
  }
  if (nntc_has_best(trainer->model, &trainer->record)) {
    NNTC_TRY(add_snapshot(trainer, NNTC_BEST_WEIGHTS, region, &extras));
  }
  if (nntc_spill_is_open(&trainer->spills[NNTC_STARTING_WEIGHTS])) {
    NNTC_TRY(add_snapshot(trainer, NNTC_STARTING_WEIGHTS, region, &extras));
  }
  NNTC_TRY(nntc_write_checkpoint_metadata(trainer, region, &extras.metadata));
  NNTC_TRY(nntc_record_trained(parameters, region, &extras.metadata));
  NNTC_TRY(nntc_record_base_files(trainer->model->store, target.path, region, &extras.metadata));
  return nntc_save_weights_with_extras(trainer->model, &target, &extras, flags);
}

static nntc_status require_training(const nntc_compiled_model *model) {
  if (nntc_session_trains(&model->session)) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_CALL, "the model was compiled for inference, so it has no run");
}

nntc_status nntc_checkpoint_check_target(nntc_trainer *trainer, nntc_destination target) {
  NNTC_TRY(require_training(trainer->model));
  nntc_region region = {.context = trainer->model->context};
  const nntc_status status = write_checkpoint(trainer, target, NNTC_SAVE_DRY_RUN, &region);
  nntc_region_release(&region);
  return status;
}

/* A run is tied to no data before it has read any, or once its samples have been taken away. The files that [train_set]
 * names need not exist then. */
static bool is_tied_to_data(const nntc_trainer *trainer) {
  const nntc_splits *splits = nntc_splits_of(trainer->model);
  if (!splits->configs[NNTC_TRAIN_SET].section) return false;
  return splits->datasets[NNTC_TRAIN_SET].state || trainer->can_reread_data || trainer->position.epoch_steps;
}

static nntc_status checksum_data(nntc_trainer *trainer) {
  nntc_trainer_data data;
  if (trainer->has_data_checksum) return NNTC_OK;
  trainer->record.data_checksum = 0;
  if (!is_tied_to_data(trainer)) {
    return nntc_splits_complete_schema(nntc_splits_of(trainer->model), (nntc_paths){0}, false, false);
  }
  NNTC_TRY(nntc_trainer_data_open(trainer, &data));
  data.training.trainer = data.validation.trainer = NULL;
  return nntc_trainer_checksum_data(trainer, &data);
}

nntc_status nntc_checkpoint_save(nntc_trainer *trainer, nntc_destination target) {
  const bool held_best = trainer->holds_best;
  NNTC_TRY(require_training(trainer->model));
  NNTC_TRY(checksum_data(trainer));
  NNTC_TRY(nntc_session_start(&trainer->model->session));
  NNTC_TRY(nntc_restore_latest(trainer));
  nntc_region region = {.context = trainer->model->context};
  nntc_status status = nntc_trainer_prepare_to_save(trainer);
  if (status == NNTC_OK) status = write_checkpoint(trainer, target, 0, &region);
  nntc_region_release(&region);
  if (held_best) NNTC_TRY(nntc_restore_best(trainer));
  return status;
}

static bool has_format_of(const nntc_stored_tensor *stored, const nntc_tensor *tensor) {
  return stored && stored->tensor.dtype && nntc_same_format(&stored->tensor, tensor) &&
         !stored->scales == !nntc_scale_count(tensor);
}

static nntc_status read_moment(const nntc_parameter *moment, const nntc_weight_file *file, bool is_dry_run) {
  const nntc_stored_tensor *stored = nntc_safetensors_find(file, moment->name);
  if (!has_format_of(stored, &moment->tensor)) {
    return NNTC_FAIL(NNTC_BAD_DATA, "it is of a different optimizer: it has no '%s' in %s", moment->name,
                     nntc_format_of(&moment->tensor).text);
  }
  if (is_dry_run) return NNTC_OK;
  NNTC_TRY_IN(nntc_read_qparams(stored, &moment->tensor), "tensor '%s'", moment->name);
  NNTC_TRY_IN(nntc_read_payload(stored, &moment->tensor), "tensor '%s'", moment->name);
  nntc_parameter_release_pages(moment);
  return NNTC_OK;
}

static nntc_status read_optimizer_state(const nntc_compiled_model *model, nntc_weight_file *file, int64_t steps,
                                        bool is_dry_run) {
  const nntc_parameters *parameters = nntc_parameters_of(model);
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    int64_t missed = 0;
    if (parameter->spec->role == NNTC_ROLE_OPTIMIZER_STATE) NNTC_TRY(read_moment(parameter, file, is_dry_run));
    if (parameter->is_updated) NNTC_TRY(nntc_read_missed_steps(parameter, file, steps, &missed));
    if (!is_dry_run) nntc_state_of(model)->skipped_steps[i] = missed;
    if (!is_dry_run && parameter->spec->is_running_mean) {
      NNTC_TRY(nntc_read_provenance(&parameters->list.items[i], file));
    }
  }
  return NNTC_OK;
}

static nntc_status spill_stored(const nntc_stored_tensor *stored, const nntc_spill_buffer *spill, size_t at) {
  float values[NNTC_CHUNK_FLOATS];
  for (int64_t first = 0, total = nntc_tensor_elements(&stored->tensor); first < total; first += NNTC_CHUNK_FLOATS) {
    const int64_t count = nntc_min(total - first, NNTC_CHUNK_FLOATS);
    NNTC_TRY(nntc_elements_read(&stored->elements, first, count, values));
    NNTC_TRY(nntc_spill_write(spill, at + (size_t)first * sizeof *values, values, (size_t)count * sizeof *values));
  }
  return NNTC_OK;
}

/* Snapshots are in fp32, so there are no scales to cache. */
static nntc_status check_snapshot(const nntc_parameter *parameter, const nntc_stored_tensor *stored) {
  nntc_stored_source source = {stored};
  NNTC_TRY_IN(nntc_parameter_stream(parameter, nntc_source_of_stored(&source), false), "tensor '%s'",
              stored->info.name);
  return NNTC_OK;
}

/* The spill buffer stays closed if the checkpoint has no such snapshot. */
static nntc_status read_snapshot(nntc_trainer *trainer, nntc_spill_use use, nntc_weight_file *file, bool is_dry_run) {
  const nntc_parameters *parameters = nntc_parameters_of(trainer->model);
  for (size_t i = 0, at = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    if (!nntc_is_in_snapshot(parameter)) continue;
    const char *name = nntc_region_join(&file->region, parameter->name, ".", snapshot_suffixes[use]);
    if (!name) return NNTC_NO_MEMORY;
    const nntc_stored_tensor *stored = nntc_safetensors_find(file, name);
    if (!stored && !at) return NNTC_OK;
    if (!has_format_of(stored, &parameter->tensor)) {
      return NNTC_FAIL(NNTC_BAD_DATA, "'%s' is missing or misshapen", name);
    }
    NNTC_TRY(is_dry_run ? check_snapshot(parameter, stored) : nntc_open_snapshot(trainer, use));
    if (!is_dry_run) NNTC_TRY(spill_stored(stored, &trainer->spills[use], at));
    at += nntc_tensor_bytes(&parameter->tensor);
  }
  return NNTC_OK;
}

/* Reads all tensors but the weights. A dry run changes nothing. */
static nntc_status read_tensors(nntc_trainer *trainer, const nntc_checkpoint_metadata *saved, nntc_weight_file *file,
                                bool is_dry_run) {
  const nntc_compiled_model *model = trainer->model;
  NNTC_TRY(read_optimizer_state(model, file, saved->steps, is_dry_run));
  if (nntc_has_best(model, &saved->record)) NNTC_TRY(read_snapshot(trainer, NNTC_BEST_WEIGHTS, file, is_dry_run));
  const bool keeps_base = nntc_settings_of(model)->model.pull_to_base > 0;
  return keeps_base ? read_snapshot(trainer, NNTC_STARTING_WEIGHTS, file, is_dry_run) : NNTC_OK;
}

static void take_position(nntc_trainer *trainer, const nntc_checkpoint_metadata *saved, const char *path) {
  const nntc_settings *settings = nntc_settings_of(trainer->model);
  const nntc_context *context = trainer->model->context;
  if ((uint64_t)saved->seed != trainer->model->store->seed && nntc_section_find(settings->model_section, "seed")) {
    nntc_warn(context, "%s: the run keeps its seed, which is %" PRId64, path, saved->seed);
  }
  if (saved->schedule != nntc_trainer_schedule_checksum(trainer)) {
    nntc_warn(context, "%s: the keys of the optimizer or its schedule have changed, and the new ones hold", path);
  }
  if (saved->simulation && saved->simulation != nntc_simulation_checksum(nntc_network_of(trainer->model), settings)) {
    nntc_warn(context, "%s: its run simulated another activation_dtype or save_dtype, and the new ones hold", path);
  }
  trainer->model->store->seed = (uint64_t)saved->seed;
  trainer->model->store->shuffle_seed = (uint64_t)saved->shuffle_seed;
  trainer->model->store->hold_out_seed = (uint64_t)saved->hold_out_seed;
  nntc_state_of(trainer->model)->steps = saved->steps;
  trainer->position = saved->position;
  trainer->record = saved->record;
  if (trainer->round.has_begun && saved->round.has_begun) {
    trainer->round.samples = saved->round.samples;
    trainer->round.steps = saved->round.steps;
  }
  trainer->is_resumed = trainer->has_data_checksum = true;
  trainer->is_checked = false;
  if (settings->model.keep_best && !nntc_spill_is_open(&trainer->spills[NNTC_BEST_WEIGHTS])) {
    nntc_trainer_on_new_weights(trainer, false);
  }
}

static nntc_status read_run(nntc_trainer *trainer, const nntc_checkpoint_metadata *saved, nntc_weight_file *file) {
  const nntc_compiled_model *model = trainer->model;
  NNTC_TRY(read_tensors(trainer, saved, file, false));
  take_position(trainer, saved, file->path);
  nntc_summary_read(file, &nntc_state_of(trainer->model)->summary);
  nntc_state_of(trainer->model)->summary.steps =
      nntc_max(nntc_state_of(model)->summary.steps, nntc_state_of(model)->steps);
  nntc_known_files_resume_from(&model->store->known_files, file);
  nntc_mark_trained(nntc_parameters_of(model)->list.items, nntc_parameters_of(model)->list.count);
  return nntc_restore_best(trainer);
}

/* Restores the run once its weights are loaded. A failure now marks the parameters as inconsistent. */
static nntc_status restore_run(nntc_trainer *trainer, const nntc_checkpoint_metadata *saved, nntc_weight_file *file) {
  nntc_trainer_restart(trainer);
  const nntc_status status = read_run(trainer, saved, file);
  nntc_parameters_of(trainer->model)->is_inconsistent = status != NNTC_OK;
  NNTC_TRY_IN(status, "%s", file->path);
  return NNTC_OK;
}

/* The delta of a run that began with other weights would undo what the server has averaged since. */
static nntc_status check_round(const nntc_round *ours, const nntc_round *saved) {
  if (!ours->has_begun || !saved->has_begun || ours->checksums.start == saved->checksums.start) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "it is from another federated round; delete it, and train this round from its start");
}

static nntc_status resume_from(nntc_trainer *trainer, nntc_weight_file *file, const nntc_file *from) {
  const char *path = nntc_file_name(from);
  nntc_checkpoint_metadata saved;
  NNTC_TRY_IN(nntc_read_checkpoint_metadata(trainer->model, file, &file->region, &saved), "%s", path);
  NNTC_TRY_IN(check_round(&trainer->round, &saved.round), "%s", path);
  NNTC_TRY_IN(read_tensors(trainer, &saved, file, true), "%s", path);
  const nntc_paths paths = {.count = 1, .files = from};
  NNTC_TRY(nntc_load_weights(trainer->model, paths, false, &(nntc_loaded_position){0}));
  return restore_run(trainer, &saved, file);
}

nntc_status nntc_checkpoint_exists(const nntc_file *file, bool *exists) {
  *exists = !(file->kind == NNTC_AT_PATH && file->name && nntc_is_missing(file->name));
  if (!*exists) return NNTC_OK;
  nntc_extent extent;
  nntc_checkpoint_slot latest;
  bool has_slots;
  NNTC_TRY_IN(nntc_extent_open(file, &extent), "%s", nntc_file_name(file));
  const nntc_status status = nntc_slots_find_latest(&extent, &has_slots, &latest);
  *exists = has_slots ? latest.number != 0 : extent.bytes != 0;
  nntc_extent_close(&extent);
  NNTC_TRY_IN(status, "%s", nntc_file_name(file));
  return NNTC_OK;
}

nntc_status nntc_checkpoint_resume(nntc_trainer *trainer, const nntc_file *from) {
  nntc_compiled_model *model = trainer->model;
  nntc_weight_file *file;
  NNTC_TRY(require_training(model));
  NNTC_TRY(nntc_safetensors_open(model->context, *from, &file));
  const nntc_status status = resume_from(trainer, file, from);
  nntc_safetensors_close(file);
  return status;
}
