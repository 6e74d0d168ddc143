/* The starting values of weights. */
#ifndef NNTC_LAYERS_INITIALIZER_H
#define NNTC_LAYERS_INITIALIZER_H

#include <stdint.h>

#include "nntc/shape.h"

/* An initializer is an index into this list, which ends with null. Those that layers name are also here. */
enum { NNTC_ZEROS = 0, NNTC_ONES = 1, NNTC_LECUN_NORMAL = 3 };
extern const char *const nntc_initializer_names[];

/* Values `first` onward of a weight, in row-major order. Each depends only on the key and its own index. */
void nntc_initial_values(int initializer, const nntc_shape *classic_shape, uint64_t key, int64_t first, int64_t count,
                         float *values);

#endif
