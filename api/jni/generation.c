/* Tokenizing, and generating text. */
#include "api/jni/natives.h"

static bool on_text(void *callback, const char *text) {
  JNIEnv *env;
  jobject fields = nntc_java_begin_callback(&env);
  PUT_AS("text", text);
  return nntc_java_call(env, callback, fields) != 0;
}

static jint put_tokens(JNIEnv *env, jobject fields, nntc_status status, const nntc_tokens *tokens) {
  nntc_java_put_address(env, fields, "tokens", tokens->ids);
  PUT_AS("token_count", tokens->count);
  return status;
}

static jint tokenize(JNIEnv *env, jclass self, jlong model, jobject text, jobject fields) {
  nntc_tokens tokens = {0};
  return put_tokens(env, fields, nntc_model_tokenize(pointer(model), address(env, text), &tokens), &tokens);
}

static jint tokenize_chat(JNIEnv *env, jclass self, jlong model, jobjectArray roles, jobjectArray contents,
                          jobject fields) {
  const size_t count = length_of(env, roles);
  FREED *role = nntc_java_addresses(env, roles);
  FREED *content = nntc_java_addresses(env, contents);
  FREED *messages = nntc_java_allocate(count, sizeof(nntc_message));
  if (!role || !content || !messages) return OUT_OF_MEMORY;
  for (size_t i = 0; i < count; i++) {
    ((nntc_message *)messages)[i] = (nntc_message){((void **)role)[i], ((void **)content)[i]};
  }
  nntc_tokens tokens = {0};
  return put_tokens(env, fields, nntc_model_tokenize_chat(pointer(model), messages, count, &tokens), &tokens);
}

static jint detokenize(JNIEnv *env, jclass self, jlong model, jobject ids, jint count, jobject fields) {
  const char *text = NULL;
  const nntc_status status =
      nntc_model_detokenize(pointer(model), (nntc_tokens){address(env, ids), (size_t)count}, &text);
  PUT_AS("text", text);
  return status;
}

static jint generation_defaults(JNIEnv *env, jclass self, jlong model, jobject fields) {
  nntc_generation_options *info = &(nntc_generation_options){.struct_size = sizeof *info};
  const nntc_status status = nntc_model_generation_defaults(pointer(model), info);
  PUT(max_tokens);
  PUT(temperature);
  PUT(top_k);
  PUT(top_p);
  PUT(repetition_penalty);
  PUT(seed);
  PUT_ADDRESS(stop_strings);
  PUT(stop_string_count);
  PUT(ignores_eos);
  return put_tokens(env, fields, status, &info->stop_tokens);
}

static jint generate(JNIEnv *env, jclass self, jlong model, jobject prompt, jint prompt_count, jlong max_tokens,
                     jdouble temperature, jlong top_k, jdouble top_p, jdouble repetition_penalty, jlong seed,
                     jobjectArray stop_strings, jobject stop_tokens, jint stop_token_count, jboolean ignores_eos,
                     jlong callback, jobject fields) {
  FREED *stops = nntc_java_addresses(env, stop_strings);
  if (!stops) return OUT_OF_MEMORY;
  const nntc_generation_options options = {.struct_size = sizeof options,
                                           .max_tokens = max_tokens,
                                           .temperature = temperature,
                                           .top_k = top_k,
                                           .top_p = top_p,
                                           .repetition_penalty = repetition_penalty,
                                           .seed = (uint64_t)seed,
                                           .stop_strings = stops,
                                           .stop_string_count = length_of(env, stop_strings),
                                           .stop_tokens = {address(env, stop_tokens), (size_t)stop_token_count},
                                           .ignores_eos = ignores_eos};
  const nntc_tokens tokens = {address(env, prompt), (size_t)prompt_count};
  const nntc_generation *info;
  const nntc_status status = nntc_model_generate(pointer(model), tokens, &options, on_text, pointer(callback), &info);
  if (status != NNTC_OK) return status;
  PUT(text);
  PUT(finish_reason);
  PUT(prompt_seconds);
  PUT(decode_seconds);
  return put_tokens(env, fields, status, &info->tokens);
}

static jint plan_generation(JNIEnv *env, jclass self, jlong model, jlong tokens) {
  return nntc_model_plan_generation(pointer(model), tokens);
}

const JNINativeMethod nntc_java_generation_methods[] = {
    {"tokenize", "(J" TEXT FIELDS ")I", (void *)tokenize},
    {"tokenizeChat", "(J" TEXTS TEXTS FIELDS ")I", (void *)tokenize_chat},
    {"detokenize", "(J" BUFFER "I" FIELDS ")I", (void *)detokenize},
    {"generationDefaults", "(J" FIELDS ")I", (void *)generation_defaults},
    {"generate", "(J" BUFFER "IJDJDDJ" TEXTS BUFFER "IZJ" FIELDS ")I", (void *)generate},
    {"planGeneration", "(JJ)I", (void *)plan_generation},
    {0},
};
