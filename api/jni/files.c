/* Reading and saving: models, weights, checkpoints, federated updates and weight files. */
#include "api/jni/natives.h"

static bool on_bytes(void *callback, int64_t offset, const void *bytes, size_t count) {
  JNIEnv *env;
  jobject fields = nntc_java_begin_callback(&env);
  PUT_AS("offset", offset);
  nntc_java_put_address(env, fields, "bytes", bytes);
  PUT_AS("count", count);
  return nntc_java_call(env, callback, fields) != 0;
}

static bool on_read(void *callback, int64_t offset, void *bytes, size_t count) {
  return on_bytes(callback, offset, bytes, count);
}

/* Makes an array of files, which is to be freed; null if memory is short. `contents` has each one's path or bytes, and
 * `places` its kind, its descriptor or callback, its offset and its length. */
static void *files_of(JNIEnv *env, jobjectArray contents, jlongArray places) {
  enum { KIND, NUMBER, OFFSET, LENGTH, PLACE_FIELDS };
  const size_t count = length_of(env, contents);
  FREED *addresses = nntc_java_addresses(env, contents);
  nntc_file *files = addresses ? nntc_java_allocate(count, sizeof(nntc_file) + sizeof(nntc_reader)) : NULL;
  if (!files) return NULL;
  nntc_reader *readers = (nntc_reader *)(files + count);
  for (size_t i = 0; i < count; i++) {
    jlong place[PLACE_FIELDS];
    (*env)->GetLongArrayRegion(env, places, (jsize)i * PLACE_FIELDS, PLACE_FIELDS, place);
    const void *bytes = ((void **)addresses)[i];
    switch ((nntc_file_kind)place[KIND]) {
      case NNTC_AT_PATH: files[i] = nntc_file_at(bytes); break;
      case NNTC_IN_BUFFER: files[i] = nntc_file_in_buffer(bytes, (size_t)place[LENGTH]); break;
      case NNTC_IN_LASTING_BUFFER: files[i] = nntc_file_in_lasting_buffer(bytes, (size_t)place[LENGTH]); break;
      case NNTC_IN_DESCRIPTOR:
        files[i] = nntc_file_in_descriptor((int)place[NUMBER], place[OFFSET], place[LENGTH]);
        break;
      case NNTC_IN_CALLBACK:
        readers[i] = (nntc_reader){on_read, pointer(place[NUMBER])};
        files[i] = nntc_file_in_callback(&readers[i], place[LENGTH]);
        break;
    }
  }
  return files;
}

static nntc_destination destination_of(JNIEnv *env, jobject path, jint descriptor, jlong callback) {
  if (path) return nntc_to_path(address(env, path));
  return callback ? nntc_to_callback(on_bytes, pointer(callback)) : nntc_to_descriptor(descriptor);
}

static jint read_model(JNIEnv *env, jclass self, jlong model, jobjectArray contents, jlongArray places) {
  FREED *file = files_of(env, contents, places);
  if (!file) return OUT_OF_MEMORY;
  return nntc_model_read(pointer(model), file);
}

static jint read_ini(JNIEnv *env, jclass self, jlong model, jobjectArray contents, jlongArray places) {
  FREED *file = files_of(env, contents, places);
  if (!file) return OUT_OF_MEMORY;
  return nntc_model_read_ini_from(pointer(model), file);
}

static jint load_weights(JNIEnv *env, jclass self, jlong model, jobjectArray contents, jlongArray places, jint flags) {
  FREED *files = files_of(env, contents, places);
  if (!files) return OUT_OF_MEMORY;
  return nntc_model_load_weights_from(pointer(model), files, length_of(env, contents), (uint32_t)flags);
}

static jint save_weights(JNIEnv *env, jclass self, jlong model, jobject path, jint descriptor, jlong callback,
                         jobject dtype, jint flags) {
  if (path) return nntc_model_save_weights(pointer(model), address(env, path), address(env, dtype), (uint32_t)flags);
  const nntc_destination to = destination_of(env, NULL, descriptor, callback);
  return nntc_model_save_weights_to(pointer(model), &to, address(env, dtype), (uint32_t)flags);
}

static jint convert_weights(JNIEnv *env, jclass self, jlong model, jobjectArray sources, jobject path, jobject dtype,
                            jint flags) {
  FREED *all = nntc_java_addresses(env, sources);
  if (!all) return OUT_OF_MEMORY;
  return nntc_model_convert_weights(pointer(model), all, length_of(env, sources), address(env, path),
                                    address(env, dtype), (uint32_t)flags);
}

static jint export_model(JNIEnv *env, jclass self, jlong model, jobject path, jobject format) {
  return nntc_model_export(pointer(model), address(env, path), address(env, format));
}

static jint save_report(JNIEnv *env, jclass self, jlong model, jobject path, jobject signature, jobject text) {
  return nntc_model_save_report(pointer(model), address(env, path), address(env, signature), address(env, text));
}

static jboolean saved_tensor(JNIEnv *env, jclass self, jlong model, jint index, jobject fields) {
  const nntc_saved_tensor_info *info = nntc_model_saved_tensor(pointer(model), (size_t)index);
  if (!info) return false;
  PUT(name);
  PUT(dtype);
  PUT(shape);
  PUT(bytes);
  PUT(relative_error);
  PUT(largest_error);
  return true;
}

static jint save_checkpoint(JNIEnv *env, jclass self, jlong model, jobject path) {
  return nntc_model_save_checkpoint(pointer(model), address(env, path));
}

static jint save_checkpoint_to(JNIEnv *env, jclass self, jlong model, jobject path, jint descriptor, jlong callback) {
  const nntc_destination to = destination_of(env, path, descriptor, callback);
  return nntc_model_save_checkpoint_to(pointer(model), &to);
}

static jint set_checkpoint_destination(JNIEnv *env, jclass self, jlong model, jobject path, jint descriptor,
                                       jlong callback) {
  const nntc_destination to = destination_of(env, path, descriptor, callback);
  return nntc_model_set_checkpoint_destination(pointer(model), &to);
}

static jint remove_checkpoint_destination(JNIEnv *env, jclass self, jlong model) {
  return nntc_model_set_checkpoint_destination(pointer(model), NULL);
}

/* Without fields, there must be a checkpoint. */
static jint resume(JNIEnv *env, jclass self, jlong model, jobjectArray contents, jlongArray places, jobject fields) {
  FREED *file = files_of(env, contents, places);
  if (!file) return OUT_OF_MEMORY;
  bool found = false;
  const nntc_status status = nntc_model_resume_from(pointer(model), file, fields ? &found : NULL);
  PUT_AS("found", found);
  return status;
}

static jint begin_round(JNIEnv *env, jclass self, jlong model) { return nntc_model_begin_round(pointer(model)); }

static jint take_update(JNIEnv *env, jclass self, jlong model, jint kind, jobject dtype, jlong samples, jobject data,
                        jint capacity, jobject fields) {
  size_t bytes = 0;
  const nntc_status status = nntc_model_take_update(pointer(model), (nntc_update_kind)kind, address(env, dtype),
                                                    samples, address(env, data), (size_t)capacity, &bytes);
  PUT_AS("bytes", bytes);
  return status;
}

static jint apply_updates(JNIEnv *env, jclass self, jlong model, jint kind, jobjectArray contents, jlongArray places) {
  FREED *files = files_of(env, contents, places);
  if (!files) return OUT_OF_MEMORY;
  return nntc_model_apply_updates(pointer(model), (nntc_update_kind)kind, files, length_of(env, contents));
}

static jint check_update(JNIEnv *env, jclass self, jlong model, jint kind, jobjectArray contents, jlongArray places,
                         jobject fields) {
  FREED *file = files_of(env, contents, places);
  if (!file) return OUT_OF_MEMORY;
  const nntc_update_info *info;
  const nntc_status status = nntc_model_check_update(pointer(model), (nntc_update_kind)kind, file, &info);
  if (status != NNTC_OK) return status;
  PUT(samples);
  PUT(steps);
  PUT(norm);
  return NNTC_OK;
}

static jint open_weight_file(JNIEnv *env, jclass self, jlong context, jobject path, jobject fields) {
  nntc_weight_file *file;
  const nntc_status status = nntc_weight_file_open(pointer(context), address(env, path), &file);
  if (status != NNTC_OK) return status;
  const nntc_weight_file_info *info = nntc_weight_file_describe(file);
  PUT(format_version);
  PUT(checksum);
  PUT(tensor_count);
  PUT(bytes);
  PUT(activations);
  return put_made(env, fields, status, file);
}

static void close_weight_file(JNIEnv *env, jclass self, jlong file) { nntc_weight_file_close(pointer(file)); }

static jboolean stored_tensor(JNIEnv *env, jclass self, jlong file, jint index, jobject fields) {
  const nntc_stored_tensor_info *info = nntc_weight_file_tensor(pointer(file), (size_t)index);
  if (!info) return false;
  PUT(name);
  PUT(dtype);
  PUT(shape);
  PUT(bytes);
  return true;
}

static jint read_stored_tensor(JNIEnv *env, jclass self, jlong file, jobject name, jobject fields) {
  nntc_tensor *tensor;
  const nntc_status status = nntc_weight_file_read(pointer(file), address(env, name), &tensor);
  return put_made(env, fields, status, tensor);
}

static jint write_weight_file(JNIEnv *env, jclass self, jobject path, jobjectArray names, jlongArray tensors) {
  FREED *texts = nntc_java_addresses(env, names);
  FREED *handles = nntc_java_handles(env, tensors);
  if (!texts || !handles) return OUT_OF_MEMORY;
  return nntc_weight_file_write(address(env, path), texts, handles, length_of(env, names));
}

const JNINativeMethod nntc_java_file_methods[] = {
    {"read", "(J" FILES ")I", (void *)read_model},
    {"readIni", "(J" FILES ")I", (void *)read_ini},
    {"loadWeights", "(J" FILES "I)I", (void *)load_weights},
    {"saveWeights", "(J" DESTINATION TEXT "I)I", (void *)save_weights},
    {"convertWeights", "(J" TEXTS TEXT TEXT "I)I", (void *)convert_weights},
    {"export", "(J" TEXT TEXT ")I", (void *)export_model},
    {"saveReport", "(J" TEXT TEXT TEXT ")I", (void *)save_report},
    {"savedTensor", "(JI" FIELDS ")Z", (void *)saved_tensor},
    {"saveCheckpoint", "(J" TEXT ")I", (void *)save_checkpoint},
    {"saveCheckpointTo", "(J" DESTINATION ")I", (void *)save_checkpoint_to},
    {"setCheckpointDestination", "(J" DESTINATION ")I", (void *)set_checkpoint_destination},
    {"removeCheckpointDestination", "(J)I", (void *)remove_checkpoint_destination},
    {"resume", "(J" FILES FIELDS ")I", (void *)resume},
    {"beginRound", "(J)I", (void *)begin_round},
    {"takeUpdate", "(JI" TEXT "J" BUFFER "I" FIELDS ")I", (void *)take_update},
    {"applyUpdates", "(JI" FILES ")I", (void *)apply_updates},
    {"checkUpdate", "(JI" FILES FIELDS ")I", (void *)check_update},
    {"openWeightFile", "(J" TEXT FIELDS ")I", (void *)open_weight_file},
    {"closeWeightFile", "(J)V", (void *)close_weight_file},
    {"storedTensor", "(JI" FIELDS ")Z", (void *)stored_tensor},
    {"readStoredTensor", "(J" TEXT FIELDS ")I", (void *)read_stored_tensor},
    {"writeWeightFile", "(" TEXT TEXTS "[J)I", (void *)write_weight_file},
    {0},
};
