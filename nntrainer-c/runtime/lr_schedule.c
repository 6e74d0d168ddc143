#include "nntrainer-c/runtime/lr_schedule.h"

#include <math.h>

#include "base/sizes.h"
#include "base/text.h"

#define RATE_KEY(field) NNTC_KEY_REAL(nntc_schedule_config, field), .bounds = &nntc_non_negative
#define DECAY_RATE_KEY NNTC_KEY_REAL(nntc_schedule_config, decay_rate), .bounds = &nntc_positive
#define DECAY_STEPS_KEY NNTC_KEY_INT(nntc_schedule_config, decay_steps), .bounds = &nntc_positive

const nntc_key nntc_optimizer_rate_keys[] = {
    {RATE_KEY(learning_rate), NNTC_HELP("A constant rate. [LearningRateScheduler] overrides it.")},
    {DECAY_RATE_KEY, NNTC_HELP("With decay_steps, makes that rate decay as the exponential scheduler does.")},
    {DECAY_STEPS_KEY, NNTC_HELP("See decay_rate.")},
    {0},
};

static const nntc_key constant_keys[] = {{RATE_KEY(learning_rate), .required = true, NNTC_HELP("The rate.")}, {0}};

static double constant_rate(const nntc_schedule_config *c, int64_t step) { return c->learning_rate; }

static const nntc_key exponential_keys[] = {
    {RATE_KEY(learning_rate), .required = true, NNTC_HELP("The first rate.")},
    {DECAY_RATE_KEY, .required = true, NNTC_HELP("The factor that it falls by...")},
    {DECAY_STEPS_KEY, .required = true, NNTC_HELP("...over this many steps.")},
    {0},
};

static double exponential_rate(const nntc_schedule_config *c, int64_t step) {
  return c->learning_rate * pow(c->decay_rate, (double)step / (double)c->decay_steps);
}

static const nntc_key step_keys[] = {
    {.name = "learning_rate",
     .offset = offsetof(nntc_schedule_config, rates),
     .parse = nntc_parse_reals_key,
     .bounds = &nntc_non_negative,
     .required = true,
     NNTC_HELP("A list of rates.")},
    {NNTC_KEY_INTS(nntc_schedule_config, iteration), .bounds = &nntc_non_negative, .required = true,
     NNTC_HELP("For each rate but the last, the last step that uses it.")},
    {0},
};

static nntc_status check_steps(const nntc_schedule_config *c) {
  if (c->rates.count != c->iteration.count + 1) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "%zu iterations need %zu learning rates, not %zu", c->iteration.count,
                     c->iteration.count + 1, c->rates.count);
  }
  for (size_t i = 1; i < c->iteration.count; i++) {
    if (c->iteration.items[i] <= c->iteration.items[i - 1]) {
      return NNTC_FAIL(NNTC_BAD_MODEL, "the iterations must increase");
    }
  }
  return NNTC_OK;
}

static double step_rate(const nntc_schedule_config *c, int64_t step) {
  size_t i = 0;
  while (i < c->iteration.count && step > c->iteration.items[i]) i++;
  return c->rates.items[i];
}

static const nntc_key annealing_keys[] = {
    {RATE_KEY(max_learning_rate), .required = true, NNTC_HELP("The first rate.")},
    {RATE_KEY(min_learning_rate), .required = true, NNTC_HELP("The rate that it falls to...")},
    {DECAY_STEPS_KEY, .required = true, NNTC_HELP("...over this many steps.")},
    {0},
};

static nntc_status check_annealing(const nntc_schedule_config *c) {
  if (c->min_learning_rate <= c->max_learning_rate) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL, "min_learning_rate is above max_learning_rate");
}

static double interpolate(const nntc_schedule_config *c, double fraction) {
  return c->min_learning_rate + (c->max_learning_rate - c->min_learning_rate) * fraction;
}

static double cosine_rate(const nntc_schedule_config *c, int64_t step) {
  return interpolate(c, (1 + cos(M_PI * (double)(step % c->decay_steps) / (double)c->decay_steps)) / 2);
}

static double linear_rate(const nntc_schedule_config *c, int64_t step) {
  return interpolate(c, fmax(1 - (double)step / (double)c->decay_steps, 0));
}

const nntc_schedule_type *nntc_schedule_type_at(size_t index) {
  static const nntc_schedule_type types[] = {
      {"constant", "Never changes.", constant_keys, constant_rate, NULL},
      {"exponential", "Falls a little at every step.", exponential_keys, exponential_rate, NULL},
      {"step", "Changes at given steps, counted from 0.", step_keys, step_rate, check_steps},
      {"cosine", "Falls along half a cosine wave, then starts again.", annealing_keys, cosine_rate, check_annealing},
      {"linear", "Falls in a straight line, then stays.", annealing_keys, linear_rate, check_annealing},
  };
  return index < NNTC_COUNT(types) ? &types[index] : NULL;
}

nntc_status nntc_find_schedule_type(const char *name, const nntc_schedule_type **type) {
  nntc_suggestion suggestion = {.unknown = name};
  for (size_t i = 0; (*type = nntc_schedule_type_at(i)); i++) {
    if (nntc_same_name((*type)->name, name)) return NNTC_OK;
    nntc_suggestion_offer(&suggestion, (*type)->name);
  }
  return nntc_fail_unknown("scheduler", &suggestion);
}
