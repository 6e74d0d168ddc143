/* The learning rate as a function of the number of updates done. */
#ifndef NNTC_RUNTIME_LR_SCHEDULE_H
#define NNTC_RUNTIME_LR_SCHEDULE_H

#include "base/keys.h"

typedef struct {
  double learning_rate, decay_rate, max_learning_rate, min_learning_rate;
  int64_t decay_steps;
  nntc_reals rates;
  nntc_integers iteration;
} nntc_schedule_config;

typedef struct {
  const char *name;
  const char *help;
  const nntc_key *keys;
  double (*rate)(const nntc_schedule_config *config, int64_t step);
  nntc_status (*check)(const nntc_schedule_config *config); /* Checks the keys against each other; may be null. */
} nntc_schedule_type;

typedef struct {
  const nntc_schedule_type *type;
  nntc_schedule_config config;
} nntc_schedule;

/* The keys by which [Optimizer] describes a schedule of its own. */
extern const nntc_key nntc_optimizer_rate_keys[];

/* Returns null past the last type. */
const nntc_schedule_type *nntc_schedule_type_at(size_t index);
nntc_status nntc_find_schedule_type(const char *name, const nntc_schedule_type **type);

#endif
