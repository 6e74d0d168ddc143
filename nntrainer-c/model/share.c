#include "nntrainer-c/model/share.h"

#include <string.h>

#include "base/text.h"
#include "nntrainer-c/model/load.h"
#include "nntrainer-c/model/loaded_files.h"
#include "nntrainer-c/model/reconfigure.h"
#include "nntrainer-c/params/sharing.h"
#include "nntrainer-c/runtime/budget.h"

/* Names and shapes say nothing of activations, strides or layers without weights. */
static nntc_status check_same_layers(const nntc_compiled_model *model, const nntc_compiled_model *from) {
  const nntc_metadata ours = nntc_ini_computations(model->description.ini);
  const nntc_metadata theirs = nntc_ini_computations(from->description.ini);
  for (size_t i = 0; i < ours.count && i < theirs.count; i++) {
    const nntc_metadata_entry a = ours.items[i], b = theirs.items[i];
    if (!a.text || !b.text || !nntc_same_name(a.key, b.key) || strcmp(a.text, b.text) == 0) continue;
    return NNTC_FAIL(NNTC_BAD_CALL, "the models differ: in layer '%s', or what leads to it",
                     a.key + strlen(NNTC_COMPUTATION_KEY_PREFIX));
  }
  return NNTC_OK;
}

static nntc_status copy_schema(const nntc_schema *from, nntc_schema *schema) {
  const char *text;
  NNTC_TRY(nntc_schema_format(from, &schema->region, &text));
  if (text) NNTC_TRY(nntc_schema_parse(schema, text));
  schema->input_ranges = from->input_ranges;
  schema->is_target_fixed = true;
  return NNTC_OK;
}

/* They would be the second copy that sharing is to spare. */
static void drop_packed_weights(nntc_compiled_model *model) {
  model->store->shares_weights = true;
  if (!model->session.plan.packed_bytes) return;
  nntc_pool_release(&model->session.arena);
  nntc_session_place_packed_weights(&model->session);
}

static nntc_status take_weights(nntc_compiled_model *model, nntc_compiled_model *from, nntc_schema *schema) {
  NNTC_TRY(check_same_layers(model, from));
  NNTC_TRY(copy_schema(&from->store->schema, schema));
  NNTC_TRY(nntc_session_start_to_load(&model->session));
  NNTC_TRY(nntc_store_share(model->store, from->store));
  drop_packed_weights(model);
  drop_packed_weights(from);
  model->store->schema.target_mean.count = model->store->schema.target_deviation.count = 0;
  nntc_splits_adopt_schema(nntc_splits_of(model), schema);
  nntc_known_files_start_run(&model->store->known_files);
  nntc_adopt_summary(model, &nntc_state_of(from)->summary);
  return NNTC_OK;
}

nntc_status nntc_share_weights(nntc_compiled_model *model, nntc_compiled_model *from) {
  NNTC_TRY(nntc_session_start(&from->session));
  NNTC_TRY(nntc_splits_complete_schema(nntc_splits_of(from), (nntc_paths){0}, false, false));
  const char *activations = nntc_parameters_of(from)->activations;
  const nntc_integer_setup *current = &model->session.compiler.integer;
  nntc_integer_setup wanted = {0};
  if (activations) NNTC_TRY(nntc_parse_integer_setup(activations, &wanted));
  wanted =
      nntc_integer_setup_for_weights(nntc_settings_of(model), nntc_session_trains(&model->session), current, wanted);
  const nntc_change change = {.formulas = &nntc_settings_of(from)->formulas,
                              .integer = nntc_same_integer_setup(&wanted, current) ? NULL : &wanted};
  if (change.integer) NNTC_TRY(nntc_check_can_change_precision(model, &wanted));

  nntc_previous_configuration previous;
  NNTC_TRY(nntc_reconfigure_begin(model, change, &previous));
  nntc_schema schema = {.region.context = model->context};
  const nntc_status status = take_weights(model, from, &schema);
  nntc_schema_clear(&schema);
  return nntc_reconfigure_end(model, &previous, status);
}
