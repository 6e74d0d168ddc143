#include "nntrainer-c/model/bundled_model.h"

#include "nntrainer-c/frontends/ini/backbone_files.h"
#include "nntrainer-c/frontends/nntrainer/formulas.h"
#include "nntrainer-c/model/load.h"
#include "nntrainer-c/model/loaded_files.h"
#include "nntrainer-c/params/bundled_weights.h"

static const char *bundled_metadata(const nntc_settings *settings, const char *key) {
  const nntc_bundle *bundle = nntc_bundle_of(settings->document);
  return bundle ? nntc_safetensors_metadata(bundle->file, key) : NULL;
}

nntc_status nntc_take_bundled_formulas(nntc_settings *settings) {
  const char *record = bundled_metadata(settings, NNTC_FORMULAS_KEY);
  if (!record) return NNTC_OK;
  return nntc_locate_error_in_file(nntc_apply_formula_record(record, &settings->formulas), settings->document);
}

nntc_status nntc_take_bundled_precision(const nntc_settings *settings, nntc_mode mode, nntc_integer_setup *setup) {
  const char *activations = bundled_metadata(settings, NNTC_ACTIVATIONS_KEY);
  nntc_integer_setup found;
  if (!activations) return NNTC_OK;
  NNTC_TRY(nntc_locate_error_in_file(nntc_parse_integer_setup(activations, &found), settings->document));
  *setup = nntc_integer_setup_for_weights(settings, mode == NNTC_TRAINING, setup, found);
  return NNTC_OK;
}

static bool has_bundled_head(const nntc_store *store) {
  const nntc_parameters *parameters = &store->state.parameters;
  for (size_t i = parameters->uses.count; i--;) {
    const nntc_parameter *parameter = &parameters->list.items[parameters->uses.items[i].parameter];
    if (nntc_role_is_quantized(parameter->spec->role)) return nntc_find_bundled_weight(store->bundle, parameter);
  }
  return true;
}

/* A head that was added or resized after opening has classes of its own. */
static nntc_status adopt_schema(nntc_compiled_model *model, bool is_unchanged, nntc_schema *schema) {
  const char *data = bundled_metadata(nntc_settings_of(model), NNTC_SCHEMA_KEY);
  const char *ranges = bundled_metadata(nntc_settings_of(model), NNTC_INPUT_RANGES_KEY);
  if (data) NNTC_TRY(nntc_schema_parse(schema, data));
  if (ranges) NNTC_TRY(nntc_input_ranges_parse(&schema->input_ranges, &schema->region, ranges));
  schema->is_target_fixed = has_bundled_head(model->store);
  if (!schema->is_target_fixed && !is_unchanged) {
    schema->classes.count = schema->target_mean.count = schema->target_deviation.count = 0;
  }
  nntc_splits_adopt_schema(nntc_splits_of(model), schema);
  return NNTC_OK;
}

nntc_status nntc_adopt_bundle(nntc_compiled_model *model) {
  const nntc_bundle *bundle = model->store->bundle;
  if (!bundle) return NNTC_OK;
  nntc_training_summary summary = {0};
  nntc_summary_read(bundle->file, &summary);
  nntc_adopt_summary(model, &summary);
  nntc_schema schema = {.region.context = model->context};
  nntc_status status = nntc_check_bundled_weights(bundle, nntc_parameters_of(model), &schema.region);
  if (status == NNTC_OK) {
    status = nntc_locate_error_in_file(adopt_schema(model, summary.model == nntc_module_checksum(model), &schema),
                                       nntc_settings_of(model)->document);
  }
  nntc_schema_clear(&schema);
  return status;
}
