#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#include "base/sizes.h"
#include "nntrainer-c/files/atomic_file.h"
#include "nntrainer-c/files/io.h"
#include "nntrainer-c/files/safetensors.h"

typedef struct {
  nntc_atomic_file file;
  uLong crc;
  int64_t checksum_offset;
} writer;

static nntc_status append(writer *w, const void *data, size_t bytes) {
  w->crc = crc32(w->crc, data, (uInt)bytes);
  return nntc_atomic_file_append(&w->file, data, bytes);
}

static json_t *describe_tensor(const nntc_tensor *tensor, json_int_t begin, json_int_t end) {
  json_t *dims = json_array();
  for (int axis = 0; axis < tensor->shape.rank; axis++) {
    if (json_array_append_new(dims, json_integer(tensor->shape.dims[axis])) == 0) continue;
    json_decref(dims);
    return NULL;
  }
  return json_pack("{s:s, s:o, s:[II]}", "dtype", tensor->dtype->file_tag, "shape", dims, "data_offsets", begin, end);
}

/* Returns null when out of memory. */
static char *header_text(const nntc_named_tensor *tensors, size_t count) {
  char version[16];
  (void)snprintf(version, sizeof version, "%d", NNTC_FORMAT_VERSION);
  json_t *header =
      json_pack("{s:{s:s, s:s}}", NNTC_METADATA_KEY, NNTC_VERSION_KEY, version, NNTC_CHECKSUM_KEY, NNTC_BLANK_CHECKSUM);
  bool whole = header != NULL;
  json_int_t begin = 0;
  for (size_t i = 0; whole && i < count; i++) {
    const json_int_t end = begin + (json_int_t)nntc_tensor_bytes(tensors[i].tensor);
    whole = json_object_set_new(header, tensors[i].name, describe_tensor(tensors[i].tensor, begin, end)) == 0;
    begin = end;
  }
  char *text = whole ? json_dumps(header, JSON_COMPACT) : NULL;
  json_decref(header);
  return text;
}

/* Spaces pad the header so that a reader who maps the file finds the data aligned. */
static nntc_status write_header(writer *w, const char *text) {
  const size_t length = strlen(text);
  const uint64_t padded = nntc_align(sizeof padded + length, NNTC_VECTOR_ALIGNMENT) - sizeof padded;
  char spaces[NNTC_VECTOR_ALIGNMENT];
  memset(spaces, ' ', sizeof spaces);
  w->checksum_offset =
      (int64_t)(sizeof padded + strlen(NNTC_CHECKSUM_PREFIX)) + (strstr(text, NNTC_BLANK_CHECKSUM) - text);
  NNTC_TRY(append(w, &padded, sizeof padded));
  NNTC_TRY(append(w, text, length));
  return append(w, spaces, (size_t)padded - length);
}

static nntc_status write_tensor(writer *w, const nntc_tensor *tensor) {
  float values[NNTC_CHUNK_FLOATS];
  for (int64_t first = 0, total = nntc_tensor_elements(tensor); first < total; first += NNTC_CHUNK_FLOATS) {
    const int64_t count = nntc_min(total - first, NNTC_CHUNK_FLOATS);
    nntc_tensor_read(tensor, first, count, values);
    const int64_t bad = nntc_find_not_finite(values, count);
    if (bad >= 0) return NNTC_FAIL(NNTC_NOT_FINITE, "element %" PRId64 " is NaN or infinite", first + bad);
    NNTC_TRY(append(w, values, (size_t)count * sizeof(float)));
  }
  return NNTC_OK;
}

static nntc_status write_file(writer *w, const char *path, const char *header, const nntc_named_tensor *tensors,
                              size_t count) {
  NNTC_TRY(nntc_safetensors_check_name(path));
  NNTC_TRY(nntc_atomic_file_open(&w->file, path));
  NNTC_TRY(write_header(w, header));
  for (size_t i = 0; i < count; i++) NNTC_TRY_IN(write_tensor(w, tensors[i].tensor), "tensor '%s'", tensors[i].name);

  char digits[NNTC_CHECKSUM_DIGITS + 1];
  (void)snprintf(digits, sizeof digits, "%08" PRIx32, (uint32_t)w->crc);
  NNTC_TRY(nntc_write_at(w->file.fd, w->checksum_offset, digits, NNTC_CHECKSUM_DIGITS));
  return nntc_atomic_file_commit(&w->file);
}

nntc_status nntc_safetensors_write(const char *path, const nntc_named_tensor *tensors, size_t count) {
  writer w = {0};
  char *header = header_text(tensors, count);
  const nntc_status status =
      header ? write_file(&w, path, header, tensors, count) : NNTC_FAIL(NNTC_NO_MEMORY, "out of memory");
  if (status != NNTC_OK) nntc_error_context("saving %s", path);
  nntc_atomic_file_close(&w.file);

  json_free_t release; /* The application may have given jansson an allocator. */
  json_get_alloc_funcs(NULL, &release);
  if (header) release(header);
  return status;
}
