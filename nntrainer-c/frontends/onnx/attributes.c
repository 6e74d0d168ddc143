/* The attributes of a node. */
#include "base/text.h"
#include "nntrainer-c/frontends/onnx/tracer.h"

const nntc_onnx_attribute_data *nntc_onnx_find_attribute(const nntc_onnx_node *node, const char *name) {
  for (size_t i = 0; i < node->attributes.count; i++) {
    if (strcmp(node->attributes.items[i].name, name) == 0) return &node->attributes.items[i];
  }
  return NULL;
}

static bool holds_one(const nntc_onnx_attribute_data *data, nntc_onnx_type type) {
  return data && data->tensor.type == type && !data->tensor.shape.rank && data->tensor.memory &&
         data->tensor.bytes == (int64_t)nntc_onnx_element_bytes(type);
}

int64_t nntc_onnx_node_int(const nntc_onnx_node *node, const char *name, int64_t otherwise) {
  const nntc_onnx_attribute_data *data = nntc_onnx_find_attribute(node, name);
  if (!holds_one(data, NNTC_ONNX_INT64)) return otherwise;
  return nntc_onnx_decode_element(NNTC_ONNX_INT64, data->tensor.memory, 0).integer;
}

static const nntc_onnx_attribute_data *ask_for(const nntc_onnx_call *c, const char *name) {
  const nntc_onnx_attribute_data *data = nntc_onnx_find_attribute(c->node, name);
  if (data) c->tracer->read_attributes |= UINT64_C(1) << (data - c->node->attributes.items);
  return data;
}

void nntc_onnx_check_attributes(const nntc_onnx_call *c) {
  for (size_t i = 0; i < c->node->attributes.count; i++) {
    if (c->tracer->read_attributes >> i & 1) continue;
    (void)NNTC_GRAPH_FAIL(c->g, "its attribute '%s' is not supported", c->node->attributes.items[i].name);
  }
}

bool nntc_onnx_has(const nntc_onnx_call *c, const char *name) { return ask_for(c, name); }

int64_t nntc_onnx_int(const nntc_onnx_call *c, const char *name, int64_t otherwise) {
  const nntc_onnx_attribute_data *data = ask_for(c, name);
  if (data && !holds_one(data, NNTC_ONNX_INT64)) (void)NNTC_GRAPH_FAIL(c->g, "'%s' must be an integer", name);
  return nntc_onnx_node_int(c->node, name, otherwise);
}

float nntc_onnx_float(const nntc_onnx_call *c, const char *name, float otherwise) {
  const nntc_onnx_attribute_data *data = ask_for(c, name);
  if (holds_one(data, NNTC_ONNX_FLOAT)) {
    return (float)nntc_onnx_decode_element(NNTC_ONNX_FLOAT, data->tensor.memory, 0).real;
  }
  if (data) (void)NNTC_GRAPH_FAIL(c->g, "'%s' must be a float", name);
  return otherwise;
}

const char *nntc_onnx_text(const nntc_onnx_call *c, const char *name, const char *otherwise) {
  const nntc_onnx_attribute_data *data = ask_for(c, name);
  if (data && data->texts.count == 1) return data->texts.items[0];
  if (data) (void)NNTC_GRAPH_FAIL(c->g, "'%s' must be a string", name);
  return otherwise;
}

int nntc_onnx_choice(const nntc_onnx_call *c, const char *name, const char *const *choices) {
  const char *text = nntc_onnx_text(c, name, choices[0]);
  char supported[NNTC_MESSAGE_BYTES / 4] = "";
  for (int i = 0; choices[i]; i++) {
    if (strcmp(text, choices[i]) == 0) return i;
    nntc_list_item(supported, sizeof supported, ", ", choices[i]);
  }
  return NNTC_GRAPH_FAIL(c->g, "%s is '%s', but only these are supported: %s", name, text, supported);
}

nntc_onnx_value nntc_onnx_attribute(const nntc_onnx_call *c, const char *name) {
  const nntc_onnx_attribute_data *data = ask_for(c, name);
  if (!data) return (nntc_onnx_value){0};
  if (!data->tensor.type) return NNTC_ONNX_REFUSE(c, "'%s' must hold numbers", name);
  return nntc_onnx_constant_of(&data->tensor);
}
