/* The keys of [Model]. */
#include <string.h>

#include "base/text.h"
#include "nntrainer-c/frontends/ini/settings.h"
#include "nntrainer-c/params/tensor_names.h"
#include "tensor/integer/fixed_point.h"

static const char *const layer_choices[] = {[NNTC_ALL_LAYERS] = "all", [NNTC_FROZEN_LAYERS] = "frozen", NULL};
static const char *const losses[] = {[NNTC_LOSS_NONE] = "none",
                                     [NNTC_LOSS_MSE] = "mse",
                                     [NNTC_LOSS_CROSS] = "cross",
                                     [NNTC_LOSS_KLD] = "kld",
                                     [NNTC_LOSS_L1] = "l1",
                                     [NNTC_LOSS_HUBER] = "huber",
                                     NULL};

const char *const nntc_metric_names[] = {"loss", "accuracy", "balanced_accuracy", "f1",     "auc", "top5", "iou", "mae",
                                         "rmse", "r2",       "perplexity",        "tokens", NULL};

static nntc_status parse_metrics_key(const nntc_key *key, char *text, nntc_region *region, void *field) {
  nntc_texts names;
  unsigned metrics = 0;
  NNTC_TRY(nntc_parse_texts_key(key, text, region, &names));
  for (size_t i = 0; i < names.count; i++) {
    int metric = 0;
    NNTC_TRY(nntc_parse_choice_key(key, (char *)names.items[i], region, &metric));
    metrics |= NNTC_METRIC_BIT(metric);
  }
  *(unsigned *)field = metrics;
  return NNTC_OK;
}

static nntc_status parse_monitor_key(const nntc_key *key, char *text, nntc_region *region, void *config) {
  nntc_model_config *model = config;
  model->has_monitor = true;
  return nntc_parse_choice_key(key, text, region, &model->monitor);
}

static nntc_status parse_class_weights_key(const nntc_key *key, char *text, nntc_region *region, void *field) {
  nntc_class_weights_key *weights = field;
  *weights = (nntc_class_weights_key){.is_balanced = nntc_same_name(text, "balanced")};
  if (weights->is_balanced) return NNTC_OK;
  NNTC_TRY_IN(nntc_parse_reals_key(key, text, region, &weights->list), "give 'balanced', or a number for each class");
  return NNTC_OK;
}

static nntc_status parse_class_axis_key(const nntc_key *key, char *text, nntc_region *region, void *field) {
  NNTC_TRY(nntc_parse_int_key(key, text, region, field));
  return *(const int64_t *)field ? NNTC_OK : NNTC_FAIL(NNTC_BAD_MODEL, "axis 0 is the batch; the channels are axis 1");
}

/* NNTrainer's "<weights>-<activations>". */
static nntc_status parse_tensor_type_key(const nntc_key *key, char *text, nntc_region *region, void *config) {
  nntc_model_config *model = config;
  char *activations = strchr(text, '-');
  if (!activations) return NNTC_FAIL(NNTC_BAD_MODEL, "give the dtypes of weights and activations, such as QINT8-FP32");
  *activations++ = '\0';
  nntc_format format;
  NNTC_TRY(nntc_parse_format(region->context, nntc_trim(activations), &format));
  NNTC_TRY(nntc_parse_format_key(key, nntc_trim(text), region, &model->model_tensor_type));
  model->activation_type = format.dtype;
  if (format.dtype != &nntc_dtype_fp32) {
    nntc_warn(region->context, "%s: activations are computed in fp32, not %s", key->name, format.dtype->name);
  }
  return NNTC_OK;
}

static const char *const compute_dtypes[] = {"auto", "fp32", "bf16", NULL};
static const char *const saved_dtypes[] = {"fp32", "fp16", "bf16", "qint8", NULL};

static nntc_status parse_saved_dtype_key(const nntc_key *key, char *text, nntc_region *region, void *field) {
  static const nntc_dtype *const dtypes[] = {NULL, &nntc_dtype_fp16, &nntc_dtype_bf16, &nntc_dtype_q8_0};
  int choice = 0;
  NNTC_TRY(nntc_parse_choice_key(key, text, region, &choice));
  *(const nntc_dtype **)field = dtypes[choice];
  return NNTC_OK;
}

static const char *const tensor_formats[] = {"NCHW", NULL};

static nntc_status parse_tensor_format_key(const nntc_key *key, char *text, nntc_region *region, void *field) {
  if (!nntc_same_name(text, "NHWC")) return nntc_parse_choice_key(key, text, region, field);
  return NNTC_FAIL(NNTC_BAD_MODEL, "NHWC is not supported: give shapes and samples as NCHW, and permute if need be");
}

static nntc_status parse_rename_key(const nntc_key *key, char *text, nntc_region *region, void *field) {
  NNTC_TRY(nntc_parse_texts_key(key, text, region, field));
  return nntc_check_renames(*(const nntc_texts *)field);
}

const nntc_key nntc_model_keys[] = {
    {NNTC_KEY_TEXT(nntc_model_config, type), NNTC_HELP("Has no effect, as in NNTrainer.")},
    {NNTC_KEY_INT(nntc_model_config, epochs), .bounds = &nntc_positive, .default_value = "1",
     NNTC_HELP("Passes over [train_set].")},
    {NNTC_KEY_INT(nntc_model_config, batch_size), .bounds = &nntc_positive, .default_value = "1",
     NNTC_HELP("The number of samples per optimizer step.")},
    {NNTC_KEY_INT(nntc_model_config, max_length), .bounds = &nntc_positive,
     NNTC_HELP("The longest sequence, where an input_shape has the word `length`. Memory is planned for it.")},
    {NNTC_KEY_CHOICE(nntc_model_config, loss), NNTC_CHOICES(losses), .default_value = "none",
     NNTC_HELP(
         "Appended to each output that is not a loss layer. cross is fused with the output's softmax or sigmoid. "
         "An output with no activation is logits, with class indices as labels, as in PyTorch's CrossEntropyLoss.")},
    {NNTC_KEY(nntc_model_config, class_weights, parse_class_weights_key), .bounds = &nntc_non_negative,
     NNTC_HELP("A [weight for each class](training.md#imbalanced-classes) in a cross-entropy, or `balanced` for the "
               "inverse of its frequency in the training labels.")},
    {NNTC_KEY_REAL(nntc_model_config, label_smoothing), .bounds = &nntc_zero_to_one, .default_value = "0",
     NNTC_HELP("The share of each label that a cross-entropy spreads evenly over all classes.")},
    {NNTC_KEY(nntc_model_config, class_axis, parse_class_axis_key),
     .bounds = &(const nntc_bounds){-5, 5, "from -5 to 5"},
     NNTC_HELP("The [axis of an output's classes](models.md#losses): 1 for the channels, or -1 for the last. Default: "
               "the channels behind a convolution, and the last axis behind fully_connected.")},
    {NNTC_KEY_REAL(nntc_model_config, huber_delta), .bounds = &nntc_positive, .default_value = "1",
     NNTC_HELP("The error at which the Huber loss turns from quadratic to linear.")},
    {NNTC_KEY_INT(nntc_model_config, seed), .bounds = &(const nntc_bounds){0, 0x1p63, "at least 0"},
     .default_value = "0", NNTC_HELP("Seeds weight initialization, shuffling and dropout.")},
    {NNTC_KEY_INT(nntc_model_config, threads), .bounds = &(const nntc_bounds){1, NNTC_MAX_THREADS, "from 1 to 64"},
     NNTC_HELP("Default: one for each available core, up to 8. Arm's little cores are left out.")},
    {NNTC_KEY_TEXT(nntc_model_config, isa),
     NNTC_HELP("Caps the instruction set: portable, avx2, avx512 or neon. It overrides NNTC_ISA.")},
    {NNTC_KEY_BYTES(nntc_model_config, memory_budget), .bounds = &nntc_positive,
     NNTC_HELP("An upper limit on the pool, which is [met](memory.md) by the cheapest measures, or else refused.")},
    {NNTC_KEY_TEXT(nntc_model_config, swap_dir),
     NNTC_HELP("Lets the budget be met by swapping to a temporary file in this folder.")},
    {NNTC_KEY_CHOICE(nntc_model_config, compute_dtype), NNTC_CHOICES(compute_dtypes), .default_value = "auto",
     NNTC_HELP(
         "What the operands of [products](training.md#bf16) are rounded to; sums and weights stay fp32. auto is fp32, "
         "but [int16](training.md#int16) for training over a large quantized base on x86-64.")},
    {NNTC_KEY(nntc_model_config, saved_dtype, parse_saved_dtype_key), NNTC_CHOICES(saved_dtypes),
     .default_value = "fp32",
     NNTC_HELP(
         "The dtype of activations that are saved for the backward pass. qint8 has a scale for every 32 values.")},
    {NNTC_KEY_BOOL(nntc_model_config, memory_optimization), .default_value = "true",
     NNTC_HELP("Lets tensors reuse each other's memory. It never changes a result.")},
    {NNTC_KEY_BOOL(nntc_model_config, map_weights),
     NNTC_HELP(
         "Leaves weights that do not train in their files, mapped read-only. Nothing may then overwrite or truncate "
         "those files in place; saving over them or deleting them is safe.")},
    {NNTC_KEY_BOOL(nntc_model_config, winograd), .default_value = "true",
     NNTC_HELP(
         "Lets 3 by 3 convolutions use Winograd's method, which is faster, but rounds more and takes more scratch.")},
    {NNTC_KEY_REAL(nntc_model_config, clip_grad_by_norm), .bounds = &nntc_non_negative,
     NNTC_HELP("Scales gradients down so that their joint norm is at most this. It replaces the layers' own values.")},
    {NNTC_KEY_BOOL(nntc_model_config, drop_last), .default_value = "false",
     NNTC_HELP("Sets drop_last in every dataset.")},
    {NNTC_KEY_TEXT(nntc_model_config, save_path),
     NNTC_HELP("Weights are saved here after each epoch, and on an early stop.")},
    {NNTC_KEY_TEXT(nntc_model_config, save_best_path),
     NNTC_HELP("Weights are saved here when the accuracy on [valid_set] rises, or stays while the loss falls.")},
    {NNTC_KEY_TEXT(nntc_model_config, checkpoint_path),
     NNTC_HELP("A [checkpoint](training.md#checkpoints) is saved here after each epoch, and when training stops.")},
    {NNTC_KEY_INT(nntc_model_config, checkpoint_every), .bounds = &nntc_positive,
     NNTC_HELP("Also saves a checkpoint every this many steps.")},
    {NNTC_KEY_BOOL(nntc_model_config, keep_best), .default_value = "false",
     NNTC_HELP("Restores the [best weights](training.md#keeping-the-best-weights) after training, which may be the "
               "initial ones.")},
    {NNTC_KEY_INT(nntc_model_config, patience), .bounds = &nntc_positive,
     NNTC_HELP("Early stopping: the number of epochs without improvement after which training stops.")},
    {NNTC_KEY(nntc_model_config, metrics, parse_metrics_key), NNTC_CHOICES(nntc_metric_names),
     NNTC_HELP("A list of the [metrics](training.md#metrics) to measure besides the loss and the accuracy. Default: "
               "those that suit the task.")},
    {.name = "monitor",
     .parse = parse_monitor_key,
     NNTC_CHOICES(nntc_metric_names),
     NNTC_HELP("The metric that decides the best epoch for keep_best, patience and save_best_path.")},
    {NNTC_KEY_REAL(nntc_model_config, hold_out), .bounds = &nntc_below_one,
     NNTC_HELP("The fraction of [train_set] to use for validation. Default: 0.2 under keep_best or patience.")},
    {NNTC_KEY_REAL(nntc_model_config, pull_to_base), .bounds = &nntc_non_negative, .default_value = "0",
     NNTC_HELP("Decoupled weight decay toward the initial weights (L2-SP), scaled by the learning rate.")},
    {NNTC_KEY_TEXTS(nntc_model_config, train),
     NNTC_HELP("Globs over the names of weights or layers. These [train](training.md#fine-tuning), whatever their "
               "layers' trainable says, and all others but adapters are frozen.")},
    {NNTC_KEY_TEXTS(nntc_model_config, freeze),
     NNTC_HELP("Globs over the names of weights or layers to freeze. It takes precedence over train.")},
    {NNTC_KEY_TEXTS(nntc_model_config, lora_targets),
     NNTC_HELP("Name suffixes, such as q_proj, whose matrices get [adapters](training.md#lora). All else is frozen, "
               "but for train.")},
    {NNTC_KEY_INT(nntc_model_config, lora_rank), .bounds = &nntc_positive,
     NNTC_HELP("The rank of those adapters, unless a layer has its own lora_rank. Default: 8.")},
    {NNTC_KEY_REAL(nntc_model_config, lora_alpha), .bounds = &nntc_positive,
     NNTC_HELP("Their product is scaled by lora_alpha / lora_rank. Default: 8.")},
    {NNTC_KEY_BOOL(nntc_model_config, cache_features),
     NNTC_HELP(
         "Runs a [frozen backbone](training.md#cached-features) once per sample. Default: when that saves time.")},
    {NNTC_KEY_FORMAT(nntc_model_config, save_dtype), NNTC_HELP("The dtype in which matrices and filters are saved.")},
    {NNTC_KEY_FORMAT(nntc_model_config, frozen_dtype),
     NNTC_HELP("The dtype of frozen matrices and filters in memory.")},
    {.name = "model_tensor_type",
     .parse = parse_tensor_type_key,
     NNTC_HELP(
         "Such as QINT8-FP32. The first part is the weight_dtype of layers that get no other. Activations stay fp32.")},
    {NNTC_KEY_CHOICE(nntc_model_config, activation_dtype), NNTC_CHOICES(nntc_code_type_names),
     NNTC_HELP("Inference runs in these integers, and training simulates them. Default: as the weight file says.")},
    {NNTC_KEY_CHOICE(nntc_model_config, integer_layers), NNTC_CHOICES(layer_choices), .default_value = "all",
     NNTC_HELP("With frozen, only a frozen backbone is quantized, and it runs on integer kernels in training too.")},
    {NNTC_KEY_BOOL(nntc_model_config, float_islands), .default_value = "false",
     NNTC_HELP("Lets ops that have no integer kernel run in floats.")},
    {NNTC_KEY_BOOL(nntc_model_config, continue_train), .default_value = "false",
     NNTC_HELP(
         "Training continues with the counters and optimizer state of an earlier run, or of a loaded .bin file.")},
    {NNTC_KEY(nntc_model_config, rename, parse_rename_key),
     NNTC_HELP("Pairs of THEIRS:OURS that [map the names](files.md#other-models-names) of loaded tensors.")},
    {NNTC_KEY_TEXTS(nntc_model_config, input_layers),
     NNTC_HELP("The [order of the inputs](models.md#connections). It must list them all.")},
    {NNTC_KEY_TEXTS(nntc_model_config, label_layers), NNTC_HELP("The order of the labels. It must list them all.")},
    {NNTC_KEY_REAL(nntc_model_config, loss_scale), .bounds = &nntc_positive, .default_value = "1",
     NNTC_HELP("Has no effect: gradients are computed in fp32, which needs no scaling.")},
    {NNTC_KEY(nntc_model_config, tensor_format, parse_tensor_format_key), NNTC_CHOICES(tensor_formats),
     .default_value = "NCHW", NNTC_HELP("The order of the axes in shapes and samples. NHWC is refused.")},
    {NNTC_KEY_TEXT(nntc_model_config, tensor_type), NNTC_HELP("Has no effect, as in NNTrainer.")},
    {NNTC_KEY_BOOL(nntc_model_config, fsu), .alias = "memory_swap", .default_value = "false",
     NNTC_HELP("NNTrainer's way to set swap_dir, to fsu_path or else the INI file's folder.")},
    {NNTC_KEY_TEXT(nntc_model_config, fsu_path), .alias = "memory_swap_path", NNTC_HELP("The swap folder under fsu.")},
    {NNTC_KEY_INT(nntc_model_config, fsu_lookahead), .alias = "memory_swap_lookahead", .bounds = &nntc_non_negative,
     .default_value = "0", NNTC_HELP("How many ops ahead swapped tensors are prefetched. 0 stands for 8.")},
    {0},
};
