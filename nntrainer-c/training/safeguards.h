/* What keeps a run from harming the model: scores before and after, the best weights, and a pull toward the first. */
#ifndef NNTC_TRAINING_SAFEGUARDS_H
#define NNTC_TRAINING_SAFEGUARDS_H

#include "nntrainer-c/training/run.h"

/* Whether the run's copies of the weights hold it. All such are fp32. */
static inline bool nntc_is_safeguarded(const nntc_variable *variable) {
  return !variable->frozen && variable->spec.role != NNTC_ROLE_MOMENT && variable->tensor.dtype == &nntc_dtype_fp32;
}

static inline bool nntc_is_judged(const nntc_model_config *model) { return model->keep_best || model->patience; }

static inline bool nntc_has_best(const nntc_engine *engine, const nntc_run_record *record) {
  return engine->blueprint.settings.model.keep_best && record->before.samples;
}

/* Makes room for one of those copies, unless there is some. */
nntc_status nntc_open_copy(nntc_run *run, nntc_stash_use use);

/* Takes the scores of the weights as they are: first those that the run starts from, then those of each epoch. */
nntc_status nntc_judge(nntc_run *run, const nntc_metrics *scores, bool *is_best);

/* Under keep_best these trade the model's weights for the run's best, and back. Otherwise they do nothing. */
nntc_status nntc_show_best(nntc_run *run);
nntc_status nntc_show_latest(nntc_run *run);

/* Under pull_to_base, the first goes before any step and the second after each. */
nntc_status nntc_keep_base(nntc_run *run);
nntc_status nntc_pull_to_base(const nntc_run *run);

#endif
