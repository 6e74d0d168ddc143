/* The reserved sections, checked and typed: [Model], [Optimizer] and [LearningRateScheduler]. */
#ifndef NNTC_FRONTENDS_INI_SETTINGS_H
#define NNTC_FRONTENDS_INI_SETTINGS_H

#include "layers/formulas.h"
#include "nntrainer-c/frontends/ini/document.h"
#include "nntrainer-c/passes/optimizer.h"
#include "nntrainer-c/runtime/lr_schedule.h"
#include "tensor/format.h"

typedef enum {
  NNTC_LOSS_NONE,
  NNTC_LOSS_MSE,
  NNTC_LOSS_CROSS,
  NNTC_LOSS_KLD,
  NNTC_LOSS_L1,
  NNTC_LOSS_HUBER
} nntc_loss_choice;
typedef enum { NNTC_ALL_LAYERS, NNTC_FROZEN_LAYERS } nntc_layers_choice;

typedef enum {
  NNTC_METRIC_LOSS,
  NNTC_METRIC_ACCURACY,
  NNTC_METRIC_BALANCED_ACCURACY,
  NNTC_METRIC_F1,
  NNTC_METRIC_AUC,
  NNTC_METRIC_TOP5,
  NNTC_METRIC_IOU,
  NNTC_METRIC_MAE,
  NNTC_METRIC_RMSE,
  NNTC_METRIC_R2,
  NNTC_METRIC_PERPLEXITY,
  NNTC_METRIC_TOKENS, /* The number that the perplexity is over. */
  NNTC_METRICS
} nntc_metric;

#define NNTC_METRIC_BIT(metric) (1U << (metric))

extern const char *const nntc_metric_names[NNTC_METRICS + 1]; /* It ends with null. */

typedef enum { NNTC_COMPUTE_AUTO, NNTC_COMPUTE_FP32, NNTC_COMPUTE_BF16 } nntc_compute_dtype;

typedef struct {
  bool is_balanced;
  nntc_reals list;
} nntc_class_weights_key;

typedef struct {
  const char *type, *isa, *swap_dir, *save_path, *save_best_path, *fsu_path, *tensor_type;
  int64_t epochs, batch_size, max_length, seed, threads, memory_budget, fsu_lookahead;
  int loss, tensor_format, compute_dtype;
  nntc_texts input_layers, label_layers;
  nntc_format save_dtype, frozen_dtype, model_tensor_type;
  const nntc_dtype *activation_type; /* It only tells how .bin files store some weights. */
  const nntc_dtype *saved_dtype;     /* Null for fp32. */
  double clip_grad_by_norm, loss_scale;
  bool continue_train, drop_last, memory_optimization, map_weights, winograd, fsu;
  int activation_dtype, integer_layers;
  bool float_islands;
  nntc_texts rename;

  nntc_class_weights_key class_weights;
  double label_smoothing, huber_delta;
  int64_t class_axis;
  unsigned metrics; /* Bits by nntc_metric, or 0 for the task's defaults. */
  int monitor;
  bool has_monitor;

  nntc_texts train, freeze, lora_targets;
  int64_t lora_rank;
  double lora_alpha;

  const char *checkpoint_path;
  int64_t checkpoint_every, patience;
  double hold_out, pull_to_base;
  bool keep_best, cache_features;
} nntc_model_config;

/* The sets are of the bits in layers/formulas.h. */
typedef struct {
  unsigned nntrainer;  /* Those in which NNTrainer's formula holds, where no key says otherwise. */
  unsigned from_files; /* Those that the loaded files state. */
  bool saves_bin;      /* Then NNTrainer's hold where the files state nothing. */
} nntc_formulas;

typedef struct {
  const nntc_document *document; /* Expanded. */
  const nntc_section *model_section;
  nntc_model_config model;
  nntc_optimizer optimizer; /* Its type is null without an [Optimizer] section. */
  nntc_schedule schedule;

  nntc_formulas formulas;
} nntc_settings;

extern const nntc_key nntc_model_keys[];
extern const char *const nntc_split_sections[NNTC_SPLITS];

/* Returns the split of a dataset section, or NNTC_SPLITS for any other name. */
int nntc_split_of_section(const char *name);

/* Returns whether the section is reserved. Every other section is a layer. */
bool nntc_section_is_reserved(const nntc_section *section);
/* Returns the reserved name that this one could be a misspelling of, or null. */
const char *nntc_reserved_name_like(const char *name);

/* Parses the reserved sections. The result is independent of the document. */
nntc_status nntc_settings_parse(nntc_settings *settings, const nntc_document *document, nntc_region *region);

#endif
