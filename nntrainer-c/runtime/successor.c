#include "nntrainer-c/runtime/successor.h"

#include "nntrainer-c/data/splits.h"
#include "nntrainer-c/formats/io.h"
#include "nntrainer-c/model/formulas.h"
#include "nntrainer-c/runtime/budget.h"
#include "nntrainer-c/runtime/forms.h"

static const nntc_parameter *namesake(const nntc_engine *engine, const nntc_parameter *parameter) {
  const nntc_parameters *parameters = &engine->blueprint.parameters;
  size_t at;
  return nntc_name_index_find(&parameters->by_name, parameter->name, &at) ? &parameters->list.items[at] : NULL;
}

/* The integers that loaded weights have brought are in no document. */
static nntc_status take_form(const nntc_engine *from, nntc_engine *to) {
  if (!from->blueprint.parameters.activations) return NNTC_OK;
  if (!nntc_same_integer_setup(&to->blueprint.integer, &from->blueprint.integer)) {
    nntc_engine floats;
    const nntc_status status = nntc_engine_change_form(to, from->mode, from->blueprint.integer, &floats);
    nntc_drop_form(&floats);
    NNTC_TRY(status);
  }
  for (size_t i = 0; i < to->blueprint.parameters.list.count; i++) {
    const nntc_parameter *fresh = &to->blueprint.parameters.list.items[i];
    if (!fresh->spec.is_range || namesake(from, fresh)) continue;
    return NNTC_FAIL(NNTC_BAD_CALL, "'%s' is not loaded; freeze layers before loading an integer model", fresh->name);
  }
  return NNTC_OK;
}

static nntc_status check_carries_over(const nntc_engine *from, const nntc_engine *to, bool grows) {
  for (size_t i = 0; i < from->blueprint.parameters.list.count; i++) {
    const nntc_parameter *old = &from->blueprint.parameters.list.items[i], *fresh = namesake(to, old);
    if (old->spec.role == NNTC_ROLE_OPTIMIZER_STATE) continue;
    if (!fresh) return NNTC_FAIL(NNTC_BAD_CALL, "the change would lose '%s'", old->name);
    nntc_shape shape = old->tensor.shape;
    if (grows && shape.dims[0] < fresh->tensor.shape.dims[0]) shape.dims[0] = fresh->tensor.shape.dims[0];
    if (nntc_shape_equal(&shape, &fresh->tensor.shape)) continue;
    return NNTC_FAIL(NNTC_BAD_CALL, "'%s' would go from the shape %s to %s", old->name,
                     nntc_shape_format(&old->tensor.shape).text, nntc_shape_format(&fresh->tensor.shape).text);
  }
  return NNTC_OK;
}

/* The new state must not join the old one beyond the budget, nor overwrite it in the application's block. */
static nntc_status make_way(nntc_engine *from, nntc_engine *to) {
  const nntc_model_config *keys = &from->blueprint.settings.model;
  const size_t both = from->report.plan.state_bytes + to->report.plan.state_bytes;
  nntc_pool_release_arena(&from->pool);
  if (!from->pool.lent && (!keys->memory_budget || both <= (uint64_t)keys->memory_budget)) return NNTC_OK;
  return nntc_engine_page_out(from);
}

static nntc_status carry_over(nntc_engine *from, nntc_engine *to, bool grows) {
  NNTC_TRY(nntc_engine_set_formulas(to, from->blueprint.settings.formulas));
  NNTC_TRY(take_form(from, to));
  NNTC_TRY(check_carries_over(from, to, grows));
  NNTC_TRY(nntc_check_fits_block(from, &to->report.plan));
  to->pool.lent = from->pool.lent;
  to->pool.lent_bytes = from->pool.lent_bytes;
  for (nntc_split split = NNTC_TRAIN_SET; !grows && split <= NNTC_TEST_SET; split++) {
    const nntc_app_samples *given = nntc_app_samples_of(&from->datasets[split]);
    if (given) NNTC_TRY(nntc_engine_give_samples(to, split, given));
  }
  to->blueprint.settings.model.seed = from->blueprint.settings.model.seed;
  to->trains_for_bin = from->trains_for_bin;
  to->hooks = from->hooks;
  to->summary = grows ? (nntc_training_summary){.steps = from->summary.steps} : from->summary;
  if (!grows) to->position = from->position;
  if (!grows && !from->pool.state) return NNTC_OK;
  NNTC_TRY(nntc_engine_start(from));
  NNTC_TRY(make_way(from, to));
  return nntc_engine_inherit(to, from, !grows);
}

nntc_status nntc_engine_replace(nntc_engine **engine, const nntc_document *document, bool grows) {
  nntc_engine *old = *engine, *fresh;
  NNTC_TRY(nntc_engine_create(document, old->mode, &fresh));
  const nntc_status status = carry_over(old, fresh, grows);
  if (status != NNTC_OK) {
    nntc_engine_destroy(fresh);
    nntc_engine_page_in(old);
    return status;
  }
  nntc_engine_adopt_schema(fresh, old->schema);
  const nntc_known_files none = *fresh->known_files;
  *fresh->known_files = *old->known_files;
  *old->known_files = none;
  nntc_engine_destroy(old);
  *engine = fresh;
  return NNTC_OK;
}
