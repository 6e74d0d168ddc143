/* What the methods of nntc.Native share. Java has checked their arguments. Handles come as numbers, and texts and
 * arrays as direct buffers. Most return a status, which Java turns into an exception, and put results into Fields. */
#ifndef NNTC_API_JNI_NATIVES_H
#define NNTC_API_JNI_NATIVES_H

#include <jni.h>
#include <stdlib.h>

#include "nntc/nntc.h"

/* In place of a status. Java throws an OutOfMemoryError. */
enum { OUT_OF_MEMORY = -1 };

/* Types in the signatures of methods. */
#define BUFFER "Ljava/nio/Buffer;"
#define BUFFERS "[" BUFFER
#define TEXT "Ljava/nio/ByteBuffer;"
#define TEXTS "[" TEXT
#define FIELDS "Lnntc/Fields;"
#define FILES BUFFERS "[J"
#define DESTINATION TEXT "IJ"

/* Each list ends with an empty row. */
extern const JNINativeMethod nntc_java_description_methods[], nntc_java_descriptor_methods[], nntc_java_dtype_methods[],
    nntc_java_file_methods[], nntc_java_generation_methods[], nntc_java_integer_methods[], nntc_java_layer_methods[],
    nntc_java_model_methods[], nntc_java_run_methods[], nntc_java_tensor_methods[];

static inline void *pointer(jlong number) { return (void *)(intptr_t)number; } /* NOLINT(performance-no-int-to-ptr) */

static inline void *address(JNIEnv *env, jobject buffer) {
  return buffer ? (*env)->GetDirectBufferAddress(env, buffer) : NULL;
}

static inline size_t length_of(JNIEnv *env, jarray array) { return (size_t)(*env)->GetArrayLength(env, array); }

/* The block of a variable that is declared so is freed as its scope ends. */
#define FREED __attribute__((cleanup(free_variable))) void
static inline void free_variable(void **block) { free(*block); }

/* Makes an array of zeros, which is to be freed. It is null only if memory is short, even for a count of 0. */
void *nntc_java_allocate(size_t count, size_t bytes);

/* These make a C array of pointers, which is to be freed; null if memory is short. */
void *nntc_java_addresses(JNIEnv *env, jobjectArray buffers);
void *nntc_java_handles(JNIEnv *env, jlongArray handles);

/* The array has at most NNTC_MAX_RANK sizes. */
nntc_shape nntc_java_shape(JNIEnv *env, jlongArray sizes);

/* The bytes of a text, since JNI's own strings are not quite UTF-8. Null stays null. */
jbyteArray nntc_java_bytes(JNIEnv *env, const char *text);

/* These put a value into an nntc.Fields. They do nothing if that is null, or an exception is pending. */
void nntc_java_put_integer(JNIEnv *env, jobject fields, const char *name, int64_t value);
void nntc_java_put_real(JNIEnv *env, jobject fields, const char *name, double value);
void nntc_java_put_text(JNIEnv *env, jobject fields, const char *name, const char *value);
void nntc_java_put_address(JNIEnv *env, jobject fields, const char *name, const void *value);
void nntc_java_put_shape(JNIEnv *env, jobject fields, const char *name, nntc_shape value);

/* Puts a value into the variable `fields`, by its type. */
#define PUT_AS(name, value) \
  _Generic((value),                         \
      float: nntc_java_put_real,            \
      double: nntc_java_put_real,           \
      const char *: nntc_java_put_text,     \
      nntc_shape: nntc_java_put_shape,      \
      default: nntc_java_put_integer)(env, fields, (name), (value))

/* These put a member of the struct that the variable `info` points to, under its name. */
#define PUT(member) PUT_AS(#member, info->member)
#define PUT_ADDRESS(member) nntc_java_put_address(env, fields, #member, info->member)

/* Puts a handle that a call has made, and passes on that call's status. */
static inline jint put_made(JNIEnv *env, jobject fields, nntc_status status, const void *handle) {
  nntc_java_put_address(env, fields, "made", handle);
  return status;
}

/* A callback's user data is a global reference to an nntc.Callback. It starts with the first function, puts its
 * arguments into the fields, and then makes the call, which gives 0 if it has failed. The fields are null if Java
 * cannot be entered. */
jobject nntc_java_begin_callback(JNIEnv **env);
jlong nntc_java_call(JNIEnv *env, void *callback, jobject fields);

/* Calls an nntc.Codec with two buffers, on any thread, and returns whether that has succeeded. */
bool nntc_java_call_codec(jobject codec, int function, void *output, int64_t output_bytes, void *input,
                          int64_t input_bytes);

#endif
