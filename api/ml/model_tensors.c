/* A compiled model's ports and weights, as ml_tensors handles. */
#include <limits.h>
#include <stdio.h>

#include "api/ml/model.h"

static int append_tensor(ml_tensors_info_h info, unsigned index, const char *name, const nntc_shape *shape) {
  ml_tensor_dimension dimension = {0};
  for (int axis = 0; axis < shape->rank; axis++) {
    if (shape->dims[axis] > UINT_MAX) return NNTC_ML_REFUSE("'%s' is too large to describe", name);
    dimension[axis] = (unsigned)shape->dims[axis];
  }
  NNTC_ML_TRY(ml_tensors_info_set_count(info, index + 1));
  NNTC_ML_TRY(ml_tensors_info_set_tensor_name(info, index, name));
  NNTC_ML_TRY(ml_tensors_info_set_tensor_type(info, index, ML_TENSOR_TYPE_FLOAT32));
  return ml_tensors_info_set_tensor_dimension(info, index, dimension);
}

static int destroy_on_failure(int code, int (*destroy)(void *), void **handle) {
  if (code == ML_ERROR_NONE || !*handle) return code;
  destroy(*handle);
  *handle = NULL;
  return code;
}

static int append_ports(const nntc_model *model, nntc_port_kind kind, ml_tensors_info_h info) {
  const nntc_port_info *port;
  for (unsigned i = 0; (port = nntc_model_port(model, kind, i)); i++) {
    const int64_t *sample = port->shape.dims;
    const nntc_shape shape = {.rank = 4, .dims = {nntc_model_plan(model)->batch_size, sample[0], sample[1], sample[2]}};
    NNTC_ML_TRY(append_tensor(info, i, port->layer, &shape));
  }
  return ML_ERROR_NONE;
}

static int describe_ports(ml_train_model_h model, nntc_port_kind kind, ml_tensors_info_h *info) {
  const nntc_ml_model *m = nntc_ml_find_compiled(model);
  if (!m) return ML_ERROR_INVALID_PARAMETER;
  NNTC_ML_TRY(ml_tensors_info_create(info));
  return destroy_on_failure(append_ports(m->compiled, kind, *info), ml_tensors_info_destroy, info);
}

int ml_train_model_get_input_tensors_info(ml_train_model_h model, ml_tensors_info_h *info) {
  return describe_ports(model, NNTC_PORT_INPUT, info);
}

int ml_train_model_get_output_tensors_info(ml_train_model_h model, ml_tensors_info_h *info) {
  return describe_ports(model, NNTC_PORT_LABEL, info);
}

static int copy_weights(nntc_model *model, const char *layer, ml_tensors_data_h *data, ml_tensors_info_h *info) {
  NNTC_ML_TRY(ml_tensors_info_create(info));
  const nntc_nntrainer_weight_info *weight;
  unsigned count = 0;
  for (; (weight = nntc_model_nntrainer_weight(model, layer, count)); count++) {
    char name[NNTC_MESSAGE_BYTES];
    (void)snprintf(name, sizeof name, "%s:%s", weight->layer, weight->name);
    NNTC_ML_TRY(append_tensor(*info, count, name, &weight->shape));
  }
  NNTC_ML_TRY(ml_tensors_data_create(*info, data));
  for (unsigned i = 0; i < count; i++) {
    void *values;
    size_t bytes;
    NNTC_ML_TRY(ml_tensors_data_get_tensor_data(*data, i, &values, &bytes));
    NNTC_ML_TRY(
        nntc_ml_code(nntc_model_get_nntrainer_weight(model, layer, i, values, (int64_t)(bytes / sizeof(float)))));
  }
  return ML_ERROR_NONE;
}

int ml_train_model_get_weight(ml_train_model_h model, const char *layer_name, ml_tensors_data_h *weight,
                              ml_tensors_info_h *info) {
  const nntc_ml_model *m = nntc_ml_find_compiled(model);
  NNTC_ML_REQUIRE_FOUND(m);
  NNTC_ML_REQUIRE_GIVEN(layer_name);
  NNTC_ML_REQUIRE_GIVEN(weight);
  NNTC_ML_REQUIRE_GIVEN(info);
  *weight = *info = NULL;
  if (!nntc_ml_find_layer(m, layer_name)) return NNTC_ML_REFUSE("there is no layer '%s'", layer_name);
  if (!nntc_model_nntrainer_weight(m->compiled, layer_name, 0)) {
    return NNTC_ML_REFUSE("layer '%s' has no weights", layer_name);
  }

  const int code = copy_weights(m->compiled, layer_name, weight, info);
  destroy_on_failure(code, ml_tensors_data_destroy, weight);
  return destroy_on_failure(code, ml_tensors_info_destroy, info);
}
