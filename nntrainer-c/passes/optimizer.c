#include "nntrainer-c/passes/optimizer.h"

#include "base/text.h"

/* A moment has its weight's shape and layout, and starts at zero. */
static nntc_value moment(const nntc_update_request *request, const char *name, const nntc_dtype *dtype) {
  nntc_parameter parameter = {.spec = &(nntc_parameter_spec){.name = name, .role = NNTC_ROLE_OPTIMIZER_STATE},
                              .tensor = request->weight.tensor};
  parameter.tensor.dtype = dtype;
  return nntc_declare_parameter(request->graph, request->parameters, request->weight.name, parameter);
}

static const nntc_key sgd_keys[] = {
    {NNTC_KEY_REAL(struct nntc_sgd_config, momentum), .bounds = &nntc_below_one, .default_value = "0",
     NNTC_HELP("As in PyTorch: velocity = momentum * velocity + gradient.")},
    {0},
};

static void emit_sgd(const nntc_optimizer_config *config, const nntc_update_request *request) {
  const double momentum = config->sgd.momentum;
  nntc_sgd_update(request->graph, &request->update, momentum > 0 ? moment(request, "velocity", &nntc_dtype_fp32) : 0,
                  momentum);
}

#define BETA1_KEY \
  NNTC_KEY_REAL(nntc_adam_settings, beta1), .bounds = &nntc_below_one, NNTC_HELP("Decay of the first moment.")
#define BETA2_KEY \
  NNTC_KEY_REAL(nntc_adam_settings, beta2), .bounds = &nntc_below_one, NNTC_HELP("Decay of the second moment.")
#define EPSILON_KEY                                                     \
  NNTC_KEY_REAL(nntc_adam_settings, epsilon), .bounds = &nntc_positive, \
                                              NNTC_HELP("Added to the root of the second moment.")
#define TORCH_REF_KEY                           \
  NNTC_KEY_BOOL(nntc_adam_settings, torch_ref), \
      NNTC_HELP("Adds epsilon after the bias correction, as PyTorch does, rather than before it.")

static nntc_status parse_moment_dtype(const nntc_key *key, char *text, nntc_region *region, void *field) {
  static const nntc_dtype *const dtypes[] = {&nntc_dtype_fp32, &nntc_dtype_bf16, &nntc_dtype_root8};
  int choice = 0;
  NNTC_TRY(nntc_parse_choice_key(key, text, region, &choice));
  *(const nntc_dtype **)field = dtypes[choice];
  return NNTC_OK;
}

static const char *const moment_dtypes[] = {"fp32", "bf16", "qint8", NULL};

#define MOMENT_KEY                                                                             \
  NNTC_KEY(nntc_adam_settings, moment_dtype, parse_moment_dtype), NNTC_CHOICES(moment_dtypes), \
      NNTC_HELP("How the moments are kept. qint8 takes a byte each, in blocks of 128 that share a scale.")

#define SPARSE_KEY                                                                                             \
  NNTC_KEY_BOOL(nntc_adam_settings, sparse_embeddings),                                                        \
      NNTC_HELP(                                                                                               \
          "A step [changes only the rows](training.md#large-embeddings) of an embedding that it has used, as " \
          "PyTorch's SparseAdam does.")

static const nntc_key adam_keys[] = {
    {BETA1_KEY, .default_value = "0.9"},
    {BETA2_KEY, .default_value = "0.999"},
    {EPSILON_KEY, .default_value = "1e-7"},
    {TORCH_REF_KEY, .default_value = "false"},
    {MOMENT_KEY, .default_value = "fp32"},
    {SPARSE_KEY, .default_value = "false"},
    {0},
};

static const nntc_key adamw_keys[] = {
    {BETA1_KEY, .default_value = "0.9"},
    {BETA2_KEY, .default_value = "0.999"},
    {EPSILON_KEY, .default_value = "1e-8"},
    {TORCH_REF_KEY, .default_value = "false"},
    {MOMENT_KEY, .default_value = "fp32"},
    {SPARSE_KEY, .default_value = "false"},
    {NNTC_KEY_REAL(nntc_adam_settings, weight_decay), .bounds = &nntc_non_negative, .default_value = "0",
     NNTC_HELP("Each step first shrinks every trained weight and bias by this times the learning rate.")},
    {0},
};

/* The blocks of compressed moments would span rows, and SparseAdam adds epsilon before the bias correction. */
static void emit_adam(const nntc_optimizer_config *config, const nntc_update_request *request) {
  nntc_adam_settings settings = config->adam;
  if (request->update.row_indices) {
    settings.moment_dtype = &nntc_dtype_fp32;
    settings.torch_ref = false;
  }
  const nntc_value first = moment(request, "first_moment", settings.moment_dtype);
  const nntc_value second = moment(request, "second_moment", settings.moment_dtype);
  nntc_adam_update(request->graph, &request->update, first, second, &settings);
}

const nntc_optimizer_type *nntc_optimizer_type_at(size_t index) {
  static const nntc_optimizer_type types[] = {
      {.name = "sgd",
       NNTC_HELP("Gradient descent. The default learning rate is 0.0001."),
       .keys = sgd_keys,
       .default_learning_rate = 1e-4,
       .emit = emit_sgd},
      {.name = "adam",
       NNTC_HELP("The default type. The default learning rate is 0.001."),
       .keys = adam_keys,
       .default_learning_rate = 1e-3,
       .is_adam = true,
       .emit = emit_adam},
      {.name = "adamw",
       NNTC_HELP("Adam with decoupled weight decay, in place of the layers' own."),
       .keys = adamw_keys,
       .default_learning_rate = 1e-3,
       .ignores_layer_decay = true,
       .is_adam = true,
       .emit = emit_adam},
  };
  return index < NNTC_COUNT(types) ? &types[index] : NULL;
}

nntc_status nntc_find_optimizer_type(const char *name, const nntc_optimizer_type **type) {
  nntc_suggestion suggestion = {.unknown = name};
  for (size_t i = 0; (*type = nntc_optimizer_type_at(i)); i++) {
    if (nntc_same_name((*type)->name, name)) return NNTC_OK;
    nntc_suggestion_offer(&suggestion, (*type)->name);
  }
  return nntc_fail_unknown("optimizer", &suggestion);
}
