/* Memory and time. */
#ifndef NNTC_COMMAND_SUPPORT_H
#define NNTC_COMMAND_SUPPORT_H

#include <stddef.h>

/* Zeroed. */
void *allocate_or_exit(size_t count, size_t each);

/* For a list that grows by one: returns it with room for item `count`. */
void *make_room_or_exit(void *items, size_t count, size_t each);

double seconds_now(void);

/* Sorts them. */
double median_of(float *numbers, size_t count);

#endif
