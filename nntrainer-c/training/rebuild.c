#include "nntrainer-c/training/rebuild.h"

#include <string.h>

#include "layers/variable_values.h"
#include "nntrainer-c/files/io.h"
#include "nntrainer-c/runtime/datasets.h"
#include "nntrainer-c/runtime/forms.h"
#include "nntrainer-c/training/run_data.h"

static nntc_variable *namesake(const nntc_engine *engine, const nntc_variable *variable) {
  const nntc_variables *variables = &engine->blueprint.variables;
  size_t at;
  return nntc_name_index_find(&variables->by_name, variable->name, &at) ? &variables->list.items[at] : NULL;
}

static nntc_status check_carries_over(const nntc_engine *from, const nntc_engine *to, bool grows) {
  for (size_t i = 0; i < from->blueprint.variables.list.count; i++) {
    const nntc_variable *old = &from->blueprint.variables.list.items[i], *fresh = namesake(to, old);
    if (old->spec.role == NNTC_ROLE_MOMENT) continue;
    if (!fresh) return NNTC_FAIL(NNTC_BAD_CALL, "the change would lose '%s'", old->name);
    nntc_shape shape = old->tensor.shape;
    if (grows && shape.dims[0] < fresh->tensor.shape.dims[0]) shape.dims[0] = fresh->tensor.shape.dims[0];
    if (nntc_shape_equal(&shape, &fresh->tensor.shape)) continue;
    return NNTC_FAIL(NNTC_BAD_CALL, "'%s' would go from the shape %s to %s", old->name,
                     nntc_shape_format(&old->tensor.shape).text, nntc_shape_format(&fresh->tensor.shape).text);
  }
  return NNTC_OK;
}

/* A weight's values, and behind them as many rows as are asked for, each the mean of its own. */
static nntc_status read_grown(void *self, int64_t first, int64_t count, float *values) {
  const nntc_variable *old = self;
  const int64_t total = nntc_tensor_elements(&old->tensor), rows = old->tensor.shape.dims[0], width = total / rows;
  const int64_t kept = nntc_clamp(total - first, 0, count);
  if (kept) nntc_variable_read(old, first, kept, values);
  for (int64_t i = kept; i < count; i++) {
    double sum = 0;
    for (int64_t row = 0; row < rows; row++) {
      nntc_variable_read(old, row * width + (first + i) % width, 1, &values[i]);
      sum += values[i];
    }
    values[i] = (float)(sum / (double)rows);
  }
  return NNTC_OK;
}

static nntc_status carry_state(const nntc_engine *from, nntc_engine *to, bool grows) {
  NNTC_TRY(nntc_engine_start(to));
  for (size_t i = 0; i < to->blueprint.variables.list.count; i++) {
    nntc_variable *fresh = &to->blueprint.variables.list.items[i], *old = namesake(from, fresh);
    if (!old || (grows && fresh->spec.role == NNTC_ROLE_MOMENT)) continue;
    fresh->was_trained = old->was_trained;
    if (nntc_same_format(&old->tensor, &fresh->tensor)) {
      memcpy(fresh->tensor.data, old->tensor.data, nntc_tensor_footprint(&fresh->tensor));
      nntc_variable_rest(old);
      nntc_variable_rest(fresh);
      if (fresh->frozen && old->frozen) fresh->origin = old->origin;
    } else if (fresh->spec.role != NNTC_ROLE_MOMENT) {
      NNTC_TRY_IN(nntc_variable_assign(to->region.context, fresh, (nntc_source){read_grown, old}), "'%s'", fresh->name);
    }
  }
  return NNTC_OK;
}

/* The new state must not join the old one beyond the budget, nor overwrite it in the application's block. */
static nntc_status make_way(nntc_engine *from, nntc_engine *to) {
  const nntc_model_config *keys = &from->blueprint.settings.model;
  const size_t both = from->report.plan.state_bytes + to->report.plan.state_bytes;
  nntc_pool_release_arena(&from->pool);
  if (!from->pool.lent && (!keys->memory_budget || both <= (uint64_t)keys->memory_budget)) return NNTC_OK;
  NNTC_TRY(nntc_pool_place_state(&from->pool, from->state_bytes, nntc_temporary_folder(keys->swap_dir)));
  nntc_engine_bind_variables(from);
  return NNTC_OK;
}

/* Should even this fail, the state serves from its file. */
static void move_back(nntc_engine *engine) {
  if (!engine->pool.state) return;
  if (!engine->pages_state) (void)nntc_pool_place_state(&engine->pool, engine->state_bytes, NULL);
  nntc_engine_bind_variables(engine);
  for (int slot = 0; slot < NNTC_PROGRAM_SLOTS; slot++) {
    if (engine->programs[slot]) engine->programs[slot]->bound_arena = NULL;
  }
}

static nntc_status carry_over(nntc_engine *from, nntc_engine *to, bool grows) {
  NNTC_TRY(check_carries_over(from, to, grows));
  if (from->pool.lent && to->report.plan.pool_bytes > from->pool.lent_bytes) {
    return NNTC_FAIL(NNTC_NO_MEMORY, "the pool would outgrow the application's block of %zu bytes",
                     from->pool.lent_bytes);
  }
  to->pool.lent = from->pool.lent;
  to->pool.lent_bytes = from->pool.lent_bytes;
  for (nntc_split split = NNTC_TRAIN_SET; !grows && split <= NNTC_TEST_SET; split++) {
    const nntc_given_samples *given = nntc_given_samples_of(&from->datasets[split]);
    if (given) NNTC_TRY(nntc_engine_give_samples(to, split, given));
  }
  to->blueprint.settings.model.seed = from->blueprint.settings.model.seed;
  to->watch = from->watch;
  if (!grows) to->position = from->position;
  if (!grows && !from->pool.state) return NNTC_OK;
  NNTC_TRY(nntc_engine_start(from));
  NNTC_TRY(make_way(from, to));
  return carry_state(from, to, grows);
}

nntc_status nntc_run_rebuild(nntc_run *run, const nntc_document *document, bool grows) {
  nntc_engine *fresh;
  NNTC_TRY(nntc_engine_create_successor(run->engine, document, &fresh));
  nntc_run_forget_features(run);
  const nntc_status status = carry_over(run->engine, fresh, grows);
  if (status == NNTC_OK) nntc_engine_adopt_schema(fresh, run->engine->schema);
  nntc_engine_destroy(status == NNTC_OK ? run->engine : fresh);
  if (status != NNTC_OK) return move_back(run->engine), status;
  run->engine = fresh;
  nntc_run_release(run);
  nntc_run_note_new_weights(run, true);
  if (grows) nntc_run_restart(run);
  run->knows_checksum &= !grows;
  run->is_checked = false;
  return NNTC_OK;
}
