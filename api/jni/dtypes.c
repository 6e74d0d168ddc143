/* Dtypes and quantizers that are written in Java. Their functions run on any of the library's threads. */
#include <math.h>
#include <string.h>

#include "api/jni/natives.h"

/* In the order of Codec.call's cases. */
enum { ENCODE, DECODE, FIT, QUANTIZE, DEQUANTIZE };

/* The user data of a dtype or a quantizer. It lies in a buffer that Java keeps as long as the context. */
typedef struct {
  jobject codec;
  int32_t *has_failed; /* Java reads it. All of a context's codecs have the same. */
  int32_t block_elements, block_bytes, scales_per_group;
} java_codec;

typedef struct {
  void *start;
  int64_t bytes;
} span;

static span floats(const float *values, int64_t count) {
  return (span){(void *)values, count * (int64_t)sizeof(float)};
}

static span blocks(const java_codec *codec, const void *bytes, int64_t count) {
  return (span){(void *)bytes, count / codec->block_elements * codec->block_bytes};
}

/* These functions have no status. After one failure they all give NaN, which fails a step or a save. */
static bool call(const java_codec *codec, int function, span output, span input) {
  const bool can_call =
      !__atomic_load_n(codec->has_failed, __ATOMIC_RELAXED) && output.bytes <= INT32_MAX && input.bytes <= INT32_MAX;
  if (can_call && nntc_java_call_codec(codec->codec, function, output.start, output.bytes, input.start, input.bytes)) {
    return true;
  }
  __atomic_store_n(codec->has_failed, 1, __ATOMIC_RELAXED);
  return false;
}

static void call_for_floats(const java_codec *codec, int function, float *output, int64_t count, span input) {
  if (call(codec, function, floats(output, count), input)) return;
  for (int64_t i = 0; i < count; i++) output[i] = NAN;
}

static void encode(void *codec, void *bytes, const float *codes, int64_t count) {
  const span output = blocks(codec, bytes, count);
  if (!call(codec, ENCODE, output, floats(codes, count))) memset(bytes, 0, (size_t)output.bytes);
}

static void decode(void *codec, float *codes, const void *bytes, int64_t count) {
  call_for_floats(codec, DECODE, codes, count, blocks(codec, bytes, count));
}

static void fit(void *self, float *scales, const float *values, int64_t count) {
  const java_codec *codec = self;
  call_for_floats(codec, FIT, scales, codec->scales_per_group, floats(values, count));
}

static void quantize(void *self, const float *scales, float *values, int64_t count) {
  const java_codec *codec = self;
  call_for_floats(codec, QUANTIZE, values, count, floats(scales, codec->scales_per_group));
}

static void dequantize(void *self, const float *scales, float *codes, int64_t count) {
  const java_codec *codec = self;
  call_for_floats(codec, DEQUANTIZE, codes, count, floats(scales, codec->scales_per_group));
}

static jint codec_bytes(JNIEnv *env, jclass self) { return sizeof(java_codec); }

static jint add_dtype(JNIEnv *env, jclass self, jlong context, jobject state, jlong codec, jobject has_failed,
                      jobject name, jint block_elements, jint block_bytes, jobject quantizer, jint min_code,
                      jint max_code) {
  java_codec *data = address(env, state);
  *data = (java_codec){pointer(codec), address(env, has_failed), block_elements, block_bytes};
  const nntc_dtype_descriptor dtype = {.struct_size = sizeof dtype,
                                       .name = address(env, name),
                                       .block_elements = block_elements,
                                       .block_bytes = block_bytes,
                                       .encode = encode,
                                       .decode = decode,
                                       .user_data = data,
                                       .quantizer = address(env, quantizer),
                                       .min_code = min_code,
                                       .max_code = max_code};
  return nntc_context_add_dtype(pointer(context), &dtype);
}

static jint add_quantizer(JNIEnv *env, jclass self, jlong context, jobject state, jlong codec, jobject has_failed,
                          jobject name, jint scales_per_group) {
  java_codec *data = address(env, state);
  *data = (java_codec){pointer(codec), address(env, has_failed), .scales_per_group = scales_per_group};
  const nntc_quantizer_descriptor quantizer = {.struct_size = sizeof quantizer,
                                               .name = address(env, name),
                                               .scales_per_group = scales_per_group,
                                               .fit = fit,
                                               .quantize = quantize,
                                               .dequantize = dequantize,
                                               .user_data = data};
  return nntc_context_add_quantizer(pointer(context), &quantizer);
}

const JNINativeMethod nntc_java_dtype_methods[] = {
    {"codecBytes", "()I", (void *)codec_bytes},
    {"addDtype", "(J" BUFFER "J" BUFFER TEXT "II" TEXT "II)I", (void *)add_dtype},
    {"addQuantizer", "(J" BUFFER "J" BUFFER TEXT "I)I", (void *)add_quantizer},
    {0},
};
