/* Allocation, the clock and medians. */
#ifndef NNTC_COMMAND_SUPPORT_H
#define NNTC_COMMAND_SUPPORT_H

#include <stddef.h>

/* Returns zeroed memory. */
void *allocate_or_exit(size_t count, size_t each);

/* For a list that grows by one: returns it with room for item `count`. */
void *grow_or_exit(void *items, size_t count, size_t each);

double seconds_now(void);

/* Sorts the numbers in place, and returns their median. */
double median_of(float *numbers, size_t count);

#endif
