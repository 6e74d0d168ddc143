#include "nntrainer-c/runtime/forms.h"

#include <string.h>

#include "nntrainer-c/files/safetensors.h"
#include "nntrainer-c/runtime/storage.h"

nntc_status nntc_engine_branch(nntc_engine *engine, nntc_mode mode, nntc_integer_setup setup, nntc_engine *waiting) {
  *waiting = *engine;
  engine->mode = mode;
  engine->blueprint.integer = setup;
  engine->report = (nntc_report){0};
  engine->pool = (nntc_pool){.context = engine->region.context};
  engine->position = (nntc_position){0};
  memset(engine->programs, 0, sizeof engine->programs);
  if (waiting->pool.lent) {
    return NNTC_FAIL(NNTC_BAD_CALL,
                     "a model in the application's block cannot change to or from integers; set [Model] "
                     "activation_dtype before compiling");
  }
  return nntc_engine_compile_programs(engine);
}

void nntc_engine_swap(nntc_engine *engine, nntc_engine *waiting) {
  const nntc_engine leaving = *engine;
  *engine = *waiting;
  *waiting = leaving;
  /* These belong to no one form. */
  engine->region = leaving.region;
  engine->blueprint.device = leaving.blueprint.device;
  engine->saved = leaving.saved;
  memcpy(engine->datasets, leaving.datasets, sizeof engine->datasets);
}

void nntc_engine_drop(nntc_engine *waiting) {
  for (int slot = 0; slot < NNTC_PROGRAM_SLOTS; slot++) nntc_program_destroy(waiting->programs[slot]);
  nntc_pool_release(&waiting->pool);
}

static nntc_status read_weight(void *self, int64_t first, int64_t count, float *values) {
  const nntc_raw_tensor *tensor = self;
  (tensor->dtype == &nntc_dtype_fp32 ? nntc_tensor_read : nntc_tensor_decode)(tensor, first, count, values);
  return NNTC_OK;
}

static nntc_status copy_weight(const nntc_raw_tensor *to, nntc_raw_tensor *from, nntc_workspace *workspace) {
  if (nntc_same_format(to, from)) {
    memcpy(to->data, from->data, nntc_tensor_footprint(to));
    return NNTC_OK;
  }
  if (to->dtype != &nntc_dtype_fp32) return nntc_fill_from(to, (nntc_source){read_weight, from}, workspace);
  float values[NNTC_CHUNK_FLOATS];
  for (int64_t first = 0, total = nntc_tensor_elements(to); first < total; first += NNTC_CHUNK_FLOATS) {
    const int64_t count = nntc_min(total - first, NNTC_CHUNK_FLOATS);
    NNTC_TRY(read_weight(from, first, count, values));
    nntc_tensor_write(to, first, count, values);
  }
  return NNTC_OK;
}

nntc_status nntc_engine_inherit(nntc_engine *engine, const nntc_engine *waiting) {
  const nntc_variables *ours = &engine->blueprint.variables, *theirs = &waiting->blueprint.variables;
  nntc_workspace workspace = {.context = engine->region.context};
  NNTC_TRY(nntc_check_whole(theirs));
  nntc_status status = nntc_engine_start(engine);
  for (size_t i = 0, at; status == NNTC_OK && waiting->pool.state && i < ours->list.count; i++) {
    const nntc_variable *variable = &ours->list.items[i];
    if (variable->spec.role == NNTC_ROLE_MOMENT || !nntc_name_index_find(&theirs->by_name, variable->name, &at))
      continue;
    status = copy_weight(&variable->tensor, &theirs->list.items[at].tensor, &workspace);
  }
  nntc_workspace_release(&workspace);
  return status;
}

nntc_status nntc_engine_create_successor(const nntc_engine *old, const nntc_document *document, nntc_engine **fresh) {
  NNTC_TRY(nntc_engine_create(document, old->mode, fresh));
  if (!old->blueprint.variables.activations) return NNTC_OK;
  nntc_status status = NNTC_OK;
  if (!(*fresh)->blueprint.integer.type) {
    nntc_engine floats;
    status = nntc_engine_branch(*fresh, old->mode, old->blueprint.integer, &floats);
    nntc_engine_drop(&floats);
  }
  const nntc_variables *variables = &(*fresh)->blueprint.variables;
  for (size_t i = 0, at; status == NNTC_OK && i < variables->list.count; i++) {
    const nntc_variable *variable = &variables->list.items[i];
    if (variable->spec.role == NNTC_ROLE_STATISTIC &&
        !nntc_name_index_find(&old->blueprint.variables.by_name, variable->name, &at)) {
      status =
          NNTC_FAIL(NNTC_BAD_CALL, "'%s' is not loaded; freeze layers before loading an integer model", variable->name);
    }
  }
  if (status != NNTC_OK) nntc_engine_destroy(*fresh);
  return status;
}

/* The last file that states its activations decides. Training runs only its frozen backbone in integers. */
static nntc_status follow_files(const nntc_engine *engine, nntc_paths paths, nntc_integer_setup *setup) {
  const nntc_settings *settings = &engine->blueprint.settings;
  const nntc_bin_dialect dialect = {.by_default = settings->document->is_classic};
  for (size_t i = 0; i < paths.count; i++) {
    const nntc_file from = nntc_paths_at(&paths, i);
    if (nntc_is_bin_file(&dialect, from)) continue;
    nntc_weight_file *file;
    NNTC_TRY(nntc_safetensors_glance(engine->region.context, from, &file));
    const nntc_status status =
        file->info.activations ? nntc_parse_integer_setup(file->info.activations, setup) : NNTC_OK;
    nntc_safetensors_close(file);
    NNTC_TRY_IN(status, "%s", nntc_file_name(&from));
  }
  setup->frozen_only |= engine->mode == NNTC_TRAINING || settings->model.integer_layers == NNTC_FROZEN_LAYERS;
  setup->allows_islands |= settings->model.float_islands;
  return NNTC_OK;
}

nntc_status nntc_engine_load_any(nntc_engine *engine, nntc_paths paths, bool partial) {
  const nntc_integer_setup now = engine->blueprint.integer;
  nntc_integer_setup setup = partial ? now : (nntc_integer_setup){0};
  if (nntc_section_find(engine->blueprint.settings.model_section, "activation_dtype")) {
    return nntc_engine_load(engine, paths, partial);
  }
  NNTC_TRY(follow_files(engine, paths, &setup));
  if (setup.type == now.type && (!setup.type || setup.frozen_only == now.frozen_only)) {
    return nntc_engine_load(engine, paths, partial);
  }
  if (engine->is_training) return NNTC_FAIL(NNTC_BAD_CALL, "a model cannot change to or from integers while it trains");

  nntc_engine waiting;
  setup.mode = NNTC_RUN_INTEGERS;
  nntc_status status = nntc_engine_branch(engine, engine->mode, setup, &waiting);
  if (status == NNTC_OK && partial) status = nntc_engine_inherit(engine, &waiting);
  if (status == NNTC_OK) status = nntc_engine_load(engine, paths, partial);
  if (status != NNTC_OK) nntc_engine_swap(engine, &waiting);
  nntc_engine_drop(&waiting);
  return status;
}
