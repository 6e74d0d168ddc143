/* A run of numbers or codes in a file, read as floats a small chunk at a time. */
#ifndef NNTC_FILES_ELEMENTS_H
#define NNTC_FILES_ELEMENTS_H

#include <stdbool.h>

#include "base/error.h"
#include "tensor/tensor.h"

typedef struct {
  int fd;
  int64_t offset; /* Of element 0; it need not be aligned. */
  const nntc_dtype *dtype;
  bool big_endian;
} nntc_elements;

nntc_status nntc_elements_read(const nntc_elements *elements, int64_t first, int64_t count, float *values);

#endif
