/* A model's sections and keys. */
#include "api/jni/natives.h"

static jint set(JNIEnv *env, jclass self, jlong model, jobject section, jobject key, jobject value) {
  return nntc_model_set(pointer(model), address(env, section), address(env, key), address(env, value));
}

static jbyteArray get(JNIEnv *env, jclass self, jlong model, jobject section, jobject key) {
  return nntc_java_bytes(env, nntc_model_get(pointer(model), address(env, section), address(env, key)));
}

static jboolean section_at(JNIEnv *env, jclass self, jlong model, jint index, jobject fields) {
  const nntc_section_info *info = nntc_model_section(pointer(model), (size_t)index);
  if (!info) return false;
  PUT(name);
  PUT(kind);
  PUT(file);
  PUT(line);
  return true;
}

static jboolean key_at(JNIEnv *env, jclass self, jlong model, jobject section, jint index, jobject fields) {
  const nntc_key_info *info = nntc_model_key(pointer(model), address(env, section), (size_t)index);
  if (!info) return false;
  PUT(key);
  PUT(value);
  PUT(line);
  return true;
}

static jint section_kind_of(JNIEnv *env, jclass self, jobject name) { return nntc_section_kind_of(address(env, name)); }

static jint expand(JNIEnv *env, jclass self, jlong model) { return nntc_model_expand(pointer(model)); }

static jint copy_section(JNIEnv *env, jclass self, jlong model, jobject name, jlong from, jobject from_name) {
  return nntc_model_copy_section(pointer(model), address(env, name), pointer(from), address(env, from_name));
}

static jint write_ini(JNIEnv *env, jclass self, jlong model, jobject path) {
  return nntc_model_write_ini(pointer(model), address(env, path));
}

static jint check_key(JNIEnv *env, jclass self, jlong context, jint kind, jobject type, jobject key, jobject value,
                      jobject fields) {
  nntc_key_names *info = &(nntc_key_names){0};
  const nntc_status status = nntc_check_key(pointer(context), (nntc_section_kind)kind, address(env, type),
                                            address(env, key), address(env, value), info);
  PUT(name);
  PUT(alias);
  return status;
}

static jboolean layer_type_is_source(JNIEnv *env, jclass self, jlong context, jobject type) {
  return nntc_layer_type_is_source(pointer(context), address(env, type));
}

const JNINativeMethod nntc_java_description_methods[] = {
    {"set", "(J" TEXT TEXT TEXT ")I", (void *)set},
    {"get", "(J" TEXT TEXT ")[B", (void *)get},
    {"section", "(JI" FIELDS ")Z", (void *)section_at},
    {"key", "(J" TEXT "I" FIELDS ")Z", (void *)key_at},
    {"sectionKindOf", "(" TEXT ")I", (void *)section_kind_of},
    {"expand", "(J)I", (void *)expand},
    {"copySection", "(J" TEXT "J" TEXT ")I", (void *)copy_section},
    {"writeIni", "(J" TEXT ")I", (void *)write_ini},
    {"checkKey", "(JI" TEXT TEXT TEXT FIELDS ")I", (void *)check_key},
    {"layerTypeIsSource", "(J" TEXT ")Z", (void *)layer_type_is_source},
    {0},
};
