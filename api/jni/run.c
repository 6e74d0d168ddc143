/* Training, evaluating and predicting. */
#include "api/jni/natives.h"

static void put_metrics(JNIEnv *env, jobject fields, const nntc_metrics *info) {
  PUT(samples);
  PUT(loss);
  PUT(accuracy);
  PUT(has_accuracy);
}

static bool on_step(void *callback, const nntc_progress *info) {
  JNIEnv *env;
  jobject fields = nntc_java_begin_callback(&env);
  PUT(epoch);
  PUT(epochs);
  PUT(epoch_step);
  PUT(epoch_steps);
  PUT(steps);
  PUT(samples);
  PUT(loss);
  PUT_ADDRESS(validation);
  PUT(step_tokens);
  return nntc_java_call(env, callback, fields) != 0;
}

static void on_row(void *callback, const nntc_prediction *info) {
  JNIEnv *env;
  jobject fields = nntc_java_begin_callback(&env);
  PUT(sample);
  PUT(path);
  PUT_ADDRESS(values);
  PUT(width);
  PUT(best);
  PUT(label);
  nntc_java_call(env, callback, fields);
}

static void on_op(void *callback, const nntc_op_info *info) {
  JNIEnv *env;
  jobject fields = nntc_java_begin_callback(&env);
  PUT(index);
  PUT(name);
  PUT(layer);
  PUT(seconds);
  PUT(flop);
  PUT(bytes);
  nntc_java_call(env, callback, fields);
}

/* What a callback that makes samples returns. */
enum { NO_SAMPLE, A_SAMPLE, THE_LAST_SAMPLE };

static jlong make_sample(void *callback, int64_t index, float *const *inputs, float *const *labels) {
  JNIEnv *env;
  jobject fields = nntc_java_begin_callback(&env);
  PUT_AS("index", index);
  nntc_java_put_address(env, fields, "inputs", inputs);
  nntc_java_put_address(env, fields, "labels", labels);
  return nntc_java_call(env, callback, fields);
}

static bool on_sample(void *callback, int64_t index, float *const *inputs, float *const *labels) {
  return make_sample(callback, index, inputs, labels) != NO_SAMPLE;
}

static int on_next_sample(float **inputs, float **labels, bool *last, void *callback) {
  const jlong result = make_sample(callback, -1, inputs, labels);
  *last = result == THE_LAST_SAMPLE;
  return result == NO_SAMPLE;
}

static jboolean has_data(JNIEnv *env, jclass self, jlong model, jint split) {
  return nntc_model_has_data(pointer(model), (nntc_split)split);
}

static jint set_samples(JNIEnv *env, jclass self, jlong model, jint split, jint samples, jobjectArray inputs,
                        jobjectArray labels) {
  FREED *x = nntc_java_addresses(env, inputs);
  FREED *y = nntc_java_addresses(env, labels);
  if (!x || !y) return OUT_OF_MEMORY;
  return nntc_model_set_samples(pointer(model), (nntc_split)split, samples, x, y);
}

static jint set_sample_tensors(JNIEnv *env, jclass self, jlong model, jint split, jlongArray inputs,
                               jlongArray labels) {
  FREED *x = nntc_java_handles(env, inputs);
  FREED *y = nntc_java_handles(env, labels);
  if (!x || !y) return OUT_OF_MEMORY;
  return nntc_model_set_sample_tensors(pointer(model), (nntc_split)split, x, y);
}

static jint set_sample_function(JNIEnv *env, jclass self, jlong model, jint split, jlong count, jlong callback) {
  return nntc_model_set_sample_function(pointer(model), (nntc_split)split, count, on_sample, pointer(callback));
}

static jint set_generator(JNIEnv *env, jclass self, jlong model, jint split, jlong callback) {
  return nntc_model_set_generator(pointer(model), (nntc_split)split, on_next_sample, pointer(callback));
}

static jint train(JNIEnv *env, jclass self, jlong model, jlong callback) {
  return nntc_model_train(pointer(model), on_step, pointer(callback));
}

static jint train_steps(JNIEnv *env, jclass self, jlong model, jlong steps, jlong callback) {
  return nntc_model_train_steps(pointer(model), steps, on_step, pointer(callback));
}

static jint put_loss(JNIEnv *env, jobject fields, nntc_status status, const double *loss) {
  PUT_AS("loss", *loss);
  return status;
}

static jint train_batch(JNIEnv *env, jclass self, jlong model, jint samples, jobjectArray inputs, jobjectArray labels,
                        jobject fields) {
  FREED *x = nntc_java_addresses(env, inputs);
  FREED *y = nntc_java_addresses(env, labels);
  if (!x || !y) return OUT_OF_MEMORY;
  double loss = 0;
  return put_loss(env, fields, nntc_model_train_batch(pointer(model), samples, x, y, &loss), &loss);
}

static jint train_tensors(JNIEnv *env, jclass self, jlong model, jlongArray inputs, jlongArray labels, jobject fields) {
  FREED *x = nntc_java_handles(env, inputs);
  FREED *y = nntc_java_handles(env, labels);
  if (!x || !y) return OUT_OF_MEMORY;
  double loss = 0;
  return put_loss(env, fields, nntc_model_train_tensors(pointer(model), x, y, &loss), &loss);
}

static void cancel_model(JNIEnv *env, jclass self, jlong model) { nntc_model_cancel(pointer(model)); }

static jint cancel_token_bytes(JNIEnv *env, jclass self) { return sizeof(nntc_cancel_token); }

static void cancel(JNIEnv *env, jclass self, jobject token) { nntc_cancel(address(env, token)); }

static jint set_cancel_token(JNIEnv *env, jclass self, jlong model, jobject token) {
  return nntc_model_set_cancel_token(pointer(model), address(env, token));
}

static jboolean run_info(JNIEnv *env, jclass self, jlong model, jobject fields) {
  const nntc_run_info *info = nntc_model_run_info(pointer(model));
  if (!info) return false;
  PUT(steps);
  PUT(epochs);
  PUT(loss);
  PUT(is_finished);
  nntc_java_put_address(env, fields, "validation", &info->validation);
  nntc_java_put_address(env, fields, "before", &info->before);
  nntc_java_put_address(env, fields, "best", &info->best);
  PUT(best_epoch);
  PUT(round_samples);
  return true;
}

static void metrics_at(JNIEnv *env, jclass self, jlong metrics, jobject fields) {
  put_metrics(env, fields, pointer(metrics));
}

static jboolean metric(JNIEnv *env, jclass self, jlong model, jint evaluation, jint index, jobject fields) {
  const nntc_metric_info *info = nntc_model_metric(pointer(model), (nntc_evaluation)evaluation, (size_t)index);
  if (!info) return false;
  PUT(name);
  PUT(value);
  PUT(is_higher_better);
  return true;
}

static jint evaluate(JNIEnv *env, jclass self, jlong model, jint split, jlong callback, jobject fields) {
  const nntc_metrics *metrics;
  const nntc_status status =
      callback ? nntc_model_evaluate_each(pointer(model), (nntc_split)split, on_row, pointer(callback), &metrics)
               : nntc_model_evaluate(pointer(model), (nntc_split)split, &metrics);
  if (status == NNTC_OK) put_metrics(env, fields, metrics);
  return status;
}

static jint predict(JNIEnv *env, jclass self, jlong model, jint samples, jobjectArray inputs, jobjectArray outputs) {
  FREED *x = nntc_java_addresses(env, inputs);
  FREED *y = nntc_java_addresses(env, outputs);
  if (!x || !y) return OUT_OF_MEMORY;
  return nntc_model_predict(pointer(model), samples, x, y);
}

static jint predict_row(JNIEnv *env, jclass self, jlong model, jobject text, jobjectArray outputs) {
  FREED *y = nntc_java_addresses(env, outputs);
  if (!y) return OUT_OF_MEMORY;
  return nntc_model_predict_row(pointer(model), address(env, text), y);
}

/* Given a callback, the outputs may be null. */
static jint predict_files(JNIEnv *env, jclass self, jlong model, jobjectArray inputs, jobjectArray outputs,
                          jlong callback) {
  FREED *x = nntc_java_addresses(env, inputs);
  FREED *y = outputs ? nntc_java_addresses(env, outputs) : NULL;
  if (!x || (outputs && !y)) return OUT_OF_MEMORY;
  if (!callback) return nntc_model_predict_files(pointer(model), x, y);
  return nntc_model_predict_each(pointer(model), x, y, on_row, pointer(callback));
}

/* Outputs of 0 are replaced with the tensors that the library creates. */
static jint run(JNIEnv *env, jclass self, jlong model, jboolean once, jlongArray inputs, jlongArray outputs) {
  FREED *x = nntc_java_handles(env, inputs);
  FREED *y = nntc_java_handles(env, outputs);
  if (!x || !y) return OUT_OF_MEMORY;
  const size_t count = length_of(env, outputs);
  const nntc_status status = once ? nntc_model_run_once(pointer(model), x, y) : nntc_model_run(pointer(model), x, y);
  for (size_t i = 0; i < count && !(*env)->ExceptionCheck(env); i++) {
    (*env)->SetLongArrayRegion(env, outputs, (jsize)i, 1, &(jlong){(jlong)(uintptr_t)((void **)y)[i]});
  }
  return status;
}

static jint observe(JNIEnv *env, jclass self, jlong model, jlong callback) {
  return nntc_model_observe(pointer(model), callback ? on_op : NULL, pointer(callback));
}

/* Makes an array of frames, which is to be freed; null if memory is short. */
static void *frames_of(JNIEnv *env, jobjectArray pixels, jintArray layouts) {
  enum { WIDTH, HEIGHT, ROW_STRIDE, FORMAT, ROTATION, LAYOUT_FIELDS };
  const size_t count = length_of(env, pixels);
  FREED *addresses = nntc_java_addresses(env, pixels);
  nntc_frame *frames = addresses ? nntc_java_allocate(count, sizeof *frames) : NULL;
  for (size_t i = 0; frames && i < count; i++) {
    jint layout[LAYOUT_FIELDS];
    (*env)->GetIntArrayRegion(env, layouts, (jsize)i * LAYOUT_FIELDS, LAYOUT_FIELDS, layout);
    frames[i] = (nntc_frame){.pixels = ((void **)addresses)[i],
                             .width = layout[WIDTH],
                             .height = layout[HEIGHT],
                             .row_stride = layout[ROW_STRIDE],
                             .format = (nntc_pixel_format)layout[FORMAT],
                             .rotation = layout[ROTATION]};
  }
  return frames;
}

static jint convert_frame(JNIEnv *env, jclass self, jlong model, jint input, jobjectArray pixels, jintArray layouts,
                          jobject sample) {
  FREED *frame = frames_of(env, pixels, layouts);
  if (!frame) return OUT_OF_MEMORY;
  return nntc_model_convert_frame(pointer(model), (size_t)input, frame, address(env, sample));
}

static jint predict_frames(JNIEnv *env, jclass self, jlong model, jobjectArray pixels, jintArray layouts,
                           jobjectArray outputs) {
  FREED *frames = frames_of(env, pixels, layouts);
  FREED *y = nntc_java_addresses(env, outputs);
  if (!frames || !y) return OUT_OF_MEMORY;
  return nntc_model_predict_frames(pointer(model), (int64_t)length_of(env, pixels), frames, y);
}

static jint train_frames(JNIEnv *env, jclass self, jlong model, jobjectArray pixels, jintArray layouts, jobject classes,
                         jobject fields) {
  FREED *frames = frames_of(env, pixels, layouts);
  if (!frames) return OUT_OF_MEMORY;
  const int64_t count = (int64_t)length_of(env, pixels);
  double loss = 0;
  return put_loss(env, fields, nntc_model_train_frames(pointer(model), count, frames, address(env, classes), &loss),
                  &loss);
}

static jint set_sample_frames(JNIEnv *env, jclass self, jlong model, jint split, jobjectArray pixels, jintArray layouts,
                              jobject classes) {
  FREED *frames = frames_of(env, pixels, layouts);
  if (!frames) return OUT_OF_MEMORY;
  const int64_t count = (int64_t)length_of(env, pixels);
  return nntc_model_set_sample_frames(pointer(model), (nntc_split)split, count, frames, address(env, classes));
}

#define FRAMES BUFFERS "[I"

const JNINativeMethod nntc_java_run_methods[] = {
    {"hasData", "(JI)Z", (void *)has_data},
    {"setSamples", "(JII" BUFFERS BUFFERS ")I", (void *)set_samples},
    {"setSampleTensors", "(JI[J[J)I", (void *)set_sample_tensors},
    {"setSampleFunction", "(JIJJ)I", (void *)set_sample_function},
    {"setGenerator", "(JIJ)I", (void *)set_generator},
    {"train", "(JJ)I", (void *)train},
    {"trainSteps", "(JJJ)I", (void *)train_steps},
    {"trainBatch", "(JI" BUFFERS BUFFERS FIELDS ")I", (void *)train_batch},
    {"trainTensors", "(J[J[J" FIELDS ")I", (void *)train_tensors},
    {"cancelModel", "(J)V", (void *)cancel_model},
    {"cancelTokenBytes", "()I", (void *)cancel_token_bytes},
    {"cancel", "(" BUFFER ")V", (void *)cancel},
    {"setCancelToken", "(J" BUFFER ")I", (void *)set_cancel_token},
    {"runInfo", "(J" FIELDS ")Z", (void *)run_info},
    {"metricsAt", "(J" FIELDS ")V", (void *)metrics_at},
    {"metric", "(JII" FIELDS ")Z", (void *)metric},
    {"evaluate", "(JIJ" FIELDS ")I", (void *)evaluate},
    {"predict", "(JI" BUFFERS BUFFERS ")I", (void *)predict},
    {"predictRow", "(J" TEXT BUFFERS ")I", (void *)predict_row},
    {"predictFiles", "(J" TEXTS TEXTS "J)I", (void *)predict_files},
    {"run", "(JZ[J[J)I", (void *)run},
    {"observe", "(JJ)I", (void *)observe},
    {"convertFrame", "(JI" FRAMES BUFFER ")I", (void *)convert_frame},
    {"predictFrames", "(J" FRAMES BUFFERS ")I", (void *)predict_frames},
    {"trainFrames", "(J" FRAMES BUFFER FIELDS ")I", (void *)train_frames},
    {"setSampleFrames", "(JI" FRAMES BUFFER ")I", (void *)set_sample_frames},
    {0},
};
