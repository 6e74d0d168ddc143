/* A function that makes a dataset's samples in sequence, one a call. */
#ifndef NNTC_FRONTENDS_INI_GENERATOR_H
#define NNTC_FRONTENDS_INI_GENERATOR_H

#include <stdbool.h>

#include "nntc/status.h"

/* The `type` of a dataset section that has one. */
#define NNTC_GENERATOR_TYPE "generator"

typedef struct {
  nntc_status (*make)(void *self, float **inputs, float **labels, bool *last);
  void *self;
} nntc_generator;

#endif
