/* Each case runs in an empty folder of its own, and ends at its first failure. */
#ifndef NNTC_TEST_EMBEDDING_HARNESS_H
#define NNTC_TEST_EMBEDDING_HARNESS_H

#include <nntc/nntc.h>

typedef struct {
  const char *name;
  void (*run)(void);
} test_case;

#define CASE(function) \
  { #function, function }

/* Each ends with a zeroed row. */
extern const test_case app_cases[], checkpoint_cases[], guest_cases[], personalizing_cases[];

_Noreturn void fail(const char *what, const char *file, int line);
bool failed_with(nntc_status status, nntc_status expected, const char *part_of_message);

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition, __FILE__, __LINE__))
#define OK(call) CHECK((call) == NNTC_OK)
#define FAILS(call, status, part_of_message) CHECK(failed_with((call), (status), (part_of_message)))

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

/* Whether a model of this thread has logged that since it was last asked. */
bool was_logged(const char *part);

typedef struct {
  size_t size;
  char bytes[1 << 16];
} file_bytes;

void read_file(const char *path, file_bytes *read);
bool same_files(const char *a, const char *b);
int files_here(void);

/* What the models of this thread hold. */
size_t held_bytes(void);

#endif
