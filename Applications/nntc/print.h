/* Results go to standard output; messages and progress go to standard error. */
#ifndef NNTC_COMMAND_PRINT_H
#define NNTC_COMMAND_PRINT_H

#include <jansson.h>
#include <nntc/nntc.h>

/* One line each. A complaint starts with "nntc: ". */
void note(const char *format, ...) __attribute__((format(printf, 1, 2)));
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Returns the exit status for a library call, having shown its message if it failed. */
int exit_status(nntc_status status);

/* These return their text by value, so that they can stand in an argument list. */
typedef struct {
  char text[128];
} phrase;

phrase bytes_phrase(double bytes);      /* "1.5 MiB" */
phrase count_phrase(int64_t count);     /* "1,234,567" */
phrase duration_phrase(double seconds); /* "1:05" */
phrase shape_phrase(const nntc_shape *shape);
phrase metrics_phrase(const nntc_metrics *metrics);

json_t *shape_json(const nntc_shape *shape);
json_t *metrics_json(const nntc_metrics *metrics);

/* Takes over the object, and returns an exit status. */
int print_json(json_t *object);

/* The same in parts, for an object whose last member is an array too long to hold. The first prints the members of
 * `object`, of which there must be some, and opens that array. The last returns an exit status. */
bool begin_json_array(json_t *object, const char *key);
bool print_json_value(json_t *value);
int end_json(bool printed, const char *ending);

#endif
