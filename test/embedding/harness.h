/* The model and the samples that the cases share. */
#ifndef NNTC_TEST_EMBEDDING_HARNESS_H
#define NNTC_TEST_EMBEDDING_HARNESS_H

#include "../support/cases.h"

extern const test_case app_cases[], checkpoint_cases[], host_process_cases[], personalizing_cases[];

/* Points in 4 dimensions, whose class is the largest of the first 3. */
enum { WIDTH = 4, CLASSES = 3, MOST_SAMPLES = 200, MOST_WEIGHTS = 1024 };

typedef struct {
  int64_t count;
  float x[MOST_SAMPLES][WIDTH], y[MOST_SAMPLES][CLASSES];
} samples;

uint32_t next_random(uint32_t *state);
void make_samples(samples *made, int64_t count, uint32_t seed);
void shift_classes(samples *made); /* Makes every label wrong. */
void give(nntc_model *model, nntc_split split, const samples *given);

/* Its layers are conv, bn, body, drop and head. Changes are words such as "head.unit=4". */
extern const char model_ini[];
nntc_model *described(const char *changes);
nntc_model *compiled(const char *changes);
nntc_model *fed(const char *changes, const samples *training);

/* All of them back to back, and then zeros. */
typedef struct {
  float values[MOST_WEIGHTS];
} weights;

weights weights_of(nntc_model *model);
bool has_weights(nntc_model *model, const weights *expected); /* Bit for bit. */
nntc_metrics scores(nntc_model *model, nntc_split split);

static inline int files_here(void) { return files_in("."); }

/* What the models of this thread hold. */
size_t held_bytes(void);
void adopt_held_bytes(size_t bytes); /* Those of a thread that has ended, and used this one's models. */

#endif
