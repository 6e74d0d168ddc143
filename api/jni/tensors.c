/* Tensors, their arithmetic and their pools. */
#include "api/jni/natives.h"

/* Without memory, the library allocates it. */
static jint create(JNIEnv *env, jclass self, jlong context, jobject dtype, jlongArray sizes, jint layout,
                   jobject memory, jint bytes, jobject fields) {
  const nntc_shape shape = nntc_java_shape(env, sizes);
  const char *name = address(env, dtype);
  nntc_tensor *tensor;
  const nntc_status status = memory ? nntc_tensor_wrap(pointer(context), name, &shape, (nntc_layout)layout,
                                                       address(env, memory), (size_t)bytes, &tensor)
                                    : nntc_tensor_create(pointer(context), name, &shape, (nntc_layout)layout, &tensor);
  return put_made(env, fields, status, tensor);
}

static void destroy(JNIEnv *env, jclass self, jlong tensor) { nntc_tensor_destroy(pointer(tensor)); }

static void describe(JNIEnv *env, jclass self, jlong tensor, jobject fields) {
  const nntc_tensor_info *info = nntc_tensor_describe(pointer(tensor));
  nntc_shape strides = {info->shape.rank};
  for (int axis = 0; axis < strides.rank; axis++) strides.dims[axis] = info->strides[axis];
  PUT(shape);
  PUT_AS("strides", strides);
  PUT(offset);
  PUT(dtype);
  PUT(layout);
  PUT_ADDRESS(data);
  PUT(bytes);
  PUT(padding);
  PUT(scale_count);
  PUT_ADDRESS(scales);
  PUT_ADDRESS(zero_points);
}

static jint view(JNIEnv *env, jclass self, jlong source, jlong first, jlongArray sizes, jobject fields) {
  const nntc_shape shape = nntc_java_shape(env, sizes);
  nntc_tensor *made;
  const nntc_status status = nntc_tensor_view(pointer(source), first, &shape, &made);
  return put_made(env, fields, status, made);
}

static jint reshape(JNIEnv *env, jclass self, jlong source, jlongArray sizes, jobject fields) {
  const nntc_shape shape = nntc_java_shape(env, sizes);
  nntc_tensor *made;
  const nntc_status status = nntc_tensor_reshape(pointer(source), &shape, &made);
  return put_made(env, fields, status, made);
}

static jint slice(JNIEnv *env, jclass self, jlong source, jint axis, jlong begin, jlong end, jobject fields) {
  nntc_tensor *made;
  const nntc_status status = nntc_tensor_slice(pointer(source), axis, begin, end, &made);
  return put_made(env, fields, status, made);
}

static jint transpose(JNIEnv *env, jclass self, jlong source, jobject axes, jobject fields) {
  nntc_tensor *made;
  const nntc_status status = nntc_tensor_transpose(pointer(source), address(env, axes), &made);
  return put_made(env, fields, status, made);
}

static jint get(JNIEnv *env, jclass self, jlong tensor, jlongArray index, jobject fields) {
  const nntc_shape place = nntc_java_shape(env, index);
  float value = 0;
  const nntc_status status = nntc_tensor_get(pointer(tensor), place.dims, &value);
  PUT_AS("value", value);
  return status;
}

static jint set(JNIEnv *env, jclass self, jlong tensor, jlongArray index, jfloat value) {
  const nntc_shape place = nntc_java_shape(env, index);
  return nntc_tensor_set(pointer(tensor), place.dims, value);
}

static jint fill(JNIEnv *env, jclass self, jlong tensor, jfloat value) {
  return nntc_tensor_fill(pointer(tensor), value);
}

static jint fill_uniform(JNIEnv *env, jclass self, jlong tensor, jfloat low, jfloat high, jlong seed) {
  return nntc_tensor_fill_uniform(pointer(tensor), low, high, (uint64_t)seed);
}

static jint fill_normal(JNIEnv *env, jclass self, jlong tensor, jfloat mean, jfloat deviation, jlong seed) {
  return nntc_tensor_fill_normal(pointer(tensor), mean, deviation, (uint64_t)seed);
}

static jint copy(JNIEnv *env, jclass self, jlong target, jlong source) {
  return nntc_tensor_copy(pointer(target), pointer(source));
}

static jint convert(JNIEnv *env, jclass self, jlong target, jlong source) {
  return nntc_tensor_convert(pointer(target), pointer(source));
}

static jint compare(JNIEnv *env, jclass self, jlong a, jlong b, jobject fields) {
  double difference = 0;
  const nntc_status status = nntc_tensor_compare(pointer(a), pointer(b), &difference);
  PUT_AS("difference", difference);
  return status;
}

static jint set_scales(JNIEnv *env, jclass self, jlong tensor, jobject scales, jobject zero_points, jint count) {
  return nntc_tensor_set_scales(pointer(tensor), address(env, scales), address(env, zero_points), (size_t)count);
}

static jint quantize(JNIEnv *env, jclass self, jlong target, jlong source) {
  return nntc_tensor_quantize(pointer(target), pointer(source));
}

static jint quantize_with(JNIEnv *env, jclass self, jlong target, jlong source, jobject scales, jobject zero_points,
                          jint count) {
  return nntc_tensor_quantize_with(pointer(target), pointer(source), address(env, scales), address(env, zero_points),
                                   (size_t)count);
}

static jint dequantize(JNIEnv *env, jclass self, jlong target, jlong source) {
  return nntc_tensor_dequantize(pointer(target), pointer(source));
}

static jint print(JNIEnv *env, jclass self, jlong tensor, jobject fields) {
  size_t length;
  nntc_status status = nntc_tensor_print(pointer(tensor), NULL, 0, &length);
  if (status != NNTC_OK) return status;
  FREED *text = nntc_java_allocate(length + 1, 1);
  if (!text) return OUT_OF_MEMORY;
  status = nntc_tensor_print(pointer(tensor), text, length + 1, NULL);
  if (status == NNTC_OK) nntc_java_put_text(env, fields, "text", text);
  return status;
}

static jint combine(JNIEnv *env, jclass self, jlong result, jlong a, jint op, jlong b) {
  return nntc_tensor_combine(pointer(result), pointer(a), (nntc_operator)op, pointer(b));
}

static jint reduce(JNIEnv *env, jclass self, jlong result, jint reducer, jlong x) {
  return nntc_tensor_reduce(pointer(result), (nntc_reducer)reducer, pointer(x));
}

static jint argmax(JNIEnv *env, jclass self, jlong x, jint axis, jobject indices, jint count) {
  return nntc_tensor_argmax(pointer(x), axis, address(env, indices), (size_t)count);
}

static jint matmul(JNIEnv *env, jclass self, jlong result, jlong a, jlong b) {
  return nntc_tensor_matmul(pointer(result), pointer(a), pointer(b));
}

static jint create_pool(JNIEnv *env, jclass self, jlong context, jobject fields) {
  nntc_tensor_pool *pool;
  const nntc_status status = nntc_tensor_pool_create(pointer(context), &pool);
  return put_made(env, fields, status, pool);
}

static void destroy_pool(JNIEnv *env, jclass self, jlong pool) { nntc_tensor_pool_destroy(pointer(pool)); }

static jint request(JNIEnv *env, jclass self, jlong pool, jobject dtype, jlongArray sizes, jint layout, jint first,
                    jint last, jobject fields) {
  const nntc_shape shape = nntc_java_shape(env, sizes);
  nntc_tensor *tensor;
  const nntc_status status =
      nntc_tensor_pool_request(pointer(pool), address(env, dtype), &shape, (nntc_layout)layout, first, last, &tensor);
  return put_made(env, fields, status, tensor);
}

static jint plan_pool(JNIEnv *env, jclass self, jlong pool, jobject fields) {
  size_t bytes = 0;
  const nntc_status status = nntc_tensor_pool_plan(pointer(pool), &bytes);
  PUT_AS("bytes", bytes);
  return status;
}

static jint allocate_pool(JNIEnv *env, jclass self, jlong pool) { return nntc_tensor_pool_allocate(pointer(pool)); }

const JNINativeMethod nntc_java_tensor_methods[] = {
    {"createTensor", "(J" TEXT "[JI" BUFFER "I" FIELDS ")I", (void *)create},
    {"destroyTensor", "(J)V", (void *)destroy},
    {"describeTensor", "(J" FIELDS ")V", (void *)describe},
    {"view", "(JJ[J" FIELDS ")I", (void *)view},
    {"reshape", "(J[J" FIELDS ")I", (void *)reshape},
    {"slice", "(JIJJ" FIELDS ")I", (void *)slice},
    {"transpose", "(J" BUFFER FIELDS ")I", (void *)transpose},
    {"getElement", "(J[J" FIELDS ")I", (void *)get},
    {"setElement", "(J[JF)I", (void *)set},
    {"fill", "(JF)I", (void *)fill},
    {"fillUniform", "(JFFJ)I", (void *)fill_uniform},
    {"fillNormal", "(JFFJ)I", (void *)fill_normal},
    {"copy", "(JJ)I", (void *)copy},
    {"convert", "(JJ)I", (void *)convert},
    {"compare", "(JJ" FIELDS ")I", (void *)compare},
    {"setScales", "(J" BUFFER BUFFER "I)I", (void *)set_scales},
    {"quantizeTensor", "(JJ)I", (void *)quantize},
    {"quantizeWith", "(JJ" BUFFER BUFFER "I)I", (void *)quantize_with},
    {"dequantize", "(JJ)I", (void *)dequantize},
    {"print", "(J" FIELDS ")I", (void *)print},
    {"combine", "(JJIJ)I", (void *)combine},
    {"reduce", "(JIJ)I", (void *)reduce},
    {"argmax", "(JI" BUFFER "I)I", (void *)argmax},
    {"matmul", "(JJJ)I", (void *)matmul},
    {"createPool", "(J" FIELDS ")I", (void *)create_pool},
    {"destroyPool", "(J)V", (void *)destroy_pool},
    {"request", "(J" TEXT "[JIII" FIELDS ")I", (void *)request},
    {"planPool", "(J" FIELDS ")I", (void *)plan_pool},
    {"allocatePool", "(J)I", (void *)allocate_pool},
    {0},
};
