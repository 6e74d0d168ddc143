#ifndef NNTC_FRONTENDS_INI_GENERATOR_H
#define NNTC_FRONTENDS_INI_GENERATOR_H

#include <stdbool.h>

/* An application's function that makes one sample a call, as ml_train_datagen_cb does. */
/* The `type` of a dataset section that has one. */
#define NNTC_GENERATOR_TYPE "generator"

typedef struct {
  int (*make)(float **inputs, float **labels, bool *last, void *user_data);
  void *user_data;
} nntc_generator;

#endif
