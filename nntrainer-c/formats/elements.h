/* A run of numbers or codes in a file, read as floats a small chunk at a time. */
#ifndef NNTC_FORMATS_ELEMENTS_H
#define NNTC_FORMATS_ELEMENTS_H

#include <stdbool.h>

#include "base/error.h"
#include "tensor/tensor.h"

typedef struct {
  int fd;
  int64_t offset; /* Of element 0; it need not be aligned. */
  const nntc_dtype *dtype;
  bool big_endian;
  const unsigned char *memory; /* If it is not null, it takes the place of the file. */
} nntc_elements;

/* Bytes, counted from element 0. */
nntc_status nntc_elements_read_bytes(const nntc_elements *elements, int64_t offset, void *buffer, size_t bytes);

nntc_status nntc_elements_read(const nntc_elements *elements, int64_t first, int64_t count, float *values);

/* Whether fp32 cannot hold all of their values. Only those can be read as doubles. */
bool nntc_elements_are_wide(const nntc_elements *elements);
nntc_status nntc_elements_read_doubles(const nntc_elements *elements, int64_t first, int64_t count, double *values);

#endif
