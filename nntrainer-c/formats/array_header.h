/* The headers of .npy and IDX files. */
#ifndef NNTC_FORMATS_ARRAY_HEADER_H
#define NNTC_FORMATS_ARRAY_HEADER_H

#include "nntrainer-c/formats/elements.h"
#include "tensor/shape.h"

#define NNTC_NOT_AN_ARRAY "not a .npy or IDX file"

typedef enum { NNTC_ARRAY_NPY, NNTC_ARRAY_IDX } nntc_array_format;

/* Indexed by format; ends with null. */
extern const char *const nntc_array_format_names[];

#define NNTC_NPY_MAGIC "\x93NUMPY"

enum { NNTC_LARGEST_ARRAY_HEADER = 4096 };

typedef struct {
  nntc_array_format format;
  nntc_shape shape;
  const nntc_dtype *dtype;
  bool big_endian, fortran_order;
  int64_t bytes; /* Of the header itself. */
} nntc_array_header;

/* `start` is the first NNTC_LARGEST_ARRAY_HEADER bytes of the file, or all of a shorter one. */
nntc_status nntc_parse_array_header(const unsigned char *start, size_t bytes, nntc_array_header *header);

/* Writes the header of an fp32 .npy file, and returns its length. */
size_t nntc_format_npy_header(const nntc_shape *shape, char header[NNTC_LARGEST_ARRAY_HEADER]);

#endif
