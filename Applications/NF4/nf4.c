/* Adds a dtype to the library from outside: NormalFloat 4, whose 16 levels are quantiles of the normal distribution
 * (Dettmers et al., "QLoRA", 2023). It trains a small model, saves it in NF4, loads that into a frozen copy that keeps
 * it in NF4, and compares what the two predict.
 *
 * Usage: nf4 WEIGHTS.safetensors */
#include <math.h>
#include <nntc/nntc.h>
#include <stdio.h>
#include <stdlib.h>

enum { LEVEL_COUNT = 16, FEATURES = 64, SAMPLES = 64, STEPS = 200 };

static const float levels[LEVEL_COUNT] = {-1.0f,   -0.6962f, -0.5251f, -0.3949f, -0.2844f, -0.1848f, -0.0911f, 0.0f,
                                          0.0796f, 0.1609f,  0.2461f,  0.3379f,  0.4407f,  0.5626f,  0.7230f,  1.0f};

/* The quantizer: a group's scale is its largest magnitude, and a code is the nearest level. */

static void fit(void *user_data, float *scale, const float *values, int64_t count) {
  *scale = 0;
  for (int64_t i = 0; i < count; i++) *scale = fmaxf(*scale, fabsf(values[i]));
}

static void quantize(void *user_data, const float *scale, float *values, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    int code = 0;
    while (code + 1 < LEVEL_COUNT && values[i] > *scale * (levels[code] + levels[code + 1]) / 2) code++;
    values[i] = (float)code;
  }
}

static void dequantize(void *user_data, const float *scale, float *codes, int64_t count) {
  for (int64_t i = 0; i < count; i++) codes[i] = *scale * levels[(int)codes[i]];
}

/* The dtype: two codes to a byte. */

static void encode(void *user_data, void *bytes, const float *codes, int64_t count) {
  for (int64_t i = 0; i < count; i += 2) ((uint8_t *)bytes)[i / 2] = (uint8_t)(16 * codes[i] + codes[i + 1]);
}

static void decode(void *user_data, float *codes, const void *bytes, int64_t count) {
  for (int64_t i = 0; i < count; i++) codes[i] = (float)(((const uint8_t *)bytes)[i / 2] >> (i % 2 ? 0 : 4) & 15);
}

static void check(nntc_status status) {
  if (status == NNTC_OK) return;
  fprintf(stderr, "%s\n", nntc_last_error());
  exit(1);
}

static void register_nf4(nntc_context *context) {
  const nntc_quantizer_descriptor quantizer = {.struct_size = sizeof quantizer,
                                               .name = "normal_float",
                                               .scales_per_group = 1,
                                               .fit = fit,
                                               .quantize = quantize,
                                               .dequantize = dequantize};
  const nntc_dtype_descriptor dtype = {.struct_size = sizeof dtype,
                                       .name = "nf4",
                                       .block_elements = 2,
                                       .block_bytes = 1,
                                       .encode = encode,
                                       .decode = decode,
                                       .quantizer = "normal_float",
                                       .max_code = LEVEL_COUNT - 1};
  check(nntc_context_add_quantizer(context, &quantizer));
  check(nntc_context_add_dtype(context, &dtype));
}

static nntc_model *make_model(const nntc_context *context, nntc_mode mode, const char *hidden_dtype) {
  const char *const keys[][3] = {
      {"Model", "batch_size", "64"},         {"Model", "loss", "cross"},
      {"Optimizer", "type", "adam"},         {"hidden", "type", "fully_connected"},
      {"hidden", "input_shape", "64"},       {"hidden", "unit", "128"},
      {"hidden", "activation", "relu"},      {"hidden", "weight_dtype", hidden_dtype},
      {"answer", "type", "fully_connected"}, {"answer", "unit", "1"},
      {"answer", "activation", "sigmoid"},
  };
  nntc_model *model;
  check(nntc_model_create(context, &model));
  for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
    check(nntc_model_set(model, keys[i][0], keys[i][1], keys[i][2]));
  }
  check(nntc_model_compile(model, mode));
  return model;
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fputs("Usage: nf4 WEIGHTS.safetensors\n", stderr);
    return 2;
  }
  const char *path = argv[1];
  nntc_context *context;
  check(nntc_context_create(NULL, &context));
  register_nf4(context);

  /* The task: is the first feature larger than the second? */
  static float inputs[SAMPLES][FEATURES], labels[SAMPLES], exact[SAMPLES], approximate[SAMPLES];
  nntc_tensor *random;
  check(nntc_tensor_wrap(context, "fp32", &(nntc_shape){2, {SAMPLES, FEATURES}}, NNTC_ROW_MAJOR, inputs, sizeof inputs,
                         &random));
  check(nntc_tensor_fill_normal(random, 0, 1, 1));
  nntc_tensor_destroy(random);
  for (int i = 0; i < SAMPLES; i++) labels[i] = inputs[i][0] > inputs[i][1] ? 1 : 0;
  const float *const batch[] = {inputs[0]};

  nntc_model *trained = make_model(context, NNTC_TRAINING, "fp32");
  for (int step = 0; step < STEPS; step++) {
    check(nntc_model_train_batch(trained, SAMPLES, batch, (const float *[]){labels}, NULL));
  }
  check(nntc_model_predict(trained, SAMPLES, batch, (float *[]){exact}));
  check(nntc_model_save_weights(trained, path, "nf4:group64", 0));
  const nntc_saved_tensor_info *saved = nntc_model_saved_tensor(trained, 0);
  printf("%s: %s in %d bytes, with a relative error of %.1f%%\n", saved->name, saved->dtype, (int)saved->bytes,
         100 * saved->relative_error);

  nntc_model *shipped = make_model(context, NNTC_INFERENCE, "nf4:group64");
  check(nntc_model_load_weights(shipped, &path, 1, 0));
  check(nntc_model_predict(shipped, SAMPLES, batch, (float *[]){approximate}));
  int agreeing = 0;
  for (int i = 0; i < SAMPLES; i++) agreeing += (exact[i] > 0.5f) == (approximate[i] > 0.5f);
  printf("%d of %d predictions agree with fp32\n", agreeing, SAMPLES);

  nntc_model_destroy(shipped);
  nntc_model_destroy(trained);
  nntc_context_destroy(context);
  return agreeing == SAMPLES ? 0 : 1;
}
