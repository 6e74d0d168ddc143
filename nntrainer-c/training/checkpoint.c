#include "nntrainer-c/training/checkpoint.h"

#include <inttypes.h>
#include <string.h>

#include "layers/variable_values.h"
#include "nntrainer-c/files/base_tie.h"
#include "nntrainer-c/files/io.h"
#include "nntrainer-c/files/safetensors.h"
#include "nntrainer-c/runtime/load.h"
#include "nntrainer-c/runtime/save.h"
#include "nntrainer-c/training/finalize.h"
#include "nntrainer-c/training/run_data.h"
#include "nntrainer-c/training/run_notes.h"
#include "nntrainer-c/training/safeguards.h"

static const char *const copy_suffixes[] = {[NNTC_BEST_WEIGHTS] = "best", [NNTC_BASE_WEIGHTS] = "base"};

typedef struct {
  const nntc_stash *stash;
  size_t offset;
} stashed_weight;

static nntc_status read_stashed(void *self, int64_t first, int64_t count, float *values) {
  const stashed_weight *weight = self;
  return nntc_stash_read(weight->stash, weight->offset + (size_t)first * sizeof *values, values,
                         (size_t)count * sizeof *values);
}

static nntc_status add_copy(const nntc_run *run, nntc_stash_use use, nntc_region *region, nntc_file_extras *extras) {
  const nntc_variables *variables = &run->engine->blueprint.variables;
  for (size_t i = 0, at = 0; i < variables->list.count; i++) {
    const nntc_variable *variable = &variables->list.items[i];
    if (!nntc_is_safeguarded(variable)) continue;
    const char *name = nntc_region_join(region, variable->name, ".", copy_suffixes[use]);
    stashed_weight *weight = nntc_region_copy(region, &(stashed_weight){&run->stashes[use], at}, sizeof *weight);
    if (!name || !weight) return NNTC_NO_MEMORY;
    NNTC_TRY(NNTC_APPEND(region, &extras->entries, (nntc_file_entry){name, variable->tensor, {read_stashed, weight}}));
    at += nntc_tensor_bytes(&variable->tensor);
  }
  return NNTC_OK;
}

static nntc_status write_checkpoint(nntc_run *run, const char *path, uint32_t flags, nntc_region *region) {
  const nntc_variables *variables = &run->engine->blueprint.variables;
  nntc_file_extras extras = {.run_steps = run->engine->position.steps};
  for (size_t i = 0; i < variables->list.count; i++) {
    const nntc_variable *variable = &variables->list.items[i];
    if (variable->spec.role != NNTC_ROLE_MOMENT) continue;
    NNTC_TRY(NNTC_APPEND(region, &extras.entries,
                         (nntc_file_entry){variable->name, variable->tensor, .is_in_file = variable->is_in_file}));
  }
  if (nntc_has_best(run->engine, &run->record)) NNTC_TRY(add_copy(run, NNTC_BEST_WEIGHTS, region, &extras));
  if (nntc_stash_is_open(&run->stashes[NNTC_BASE_WEIGHTS])) NNTC_TRY(add_copy(run, NNTC_BASE_WEIGHTS, region, &extras));
  NNTC_TRY(nntc_note_run(run, region, &extras.notes));
  NNTC_TRY(nntc_note_trained(variables, region, &extras.notes));
  return nntc_engine_save_checkpoint(run->engine, path, &extras, flags);
}

static nntc_status require_training(const nntc_engine *engine) {
  if (engine->mode == NNTC_TRAINING) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_CALL, "the model was compiled for inference, so it has no run");
}

nntc_status nntc_checkpoint_check_path(nntc_run *run, const char *path) {
  NNTC_TRY(require_training(run->engine));
  nntc_region region = {.context = run->engine->region.context};
  const nntc_status status = write_checkpoint(run, path, NNTC_SAVE_DRY_RUN, &region);
  nntc_region_release(&region);
  return status;
}

static nntc_status know_data(nntc_run *run) {
  nntc_run_data data;
  if (run->knows_checksum || !run->engine->blueprint.settings.data[NNTC_TRAIN_SET].section) return NNTC_OK;
  NNTC_TRY(nntc_run_data_open(run, &data));
  data.training.is_cancelled = data.judging.is_cancelled = NULL;
  return nntc_run_know_checksum(run, &data);
}

nntc_status nntc_checkpoint_save(nntc_run *run, const char *path) {
  const bool showed_best = run->shows_best;
  NNTC_TRY(require_training(run->engine));
  NNTC_TRY(know_data(run));
  NNTC_TRY(nntc_engine_start(run->engine));
  NNTC_TRY(nntc_show_latest(run));
  nntc_region region = {.context = run->engine->region.context};
  nntc_status status = nntc_run_prepare_to_save(run);
  if (status == NNTC_OK) status = write_checkpoint(run, path, 0, &region);
  nntc_region_release(&region);
  if (showed_best) NNTC_TRY(nntc_show_best(run));
  return status;
}

static const nntc_stored_tensor *find_stored(const nntc_weight_file *file, const char *name) {
  size_t at;
  return nntc_name_index_find(&file->by_name, name, &at) ? &file->tensors[at] : NULL;
}

static bool has_form_of(const nntc_stored_tensor *stored, const nntc_raw_tensor *tensor) {
  return stored && stored->tensor.dtype && nntc_same_format(&stored->tensor, tensor) &&
         !stored->scales == !nntc_scale_count(tensor);
}

static nntc_status read_moment(const nntc_variable *moment, const nntc_weight_file *file, bool rehearsal) {
  const nntc_stored_tensor *stored = find_stored(file, moment->name);
  if (!has_form_of(stored, &moment->tensor)) {
    return NNTC_FAIL(NNTC_BAD_DATA, "it is of a different optimizer: it has no '%s' in %s", moment->name,
                     nntc_format_of(&moment->tensor).text);
  }
  if (rehearsal) return NNTC_OK;
  NNTC_TRY_IN(nntc_read_parameters(stored, &moment->tensor), "tensor '%s'", moment->name);
  NNTC_TRY_IN(nntc_read_payload(stored, &moment->tensor), "tensor '%s'", moment->name);
  nntc_variable_rest(moment);
  return NNTC_OK;
}

static nntc_status read_optimizer_state(const nntc_engine *engine, nntc_weight_file *file, int64_t steps,
                                        bool rehearsal) {
  const nntc_variables *variables = &engine->blueprint.variables;
  for (size_t i = 0; i < variables->list.count; i++) {
    const nntc_variable *variable = &variables->list.items[i];
    int64_t missed = 0;
    if (variable->spec.role == NNTC_ROLE_MOMENT) NNTC_TRY(read_moment(variable, file, rehearsal));
    if (variable->is_updated) NNTC_TRY(nntc_read_missed_steps(variable, file, steps, &missed));
    if (!rehearsal) engine->missed_steps[i] = missed;
    if (!rehearsal && variable->spec.is_running_mean) NNTC_TRY(nntc_read_provenance(&variables->list.items[i], file));
  }
  return NNTC_OK;
}

static nntc_status stash_stored(const nntc_stored_tensor *stored, const nntc_stash *stash, size_t at) {
  float values[NNTC_CHUNK_FLOATS];
  for (int64_t first = 0, total = nntc_tensor_elements(&stored->tensor); first < total; first += NNTC_CHUNK_FLOATS) {
    const int64_t count = nntc_min(total - first, NNTC_CHUNK_FLOATS);
    NNTC_TRY(nntc_elements_read(&stored->elements, first, count, values));
    NNTC_TRY(nntc_stash_write(stash, at + (size_t)first * sizeof *values, values, (size_t)count * sizeof *values));
  }
  return NNTC_OK;
}

/* Copies are in fp32, so there are no scales to cache. */
static nntc_status check_copy(const nntc_variable *variable, const nntc_stored_tensor *stored) {
  nntc_stored_source source = {stored};
  NNTC_TRY_IN(nntc_variable_stream(variable, nntc_source_of_stored(&source), false), "tensor '%s'", stored->info.name);
  return NNTC_OK;
}

/* The stash stays closed if the checkpoint's run kept no such copy. */
static nntc_status read_copy(nntc_run *run, nntc_stash_use use, nntc_weight_file *file, bool rehearsal) {
  const nntc_variables *variables = &run->engine->blueprint.variables;
  for (size_t i = 0, at = 0; i < variables->list.count; i++) {
    const nntc_variable *variable = &variables->list.items[i];
    if (!nntc_is_safeguarded(variable)) continue;
    const char *name = nntc_region_join(&file->region, variable->name, ".", copy_suffixes[use]);
    if (!name) return NNTC_NO_MEMORY;
    const nntc_stored_tensor *stored = find_stored(file, name);
    if (!stored && !at) return NNTC_OK;
    if (!has_form_of(stored, &variable->tensor)) return NNTC_FAIL(NNTC_BAD_DATA, "'%s' is missing or misshapen", name);
    NNTC_TRY(rehearsal ? check_copy(variable, stored) : nntc_open_copy(run, use));
    if (!rehearsal) NNTC_TRY(stash_stored(stored, &run->stashes[use], at));
    at += nntc_tensor_bytes(&variable->tensor);
  }
  return NNTC_OK;
}

/* All but the weights. A rehearsal changes nothing. */
static nntc_status read_tensors(nntc_run *run, const nntc_noted_run *noted, nntc_weight_file *file, bool rehearsal) {
  const nntc_engine *engine = run->engine;
  NNTC_TRY(read_optimizer_state(engine, file, noted->position.steps, rehearsal));
  if (nntc_has_best(engine, &noted->record)) NNTC_TRY(read_copy(run, NNTC_BEST_WEIGHTS, file, rehearsal));
  const bool keeps_base = engine->blueprint.settings.model.pull_to_base > 0;
  return keeps_base ? read_copy(run, NNTC_BASE_WEIGHTS, file, rehearsal) : NNTC_OK;
}

static void take_position(nntc_run *run, const nntc_noted_run *noted, const char *path) {
  nntc_settings *settings = &run->engine->blueprint.settings;
  const nntc_context *context = run->engine->region.context;
  if (noted->seed != settings->model.seed && nntc_section_find(settings->model_section, "seed")) {
    nntc_log(context, "%s: the run keeps its seed, which is %" PRId64, path, noted->seed);
  }
  if (noted->schedule != nntc_schedule_checksum(settings)) {
    nntc_log(context, "%s: the keys of the optimizer or its schedule have changed, and the new ones hold", path);
  }
  if (noted->simulation && noted->simulation != nntc_simulation_checksum(&run->engine->blueprint.network, settings)) {
    nntc_log(context, "%s: its run simulated another activation_dtype or save_dtype, and the new ones hold", path);
  }
  settings->model.seed = noted->seed;
  run->engine->position = noted->position;
  run->record = noted->record;
  run->is_resumed = run->knows_checksum = true;
  run->is_checked = false;
  if (settings->model.keep_best && !nntc_stash_is_open(&run->stashes[NNTC_BEST_WEIGHTS])) {
    nntc_run_note_new_weights(run, false);
  }
}

static nntc_status read_run(nntc_run *run, const nntc_noted_run *noted, nntc_weight_file *file) {
  const nntc_engine *engine = run->engine;
  NNTC_TRY(read_tensors(run, noted, file, false));
  take_position(run, noted, file->path);
  nntc_summary_read(file, &run->engine->summary);
  run->engine->summary.steps = nntc_max(engine->summary.steps, engine->position.steps);
  nntc_known_files_resume_from(engine->known_files, file);
  nntc_mark_trained(engine->blueprint.variables.list.items, engine->blueprint.variables.list.count);
  return nntc_show_best(run);
}

/* The weights are in. Should memory or the disk fail now, they must not pass for the run. */
static nntc_status take_over(nntc_run *run, const nntc_noted_run *noted, nntc_weight_file *file) {
  nntc_run_restart(run);
  const nntc_status status = read_run(run, noted, file);
  run->engine->blueprint.variables.is_torn = status != NNTC_OK;
  NNTC_TRY_IN(status, "%s", file->path);
  return NNTC_OK;
}

nntc_status nntc_checkpoint_resume(nntc_run *run, const char *path) {
  nntc_engine *engine = run->engine;
  nntc_weight_file *file;
  nntc_noted_run noted;
  NNTC_TRY(require_training(engine));
  NNTC_TRY(nntc_safetensors_open(engine->region.context, nntc_file_at(path), &file));
  nntc_status status = nntc_read_run_notes(engine, file, &file->region, &noted);
  if (status == NNTC_OK) status = read_tensors(run, &noted, file, true);
  if (status != NNTC_OK) nntc_error_context("%s", path);
  if (status == NNTC_OK) status = nntc_engine_load(engine, (nntc_paths){&path, 1}, false);
  if (status == NNTC_OK) status = take_over(run, &noted, file);
  nntc_safetensors_close(file);
  return status;
}
