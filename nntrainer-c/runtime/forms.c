#include "nntrainer-c/runtime/forms.h"

#include <string.h>

#include "nntrainer-c/formats/io.h"
#include "nntrainer-c/model/load.h"
#include "nntrainer-c/params/base_checksum.h"
#include "nntrainer-c/params/values.h"
#include "nntrainer-c/runtime/budget.h"

static void rebind(nntc_engine *engine) {
  nntc_engine_bind_parameters(engine);
  for (int slot = 0; slot < NNTC_PROGRAM_SLOTS; slot++) {
    if (engine->programs[slot]) engine->programs[slot]->bound_arena = NULL;
  }
}

nntc_status nntc_engine_page_out(nntc_engine *engine) {
  if (!engine->pool.state) return NNTC_OK;
  nntc_pool_release_arena_memory(&engine->pool);
  const char *folder = nntc_temporary_folder(engine->blueprint.settings.model.swap_dir);
  NNTC_TRY(nntc_pool_place_state(&engine->pool, engine->state_bytes, folder));
  rebind(engine);
  return NNTC_OK;
}

void nntc_engine_page_in(nntc_engine *engine) {
  if (!engine->pool.state_file.start || engine->pages_state) return;
  if (nntc_pool_place_state(&engine->pool, engine->state_bytes, NULL) == NNTC_OK) rebind(engine);
}

static nntc_status keep_overrides(nntc_engine *engine, nntc_integer_setup *setup) {
  if (!setup->overrides) return NNTC_OK;
  setup->overrides = nntc_region_text(&engine->region, setup->overrides, strlen(setup->overrides));
  return setup->overrides ? NNTC_OK : NNTC_NO_MEMORY;
}

nntc_status nntc_engine_change_form(nntc_engine *engine, nntc_mode mode, nntc_integer_setup setup,
                                    nntc_engine *waiting) {
  *waiting = *engine;
  engine->mode = mode;
  engine->blueprint.integer = setup;
  engine->report = (nntc_report){0};
  engine->pool = (nntc_pool){.context = engine->region.context};
  engine->position = (nntc_position){0};
  memset(engine->programs, 0, sizeof engine->programs);
  if (waiting->pool.lent && (!setup.type || !waiting->blueprint.integer.type)) {
    return NNTC_FAIL(NNTC_BAD_CALL,
                     "a model in the application's block cannot change to or from integers; set [Model] "
                     "activation_dtype before compiling");
  }
  NNTC_TRY(keep_overrides(engine, &engine->blueprint.integer));
  NNTC_TRY(nntc_engine_compile_programs(engine));
  if (!waiting->pool.lent) return NNTC_OK;
  NNTC_TRY(nntc_check_fits_block(waiting, &engine->report.plan));
  engine->pool.lent = waiting->pool.lent;
  engine->pool.lent_bytes = waiting->pool.lent_bytes;
  return nntc_engine_page_out(waiting);
}

/* The last file that states its activations decides. Training runs only its frozen backbone in integers. Where
 * [Model] activation_dtype is set, the files decide only which tensors have another dtype. */
nntc_status nntc_engine_setup_for_files(nntc_engine *engine, nntc_paths paths, bool partial,
                                        nntc_integer_setup *setup) {
  const nntc_settings *settings = &engine->blueprint.settings;
  const nntc_bin_dialect dialect = nntc_bin_dialect_of(settings);
  const bool is_stated = nntc_section_find(settings->model_section, "activation_dtype");
  nntc_integer_setup found = partial || is_stated ? engine->blueprint.integer : (nntc_integer_setup){0};
  for (size_t i = 0; i < paths.count; i++) {
    const nntc_file from = nntc_paths_at(&paths, i);
    if (nntc_is_bin_file(&dialect, from)) continue;
    nntc_weight_file *file;
    NNTC_TRY(nntc_safetensors_read_header(engine->region.context, from, &file));
    const char *text = nntc_safetensors_metadata(file, NNTC_ACTIVATIONS_KEY);
    nntc_status status = text ? nntc_parse_integer_setup(text, &found) : NNTC_OK;
    if (text && status == NNTC_OK) status = keep_overrides(engine, &found);
    nntc_safetensors_close(file);
    NNTC_TRY_IN(status, "%s", nntc_file_name(&from));
  }
  *setup = is_stated ? engine->blueprint.integer : found;
  setup->overrides = found.overrides;
  if (is_stated) return NNTC_OK;
  setup->mode = NNTC_RUN_INTEGERS;
  setup->frozen_only |= engine->mode == NNTC_TRAINING || settings->model.integer_layers == NNTC_FROZEN_LAYERS;
  setup->allows_islands |= settings->model.float_islands;
  return NNTC_OK;
}

void nntc_swap_forms(nntc_engine *engine, nntc_engine *waiting) {
  const nntc_engine leaving = *engine;
  *engine = *waiting;
  *waiting = leaving;
  /* These belong to no one form. */
  engine->region = leaving.region;
  engine->blueprint.device = leaving.blueprint.device;
  engine->saved = leaving.saved;
  memcpy(engine->datasets, leaving.datasets, sizeof engine->datasets);
}

void nntc_drop_form(nntc_engine *waiting) {
  for (int slot = 0; slot < NNTC_PROGRAM_SLOTS; slot++) nntc_program_destroy(waiting->programs[slot]);
  nntc_pool_release(&waiting->pool);
}

/* A weight's values, and behind them as many rows as are asked for, each the mean of its own. */
static nntc_status read_grown(void *self, int64_t first, int64_t count, float *values) {
  const nntc_parameter *old = self;
  const int64_t total = nntc_tensor_elements(&old->tensor), rows = old->tensor.shape.dims[0], width = total / rows;
  const int64_t kept = nntc_clamp(total - first, 0, count);
  if (kept) nntc_parameter_read(old, first, kept, values);
  for (int64_t i = kept; i < count; i++) {
    double sum = 0;
    for (int64_t row = 0; row < rows; row++) {
      nntc_parameter_read(old, row * width + (first + i) % width, 1, &values[i]);
      sum += values[i];
    }
    values[i] = (float)(sum / (double)rows);
  }
  return NNTC_OK;
}

static nntc_status inherit_values(const nntc_context *context, nntc_parameter *fresh, nntc_parameter *old) {
  fresh->was_trained = old->was_trained;
  fresh->is_accepted = old->is_accepted;
  fresh->provenance = old->provenance;
  fresh->adapter_file = old->adapter_file;
  const bool keeps_origin = nntc_keeps_origin(fresh) && nntc_shape_equal(&old->tensor.shape, &fresh->tensor.shape);
  if (!nntc_same_format(&old->tensor, &fresh->tensor)) {
    NNTC_TRY(nntc_parameter_assign(context, fresh, (nntc_source){read_grown, old}));
    return keeps_origin ? nntc_origin_of(old, &fresh->origin) : NNTC_OK;
  }
  memcpy(fresh->tensor.data, old->tensor.data, nntc_tensor_footprint(&fresh->tensor));
  nntc_parameter_release_pages(old);
  nntc_parameter_release_pages(fresh);
  if (keeps_origin) fresh->origin = old->origin;
  return NNTC_OK;
}

nntc_status nntc_engine_inherit(nntc_engine *engine, const nntc_engine *from, bool with_moments) {
  const nntc_parameters *ours = &engine->blueprint.parameters, *theirs = &from->blueprint.parameters;
  NNTC_TRY(nntc_check_consistent(theirs));
  NNTC_TRY(nntc_engine_start(engine));
  for (size_t i = 0, at; from->pool.state && i < ours->list.count; i++) {
    nntc_parameter *fresh = &ours->list.items[i];
    if (fresh->spec.role == NNTC_ROLE_OPTIMIZER_STATE && !with_moments) continue;
    if (!nntc_name_index_find(&theirs->by_name, fresh->name, &at)) continue;
    nntc_parameter *old = &theirs->list.items[at];
    NNTC_TRY_IN(inherit_values(engine->region.context, fresh, old), "'%s'", fresh->name);
    if (!with_moments || !fresh->is_updated) continue;
    engine->missed_steps[i] = old->is_updated ? from->missed_steps[at] : from->position.steps;
  }
  return NNTC_OK;
}
