/* The learning rate as a function of the number of updates done. */
#ifndef NNTC_RUNTIME_LR_SCHEDULE_H
#define NNTC_RUNTIME_LR_SCHEDULE_H

#include "base/keys.h"
#include "nntrainer-c/passes/fine_tuning.h"

typedef struct {
  nntc_pattern_rates learning_rate_for;
  int64_t warmup_steps;
  double warmup_epochs;
  double learning_rate, decay_rate, max_learning_rate, min_learning_rate;
  int64_t decay_steps; /* 0 for the rest of the run. */
  nntc_reals rates;
  nntc_integers iteration;
} nntc_schedule_config;

typedef struct {
  const char *name;
  nntc_help help;
  const nntc_key *keys;
  double (*rate)(const nntc_schedule_config *config, int64_t step);
  nntc_status (*check)(const nntc_schedule_config *config); /* Checks the keys against each other; may be null. */
  bool decays; /* It takes decay_steps, and starts once the warm-up is over. */
} nntc_schedule_type;

typedef struct {
  const nntc_schedule_type *type;
  nntc_schedule_config config;
} nntc_schedule;

/* The steps of a whole run, and of each epoch. */
typedef struct {
  int64_t steps, epoch_steps;
} nntc_run_length;

/* Returns the key whose absence makes the schedule depend on the length of the run, or null. */
const char *nntc_schedule_missing_steps(const nntc_schedule *schedule);

double nntc_schedule_rate(const nntc_schedule *schedule, int64_t step, nntc_run_length run);

/* Returns the rate that the schedule starts at, apart from any warm-up. */
double nntc_schedule_base_rate(const nntc_schedule *schedule);

/* The keys by which [Optimizer] describes a schedule of its own. */
extern const nntc_key nntc_optimizer_rate_keys[];

/* Returns null past the last type. */
const nntc_schedule_type *nntc_schedule_type_at(size_t index);
nntc_status nntc_find_schedule_type(const char *name, const nntc_schedule_type **type);

#endif
