#include "nntrainer-c/model/load.h"

#include <stdio.h>

#include "nntrainer-c/data/splits.h"
#include "nntrainer-c/model/formulas.h"
#include "nntrainer-c/model/loaded_files.h"
#include "nntrainer-c/runtime/forms.h"

nntc_bin_dialect nntc_bin_dialect_of(const nntc_settings *settings) {
  return (nntc_bin_dialect){settings->model.activation_type, settings->document->is_nntrainer};
}

static nntc_status load_weights(nntc_engine *engine, nntc_paths paths, bool partial) {
  const nntc_settings *settings = &engine->blueprint.settings;
  /* Through nntrainer.h, continue_train may be given as late as the run, which otherwise restarts by itself. */
  const bool continues = settings->model.continue_train || settings->document->is_nntrainer;
  nntc_parameters *parameters = &engine->blueprint.parameters;
  nntc_loaded_progress loaded = {0};
  paths.renames = settings->model.rename;
  paths.computations = engine->blueprint.network.computations;
  nntc_training_summary summary;
  NNTC_TRY(nntc_engine_note_inputs(engine, paths, &summary));
  NNTC_TRY(nntc_engine_start_to_load(engine));
  nntc_schema schema = {.region.context = engine->region.context};
  const nntc_status status = nntc_weights_load(engine->region.context, parameters, paths, partial,
                                               continues && !engine->is_training ? &loaded : NULL, &schema);
  if (status == NNTC_OK && !engine->is_training) nntc_engine_adopt_schema(engine, &schema);
  nntc_schema_clear(&schema);
  NNTC_TRY(status);
  if (loaded.is_known) {
    nntc_engine_set_position(engine, (nntc_position){.steps = loaded.counters.steps, .epochs = loaded.counters.epochs});
  }
  /* The moments belong to the weights that were replaced. */
  const bool keeps_moments = loaded.is_known || (continues && !parameters->is_inconsistent);
  if (!engine->is_training && !keeps_moments) nntc_engine_restart_training(engine);
  parameters->is_inconsistent &= partial;
  nntc_engine_take_summary(engine, &summary);
  return NNTC_OK;
}

nntc_status nntc_engine_load_as_compiled(nntc_engine *engine, nntc_paths paths, bool partial) {
  const nntc_formulas old = engine->blueprint.settings.formulas;
  nntc_formulas formulas;
  paths.dialect = nntc_bin_dialect_of(&engine->blueprint.settings);
  NNTC_TRY(nntc_formulas_after_load(engine, paths, partial, &formulas));
  NNTC_TRY(nntc_engine_set_formulas(engine, formulas));
  const nntc_status status = load_weights(engine, paths, partial);
  if (status == NNTC_OK) return NNTC_OK;

  /* The old weights stay, and must not run under the new formulas. */
  char message[NNTC_MESSAGE_BYTES];
  (void)snprintf(message, sizeof message, "%s", nntc_error_message());
  engine->blueprint.parameters.is_inconsistent |= nntc_engine_set_formulas(engine, old) != NNTC_OK;
  return NNTC_FAIL(status, "%s", message);
}

nntc_status nntc_engine_load(nntc_engine *engine, nntc_paths paths, bool partial) {
  nntc_integer_setup setup;
  NNTC_TRY(nntc_engine_setup_for_files(engine, paths, partial, &setup));
  /* Files that need a base leave an integer model in integers, since its memory is that base. */
  bool keeps_base = false;
  if (engine->blueprint.integer.type && !setup.type) {
    paths.dialect = nntc_bin_dialect_of(&engine->blueprint.settings);
    paths.renames = engine->blueprint.settings.model.rename;
    NNTC_TRY(nntc_files_keep_base(engine->region.context, &engine->blueprint.parameters, paths, &keeps_base));
  }
  if (keeps_base || nntc_same_integer_setup(&setup, &engine->blueprint.integer)) {
    return nntc_engine_load_as_compiled(engine, paths, partial);
  }
  if (engine->is_training) return NNTC_FAIL(NNTC_BAD_CALL, "a model cannot change to or from integers while it trains");

  nntc_engine waiting;
  nntc_status status = nntc_engine_change_form(engine, engine->mode, setup, &waiting);
  if (status == NNTC_OK && partial) status = nntc_engine_inherit(engine, &waiting, false);
  if (status == NNTC_OK) status = nntc_engine_load_as_compiled(engine, paths, partial);
  if (status != NNTC_OK) nntc_swap_forms(engine, &waiting);
  nntc_drop_form(&waiting);
  return status;
}
