#include "support.h"

#include <stdlib.h>
#include <time.h>

#include "options.h"
#include "print.h"

_Noreturn static void exit_out_of_memory(void) {
  print_error("out of memory");
  exit(EXIT_FAILED);
}

void *allocate_or_exit(size_t count, size_t each) {
  void *block = calloc(count ? count : 1, each);
  if (!block) exit_out_of_memory();
  return block;
}

void *grow_or_exit(void *items, size_t count, size_t each) {
  if (count & (count - 1)) return items;
  void *grown = realloc(items, (count ? 2 * count : 1) * each);
  if (!grown) exit_out_of_memory();
  return grown;
}

double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static int compare_floats(const void *left, const void *right) {
  const float a = *(const float *)left, b = *(const float *)right;
  return (a > b) - (a < b);
}

double median_of(float *numbers, size_t count) {
  qsort(numbers, count, sizeof *numbers, compare_floats);
  return ((double)numbers[(count - 1) / 2] + numbers[count / 2]) / 2;
}
