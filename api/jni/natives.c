/* The methods of nntc.Native. Java has checked their arguments, and texts come as direct buffers of UTF-8.
 * Most return a status, which Java turns into an exception. */
#include <stdlib.h>

#include "api/jni/relay.h"

typedef struct {
  nntc_context *context;
  nntc_model *model;
  jobject relay;
} handle;

static handle *handle_of(jlong number) { return (handle *)(intptr_t)number; } /* NOLINT(performance-no-int-to-ptr) */
static nntc_model *model_of(jlong number) { return handle_of(number)->model; }
static void *address(JNIEnv *env, jobject buffer) {
  return buffer ? (*env)->GetDirectBufferAddress(env, buffer) : NULL;
}

/* Java sees the exception rather than the status. */
static nntc_status out_of_memory(JNIEnv *env) {
  jclass error = (*env)->ExceptionCheck(env) ? NULL : (*env)->FindClass(env, "java/lang/OutOfMemoryError");
  if (error) (*env)->ThrowNew(env, error, "in the binding of nntrainer-c");
  return NNTC_NO_MEMORY;
}

/* To be freed; null if memory is short. */
static void *addresses(JNIEnv *env, jobjectArray buffers) {
  const jsize count = (*env)->GetArrayLength(env, buffers);
  void **all = calloc((size_t)count + 1, sizeof *all);
  for (jsize i = 0; all && i < count; i++) {
    jobject buffer = (*env)->GetObjectArrayElement(env, buffers, i);
    all[i] = address(env, buffer);
    (*env)->DeleteLocalRef(env, buffer);
  }
  return all;
}

static jlongArray longs(JNIEnv *env, const int64_t *values, jsize count) {
  jlongArray array = (*env)->NewLongArray(env, count);
  if (array) (*env)->SetLongArrayRegion(env, array, 0, count, (const jlong *)values);
  return array;
}

static jbyteArray last_error(JNIEnv *env, jclass self) { return nntc_java_bytes(env, nntc_last_error()); }

static jboolean is_aligned(JNIEnv *env, jclass self, jobject floats) {
  return (uintptr_t)address(env, floats) % _Alignof(float) == 0;
}

/* Android and OpenJDK give the private field different names. */
static jint descriptor_number(JNIEnv *env, jclass self, jobject descriptor) {
#ifdef __ANDROID__
  jfieldID field = (*env)->GetFieldID(env, (*env)->GetObjectClass(env, descriptor), "descriptor", "I");
#else
  jfieldID field = (*env)->GetFieldID(env, (*env)->GetObjectClass(env, descriptor), "fd", "I");
#endif
  return field ? (*env)->GetIntField(env, descriptor, field) : -1;
}

static void destroy(JNIEnv *env, jclass self, jlong model) {
  handle *h = handle_of(model);
  nntc_model_destroy(h->model);
  nntc_context_destroy(h->context);
  if (h->relay) (*env)->DeleteGlobalRef(env, h->relay);
  free(h);
}

static jlong create(JNIEnv *env, jclass self, jobject relay) {
  handle *h = calloc(1, sizeof *h);
  if (!h) {
    out_of_memory(env);
    return 0;
  }
  h->relay = (*env)->NewGlobalRef(env, relay);
  if (h->relay && nntc_context_create(NULL, &h->context) == NNTC_OK &&
      nntc_context_set_log(h->context, nntc_java_warning, h->relay) == NNTC_OK &&
      nntc_model_create(h->context, &h->model) == NNTC_OK) {
    return (intptr_t)h;
  }
  destroy(env, self, (intptr_t)h);
  out_of_memory(env);
  return 0;
}

static jint set(JNIEnv *env, jclass self, jlong model, jobject section, jobject key, jobject value) {
  return nntc_model_set(model_of(model), address(env, section), address(env, key), address(env, value));
}

static jint compile(JNIEnv *env, jclass self, jlong model, jint mode) {
  return nntc_model_compile(model_of(model), (nntc_mode)mode);
}

static jlong pool_bytes(JNIEnv *env, jclass self, jlong model) {
  const nntc_plan_info *plan = nntc_model_plan(model_of(model));
  return plan ? (jlong)plan->pool_bytes : -1;
}

static jlong port_elements(JNIEnv *env, jclass self, jlong model, jint kind, jint index) {
  const nntc_port_info *port = nntc_model_port(model_of(model), (nntc_port_kind)kind, (size_t)index);
  return port ? port->elements : -1;
}

/* `contents` is the path or the bytes, and `places` has each file's kind, descriptor, offset and length. */
static nntc_file file_of(JNIEnv *env, jobjectArray contents, jlongArray places, jsize index) {
  enum { KIND, DESCRIPTOR, OFFSET, LENGTH, FIELDS };
  jlong place[FIELDS];
  (*env)->GetLongArrayRegion(env, places, index * FIELDS, FIELDS, place);
  jobject buffer = (*env)->GetObjectArrayElement(env, contents, index);
  const void *bytes = address(env, buffer);
  (*env)->DeleteLocalRef(env, buffer);
  if (place[KIND] == NNTC_AT_PATH) return nntc_file_at(bytes);
  if (place[KIND] == NNTC_IN_BUFFER) return nntc_file_in_buffer(bytes, (size_t)place[LENGTH]);
  return nntc_file_in_descriptor((int)place[DESCRIPTOR], place[OFFSET], place[LENGTH]);
}

static jint read_ini(JNIEnv *env, jclass self, jlong model, jobjectArray contents, jlongArray places) {
  const nntc_file file = file_of(env, contents, places, 0);
  return nntc_model_read_ini_from(model_of(model), &file);
}

static jint read_model(JNIEnv *env, jclass self, jlong model, jobjectArray contents, jlongArray places) {
  const nntc_file file = file_of(env, contents, places, 0);
  return nntc_model_read(model_of(model), &file);
}

static jint load_weights(JNIEnv *env, jclass self, jlong model, jobjectArray contents, jlongArray places, jint flags) {
  const jsize count = (*env)->GetArrayLength(env, contents);
  nntc_file *files = calloc((size_t)count + 1, sizeof *files);
  if (!files) return out_of_memory(env);
  for (jsize i = 0; i < count; i++) files[i] = file_of(env, contents, places, i);
  const nntc_status status = nntc_model_load_weights_from(model_of(model), files, (size_t)count, (uint32_t)flags);
  free(files);
  return status;
}

static jint save_weights(JNIEnv *env, jclass self, jlong model, jobject path, jobject dtype, jint flags) {
  return nntc_model_save_weights(model_of(model), address(env, path), address(env, dtype), (uint32_t)flags);
}

static jint save_checkpoint(JNIEnv *env, jclass self, jlong model, jobject path) {
  return nntc_model_save_checkpoint(model_of(model), address(env, path));
}

static jint resume(JNIEnv *env, jclass self, jlong model, jobject path) {
  return nntc_model_resume(model_of(model), address(env, path));
}

static jint train_batch(JNIEnv *env, jclass self, jlong model, jint samples, jobjectArray inputs, jobjectArray labels,
                        jdoubleArray result) {
  void *x = addresses(env, inputs), *y = addresses(env, labels);
  double loss = 0;
  const nntc_status status =
      x && y ? nntc_model_train_batch(model_of(model), samples, x, y, &loss) : out_of_memory(env);
  free(x);
  free(y);
  if (!(*env)->ExceptionCheck(env)) (*env)->SetDoubleArrayRegion(env, result, 0, 1, &loss);
  return status;
}

static jint predict(JNIEnv *env, jclass self, jlong model, jint samples, jobjectArray inputs, jobjectArray outputs) {
  void *x = addresses(env, inputs), *y = addresses(env, outputs);
  const nntc_status status = x && y ? nntc_model_predict(model_of(model), samples, x, y) : out_of_memory(env);
  free(x);
  free(y);
  return status;
}

static jint predict_row(JNIEnv *env, jclass self, jlong model, jobject text, jobjectArray outputs) {
  void *y = addresses(env, outputs);
  const nntc_status status = y ? nntc_model_predict_row(model_of(model), address(env, text), y) : out_of_memory(env);
  free(y);
  return status;
}

static jint set_samples(JNIEnv *env, jclass self, jlong model, jint split, jint samples, jobjectArray inputs,
                        jobjectArray labels) {
  void *x = addresses(env, inputs), *y = addresses(env, labels);
  const nntc_status status =
      x && y ? nntc_model_set_samples(model_of(model), (nntc_split)split, samples, x, y) : out_of_memory(env);
  free(x);
  free(y);
  return status;
}

static jint train(JNIEnv *env, jclass self, jlong model) {
  return nntc_model_train(model_of(model), nntc_java_step,
                          &(nntc_java_listener){handle_of(model)->relay, model_of(model)});
}

static jint train_steps(JNIEnv *env, jclass self, jlong model, jlong steps) {
  return nntc_model_train_steps(model_of(model), steps, nntc_java_step,
                                &(nntc_java_listener){handle_of(model)->relay, model_of(model)});
}

static void cancel(JNIEnv *env, jclass self, jlong model) { nntc_model_cancel(model_of(model)); }

static jboolean is_finished(JNIEnv *env, jclass self, jlong model) {
  const nntc_run_info *run = nntc_model_run_info(model_of(model));
  return run && run->is_finished;
}

static jint evaluate(JNIEnv *env, jclass self, jlong model, jint split, jobjectArray result) {
  const nntc_metrics *metrics;
  const nntc_status status = nntc_model_evaluate(model_of(model), (nntc_split)split, &metrics);
  jobject measured = status == NNTC_OK && !(*env)->ExceptionCheck(env)
                         ? nntc_java_metrics(env, model_of(model), NNTC_LAST_EVALUATION, metrics)
                         : NULL;
  if (measured) (*env)->SetObjectArrayElement(env, result, 0, measured);
  return status;
}

static jbyteArray weight_name(JNIEnv *env, jclass self, jlong model, jint index) {
  const nntc_weight_info *weight = nntc_model_weight(model_of(model), (size_t)index);
  return weight ? nntc_java_bytes(env, weight->name) : NULL;
}

static jlongArray weight_shape(JNIEnv *env, jclass self, jlong model, jint index) {
  const nntc_weight_info *weight = nntc_model_weight(model_of(model), (size_t)index);
  return weight ? longs(env, weight->shape.dims, weight->shape.rank) : NULL;
}

static jint get_weight(JNIEnv *env, jclass self, jlong model, jobject name, jobject values, jint count) {
  return nntc_model_get_weight(model_of(model), address(env, name), address(env, values), count);
}

static jint set_weight(JNIEnv *env, jclass self, jlong model, jobject name, jobject values, jint count) {
  return nntc_model_set_weight(model_of(model), address(env, name), address(env, values), count);
}

static jint accept_initial_weights(JNIEnv *env, jclass self, jlong model) {
  return nntc_model_accept_initial_weights(model_of(model));
}

static jint set_trainable(JNIEnv *env, jclass self, jlong model, jobjectArray layers, jboolean trainable) {
  void *names = addresses(env, layers);
  if (!names) return out_of_memory(env);
  const size_t count = (size_t)(*env)->GetArrayLength(env, layers);
  const nntc_status status = nntc_model_set_trainable(model_of(model), names, count, trainable);
  free(names);
  return status;
}

static jint add_classes(JNIEnv *env, jclass self, jlong model, jobject layer, jint count) {
  return nntc_model_add_classes(model_of(model), address(env, layer), count);
}

#define BYTES "Ljava/nio/ByteBuffer;"
#define FLOATS "Ljava/nio/FloatBuffer;"

static const JNINativeMethod methods[] = {
    {"lastError", "()[B", (void *)last_error},
    {"isAligned", "(" FLOATS ")Z", (void *)is_aligned},
    {"descriptorNumber", "(Ljava/io/FileDescriptor;)I", (void *)descriptor_number},
    {"create", "(Lnntc/Relay;)J", (void *)create},
    {"destroy", "(J)V", (void *)destroy},
    {"set", "(J" BYTES BYTES BYTES ")I", (void *)set},
    {"compile", "(JI)I", (void *)compile},
    {"poolBytes", "(J)J", (void *)pool_bytes},
    {"portElements", "(JII)J", (void *)port_elements},
    {"read", "(J[" BYTES "[J)I", (void *)read_model},
    {"readIni", "(J[" BYTES "[J)I", (void *)read_ini},
    {"loadWeights", "(J[" BYTES "[JI)I", (void *)load_weights},
    {"saveWeights", "(J" BYTES BYTES "I)I", (void *)save_weights},
    {"saveCheckpoint", "(J" BYTES ")I", (void *)save_checkpoint},
    {"resume", "(J" BYTES ")I", (void *)resume},
    {"trainBatch", "(JI[" FLOATS "[" FLOATS "[D)I", (void *)train_batch},
    {"predict", "(JI[" FLOATS "[" FLOATS ")I", (void *)predict},
    {"predictRow", "(J" BYTES "[" FLOATS ")I", (void *)predict_row},
    {"setSamples", "(JII[" FLOATS "[" FLOATS ")I", (void *)set_samples},
    {"train", "(J)I", (void *)train},
    {"trainSteps", "(JJ)I", (void *)train_steps},
    {"cancel", "(J)V", (void *)cancel},
    {"isFinished", "(J)Z", (void *)is_finished},
    {"evaluate", "(JI[Lnntc/Metrics;)I", (void *)evaluate},
    {"weightName", "(JI)[B", (void *)weight_name},
    {"weightShape", "(JI)[J", (void *)weight_shape},
    {"getWeight", "(J" BYTES FLOATS "I)I", (void *)get_weight},
    {"setWeight", "(J" BYTES FLOATS "I)I", (void *)set_weight},
    {"acceptInitialWeights", "(J)I", (void *)accept_initial_weights},
    {"setTrainable", "(J[" BYTES "Z)I", (void *)set_trainable},
    {"addClasses", "(J" BYTES "I)I", (void *)add_classes},
};

JNIEXPORT jint JNI_OnLoad(JavaVM *vm, void *reserved) {
  JNIEnv *env;
  if ((*vm)->GetEnv(vm, (void **)&env, JNI_VERSION_1_6) != JNI_OK || !nntc_java_find_methods(vm, env)) return JNI_ERR;
  jclass natives = (*env)->FindClass(env, "nntc/Native");
  const jint count = sizeof methods / sizeof *methods;
  return natives && (*env)->RegisterNatives(env, natives, methods, count) == JNI_OK ? JNI_VERSION_1_6 : JNI_ERR;
}
