/* A run of numbers or codes in a file, read as floats a small chunk at a time. */
#ifndef NNTC_FORMATS_ELEMENTS_H
#define NNTC_FORMATS_ELEMENTS_H

#include <stdbool.h>

#include "base/error.h"
#include "tensor/tensor.h"

/* A CRC-32 that grows as a range of bytes is read from front to back, so that it takes no pass of its own. */
typedef struct {
  int64_t end; /* The position up to which it has been taken. */
  uint32_t value;
} nntc_running_crc;

/* Takes in the part of the bytes at that position which continues the range, if any does. */
void nntc_running_crc_add(nntc_running_crc *crc, int64_t position, const void *bytes, size_t count);

/* Returns the CRC-32 of two runs of bytes from that of each. */
uint32_t nntc_append_crc(uint32_t first, uint32_t second, int64_t second_bytes);

typedef struct {
  int fd;
  int64_t offset; /* Of element 0; it need not be aligned. */
  const nntc_dtype *dtype;
  bool big_endian;
  const unsigned char *memory;      /* If it is not null, it takes the place of the file. */
  nntc_running_crc *crc;            /* If it is not null, it sees all that is read. */
  const struct nntc_reader *reader; /* If it is not null, it takes the place of the file. */
} nntc_elements;

/* Bytes, counted from element 0. */
nntc_status nntc_elements_read_bytes(const nntc_elements *elements, int64_t offset, void *buffer, size_t bytes);

nntc_status nntc_elements_read(const nntc_elements *elements, int64_t first, int64_t count, float *values);

/* Whether fp32 cannot hold all of their values. Only those can be read as doubles. */
bool nntc_elements_are_wide(const nntc_elements *elements);
nntc_status nntc_elements_read_doubles(const nntc_elements *elements, int64_t first, int64_t count, double *values);

#endif
