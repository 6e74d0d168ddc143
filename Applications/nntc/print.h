/* Results go to standard output; messages and progress go to standard error. */
#ifndef NNTC_COMMAND_PRINT_H
#define NNTC_COMMAND_PRINT_H

#include <jansson.h>
#include <nntc/nntc.h>

/* Each prints one line. An error starts with "nntc: ", and a warning with "warning: ". */
void print_message(const char *format, ...) __attribute__((format(printf, 1, 2)));
void print_error(const char *format, ...) __attribute__((format(printf, 1, 2)));
void print_warning(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Returns the exit status for a library call, having shown its message if it failed. */
int exit_status(nntc_status status);

/* Returns early if a library call fails, so it is only for functions that hold nothing. */
#define TRY(call)                       \
  do {                                  \
    const nntc_status tried = (call);   \
    if (tried != NNTC_OK) return tried; \
  } while (0)

/* These return their text by value, so that they can stand in an argument list. */
typedef struct {
  char text[128];
} short_text;

short_text bytes_text(double bytes);      /* "1.5 MiB" */
short_text count_text(int64_t count);     /* "1,234,567" */
short_text duration_text(double seconds); /* "1:05" */
short_text shape_text(const nntc_shape *shape);

/* A copy of an evaluation's results, which may outlive the model. */
typedef struct {
  nntc_metrics basic;
  nntc_metric_info others[16]; /* Those besides the loss and the accuracy. */
  size_t count;
} scores;

scores scores_of(nntc_model *model, nntc_evaluation evaluation, const nntc_metrics *basic);

typedef struct {
  char text[512];
} long_text;

long_text scores_text(const scores *results);

json_t *shape_json(const nntc_shape *shape);
json_t *scores_json(const scores *results);

/* Takes over the object, and returns an exit status. */
int print_json(json_t *object);

/* The same in parts, for an object whose last member is an array too long to hold. The first prints the members of
 * `object`, of which there must be some, and opens that array. The last returns an exit status. */
bool begin_json_array(json_t *object, const char *key);
bool print_json_value(json_t *value);
int end_json(bool printed, const char *ending);

#endif
