/* Which classes a model takes for which. Only the pairs that occur are kept, so that many classes cost little. */
#ifndef NNTC_COMMAND_CONFUSION_H
#define NNTC_COMMAND_CONFUSION_H

#include "print.h"

/* Start one with {.model = model}. */
typedef struct {
  const nntc_model *model;
  size_t class_count; /* 0 until a row with a label is counted. */
  struct class_tally *classes;
} confusion;

/* An nntc_prediction_fn. */
void confusion_count(void *self, const nntc_prediction *prediction);
void confusion_release(confusion *c);

void confusion_print(const confusion *c);

/* As print_json, but it adds the keys "classes" and, unless it is huge, "confusion". */
int confusion_print_json(const confusion *c, json_t *object);

#endif
