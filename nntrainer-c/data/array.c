#include "nntrainer-c/data/array.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "nntrainer-c/data/attention_masks.h"
#include "nntrainer-c/formats/io.h"
#include "nntrainer-c/formats/npz.h"
#include "nntrainer-c/formats/stream.h"
#include "tensor/float_loops.h"
#include "tensor/tensor.h"

static nntc_status describe(nntc_array *array, const unsigned char *start, size_t start_bytes,
                            nntc_array_header *header, int64_t *file_bytes) {
  NNTC_TRY(nntc_parse_array_header(start, start_bytes, header));
  int64_t elements, data_bytes;
  if (!nntc_shape_checked_elements(&header->shape, &elements) ||
      !nntc_checked_multiply(elements, (int64_t)header->dtype->block_bytes, &data_bytes) ||
      data_bytes > INT64_MAX / 2) {
    return NNTC_FAIL(NNTC_BAD_DATA, "its shape %s is too large", nntc_shape_format(&header->shape).text);
  }
  if (!header->shape.rank || !elements) return NNTC_FAIL(NNTC_BAD_DATA, "it holds no samples");
  *file_bytes = header->bytes + data_bytes;
  array->format = header->format;
  array->elements = (nntc_elements){array->elements.fd, header->bytes, header->dtype, header->big_endian};
  array->samples = header->shape.dims[0];
  array->sample_elements = elements / array->samples;
  array->sample_shape = nntc_shape_without_first(&header->shape);
  return NNTC_OK;
}

static nntc_status check_length(int64_t actual, int64_t expected) {
  if (actual > expected) return NNTC_FAIL(NNTC_BAD_DATA, "the file is longer than its header says");
  if (actual == expected) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "the file is cut short: it has %" PRId64 " of %" PRId64 " bytes", actual, expected);
}

/* The header comes first, so that no more is inflated than it promises. */
static nntc_status inflate_into(nntc_array *array, nntc_stream *stream, nntc_array_header *header) {
  int64_t done = 0, expected = 0;
  NNTC_TRY(nntc_open_temporary(&array->elements.fd));
  for (int64_t count = 1; count > 0 && done <= expected; done += count) {
    NNTC_TRY(nntc_stream_fetch(stream));
    count = stream->end - stream->at;
    if (!done) NNTC_TRY(describe(array, stream->at, (size_t)count, header, &expected));
    if (!done) NNTC_TRY_IN(nntc_check_space(array->elements.fd, (uint64_t)expected), "inflating it into TMPDIR");
    NNTC_TRY_IN(nntc_write_at(array->elements.fd, done, stream->at, (size_t)count), "inflating it into TMPDIR");
  }
  return check_length(done, expected);
}

static nntc_status open_gzipped(nntc_array *array, nntc_extent file, nntc_array_header *header) {
  nntc_stream stream = {file, NNTC_MAYBE_GZIPPED};
  array->elements.fd = -1;
  const nntc_status status = inflate_into(array, &stream, header);
  nntc_stream_reset(&stream);
  nntc_close(&file.fd);
  return status;
}

/* Returns which plane of a Fortran-ordered array holds a sample's element. */
static int64_t fortran_plane(const nntc_shape *sample, int64_t element) {
  int64_t plane = 0;
  for (int axis = sample->rank - 1; axis >= 0; axis--) {
    plane = plane * sample->dims[axis] + element % sample->dims[axis];
    element /= sample->dims[axis];
  }
  return plane;
}

enum { TILE = 256 };

/* Transposes tiles of samples by elements into a file of fp32. */
static nntc_status write_row_major(const nntc_array *array, float *tile, int fd) {
  float line[TILE];
  for (int64_t top = 0; top < array->samples; top += TILE) {
    const int64_t rows = nntc_min(array->samples - top, TILE);
    for (int64_t left = 0; left < array->sample_elements; left += TILE) {
      const int64_t columns = nntc_min(array->sample_elements - left, TILE);
      for (int64_t column = 0; column < columns; column++) {
        const int64_t plane = fortran_plane(&array->sample_shape, left + column);
        NNTC_TRY(nntc_elements_read(&array->elements, plane * array->samples + top, rows, line));
        for (int64_t row = 0; row < rows; row++) tile[row * TILE + column] = line[row];
      }
      for (int64_t row = 0; row < rows; row++) {
        const int64_t offset = ((top + row) * array->sample_elements + left) * (int64_t)sizeof(float);
        NNTC_TRY(nntc_write_at(fd, offset, tile + row * TILE, (size_t)columns * sizeof(float)));
      }
    }
  }
  return NNTC_OK;
}

static nntc_status reorder(nntc_array *array, const nntc_context *context) {
  int fd = -1;
  float *tile = nntc_allocate(context, sizeof(float) * TILE * TILE);
  nntc_status status = tile ? nntc_open_temporary(&fd) : NNTC_NO_MEMORY;
  if (status == NNTC_OK) status = write_row_major(array, tile, fd);
  nntc_release(context, tile);
  nntc_close(&array->elements.fd);
  array->elements = (nntc_elements){.fd = fd, .dtype = &nntc_dtype_fp32};
  return status;
}

typedef struct {
  unsigned char bytes[NNTC_LARGEST_ARRAY_HEADER];
  size_t count;
} file_start;

static nntc_status peek(const nntc_extent *part, file_start *start) {
  start->count = (size_t)nntc_min(part->bytes, sizeof start->bytes);
  return nntc_extent_read(part, 0, start->bytes, start->count);
}

static bool starts_with(const file_start *start, const char *magic) {
  return start->count >= strlen(magic) && memcmp(start->bytes, magic, strlen(magic)) == 0;
}

static bool is_gzipped(const file_start *start) { return starts_with(start, NNTC_GZIP_MAGIC "\x08"); }

nntc_status nntc_is_array_file(const char *path, bool *is_array) {
  nntc_extent file = {0};
  file_start start;
  nntc_array_header header;
  *is_array = false;
  errno = 0;
  nntc_status status = nntc_open_for_reading(path, &file.fd, &file.bytes);
  if (status != NNTC_OK) return nntc_system_is_at_fault() ? status : NNTC_OK;
  status = peek(&file, &start);
  nntc_close(&file.fd);
  NNTC_TRY(status);
  *is_array = is_gzipped(&start) || starts_with(&start, NNTC_ZIP_MAGIC) ||
              (nntc_parse_array_header(start.bytes, start.count, &header) == NNTC_OK && header.shape.rank);
  return NNTC_OK;
}

static nntc_status open_part(const char *path, nntc_extent *part, file_start *start) {
  char file[PATH_MAX];
  const char *colon = strrchr(path, ':'), *member = "";
  (void)snprintf(file, sizeof file, "%.*s", colon ? (int)(colon - path) : 0, path);
  if (colon && nntc_ends_with(file, ".npz") && nntc_is_missing(path)) {
    member = colon + 1;
    path = file;
  }
  NNTC_TRY(nntc_open_for_reading(path, &part->fd, &part->bytes));
  NNTC_TRY(peek(part, start));
  if (!starts_with(start, NNTC_ZIP_MAGIC)) return *member ? NNTC_FAIL(NNTC_BAD_DATA, "not a .npz archive") : NNTC_OK;
  NNTC_TRY(nntc_npz_select(part, member));
  NNTC_TRY(peek(part, start));
  return starts_with(start, NNTC_NPY_MAGIC) ? NNTC_OK : NNTC_FAIL(NNTC_BAD_DATA, "the archive holds no .npy array");
}

static nntc_status open_array(nntc_array *array, const nntc_context *context) {
  file_start start;
  int64_t expected;
  nntc_array_header header = {0};
  nntc_extent part = {.fd = -1};
  const nntc_status status = open_part(array->path, &part, &start);
  array->elements.fd = part.fd;
  NNTC_TRY(status);
  if (is_gzipped(&start)) {
    NNTC_TRY(open_gzipped(array, part, &header));
  } else {
    NNTC_TRY(describe(array, start.bytes, start.count, &header, &expected));
    NNTC_TRY(check_length(part.bytes, expected));
    array->elements.offset += part.start;
  }
  array->holds_bytes = header.dtype == &nntc_dtype_uint8;
  return header.fortran_order ? reorder(array, context) : NNTC_OK;
}

nntc_status nntc_array_open(nntc_array *array, const nntc_context *context, const char *path) {
  *array = (nntc_array){.path = path, .elements.fd = -1};
  const nntc_status status = open_array(array, context);
  if (status != NNTC_OK) {
    nntc_error_context("%s", path);
    nntc_array_close(array);
  }
  return status;
}

void nntc_array_close(nntc_array *array) {
  if (array->path) nntc_close(&array->elements.fd);
  array->path = NULL;
}

bool nntc_array_fits(const nntc_array *array, const nntc_shape *sample_shape) {
  const nntc_shape have = nntc_shape_squeeze(&array->sample_shape), want = nntc_shape_squeeze(sample_shape);
  if (have.rank <= 1 || want.rank <= 1) return array->sample_elements == nntc_shape_elements(&want);
  return nntc_shape_equal(&have, &want);
}

nntc_status nntc_array_read(const nntc_array *array, int64_t first_sample, int64_t samples, float *values) {
  const int64_t size = array->sample_elements;
  NNTC_TRY_IN(nntc_elements_read(&array->elements, first_sample * size, samples * size, values), "%s", array->path);
  if (!nntc_dtype_is_float(array->elements.dtype)) {
    return array->is_mask || array->mask_conflict ? nntc_convert_mask(array, values, samples * size) : NNTC_OK;
  }
  const int64_t bad = nntc_find_invalid_value(values, samples * size, array->is_mask);
  if (bad < 0) return NNTC_OK;
  if (array->mask_conflict && values[bad] == -INFINITY) {
    NNTC_TRY_IN(nntc_refuse_infinite_mask(array->mask_conflict), "%s", array->path);
  }
  return NNTC_FAIL(NNTC_BAD_DATA, "%s: sample %" PRId64 ": element %" PRId64 " is NaN or infinite in fp32", array->path,
                   first_sample + bad / size, bad % size);
}

nntc_status nntc_array_read_pixels(const nntc_array *array, int64_t first_sample, int64_t samples, float *values) {
  NNTC_TRY(nntc_array_read(array, first_sample, samples, values));
  if (array->format != NNTC_ARRAY_IDX || !array->holds_bytes) return NNTC_OK;
  nntc_divide_floats(values, samples * array->sample_elements, UINT8_MAX);
  return NNTC_OK;
}
