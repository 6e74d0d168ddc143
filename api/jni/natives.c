/* Loads the binding, and carries values between C and Java. */
#include "api/jni/natives.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>

/* Set once, as the library loads. Android's keep rules must name each class and method that is looked up here. */
static JavaVM *java_vm;
static jclass fields_class;
static jmethodID new_fields, put_integer, put_real, put_text, put_address, put_integers, call, call_codec;
static pthread_key_t attached; /* It is set in the threads that were attached here. */

void *nntc_java_allocate(size_t count, size_t bytes) { return calloc(count + 1, bytes); }

void *nntc_java_addresses(JNIEnv *env, jobjectArray buffers) {
  const size_t count = length_of(env, buffers);
  void **all = nntc_java_allocate(count, sizeof *all);
  for (size_t i = 0; all && i < count; i++) {
    jobject buffer = (*env)->GetObjectArrayElement(env, buffers, (jsize)i);
    all[i] = address(env, buffer);
    (*env)->DeleteLocalRef(env, buffer);
  }
  return all;
}

void *nntc_java_handles(JNIEnv *env, jlongArray handles) {
  const size_t count = length_of(env, handles);
  void **all = nntc_java_allocate(count, sizeof *all);
  for (size_t i = 0; all && i < count; i++) {
    jlong handle;
    (*env)->GetLongArrayRegion(env, handles, (jsize)i, 1, &handle);
    all[i] = pointer(handle);
  }
  return all;
}

nntc_shape nntc_java_shape(JNIEnv *env, jlongArray sizes) {
  nntc_shape shape = {(*env)->GetArrayLength(env, sizes)};
  (*env)->GetLongArrayRegion(env, sizes, 0, shape.rank, (jlong *)shape.dims);
  return shape;
}

jbyteArray nntc_java_bytes(JNIEnv *env, const char *text) {
  if (!text || (*env)->ExceptionCheck(env)) return NULL;
  const jsize length = (jsize)strlen(text);
  jbyteArray bytes = (*env)->NewByteArray(env, length);
  if (bytes) (*env)->SetByteArrayRegion(env, bytes, 0, length, (const jbyte *)text);
  return bytes;
}

static bool can_put(JNIEnv *env, jobject fields) { return fields && !(*env)->ExceptionCheck(env); }

static void put(JNIEnv *env, jobject fields, jmethodID method, const char *name, jvalue value) {
  jstring key = can_put(env, fields) ? (*env)->NewStringUTF(env, name) : NULL;
  if (!key) return;
  (*env)->CallVoidMethodA(env, fields, method, (jvalue[]){{.l = key}, value});
  if (!(*env)->ExceptionCheck(env)) (*env)->DeleteLocalRef(env, key);
}

void nntc_java_put_integer(JNIEnv *env, jobject fields, const char *name, int64_t value) {
  put(env, fields, put_integer, name, (jvalue){.j = value});
}

void nntc_java_put_real(JNIEnv *env, jobject fields, const char *name, double value) {
  put(env, fields, put_real, name, (jvalue){.d = value});
}

void nntc_java_put_address(JNIEnv *env, jobject fields, const char *name, const void *value) {
  put(env, fields, put_address, name, (jvalue){.j = (jlong)(uintptr_t)value});
}

void nntc_java_put_text(JNIEnv *env, jobject fields, const char *name, const char *value) {
  if (!can_put(env, fields)) return;
  jbyteArray bytes = nntc_java_bytes(env, value);
  put(env, fields, put_text, name, (jvalue){.l = bytes});
  (*env)->DeleteLocalRef(env, bytes);
}

void nntc_java_put_shape(JNIEnv *env, jobject fields, const char *name, nntc_shape value) {
  jlongArray sizes = can_put(env, fields) ? (*env)->NewLongArray(env, value.rank) : NULL;
  if (!sizes) return;
  (*env)->SetLongArrayRegion(env, sizes, 0, value.rank, (const jlong *)value.dims);
  put(env, fields, put_integers, name, (jvalue){.l = sizes});
  (*env)->DeleteLocalRef(env, sizes);
}

/* All callbacks but those of dtypes come on the thread that called the model. */
jobject nntc_java_begin_callback(JNIEnv **env) {
  if ((*java_vm)->GetEnv(java_vm, (void **)env, JNI_VERSION_1_6) != JNI_OK || (**env)->ExceptionCheck(*env)) {
    return NULL;
  }
  return (**env)->NewObject(*env, fields_class, new_fields);
}

jlong nntc_java_call(JNIEnv *env, void *callback, jobject fields) {
  if (!fields) return 0;
  const jlong result = can_put(env, fields) ? (*env)->CallLongMethod(env, callback, call, fields) : 0;
  const bool has_thrown = (*env)->ExceptionCheck(env);
  (*env)->DeleteLocalRef(env, fields);
  return has_thrown ? 0 : result;
}

static void detach(void *unused) { (*java_vm)->DetachCurrentThread(java_vm); }

/* The library's threads are attached as daemons, so that they do not keep the JVM from exiting, until they end. They
 * block all signals, but a JVM needs those of faults for its null checks and safepoints. */
static JNIEnv *enter_java(void) {
  JNIEnv *env = NULL;
  if ((*java_vm)->GetEnv(java_vm, (void **)&env, JNI_VERSION_1_6) == JNI_OK) return env;
  static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
  sigset_t needed;
  sigemptyset(&needed);
  for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) sigaddset(&needed, faults[i]);
  pthread_sigmask(SIG_UNBLOCK, &needed, NULL);
  JavaVMAttachArgs arguments = {JNI_VERSION_1_6, "nntc worker"};
  if ((*java_vm)->AttachCurrentThreadAsDaemon(java_vm, (void *)&env, &arguments) != JNI_OK) return NULL;
  if (pthread_setspecific(attached, env) == 0) return env;
  detach(NULL);
  return NULL;
}

bool nntc_java_call_codec(jobject codec, int function, void *output, int64_t output_bytes, void *input,
                          int64_t input_bytes) {
  JNIEnv *env = enter_java();
  if (!env || (*env)->ExceptionCheck(env)) return false;
  jobject first = (*env)->NewDirectByteBuffer(env, output, output_bytes);
  jobject second = first ? (*env)->NewDirectByteBuffer(env, input, input_bytes) : NULL;
  const bool is_done = second && (*env)->CallBooleanMethod(env, codec, call_codec, function, first, second);
  const bool has_thrown = (*env)->ExceptionCheck(env);
  (*env)->ExceptionClear(env); /* No Java code waits for it on a worker. */
  (*env)->DeleteLocalRef(env, first);
  (*env)->DeleteLocalRef(env, second);
  return is_done && !has_thrown;
}

static jbyteArray last_error(JNIEnv *env, jclass self) { return nntc_java_bytes(env, nntc_last_error()); }

static jbyteArray version(JNIEnv *env, jclass self) { return nntc_java_bytes(env, nntc_version()); }

/* The copy is never freed, since the library may outlast these classes. */
static jint set_default_temporary_folder(JNIEnv *env, jclass self, jobject folder) {
  static char *copy;
  const char *name = address(env, folder);
  if (!name) return NNTC_OK;
  copy = strdup(name);
  if (!copy) return OUT_OF_MEMORY;
  nntc_set_default_temporary_folder(copy);
  return NNTC_OK;
}

static jlong new_reference(JNIEnv *env, jclass self, jobject object) {
  return (jlong)(uintptr_t)(*env)->NewGlobalRef(env, object);
}

static void delete_reference(JNIEnv *env, jclass self, jlong reference) {
  (*env)->DeleteGlobalRef(env, pointer(reference));
}

static jlong address_of(JNIEnv *env, jclass self, jobject buffer) { return (jlong)(uintptr_t)address(env, buffer); }

static jobject bytes_at(JNIEnv *env, jclass self, jlong start, jint count) {
  return (*env)->NewDirectByteBuffer(env, pointer(start), count);
}

static jlong pointer_at(JNIEnv *env, jclass self, jlong array, jint index) {
  void *const *pointers = pointer(array);
  return (jlong)(uintptr_t)pointers[index];
}

static jbyteArray text_at(JNIEnv *env, jclass self, jlong text) { return nntc_java_bytes(env, pointer(text)); }

static const JNINativeMethod methods[] = {
    {"lastError", "()[B", (void *)last_error},
    {"version", "()[B", (void *)version},
    {"setDefaultTemporaryFolder", "(" TEXT ")I", (void *)set_default_temporary_folder},
    {"newReference", "(Ljava/lang/Object;)J", (void *)new_reference},
    {"deleteReference", "(J)V", (void *)delete_reference},
    {"addressOf", "(" BUFFER ")J", (void *)address_of},
    {"bytesAt", "(JI)Ljava/nio/ByteBuffer;", (void *)bytes_at},
    {"pointerAt", "(JI)J", (void *)pointer_at},
    {"textAt", "(J)[B", (void *)text_at},
    {0},
};

static bool find_methods(JNIEnv *env) {
  static const struct {
    jmethodID *method;
    const char *owner, *name, *signature;
  } wanted[] = {
      {&new_fields, "nntc/Fields", "<init>", "()V"},
      {&put_integer, "nntc/Fields", "putInteger", "(Ljava/lang/String;J)V"},
      {&put_real, "nntc/Fields", "putReal", "(Ljava/lang/String;D)V"},
      {&put_text, "nntc/Fields", "putText", "(Ljava/lang/String;[B)V"},
      {&put_address, "nntc/Fields", "putAddress", "(Ljava/lang/String;J)V"},
      {&put_integers, "nntc/Fields", "putIntegers", "(Ljava/lang/String;[J)V"},
      {&call, "nntc/Callback", "call", "(" FIELDS ")J"},
      {&call_codec, "nntc/Codec", "call", "(ILjava/nio/ByteBuffer;Ljava/nio/ByteBuffer;)Z"},
  };
  for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++) {
    jclass owner = (*env)->FindClass(env, wanted[i].owner);
    *wanted[i].method = owner ? (*env)->GetMethodID(env, owner, wanted[i].name, wanted[i].signature) : NULL;
    if (!*wanted[i].method) return false;
    if (wanted[i].method == &new_fields) fields_class = (*env)->NewGlobalRef(env, owner);
  }
  return fields_class != NULL;
}

static bool register_methods(JNIEnv *env) {
  const JNINativeMethod *const lists[] = {
      methods,
      nntc_java_description_methods,
      nntc_java_descriptor_methods,
      nntc_java_dtype_methods,
      nntc_java_file_methods,
      nntc_java_generation_methods,
      nntc_java_integer_methods,
      nntc_java_layer_methods,
      nntc_java_model_methods,
      nntc_java_run_methods,
      nntc_java_tensor_methods,
  };
  jclass natives = (*env)->FindClass(env, "nntc/Native");
  for (size_t i = 0; natives && i < sizeof lists / sizeof *lists; i++) {
    jint count = 0;
    while (lists[i][count].name) count++;
    if ((*env)->RegisterNatives(env, natives, lists[i], count) != JNI_OK) return false;
  }
  return natives != NULL;
}

JNIEXPORT jint JNI_OnLoad(JavaVM *vm, void *reserved) {
  JNIEnv *env;
  java_vm = vm;
  if ((*vm)->GetEnv(vm, (void **)&env, JNI_VERSION_1_6) != JNI_OK) return JNI_ERR;
  if (pthread_key_create(&attached, detach) != 0) return JNI_ERR;
  return find_methods(env) && register_methods(env) ? JNI_VERSION_1_6 : JNI_ERR;
}
