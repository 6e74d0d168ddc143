#include "nntrainer-c/runtime/lr_schedule.h"

#include <math.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"

#define RATE_KEY(field) NNTC_KEY_REAL(nntc_schedule_config, field), .bounds = &nntc_non_negative
#define DECAY_RATE_KEY NNTC_KEY_REAL(nntc_schedule_config, decay_rate), .bounds = &nntc_positive
#define DECAY_STEPS_KEY NNTC_KEY_INT(nntc_schedule_config, decay_steps), .bounds = &nntc_positive
#define SPAN_KEY DECAY_STEPS_KEY, NNTC_HELP("...over this many steps after the warm-up. Default: the rest of the run.")

/* clang-format off */
#define WARMUP_KEYS \
    {NNTC_KEY_INT(nntc_schedule_config, warmup_steps), .bounds = &nntc_non_negative, \
     NNTC_HELP("The rate rises linearly over this many first steps.")}, \
    {NNTC_KEY_REAL(nntc_schedule_config, warmup_epochs), .bounds = &(const nntc_bounds){0, 1e6, "from 0 to 1000000"}, \
     NNTC_HELP("The same in epochs, which may be a fraction.")}
/* clang-format on */

/* The name of a weight may hold colons, so the rate follows the last. */
static nntc_status parse_pattern_rates_key(const nntc_key *key, char *text, nntc_region *region, void *field) {
  nntc_texts words;
  NNTC_TRY(nntc_parse_texts_key(key, text, region, &words));
  nntc_pattern_rate *items = NNTC_NEW(region, nntc_pattern_rate, words.count);
  if (!items) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < words.count; i++) {
    char *word = (char *)words.items[i], *colon = strrchr(word, ':');
    if (!colon) return NNTC_FAIL(NNTC_BAD_MODEL, "'%s' is not PATTERN:RATE, such as head.*:0.01", word);
    *colon = '\0';
    items[i].pattern = nntc_trim(word);
    NNTC_TRY(nntc_parse_real_key(key, nntc_trim(colon + 1), region, &items[i].rate));
  }
  *(nntc_pattern_rates *)field = (nntc_pattern_rates){items, words.count};
  return NNTC_OK;
}

const nntc_key nntc_optimizer_rate_keys[] = {
    {RATE_KEY(learning_rate), NNTC_HELP("A constant rate. [LearningRateScheduler] overrides it.")},
    {DECAY_RATE_KEY, NNTC_HELP("With decay_steps, makes that rate decay as the exponential scheduler does.")},
    {DECAY_STEPS_KEY, NNTC_HELP("See decay_rate.")},
    WARMUP_KEYS,
    {NNTC_KEY(nntc_schedule_config, learning_rate_for, parse_pattern_rates_key), .bounds = &nntc_positive,
     NNTC_HELP("Pairs of GLOB:RATE that give [other rates](training.md#learning-rates) to the weights that match. "
               "The first match holds, and the schedule scales all rates alike.")},
    {0},
};

static const nntc_key constant_keys[] = {
    {RATE_KEY(learning_rate), .required = true, NNTC_HELP("The rate.")}, WARMUP_KEYS, {0}};

static double constant_rate(const nntc_schedule_config *c, int64_t step) { return c->learning_rate; }

static const nntc_key exponential_keys[] = {
    {RATE_KEY(learning_rate), .required = true, NNTC_HELP("The first rate.")},
    {DECAY_RATE_KEY, .required = true, NNTC_HELP("The factor that it falls by...")},
    {SPAN_KEY},
    WARMUP_KEYS,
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
    WARMUP_KEYS,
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
    {RATE_KEY(min_learning_rate), .default_value = "0", NNTC_HELP("The rate that it falls to...")},
    {SPAN_KEY},
    WARMUP_KEYS,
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
      {"constant", NNTC_HELP("Never changes."), constant_keys, constant_rate, NULL},
      {"exponential", NNTC_HELP("Falls a little at every step."), exponential_keys, exponential_rate, NULL, true},
      {"step", NNTC_HELP("Changes at given steps, counted from 0."), step_keys, step_rate, check_steps},
      {"cosine", NNTC_HELP("Falls along half a cosine wave, then starts again."), annealing_keys, cosine_rate,
       check_annealing, true},
      {"linear", NNTC_HELP("Falls in a straight line, then stays."), annealing_keys, linear_rate, check_annealing,
       true},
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

const char *nntc_schedule_missing_steps(const nntc_schedule *schedule) {
  if (schedule->config.warmup_epochs > 0) return "warmup_steps";
  return schedule->type->decays && !schedule->config.decay_steps ? "decay_steps" : NULL;
}

double nntc_schedule_base_rate(const nntc_schedule *schedule) {
  nntc_schedule_config config = schedule->config;
  config.decay_steps = 1;
  return schedule->type->rate(&config, 0);
}

double nntc_schedule_rate(const nntc_schedule *schedule, int64_t step, nntc_run_length run) {
  nntc_schedule_config config = schedule->config;
  const int64_t warmup = config.warmup_steps + llround(fmin(config.warmup_epochs * (double)run.epoch_steps, 0x1p61));
  if (!config.decay_steps) config.decay_steps = nntc_max(run.steps - warmup, 1);
  const double rate = schedule->type->rate(&config, schedule->type->decays ? nntc_max(step - warmup, 0) : step);
  return step < warmup ? rate * (double)(step + 1) / (double)warmup : rate;
}
