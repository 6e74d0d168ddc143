/* Gets at the file behind a java.io.FileDescriptor, by a duplicate that the caller closes. */
#include <fcntl.h>
#include <unistd.h>

#include "api/jni/natives.h"

#ifdef __ANDROID__
/* A FileDescriptor's number is outside Android's SDK, which has this way instead. It throws an IOException. */
static jint duplicate(JNIEnv *env, jclass self, jobject descriptor) {
  jclass parcels = (*env)->FindClass(env, "android/os/ParcelFileDescriptor");
  if (!parcels) return -1;
  jmethodID wrap_duplicate =
      (*env)->GetStaticMethodID(env, parcels, "dup", "(Ljava/io/FileDescriptor;)Landroid/os/ParcelFileDescriptor;");
  if (!wrap_duplicate) return -1;
  jmethodID detach = (*env)->GetMethodID(env, parcels, "detachFd", "()I");
  if (!detach) return -1;
  jobject parcel = (*env)->CallStaticObjectMethod(env, parcels, wrap_duplicate, descriptor);
  return (*env)->ExceptionCheck(env) ? -1 : (*env)->CallIntMethod(env, parcel, detach);
}
#else
static jint duplicate(JNIEnv *env, jclass self, jobject descriptor) {
  jfieldID number = (*env)->GetFieldID(env, (*env)->GetObjectClass(env, descriptor), "fd", "I");
  return number ? fcntl((*env)->GetIntField(env, descriptor, number), F_DUPFD_CLOEXEC, 0) : -1;
}
#endif

static void close_descriptor(JNIEnv *env, jclass self, jint number) { close(number); }

const JNINativeMethod nntc_java_descriptor_methods[] = {
    {"duplicate", "(Ljava/io/FileDescriptor;)I", (void *)duplicate},
    {"closeDescriptor", "(I)V", (void *)close_descriptor},
    {0},
};
