#include "nntrainer-c/training/edit.h"

#include "api/handles.h"

const nntc_weight_info *nntc_model_weight(nntc_model *model, size_t index) {
  if (!model || !model->engine || index >= model->engine->blueprint.variables.list.count) return NULL;
  const nntc_variable *variable = &model->engine->blueprint.variables.list.items[index];
  const nntc_raw_tensor *tensor = &variable->tensor;
  model->weight = (nntc_weight_info){variable->name, tensor->shape, nntc_tensor_elements(tensor), variable->frozen};
  return variable->spec.role == NNTC_ROLE_MOMENT ? NULL : &model->weight; /* Moments come last. */
}

nntc_status nntc_model_get_weight(nntc_model *model, const char *name, float *values, int64_t count) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE(name && values, "the name or the values are null");
  return nntc_run_get_weight(nntc_run_of(model), name, values, count);
}

nntc_status nntc_model_set_weight(nntc_model *model, const char *name, const float *values, int64_t count) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE(name && values, "the name or the values are null");
  return nntc_run_set_weight(nntc_run_of(model), name, values, count);
}

nntc_status nntc_model_accept_initial_weights(nntc_model *model) {
  NNTC_ENTER_COMPILED(model);
  const nntc_variables *variables = &model->engine->blueprint.variables;
  for (size_t i = 0; i < variables->list.count; i++) variables->list.items[i].is_accepted = true;
  return NNTC_OK;
}

nntc_status nntc_model_set_trainable(nntc_model *model, const char *const *layers, size_t layer_count, bool trainable) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE(nntc_all_given(layers, layer_count), "there are no layers, or one is null");
  NNTC_TRY(nntc_run_set_trainable(nntc_run_of(model), &model->document, (nntc_texts){layers, layer_count}, trainable));
  model->engine = model->run.engine;
  return NNTC_OK;
}

nntc_status nntc_model_add_classes(nntc_model *model, const char *layer, int64_t count) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE_GIVEN(layer);
  NNTC_REQUIRE(count > 0 && count <= INT32_MAX, "the count is out of range");
  NNTC_TRY(nntc_run_add_classes(nntc_run_of(model), &model->document, layer, count));
  model->engine = model->run.engine;
  return NNTC_OK;
}
