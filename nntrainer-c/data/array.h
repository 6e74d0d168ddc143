/* An array in a .npy or IDX file, whose first axis counts samples. It stays on disk and is read as needed. */
#ifndef NNTC_DATA_ARRAY_H
#define NNTC_DATA_ARRAY_H

#include "base/context.h"
#include "nntrainer-c/formats/array_header.h"

typedef struct {
  const char *path; /* Null while closed. */
  nntc_array_format format;
  nntc_elements elements;
  int64_t samples, sample_elements;
  nntc_shape sample_shape;
  bool holds_bytes;
  bool is_mask; /* The caller copies this field and the next from the array's port. */
  const char *mask_conflict;
} nntc_array;

/* A gzipped or Fortran-ordered file is first rewritten to a temporary one, where each sample is a single read.
 * "FILE.npz:NAME" names an array in an archive. The path must outlive the array. */
nntc_status nntc_array_open(nntc_array *array, const nntc_context *context, const char *path);
void nntc_array_close(nntc_array *array);

/* Detects an array file by its magic bytes. A missing or unreadable file is not one. */
nntc_status nntc_is_array_file(const char *path, bool *is_array);

/* Returns whether the samples have that shape. Axes of size 1 do not count, and a flat vector fits any shape of its
 * size. */
bool nntc_array_fits(const nntc_array *array, const nntc_shape *sample_shape);

/* Both read samples as floats, and fail on NaN or infinity. The second scales the bytes of an IDX file to 0..1. */
nntc_status nntc_array_read(const nntc_array *array, int64_t first_sample, int64_t samples, float *values);
nntc_status nntc_array_read_pixels(const nntc_array *array, int64_t first_sample, int64_t samples, float *values);

#endif
