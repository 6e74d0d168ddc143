/* Whether, and how, a model's programs use integers. */
#ifndef NNTC_INTEGER_SETUP_H
#define NNTC_INTEGER_SETUP_H

#include "nntrainer-c/config/settings.h"
#include "tensor/integer/fixed_point.h"

typedef enum {
  NNTC_RUN_INTEGERS,
  NNTC_SIMULATE_INTEGERS, /* In floats that are rounded alike, for training. */
  NNTC_OBSERVE_RANGES,    /* In plain floats, for calibration. */
} nntc_integer_mode;

typedef nntc_status nntc_values_fn(void *self, size_t id, const float *values, int64_t count);

/* Sees values as programs run. */
typedef struct {
  nntc_values_fn *see_range;  /* All that one range variable stands for; the id is the variable's. */
  nntc_values_fn *see_output; /* Of each op that is not fused away; the id is its layer's. */
  nntc_values_fn *see_island; /* The same, of an op that stays float. */
  void *self;
} nntc_observer;

typedef struct {
  nntc_code_type type; /* With NNTC_FLOAT_CODES, nothing else counts. */
  bool frozen_only, allows_islands;
  nntc_integer_mode mode;
  nntc_observer observer;
} nntc_integer_setup;

/* NNTC_FLOAT_CODES for any other name. */
nntc_code_type nntc_code_type_named(const char *name);

/* What the keys of [Model] ask for. */
nntc_integer_setup nntc_integer_setup_of(const nntc_settings *settings, nntc_mode mode);

/* As a file states it, such as "qint8 frozen islands". The text is null when out of memory. */
const char *nntc_integer_setup_text(const nntc_integer_setup *setup, nntc_region *region);
nntc_status nntc_parse_integer_setup(const char *text, nntc_integer_setup *setup);

#endif
