/* A compiled model's ports and weights, as ml_tensors handles. */
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "api/ml/model.h"
#include "nntrainer-c/frontends/nntrainer/weight_order.h"
#include "nntrainer-c/params/values.h"

static int append_tensor(ml_tensors_info_h info, unsigned index, const char *name, const nntc_shape *shape) {
  ml_tensor_dimension dimension = {0};
  for (int axis = 0; axis < shape->rank; axis++) {
    if (shape->dims[axis] > UINT_MAX) return NNTC_ML_REFUSE("'%s' is too large to describe", name);
    dimension[axis] = (unsigned)shape->dims[axis];
  }
  int code = ml_tensors_info_set_count(info, index + 1);
  if (!code) code = ml_tensors_info_set_tensor_name(info, index, name);
  if (!code) code = ml_tensors_info_set_tensor_type(info, index, ML_TENSOR_TYPE_FLOAT32);
  return code ? code : ml_tensors_info_set_tensor_dimension(info, index, dimension);
}

static int keep_unless(int code, ml_tensors_info_h *info) {
  if (!code || !*info) return code;
  ml_tensors_info_destroy(*info);
  *info = NULL;
  return code;
}

static int describe_ports(ml_train_model_h model, nntc_port_kind kind, ml_tensors_info_h *info) {
  const nntc_ml_model *m = nntc_ml_find_compiled(model);
  if (!m) return ML_ERROR_INVALID_PARAMETER;
  const nntc_ports *ports = &nntc_module_of(m->trainer.model)->ports[kind];
  int code = ml_tensors_info_create(info);
  if (code) return code;
  for (unsigned i = 0; !code && i < ports->count; i++) {
    const nntc_port_info *port = &ports->items[i].info;
    const int64_t *sample = port->shape.dims;
    code = append_tensor(*info, i, port->layer,
                         &NNTC_SHAPE(m->trainer.model->session.plan.batch_size, sample[0], sample[1], sample[2]));
  }
  return keep_unless(code, info);
}

int ml_train_model_get_input_tensors_info(ml_train_model_h model, ml_tensors_info_h *info) {
  return describe_ports(model, NNTC_PORT_INPUT, info);
}

int ml_train_model_get_output_tensors_info(ml_train_model_h model, ml_tensors_info_h *info) {
  return describe_ports(model, NNTC_PORT_LABEL, info);
}

static size_t rank_of(const nntc_network *network, const char *layer) {
  size_t node;
  return nntc_name_index_find(&network->by_name, layer, &node) ? network->nodes.items[node].rank : SIZE_MAX;
}

const nntc_parameter *nntc_ml_weight_at(const nntc_ml_model *model, const nntc_ml_layer *layer, size_t index) {
  const nntc_parameters *parameters = nntc_parameters_of(model->trainer.model);
  const nntc_network *network = nntc_network_of(model->trainer.model);
  const nntc_weight_use *uses = parameters->uses.items;
  const size_t rank = rank_of(network, layer->name);
  size_t first = 0;
  for (size_t end = parameters->uses.count; first < end;) {
    const size_t middle = first + (end - first) / 2;
    if (rank_of(network, uses[middle].layer) < rank) {
      first = middle + 1;
    } else {
      end = middle;
    }
  }
  const bool exists = first + index < parameters->uses.count && rank_of(network, uses[first + index].layer) == rank;
  return exists ? &parameters->list.items[uses[first + index].parameter] : NULL;
}

static int describe_weights(const nntc_ml_model *model, const nntc_ml_layer *layer, ml_tensors_info_h info) {
  const nntc_parameter *weight;
  int code = ML_ERROR_NONE;
  for (unsigned i = 0; !code && (weight = nntc_ml_weight_at(model, layer, i)); i++) {
    char name[NNTC_MESSAGE_BYTES];
    const int owner_length = (int)(strlen(weight->name) - strlen(weight->spec.name)) - 1;
    (void)snprintf(name, sizeof name, "%.*s:%s", owner_length, weight->name, weight->spec.nntrainer.name);
    code = append_tensor(info, i, name, &weight->spec.nntrainer.shape);
  }
  return code;
}

static void copy_in_nntrainer_order(const nntc_parameter *weight, float *to) {
  float values[NNTC_CHUNK_FLOATS];
  for (int64_t first = 0, total = nntc_tensor_elements(&weight->tensor); first < total; first += NNTC_CHUNK_FLOATS) {
    const int64_t count = nntc_min(total - first, NNTC_CHUNK_FLOATS);
    nntc_parameter_read(weight, first, count, values);
    for (int64_t i = 0; i < count; i++) to[nntc_index_to_nntrainer(&weight->spec, first + i)] = values[i];
  }
}

int ml_train_model_get_weight(ml_train_model_h model, const char *layer_name, ml_tensors_data_h *weight,
                              ml_tensors_info_h *info) {
  const nntc_ml_model *m = nntc_ml_find_compiled(model);
  NNTC_ML_REQUIRE_FOUND(m);
  NNTC_ML_REQUIRE_GIVEN(layer_name);
  NNTC_ML_REQUIRE_GIVEN(weight);
  NNTC_ML_REQUIRE_GIVEN(info);
  *weight = *info = NULL;
  const nntc_ml_layer *layer = nntc_ml_find_layer(m, layer_name);
  if (!layer) return NNTC_ML_REFUSE("there is no layer '%s'", layer_name);
  if (!nntc_ml_weight_at(m, layer, 0)) return NNTC_ML_REFUSE("layer '%s' has no weights", layer_name);

  int code = nntc_ml_code(nntc_session_start(&m->trainer.model->session));
  if (!code) code = ml_tensors_info_create(info);
  if (!code) code = describe_weights(m, layer, *info);
  if (!code) code = ml_tensors_data_create(*info, weight);
  const nntc_parameter *parameter;
  for (unsigned i = 0; !code && (parameter = nntc_ml_weight_at(m, layer, i)); i++) {
    void *bytes;
    if (!ml_tensors_data_get_tensor_data(*weight, i, &bytes, &(size_t){0})) copy_in_nntrainer_order(parameter, bytes);
  }
  return keep_unless(code, info);
}
