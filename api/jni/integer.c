/* Integer models, and their arithmetic. */
#include "api/jni/natives.h"

/* Arrays that are empty are left out of the options. */
static jint quantize(JNIEnv *env, jclass self, jlong model, jobject path, jobject activations, jobject weight_dtype,
                     jint calibration, jint flags, jint save_flags, jlong samples, jobjectArray sources,
                     jobjectArray inputs, jobjectArray input_paths, jlongArray input_tensors) {
  FREED *weights = nntc_java_addresses(env, sources);
  FREED *arrays = nntc_java_addresses(env, inputs);
  FREED *paths = nntc_java_addresses(env, input_paths);
  FREED *tensors = nntc_java_handles(env, input_tensors);
  if (!weights || !arrays || !paths || !tensors) return OUT_OF_MEMORY;
  const nntc_integer_options options = {.struct_size = sizeof options,
                                        .activations = address(env, activations),
                                        .weight_dtype = address(env, weight_dtype),
                                        .calibration = (nntc_calibration)calibration,
                                        .inputs = length_of(env, inputs) ? arrays : NULL,
                                        .samples = samples,
                                        .sources = length_of(env, sources) ? weights : NULL,
                                        .source_count = length_of(env, sources),
                                        .input_paths = length_of(env, input_paths) ? paths : NULL,
                                        .flags = (uint32_t)flags,
                                        .input_tensors = length_of(env, input_tensors) ? tensors : NULL,
                                        .save_flags = (uint32_t)save_flags};
  return nntc_model_quantize(pointer(model), &options, address(env, path));
}

static jboolean quantization(JNIEnv *env, jclass self, jlong model, jobject fields) {
  const nntc_quantization_info *info = nntc_model_quantization(pointer(model));
  if (!info) return false;
  PUT(samples);
  PUT(outliers);
  PUT(output_error);
  PUT(top1_agreement);
  PUT(has_top1_agreement);
  return true;
}

static jboolean wide_tensor(JNIEnv *env, jclass self, jlong model, jint index, jobject fields) {
  const nntc_wide_tensor_info *info = nntc_model_wide_tensor(pointer(model), (size_t)index);
  if (!info) return false;
  PUT(name);
  PUT(layer);
  PUT(dtype);
  return true;
}

static jboolean quantized_layer(JNIEnv *env, jclass self, jlong model, jint index, jobject fields) {
  const nntc_quantized_layer_info *info = nntc_model_quantized_layer(pointer(model), (size_t)index);
  if (!info) return false;
  PUT(name);
  PUT(signal_to_noise);
  PUT(is_float_island);
  return true;
}

static void multiplier_from_real(JNIEnv *env, jclass self, jdouble real, jboolean flushes, jobject fields) {
  const nntc_multiplier multiplier =
      flushes ? nntc_multiplier_from_real_flushed(real) : nntc_multiplier_from_real(real);
  const nntc_multiplier *info = &multiplier;
  PUT(mantissa);
  PUT(exponent);
}

static jint apply_multiplier(JNIEnv *env, jclass self, jint mantissa, jint exponent, jlong x) {
  return nntc_multiplier_apply((nntc_multiplier){mantissa, exponent}, x);
}

static jint activation_code_range(JNIEnv *env, jclass self, jfloat scale, jint zero_point, jfloat real_min,
                                  jfloat real_max, jint min_code, jint max_code, jobject fields) {
  nntc_code_range *info = &(nntc_code_range){0};
  const nntc_status status =
      nntc_activation_code_range(scale, zero_point, real_min, real_max, (nntc_code_range){min_code, max_code}, info);
  PUT(min);
  PUT(max);
  return status;
}

static jint affine_from_range(JNIEnv *env, jclass self, jfloat min, jfloat max, jint min_code, jint max_code,
                              jboolean symmetric, jobject fields) {
  nntc_affine *info = &(nntc_affine){0};
  const nntc_status status = nntc_affine_from_range(min, max, (nntc_code_range){min_code, max_code}, symmetric, info);
  PUT(scale);
  PUT(zero_point);
  PUT(min);
  PUT(max);
  return status;
}

const JNINativeMethod nntc_java_integer_methods[] = {
    {"quantize", "(J" TEXT TEXT TEXT "IIIJ" TEXTS BUFFERS TEXTS "[J)I", (void *)quantize},
    {"quantization", "(J" FIELDS ")Z", (void *)quantization},
    {"wideTensor", "(JI" FIELDS ")Z", (void *)wide_tensor},
    {"quantizedLayer", "(JI" FIELDS ")Z", (void *)quantized_layer},
    {"multiplierFromReal", "(DZ" FIELDS ")V", (void *)multiplier_from_real},
    {"applyMultiplier", "(IIJ)I", (void *)apply_multiplier},
    {"activationCodeRange", "(FIFFII" FIELDS ")I", (void *)activation_code_range},
    {"affineFromRange", "(FFIIZ" FIELDS ")I", (void *)affine_from_range},
    {0},
};
