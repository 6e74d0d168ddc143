/* Freezing and LoRA. Both go by the names of weights, so they serve the modules of every front end. */
#ifndef NNTC_PASSES_FINE_TUNING_H
#define NNTC_PASSES_FINE_TUNING_H

#include "base/keys.h"
#include "graph/module.h"

typedef struct {
  const char *pattern;
  double rate;
} nntc_pattern_rate;

typedef struct {
  const nntc_pattern_rate *items;
  size_t count;
} nntc_pattern_rates;

/* The fields are named after their keys. Zeros leave the module as its front end made it. */
typedef struct {
  nntc_texts train, freeze; /* Globs. */
  nntc_texts lora_targets;
  int64_t lora_rank;
  double lora_alpha;
  bool starts_as_nntrainer; /* New adapters start as NNTrainer's do, rather than as PEFT's. */
  nntc_format frozen_dtype;
  double clip_grad_by_norm;
  nntc_pattern_rates learning_rate_for;
  double learning_rate; /* Of the other weights, at the start of the schedule. */
} nntc_fine_tuning;

static inline bool nntc_fine_tuning_names_weights(const nntc_fine_tuning *options) {
  return options->train.count || options->freeze.count || options->lora_targets.count;
}

/* Runs nntc_module_trace and then the LoRA pass. The options decide what goes into a parameter table that is not yet
 * complete. Later traces follow the table alone. */
void nntc_trace_for_fine_tuning(const nntc_module *module, const nntc_fine_tuning *options, nntc_trace *trace,
                                nntc_region *region);

/* A name that a weight goes by. */
typedef struct {
  const char *text;
  size_t parameter;
  bool is_whole; /* Otherwise it is that of a layer, or the part of a whole name before a dot. */
} nntc_weight_name;

typedef NNTC_LIST(nntc_weight_name) nntc_weight_name_list;

/* These passes take a trace of the prediction phase, and leave a failure in its graph. */

/* Gives the targets their rank and scale in the table. */
void nntc_select_lora_targets(nntc_trace *trace, const nntc_fine_tuning *options, nntc_weight_name_list names);

/* Adds scale * B A x to each product of a matrix that has a rank, and declares A and B. It takes any trace. */
void nntc_add_lora_adapters(nntc_trace *trace);

/* Decides which parameters of the table are frozen. */
void nntc_freeze_by_name(nntc_trace *trace, const nntc_fine_tuning *options, nntc_weight_name_list names);

/* Sets the factors on the learning rate in the table. It takes any trace. */
void nntc_set_rates_by_name(nntc_trace *trace, const nntc_fine_tuning *options, nntc_weight_name_list names);

#endif
