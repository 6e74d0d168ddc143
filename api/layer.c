#include "api/handles.h"
#include "nntrainer-c/frontends/ini/custom_layers.h"
#include "nntrainer-c/train/gradient_check/layer_check.h"

nntc_status nntc_context_add_layer(nntc_context *context, const nntc_layer_descriptor *layer) {
  NNTC_REQUIRE_GIVEN(context);
  NNTC_REQUIRE(layer && layer->struct_size >= sizeof *layer, "the descriptor or its struct_size is not set");
  return nntc_register_layer(context, layer);
}

/* A builder's functions have no status to return, so a bad call fails the compilation instead. */
static bool is_valid(nntc_builder *builder, bool condition, const char *function) {
  if (builder && !condition && builder->graph->status == NNTC_OK) {
    builder->graph->status = NNTC_FAIL(NNTC_BAD_CALL, "%s: an argument is null or out of range", function);
  }
  return builder && condition;
}

static bool has_axes(const nntc_shape *shape, int least, int most) {
  bool valid = shape && shape->rank >= least && shape->rank <= most;
  for (int axis = 0; valid && axis < shape->rank; axis++) valid = shape->dims[axis] > 0;
  return valid;
}

#define VALID(condition) is_valid(builder, (condition), __func__)

nntc_value nntc_build_input(nntc_builder *builder, size_t index) {
  return builder ? nntc_optional_input(builder, index) : 0;
}

nntc_shape nntc_build_shape(nntc_builder *builder, nntc_value value) {
  const bool exists = builder && nntc_custom_values_exist(builder, &value, 1);
  return exists ? nntc_shape_of(builder->graph, value) : NNTC_SHAPE(1, 1, 1, 1);
}

bool nntc_build_is_training(nntc_builder *builder) { return builder && nntc_use_training_mode(builder); }

const char *nntc_build_text(nntc_builder *builder, const char *key) {
  return VALID(key) ? nntc_custom_text(builder, key) : "";
}

double nntc_build_number(nntc_builder *builder, const char *key) {
  return VALID(key) ? nntc_custom_number(builder, key) : 0;
}

nntc_value nntc_build_weight(nntc_builder *builder, const char *name, const nntc_shape *shape,
                             const char *initializer) {
  if (!VALID(name && *name && has_axes(shape, 1, 3) && initializer)) return 0;
  return nntc_custom_weight(builder, name, *shape, initializer);
}

nntc_value nntc_build_layer(nntc_builder *builder, const char *name, const char *type, const char *keys,
                            const nntc_value *inputs, size_t input_count) {
  if (!VALID(name && *name && type && (inputs || !input_count))) return 0;
  return nntc_custom_sublayer(builder, name, type, keys, inputs, input_count);
}

nntc_value nntc_build_op(nntc_builder *builder, const nntc_op_descriptor *op, const nntc_value *inputs,
                         size_t input_count, const nntc_shape *output_shape) {
  if (!VALID(op && op->struct_size >= sizeof *op && op->forward && (op->params || !op->params_size)) ||
      !VALID(inputs && input_count && input_count <= NNTC_MAX_OP_INPUTS && has_axes(output_shape, 4, 4)) ||
      !nntc_custom_values_exist(builder, inputs, input_count)) {
    return 0;
  }
  return nntc_custom_op(builder->graph, op, inputs, input_count, *output_shape);
}

void nntc_build_output(nntc_builder *builder, nntc_value value) {
  if (builder && nntc_custom_values_exist(builder, &value, 1)) nntc_add_output(builder, value);
}

nntc_value nntc_build_refuse(nntc_builder *builder, const char *cause) {
  return VALID(cause) ? NNTC_REFUSE(builder, "%s", cause) : 0;
}

nntc_status nntc_check_layer(const nntc_context *context, const nntc_layer_check *check) {
  NNTC_REQUIRE(check && check->struct_size >= sizeof *check, "the check or its struct_size is not set");
  NNTC_REQUIRE(check->type && (check->inputs || !check->input_count), "the type or the inputs are not set");
  NNTC_REQUIRE(check->output_shapes && check->output_count, "the output shapes are not set");
  return nntc_run_layer_check(nntc_context_or_default(context), check);
}
