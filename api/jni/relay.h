/* The library's callbacks, passed on to an nntc.Relay. It catches what listeners throw. */
#ifndef NNTC_API_JNI_RELAY_H
#define NNTC_API_JNI_RELAY_H

#include <jni.h>

#include "nntc/nntc.h"

/* Returns false with an exception pending. */
bool nntc_java_find_methods(JavaVM *vm, JNIEnv *env);

/* The user data is a global reference to the relay. */
void nntc_java_warning(void *relay, const char *message);

typedef struct {
  jobject relay;
  nntc_model *model;
} nntc_java_listener;

bool nntc_java_step(void *listener, const nntc_progress *progress);

/* An nntc.Metrics, or null with an exception pending. */
jobject nntc_java_metrics(JNIEnv *env, nntc_model *model, nntc_evaluation evaluation, const nntc_metrics *metrics);

/* The bytes of a text, since JNI's own strings are not quite UTF-8. */
jbyteArray nntc_java_bytes(JNIEnv *env, const char *text);

#endif
