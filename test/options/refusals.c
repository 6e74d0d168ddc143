/* refusals INTEGER.safetensors OPTION...: uses the features of the options that the library was built without, and
 * checks that each use fails with a message that names its option. The file is an integer model of RESIDUAL. Run it in
 * the project's root. */
#include <nntc/nntc.h>
#include <nntrainer.h>
#include <stdio.h>
#include <string.h>

#define RESIDUAL "test/api/pytorch/residual/model.ini"
#define WEIGHTS "test/api/pytorch/residual/start.safetensors"
#define IMAGES "test/api/pytorch/residual/image.npy"
#define FRAMES "test/options/frames.ini"

static const char *integer_model;

typedef nntc_status use_fn(nntc_model *model);

static nntc_status train(nntc_model *model) { return nntc_model_train(model, NULL, NULL); }
static nntc_status load(nntc_model *model, const char *path) { return nntc_model_load_weights(model, &path, 1, 0); }
static nntc_status load_integers(nntc_model *model) { return load(model, integer_model); }
static nntc_status load_bin(nntc_model *model) { return load(model, "test/nntrainer-c/model/stored/weights.bin"); }
static nntc_status export_onnx(nntc_model *model) { return nntc_model_export(model, "refused.onnx", NULL); }
static nntc_status tokenize(nntc_model *model) { return nntc_model_tokenize(model, "a", &(nntc_tokens){0}); }

static nntc_status predict_file(nntc_model *model) {
  return nntc_model_predict_files(model, (const char *[]){IMAGES}, (const char *[]){"refused.npy"});
}

static nntc_status predict_row(nntc_model *model) {
  float probabilities[3];
  return nntc_model_predict_row(model, "1,2,3", (float *[]){probabilities});
}

static nntc_status calibrate_activations(nntc_model *model) {
  const nntc_integer_options options = {sizeof options, .activations = "qint8"};
  return nntc_model_quantize(model, &options, "refused.safetensors");
}

static nntc_status calibrate_weights(nntc_model *model) {
  const nntc_integer_options options = {sizeof options, .weight_dtype = "qint4"};
  return nntc_model_quantize(model, &options, "refused.safetensors");
}

/* A run must learn that it cannot be saved before it starts. */
static nntc_status train_no_step(nntc_model *model) {
  const nntc_status status = train(model);
  return nntc_model_run_info(model)->steps ? NNTC_OK : status;
}

static nntc_status construct_ml_model(nntc_model *model) {
  ml_train_model_h handle;
  return ml_train_model_construct(&handle) == ML_ERROR_NOT_SUPPORTED ? NNTC_BAD_CALL : NNTC_OK;
}

static nntc_status check_layer(nntc_model *model) {
  const nntc_shape shape = {4, {2, 1, 1, 3}};
  const nntc_layer_check check = {sizeof check, "flatten", NULL, &(nntc_check_input){shape}, 1, &shape, 1};
  return nntc_check_layer(NULL, &check);
}

static nntc_status create_pool(nntc_model *model) {
  nntc_tensor_pool *pool;
  const nntc_status status = nntc_tensor_pool_create(NULL, &pool);
  nntc_tensor_pool_destroy(pool);
  return status;
}

typedef struct {
  const char *option, *path;
  use_fn *use;                       /* Given one, the model is compiled for training. */
  const char *section, *key, *value; /* A key to set before compiling, or nulls. */
  const char *needs;                 /* An option without which it would be refused earlier, or null. */
} refusal;

static const refusal refusals[] = {
    {"datasets", RESIDUAL, train},
    {"datasets", RESIDUAL, NULL, "image", "input_shape", NULL},
    {"datasets", RESIDUAL, predict_file},
    {"datasets", RESIDUAL, predict_row},
    {"datasets", FRAMES, train},
    {"png", FRAMES, train, "train_set", "path", "../faults/files/images", .needs = "datasets"},
    {"jpeg", FRAMES, train, "train_set", "path", "../faults/files/images", .needs = "datasets"},
    {"integer", RESIDUAL, load_integers},
    {"integer", RESIDUAL, NULL, "Model", "activation_dtype", "qint8"},
    {"integer", RESIDUAL, calibrate_activations},
    {"integer", RESIDUAL, calibrate_weights},
    {"integer", "test/nntrainer-c/frontends/recorded_qdq/int8_per_tensor.onnx", .needs = "onnx"},
    {"sequence_layers", "test/arm/model.ini"},
    {"sequence_layers", RESIDUAL, NULL, "flatten", "type", "lstm"},
    {"nntrainer", RESIDUAL, load_bin},
    {"nntrainer", RESIDUAL, train_no_step, "Model", "save_path", "refused.bin", .needs = "datasets"},
    {"nntrainer", RESIDUAL, construct_ml_model},
    {"federated", RESIDUAL, nntc_model_begin_round},
    {"layer_check", RESIDUAL, check_layer},
    {"tensor_math", RESIDUAL, create_pool},
    {"bf16", RESIDUAL, NULL, "Model", "compute_dtype", "bf16"},
    {"onnx", "test/python/recorded/tiny_convolution/default.onnx"},
    {"onnx", RESIDUAL, export_onnx},
    {"onnx", FRAMES, NULL, "net", "backbone", "../python/recorded/tiny_convolution/default.onnx"},
    {"text", "test/api/gguf_files/llama.gguf"},
    {"text", RESIDUAL, tokenize},
};

static nntc_status attempt(const refusal *r, nntc_model *model) {
  const nntc_file file = nntc_file_at(r->path);
  nntc_status status = nntc_model_read(model, &file);
  if (status == NNTC_OK && r->key) status = nntc_model_set(model, r->section, r->key, r->value);
  if (status == NNTC_OK) status = nntc_model_compile(model, r->use ? NNTC_TRAINING : NNTC_INFERENCE);
  if (status == NNTC_OK && strcmp(r->path, RESIDUAL) == 0) status = load(model, WEIGHTS);
  return status == NNTC_OK && r->use ? r->use(model) : status;
}

static bool is_refused(const refusal *r) {
  nntc_model *model;
  if (nntc_model_create(NULL, &model) != NNTC_OK) return false;
  const char *message = attempt(r, model) == NNTC_OK ? "it has succeeded" : nntc_last_error();
  char advice[64];
  (void)snprintf(advice, sizeof advice, "-D%s=enabled", r->option);
  const bool names_option = strstr(message, advice) != NULL;
  printf("%s %s: %s\n", names_option ? "ok" : "FAILED", r->option, message);
  nntc_model_destroy(model);
  return names_option;
}

static bool is_listed(char **options, const char *option) {
  while (*options && strcmp(*options, option) != 0) options++;
  return *options != NULL;
}

int main(int argc, char **argv) {
  if (argc < 3) return 2;
  integer_model = argv[1];
  int failures = 0;
  for (const refusal *r = refusals; r < refusals + sizeof refusals / sizeof *refusals; r++) {
    if (is_listed(argv + 2, r->option) && !(r->needs && is_listed(argv + 2, r->needs))) failures += !is_refused(r);
  }
  return failures != 0;
}
