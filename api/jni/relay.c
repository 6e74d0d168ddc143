#include "api/jni/relay.h"

#include <math.h>
#include <string.h>

/* Set once, as the library loads. */
static JavaVM *java_vm;
static jclass metrics_class;
static jmethodID on_warning, on_step, new_metrics, add_metric;

bool nntc_java_find_methods(JavaVM *vm, JNIEnv *env) {
  java_vm = vm;
  jclass relay = (*env)->FindClass(env, "nntc/Relay");
  if (!relay) return false;
  on_warning = (*env)->GetMethodID(env, relay, "warning", "([B)V");
  if (!on_warning) return false;
  on_step = (*env)->GetMethodID(env, relay, "step", "(JJJJJJDLnntc/Metrics;)Z");
  if (!on_step) return false;
  jclass metrics = (*env)->FindClass(env, "nntc/Metrics");
  if (!metrics) return false;
  new_metrics = (*env)->GetMethodID(env, metrics, "<init>", "(JDD)V");
  if (!new_metrics) return false;
  add_metric = (*env)->GetMethodID(env, metrics, "add", "([BD)V");
  if (!add_metric) return false;
  metrics_class = (*env)->NewGlobalRef(env, metrics);
  return metrics_class != NULL;
}

/* Callbacks come on the thread that called the model. Null if Java may not be entered now. */
static JNIEnv *enter(void) {
  JNIEnv *env;
  if ((*java_vm)->GetEnv(java_vm, (void **)&env, JNI_VERSION_1_6) != JNI_OK) return NULL;
  return (*env)->ExceptionCheck(env) || (*env)->PushLocalFrame(env, 2) != JNI_OK ? NULL : env;
}

static bool leave(JNIEnv *env) {
  (*env)->PopLocalFrame(env, NULL);
  return !(*env)->ExceptionCheck(env);
}

void nntc_java_warning(void *relay, const char *message) {
  JNIEnv *env = enter();
  if (!env) return;
  jbyteArray bytes = nntc_java_bytes(env, message);
  if (bytes) (*env)->CallVoidMethod(env, relay, on_warning, bytes);
  leave(env);
}

bool nntc_java_step(void *listener, const nntc_progress *p) {
  const nntc_java_listener *to = listener;
  JNIEnv *env = enter();
  if (!env) return false;
  jobject validation = p->validation ? nntc_java_metrics(env, to->model, NNTC_LAST_VALIDATION, p->validation) : NULL;
  const bool continues = !(*env)->ExceptionCheck(env) &&
                         (*env)->CallBooleanMethod(env, to->relay, on_step, p->epoch, p->epochs, p->epoch_step,
                                                   p->epoch_steps, p->steps, p->samples, p->loss, validation);
  return leave(env) && continues;
}

jobject nntc_java_metrics(JNIEnv *env, nntc_model *model, nntc_evaluation evaluation, const nntc_metrics *metrics) {
  jobject result = (*env)->NewObject(env, metrics_class, new_metrics, metrics->samples, metrics->loss,
                                     metrics->has_accuracy ? metrics->accuracy : (double)NAN);
  const nntc_metric_info *metric;
  for (size_t i = 0; result && (metric = nntc_model_metric(model, evaluation, i)); i++) {
    jbyteArray name = nntc_java_bytes(env, metric->name);
    if (name) (*env)->CallVoidMethod(env, result, add_metric, name, metric->value);
    if ((*env)->ExceptionCheck(env)) return NULL;
    (*env)->DeleteLocalRef(env, name);
  }
  return result;
}

jbyteArray nntc_java_bytes(JNIEnv *env, const char *text) {
  const jsize length = (jsize)strlen(text);
  jbyteArray bytes = (*env)->NewByteArray(env, length);
  if (bytes) (*env)->SetByteArrayRegion(env, bytes, 0, length, (const jbyte *)text);
  return bytes;
}
