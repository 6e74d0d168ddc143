#include <inttypes.h>

#include "api/handles.h"
#include "nntrainer-c/frontends/nntrainer/weight_order.h"
#include "nntrainer-c/train/finalize.h"

nntc_status nntc_model_use_nntrainer_conventions(nntc_model *model) {
  NNTC_REQUIRE_GIVEN(model);
  NNTC_ENTER(model);
  NNTC_REQUIRE(!nntc_compiled(model), "the model is already compiled");
  model->document.is_nntrainer = true;
  return NNTC_OK;
}

static const nntc_parameter *find_weight(const nntc_model *model, const char *layer, size_t index) {
  const nntc_compiled_model *compiled = nntc_compiled(model);
  if (!compiled || !layer) return NULL;
  return nntc_nntrainer_weight_at(nntc_network_of(compiled), nntc_parameters_of(compiled), layer, index);
}

const nntc_nntrainer_weight_info *nntc_model_nntrainer_weight(nntc_model *model, const char *layer, size_t index) {
  const nntc_parameter *weight = find_weight(model, layer, index);
  if (!weight) return NULL;
  model->nntrainer_weight = (nntc_nntrainer_weight_info){.layer = weight->layer,
                                                         .name = weight->spec->nntrainer.name,
                                                         .shape = weight->spec->nntrainer.shape,
                                                         .elements = nntc_tensor_elements(&weight->tensor),
                                                         .dtype = weight->tensor.dtype->name,
                                                         .is_trained = nntc_parameter_is_trained(weight)};
  return &model->nntrainer_weight;
}

nntc_status nntc_model_get_nntrainer_weight(nntc_model *model, const char *layer, size_t index, float *values,
                                            int64_t count) {
  NNTC_REQUIRE_COMPILED(model);
  NNTC_ENTER_AS(model, nntc_guard_is_in_generator(&model->guard));
  NNTC_REQUIRE(layer && values, "the layer or the values are null");
  const nntc_parameter *weight = find_weight(model, layer, index);
  if (!weight) return NNTC_FAIL(NNTC_BAD_CALL, "there is no layer '%s' with a weight %zu", layer, index);
  if (count != nntc_tensor_elements(&weight->tensor)) {
    return NNTC_FAIL(NNTC_BAD_CALL, "'%s' has %" PRId64 " elements, not %" PRId64, weight->name,
                     nntc_tensor_elements(&weight->tensor), count);
  }
  NNTC_TRY(nntc_session_start(&nntc_compiled(model)->session));
  if (weight->spec->role == NNTC_ROLE_STATISTIC) NNTC_TRY(nntc_trainer_prepare_for_change(&model->trainer));
  nntc_read_in_nntrainer_order(weight, values);
  return NNTC_OK;
}
