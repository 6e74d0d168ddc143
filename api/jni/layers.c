/* Layer types that are written in Java, and their check. */
#include <math.h>

#include "api/jni/natives.h"

static nntc_value on_build(void *callback, nntc_builder *builder) {
  JNIEnv *env;
  jobject fields = nntc_java_begin_callback(&env);
  nntc_java_put_address(env, fields, "builder", builder);
  const jlong output = nntc_java_call(env, callback, fields);
  return output ? (nntc_value)output : nntc_build_refuse(builder, "its build method gave no output");
}

/* The parameters of an op. */
typedef struct {
  void *callback;
  size_t input_count;
} java_op;

/* An op has no status. NaN fails the step, where zeros would let it change the weights. */
static void fill_with_nan(const nntc_operand *operand) {
  int64_t elements = 1;
  for (int axis = 0; axis < operand->shape.rank; axis++) elements *= operand->shape.dims[axis];
  for (int64_t i = 0; operand->data && i < elements; i++) operand->data[i] = NAN;
}

static bool call_op(const java_op *op, const nntc_operand *inputs, const nntc_operand *output,
                    const nntc_operand *input_gradients) {
  JNIEnv *env;
  jobject fields = nntc_java_begin_callback(&env);
  PUT_AS("input_count", op->input_count);
  nntc_java_put_address(env, fields, "inputs", inputs);
  nntc_java_put_address(env, fields, "output", output);
  nntc_java_put_address(env, fields, "input_gradients", input_gradients);
  return nntc_java_call(env, op->callback, fields) != 0;
}

static void on_forward(const void *op, const nntc_operand *inputs, const nntc_operand *output) {
  if (!call_op(op, inputs, output, NULL)) fill_with_nan(output);
}

static void on_backward(const void *params, const nntc_operand *inputs, const nntc_operand *output_gradient,
                        const nntc_operand *input_gradients) {
  const java_op *op = params;
  if (call_op(op, inputs, output_gradient, input_gradients)) return;
  for (size_t i = 0; i < op->input_count; i++) fill_with_nan(&input_gradients[i]);
}

static void operand_at(JNIEnv *env, jclass self, jlong operands, jint index, jobject fields) {
  const nntc_operand *info = (const nntc_operand *)pointer(operands) + index;
  PUT_ADDRESS(data);
  PUT(shape);
}

static jint layer_key_bytes(JNIEnv *env, jclass self) { return sizeof(nntc_layer_key); }

/* `table` has room for the keys. It and the texts last as long as the context. */
static jint add_layer_type(JNIEnv *env, jclass self, jlong context, jobject name, jobjectArray key_names,
                           jobjectArray fallbacks, jobject table, jint min_inputs, jint max_inputs, jlong callback) {
  FREED *names = nntc_java_addresses(env, key_names);
  FREED *values = nntc_java_addresses(env, fallbacks);
  if (!names || !values) return OUT_OF_MEMORY;
  const size_t count = length_of(env, key_names);
  nntc_layer_key *keys = address(env, table);
  for (size_t i = 0; keys && i < count; i++) keys[i] = (nntc_layer_key){((void **)names)[i], ((void **)values)[i]};
  const nntc_layer_descriptor layer = {.struct_size = sizeof layer,
                                       .name = address(env, name),
                                       .keys = keys,
                                       .key_count = count,
                                       .min_inputs = (size_t)min_inputs,
                                       .max_inputs = (size_t)max_inputs,
                                       .build = on_build,
                                       .user_data = pointer(callback)};
  return nntc_context_add_layer(pointer(context), &layer);
}

static jint build_input(JNIEnv *env, jclass self, jlong builder, jint index) {
  return nntc_build_input(pointer(builder), (size_t)index);
}

static void build_shape(JNIEnv *env, jclass self, jlong builder, jint value, jobject fields) {
  PUT_AS("shape", nntc_build_shape(pointer(builder), value));
}

static jboolean build_is_training(JNIEnv *env, jclass self, jlong builder) {
  return nntc_build_is_training(pointer(builder));
}

static jbyteArray build_text(JNIEnv *env, jclass self, jlong builder, jobject key) {
  return nntc_java_bytes(env, nntc_build_text(pointer(builder), address(env, key)));
}

static jdouble build_number(JNIEnv *env, jclass self, jlong builder, jobject key) {
  return nntc_build_number(pointer(builder), address(env, key));
}

static jint build_weight(JNIEnv *env, jclass self, jlong builder, jobject name, jlongArray sizes, jobject initializer) {
  const nntc_shape shape = nntc_java_shape(env, sizes);
  return nntc_build_weight(pointer(builder), address(env, name), &shape, address(env, initializer));
}

static jint build_layer(JNIEnv *env, jclass self, jlong builder, jobject name, jobject type, jobject keys,
                        jobject inputs, jint count) {
  return nntc_build_layer(pointer(builder), address(env, name), address(env, type), address(env, keys),
                          address(env, inputs), (size_t)count);
}

static jint build_op(JNIEnv *env, jclass self, jlong builder, jlong callback, jboolean has_backward,
                     jboolean samples_are_independent, jobject inputs, jint count, jlongArray output_sizes) {
  const java_op params = {pointer(callback), (size_t)count};
  const nntc_op_descriptor op = {.struct_size = sizeof op,
                                 .forward = on_forward,
                                 .backward = has_backward ? on_backward : NULL,
                                 .params = &params,
                                 .params_size = sizeof params,
                                 .samples_are_independent = samples_are_independent};
  const nntc_shape shape = nntc_java_shape(env, output_sizes);
  return nntc_build_op(pointer(builder), &op, address(env, inputs), (size_t)count, &shape);
}

static void build_output(JNIEnv *env, jclass self, jlong builder, jint value) {
  nntc_build_output(pointer(builder), value);
}

static jint build_refuse(JNIEnv *env, jclass self, jlong builder, jobject cause) {
  return nntc_build_refuse(pointer(builder), address(env, cause));
}

static nntc_shape shape_at(JNIEnv *env, jobjectArray shapes, size_t index) {
  jlongArray sizes = (*env)->GetObjectArrayElement(env, shapes, (jsize)index);
  const nntc_shape shape = nntc_java_shape(env, sizes);
  (*env)->DeleteLocalRef(env, sizes);
  return shape;
}

/* `ranges` has each input's kind, low and high. */
static jint check_layer(JNIEnv *env, jclass self, jlong context, jobject type, jobject keys, jobjectArray input_shapes,
                        jfloatArray ranges, jobjectArray output_shapes) {
  enum { KIND, LOW, HIGH, RANGE_FIELDS };
  const size_t input_count = length_of(env, input_shapes), output_count = length_of(env, output_shapes);
  FREED *inputs = nntc_java_allocate(input_count, sizeof(nntc_check_input));
  FREED *outputs = nntc_java_allocate(output_count, sizeof(nntc_shape));
  if (!inputs || !outputs) return OUT_OF_MEMORY;
  for (size_t i = 0; i < input_count; i++) {
    jfloat range[RANGE_FIELDS];
    (*env)->GetFloatArrayRegion(env, ranges, (jsize)i * RANGE_FIELDS, RANGE_FIELDS, range);
    ((nntc_check_input *)inputs)[i] =
        (nntc_check_input){shape_at(env, input_shapes, i), (nntc_check_input_kind)range[KIND], range[LOW], range[HIGH]};
  }
  for (size_t i = 0; i < output_count; i++) ((nntc_shape *)outputs)[i] = shape_at(env, output_shapes, i);
  const nntc_layer_check check = {.struct_size = sizeof check,
                                  .type = address(env, type),
                                  .keys = address(env, keys),
                                  .inputs = inputs,
                                  .input_count = input_count,
                                  .output_shapes = outputs,
                                  .output_count = output_count};
  return nntc_check_layer(pointer(context), &check);
}

const JNINativeMethod nntc_java_layer_methods[] = {
    {"operandAt", "(JI" FIELDS ")V", (void *)operand_at},
    {"layerKeyBytes", "()I", (void *)layer_key_bytes},
    {"addLayerType", "(J" TEXT TEXTS TEXTS BUFFER "IIJ)I", (void *)add_layer_type},
    {"buildInput", "(JI)I", (void *)build_input},
    {"buildShape", "(JI" FIELDS ")V", (void *)build_shape},
    {"buildIsTraining", "(J)Z", (void *)build_is_training},
    {"buildText", "(J" TEXT ")[B", (void *)build_text},
    {"buildNumber", "(J" TEXT ")D", (void *)build_number},
    {"buildWeight", "(J" TEXT "[J" TEXT ")I", (void *)build_weight},
    {"buildLayer", "(J" TEXT TEXT TEXT BUFFER "I)I", (void *)build_layer},
    {"buildOp", "(JJZZ" BUFFER "I[J)I", (void *)build_op},
    {"buildOutput", "(JI)V", (void *)build_output},
    {"buildRefuse", "(J" TEXT ")I", (void *)build_refuse},
    {"checkLayer", "(J" TEXT TEXT "[[J[F[[J)I", (void *)check_layer},
    {0},
};
