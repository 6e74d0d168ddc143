/* Contexts, and a model's life, plan, weights and entries. */
#include "api/jni/natives.h"

static void on_warning(void *callback, const char *message) {
  JNIEnv *env;
  jobject fields = nntc_java_begin_callback(&env);
  PUT_AS("message", message);
  nntc_java_call(env, callback, fields);
}

/* The callback gives the descriptor plus 1, so that its failure is -1. */
static int on_swap_file(void *callback) {
  JNIEnv *env;
  jobject fields = nntc_java_begin_callback(&env);
  return (int)(nntc_java_call(env, callback, fields) - 1);
}

static jint create_context(JNIEnv *env, jclass self, jobject fields) {
  nntc_context *context;
  const nntc_status status = nntc_context_create(NULL, &context);
  return put_made(env, fields, status, context);
}

static void destroy_context(JNIEnv *env, jclass self, jlong context) { nntc_context_destroy(pointer(context)); }

static jint set_log(JNIEnv *env, jclass self, jlong context, jlong callback) {
  return nntc_context_set_log(pointer(context), callback ? on_warning : NULL, pointer(callback));
}

static jint set_swap_files(JNIEnv *env, jclass self, jlong context, jlong callback) {
  return nntc_context_set_swap_files(pointer(context), callback ? on_swap_file : NULL, pointer(callback));
}

static jint create(JNIEnv *env, jclass self, jlong context, jobject fields) {
  nntc_model *model;
  const nntc_status status = nntc_model_create(pointer(context), &model);
  return put_made(env, fields, status, model);
}

static void destroy(JNIEnv *env, jclass self, jlong model) { nntc_model_destroy(pointer(model)); }

static jint compile(JNIEnv *env, jclass self, jlong model, jint mode) {
  return nntc_model_compile(pointer(model), (nntc_mode)mode);
}

static jint compile_for_weights(JNIEnv *env, jclass self, jlong model, jint mode, jobjectArray paths) {
  FREED *all = nntc_java_addresses(env, paths);
  if (!all) return OUT_OF_MEMORY;
  return nntc_model_compile_for_weights(pointer(model), (nntc_mode)mode, all, length_of(env, paths));
}

static jboolean plan(JNIEnv *env, jclass self, jlong model, jobject fields) {
  const nntc_plan_info *info = nntc_model_plan(pointer(model));
  if (!info) return false;
  PUT(pool_bytes);
  PUT(state_bytes);
  PUT(arena_bytes);
  PUT(lower_bound_bytes);
  PUT(no_reuse_bytes);
  PUT(batch_size);
  PUT(op_count);
  PUT(threads);
  PUT(isa);
  PUT(gemm);
  PUT(activations);
  PUT(measures);
  PUT(extra_work);
  PUT(swap_bytes);
  PUT(overhead_bytes);
  PUT(packed_bytes);
  PUT(cache_bytes);
  return true;
}

static jboolean layer(JNIEnv *env, jclass self, jlong model, jint index, jobject fields) {
  const nntc_layer_info *info = nntc_model_layer(pointer(model), (size_t)index);
  if (!info) return false;
  PUT(name);
  PUT(type);
  PUT(output);
  PUT(parameters);
  PUT(trainable_parameters);
  PUT(state_bytes);
  PUT(output_bytes);
  PUT(backbone);
  return true;
}

static jboolean buffer(JNIEnv *env, jclass self, jlong model, jint index, jobject fields) {
  const nntc_buffer_info *info = nntc_model_buffer(pointer(model), (size_t)index);
  if (!info) return false;
  PUT(name);
  PUT(layer);
  PUT(role);
  PUT(dtype);
  PUT(offset);
  PUT(bytes);
  PUT(first_op);
  PUT(last_op);
  return true;
}

static jboolean port(JNIEnv *env, jclass self, jlong model, jint kind, jint index, jobject fields) {
  const nntc_port_info *info = nntc_model_port(pointer(model), (nntc_port_kind)kind, (size_t)index);
  if (!info) return false;
  PUT(layer);
  PUT(shape);
  PUT(elements);
  PUT(dtype);
  PUT(is_imported);
  PUT(is_int64);
  PUT(is_unbatched);
  PUT(free_axes);
  return true;
}

/* Every call on arrays asks for this, so it spares making the fields. */
static jlong port_elements(JNIEnv *env, jclass self, jlong model, jint kind, jint index) {
  const nntc_port_info *info = nntc_model_port(pointer(model), (nntc_port_kind)kind, (size_t)index);
  return info ? info->elements : -1;
}

static jint find_port(JNIEnv *env, jclass self, jlong model, jint kind, jobject name, jobject fields) {
  size_t index = 0;
  const nntc_status status = nntc_model_find_port(pointer(model), (nntc_port_kind)kind, address(env, name), &index);
  PUT_AS("index", index);
  return status;
}

static jint least_budget(JNIEnv *env, jclass self, jlong model, jobject fields) {
  size_t bytes = 0;
  const nntc_status status = nntc_model_least_budget(pointer(model), &bytes);
  PUT_AS("bytes", bytes);
  return status;
}

static jint release_arena(JNIEnv *env, jclass self, jlong model) { return nntc_model_release_arena(pointer(model)); }

static jint use_memory(JNIEnv *env, jclass self, jlong model, jobject block, jint bytes) {
  return nntc_model_use_memory(pointer(model), address(env, block), (size_t)bytes);
}

static jboolean weight(JNIEnv *env, jclass self, jlong model, jint index, jobject fields) {
  const nntc_weight_info *info = nntc_model_weight(pointer(model), (size_t)index);
  if (!info) return false;
  PUT(name);
  PUT(shape);
  PUT(elements);
  PUT(is_frozen);
  PUT_ADDRESS(tied_names);
  PUT(tied_name_count);
  PUT(is_non_negative);
  return true;
}

static jint get_weight(JNIEnv *env, jclass self, jlong model, jobject name, jobject values, jint count) {
  return nntc_model_get_weight(pointer(model), address(env, name), address(env, values), count);
}

static jint set_weight(JNIEnv *env, jclass self, jlong model, jobject name, jobject values, jint count) {
  return nntc_model_set_weight(pointer(model), address(env, name), address(env, values), count);
}

static jboolean entry(JNIEnv *env, jclass self, jlong model, jint index, jobject fields) {
  const nntc_entry_info *info = nntc_model_entry(pointer(model), (size_t)index);
  if (!info) return false;
  PUT(name);
  PUT(type);
  PUT(storage);
  PUT(is_weight);
  return true;
}

static jint get_entry(JNIEnv *env, jclass self, jlong model, jobject name, jobject data, jint capacity,
                      jobject fields) {
  size_t bytes = 0;
  const nntc_status status =
      nntc_model_get_entry(pointer(model), address(env, name), address(env, data), (size_t)capacity, &bytes);
  PUT_AS("bytes", bytes);
  return status;
}

static jint set_entry(JNIEnv *env, jclass self, jlong model, jobject name, jobject data, jint bytes) {
  return nntc_model_set_entry(pointer(model), address(env, name), address(env, data), (size_t)bytes);
}

static jbyteArray class_name(JNIEnv *env, jclass self, jlong model, jint index) {
  return nntc_java_bytes(env, nntc_model_class_name(pointer(model), (size_t)index));
}

static jint set_class_names(JNIEnv *env, jclass self, jlong model, jobjectArray names) {
  FREED *all = nntc_java_addresses(env, names);
  if (!all) return OUT_OF_MEMORY;
  return nntc_model_set_class_names(pointer(model), all, length_of(env, names));
}

static jint share_weights(JNIEnv *env, jclass self, jlong model, jlong from) {
  return nntc_model_share_weights(pointer(model), pointer(from));
}

static jint accept_initial_weights(JNIEnv *env, jclass self, jlong model) {
  return nntc_model_accept_initial_weights(pointer(model));
}

static jint set_trainable(JNIEnv *env, jclass self, jlong model, jobjectArray layers, jboolean trainable) {
  FREED *all = nntc_java_addresses(env, layers);
  if (!all) return OUT_OF_MEMORY;
  return nntc_model_set_trainable(pointer(model), all, length_of(env, layers), trainable);
}

static jint add_classes(JNIEnv *env, jclass self, jlong model, jobject name, jint count) {
  return nntc_model_add_classes(pointer(model), address(env, name), count);
}

static jint use_nntrainer_conventions(JNIEnv *env, jclass self, jlong model) {
  return nntc_model_use_nntrainer_conventions(pointer(model));
}

static jboolean nntrainer_weight(JNIEnv *env, jclass self, jlong model, jobject owner, jint index, jobject fields) {
  const nntc_nntrainer_weight_info *info =
      nntc_model_nntrainer_weight(pointer(model), address(env, owner), (size_t)index);
  if (!info) return false;
  PUT(layer);
  PUT(name);
  PUT(shape);
  PUT(elements);
  PUT(dtype);
  PUT(is_trained);
  return true;
}

static jint get_nntrainer_weight(JNIEnv *env, jclass self, jlong model, jobject owner, jint index, jobject values,
                                 jint count) {
  return nntc_model_get_nntrainer_weight(pointer(model), address(env, owner), (size_t)index, address(env, values),
                                         count);
}

const JNINativeMethod nntc_java_model_methods[] = {
    {"createContext", "(" FIELDS ")I", (void *)create_context},
    {"destroyContext", "(J)V", (void *)destroy_context},
    {"setLog", "(JJ)I", (void *)set_log},
    {"setSwapFiles", "(JJ)I", (void *)set_swap_files},
    {"create", "(J" FIELDS ")I", (void *)create},
    {"destroy", "(J)V", (void *)destroy},
    {"compile", "(JI)I", (void *)compile},
    {"compileForWeights", "(JI" TEXTS ")I", (void *)compile_for_weights},
    {"plan", "(J" FIELDS ")Z", (void *)plan},
    {"layer", "(JI" FIELDS ")Z", (void *)layer},
    {"buffer", "(JI" FIELDS ")Z", (void *)buffer},
    {"port", "(JII" FIELDS ")Z", (void *)port},
    {"portElements", "(JII)J", (void *)port_elements},
    {"findPort", "(JI" TEXT FIELDS ")I", (void *)find_port},
    {"leastBudget", "(J" FIELDS ")I", (void *)least_budget},
    {"releaseArena", "(J)I", (void *)release_arena},
    {"useMemory", "(J" BUFFER "I)I", (void *)use_memory},
    {"weight", "(JI" FIELDS ")Z", (void *)weight},
    {"getWeight", "(J" TEXT BUFFER "I)I", (void *)get_weight},
    {"setWeight", "(J" TEXT BUFFER "I)I", (void *)set_weight},
    {"entry", "(JI" FIELDS ")Z", (void *)entry},
    {"getEntry", "(J" TEXT BUFFER "I" FIELDS ")I", (void *)get_entry},
    {"setEntry", "(J" TEXT BUFFER "I)I", (void *)set_entry},
    {"className", "(JI)[B", (void *)class_name},
    {"setClassNames", "(J" TEXTS ")I", (void *)set_class_names},
    {"shareWeights", "(JJ)I", (void *)share_weights},
    {"acceptInitialWeights", "(J)I", (void *)accept_initial_weights},
    {"setTrainable", "(J" TEXTS "Z)I", (void *)set_trainable},
    {"addClasses", "(J" TEXT "I)I", (void *)add_classes},
    {"useNntrainerConventions", "(J)I", (void *)use_nntrainer_conventions},
    {"nntrainerWeight", "(J" TEXT "I" FIELDS ")Z", (void *)nntrainer_weight},
    {"getNntrainerWeight", "(J" TEXT "I" BUFFER "I)I", (void *)get_nntrainer_weight},
    {0},
};
