#include "nntrainer-c/train/edit.h"

#include "api/handles.h"
#include "nntrainer-c/model/share.h"
#include "nntrainer-c/params/transposed.h"
#include "nntrainer-c/train/finalize.h"

const nntc_weight_info *nntc_model_weight(nntc_model *model, size_t index) {
  if (!nntc_compiled(model) || index >= nntc_parameters_of(nntc_compiled(model))->list.count) return NULL;
  const nntc_parameter *parameter = &nntc_parameters_of(nntc_compiled(model))->list.items[index];
  const nntc_tensor *tensor = &parameter->tensor;
  model->weight = (nntc_weight_info){parameter->name,
                                     nntc_outer_shape(parameter, &nntc_dtype_fp32),
                                     nntc_tensor_elements(tensor),
                                     parameter->frozen,
                                     parameter->spec->tied_names.items,
                                     parameter->spec->tied_names.count,
                                     parameter->spec->non_negative};
  return parameter->spec->role == NNTC_ROLE_OPTIMIZER_STATE ? NULL : &model->weight; /* Moments come last. */
}

nntc_status nntc_model_get_weight(nntc_model *model, const char *name, float *values, int64_t count) {
  NNTC_REQUIRE_COMPILED(model);
  NNTC_ENTER_AS(model, nntc_guard_is_in_generator(&model->guard));
  NNTC_REQUIRE(name && values, "the name or the values are null");
  return nntc_trainer_get_weight(&model->trainer, name, values, count);
}

nntc_status nntc_model_set_weight(nntc_model *model, const char *name, const float *values, int64_t count) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE(name && values, "the name or the values are null");
  return nntc_trainer_set_weight(&model->trainer, name, values, count);
}

static nntc_status share_from(nntc_model *from, nntc_model *model, const char *function) {
  __attribute__((cleanup(nntc_guard_leave))) nntc_guard_scope scope = {0};
  NNTC_TRY(nntc_guard_enter(&scope, from, function, false));
  NNTC_TRY(nntc_trainer_update_statistics(&from->trainer));
  NNTC_TRY(nntc_share_weights(nntc_compiled(model), nntc_compiled(from)));
  model->trainer.position = (nntc_position){0};
  nntc_trainer_on_load(&model->trainer);
  return NNTC_OK;
}

nntc_status nntc_model_share_weights(nntc_model *model, nntc_model *from) {
  NNTC_REQUIRE_COMPILED(from);
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE(model != from, "a model cannot share with itself");
  NNTC_REQUIRE(!nntc_compiled(model)->is_training, "the model is training");
  return share_from(from, model, __func__);
}

nntc_status nntc_model_accept_initial_weights(nntc_model *model) {
  NNTC_ENTER_COMPILED(model);
  const nntc_parameters *parameters = nntc_parameters_of(nntc_compiled(model));
  for (size_t i = 0; i < parameters->list.count; i++) parameters->list.items[i].is_accepted = true;
  return NNTC_OK;
}

nntc_status nntc_model_set_trainable(nntc_model *model, const char *const *layers, size_t layer_count, bool trainable) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE(nntc_all_given(layers, layer_count), "there are no layers, or one is null");
  return nntc_trainer_set_trainable(&model->trainer, &model->document, (nntc_texts){layers, layer_count}, trainable);
}

nntc_status nntc_model_add_classes(nntc_model *model, const char *layer, int64_t count) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE_GIVEN(layer);
  NNTC_REQUIRE(count > 0 && count <= INT32_MAX, "the count is out of range");
  return nntc_trainer_add_classes(&model->trainer, &model->document, layer, count);
}
