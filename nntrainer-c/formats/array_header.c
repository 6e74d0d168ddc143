#include "nntrainer-c/formats/array_header.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"

const char *const nntc_array_format_names[] = {[NNTC_ARRAY_NPY] = "npy", [NNTC_ARRAY_IDX] = "idx", NULL};

static const char npy_magic[6] = NNTC_NPY_MAGIC;

static nntc_status fail_truncated(void) { return NNTC_FAIL(NNTC_BAD_DATA, "the file is cut short in its header"); }
static nntc_status fail_rank(void) {
  return NNTC_FAIL(NNTC_BAD_DATA, "the array has more than %d axes", NNTC_MAX_RANK);
}

static const nntc_dtype *idx_dtype(unsigned char code) {
  static const nntc_dtype *const dtypes[] = {
      [0x08] = &nntc_dtype_uint8, [0x09] = &nntc_dtype_int8, [0x0b] = &nntc_dtype_int16,
      [0x0c] = &nntc_dtype_int32, [0x0d] = &nntc_dtype_fp32, [0x0e] = &nntc_dtype_fp64};
  return code < NNTC_COUNT(dtypes) ? dtypes[code] : NULL;
}

static nntc_status parse_idx(const unsigned char *start, size_t bytes, nntc_array_header *header) {
  const int rank = start[3];
  if (rank > NNTC_MAX_RANK) return fail_rank();
  *header =
      (nntc_array_header){NNTC_ARRAY_IDX, {.rank = rank}, idx_dtype(start[2]), true, .bytes = 4 + 4 * (int64_t)rank};
  if (header->bytes > (int64_t)bytes) return fail_truncated();
  for (int i = 0; i < 4 * rank; i++) header->shape.dims[i / 4] = header->shape.dims[i / 4] << 8 | start[4 + i];
  return NNTC_OK;
}

static const char *skip_spaces(const char *at) {
  while (nntc_is_space(*at)) at++;
  return at;
}

/* The value of a key in a Python dict literal, or "". */
static const char *dict_value(const char *dict, const char *key) {
  const char *at = strstr(dict, key);
  if (!at || (at[strlen(key)] != '\'' && at[strlen(key)] != '"')) return "";
  at = skip_spaces(at + strlen(key) + 1);
  return *at == ':' ? skip_spaces(at + 1) : "";
}

static nntc_status parse_descr(const char *at, nntc_array_header *header) {
  const char quote = at[0];
  if ((quote == '\'' || quote == '"') && at[1] && strchr("<>|=", at[1]) && at[2] && nntc_is_digit(at[3]) &&
      at[4] == quote) {
    header->big_endian = at[1] == '>';
    header->dtype = nntc_dtype_with_kind(at[2], (size_t)(at[3] - '0'));
  }
  if (header->dtype) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "its dtype %.*s is not an integer, a bool or a float of up to 64 bits",
                   (int)strcspn(at, ","), at);
}

static nntc_status parse_shape(const char *at, nntc_shape *shape) {
  const bool opened = *at == '(';
  while (opened && nntc_is_digit(*(at = skip_spaces(at + 1)))) {
    if (shape->rank == NNTC_MAX_RANK) return fail_rank();
    char *end;
    shape->dims[shape->rank++] = strtoll(at, &end, 10);
    at = skip_spaces(end + (*end == 'L')); /* Python 2 marked long integers. */
    if (*at != ',') break;
  }
  return opened && *at == ')' ? NNTC_OK : NNTC_FAIL(NNTC_BAD_DATA, "the shape in its header is malformed");
}

static nntc_status parse_npy(const unsigned char *start, size_t bytes, nntc_array_header *header) {
  if (bytes < 12) return fail_truncated();
  const int version = start[sizeof npy_magic];
  if (version < 1 || version > 3) return NNTC_FAIL(NNTC_BAD_DATA, ".npy version %d is not supported", version);
  const size_t length_bytes = version == 1 ? 2 : 4, prefix = 8 + length_bytes;
  uint32_t length = 0;
  memcpy(&length, start + 8, length_bytes);
  if (length > NNTC_LARGEST_ARRAY_HEADER - prefix) return NNTC_FAIL(NNTC_BAD_DATA, "its header is too long");
  if (prefix + length > bytes) return fail_truncated();

  char dict[NNTC_LARGEST_ARRAY_HEADER] = "";
  memcpy(dict, start + prefix, length);
  *header = (nntc_array_header){.format = NNTC_ARRAY_NPY, .bytes = (int64_t)(prefix + length)};
  const char *order = dict_value(dict, "fortran_order");
  header->fortran_order = strncmp(order, "True", 4) == 0;
  if (!header->fortran_order && strncmp(order, "False", 5) != 0) {
    return NNTC_FAIL(NNTC_BAD_DATA, "its header is malformed");
  }
  NNTC_TRY(parse_descr(dict_value(dict, "descr"), header));
  return parse_shape(dict_value(dict, "shape"), &header->shape);
}

nntc_status nntc_parse_array_header(const unsigned char *start, size_t bytes, nntc_array_header *header) {
  if (bytes == 0) return NNTC_FAIL(NNTC_BAD_DATA, "the file is empty");
  if (bytes >= sizeof npy_magic && memcmp(start, npy_magic, sizeof npy_magic) == 0) {
    return parse_npy(start, bytes, header);
  }
  if (bytes >= 4 && !start[0] && !start[1] && idx_dtype(start[2])) return parse_idx(start, bytes, header);
  return NNTC_FAIL(NNTC_BAD_DATA, NNTC_NOT_AN_ARRAY);
}

size_t nntc_format_npy_header(const nntc_shape *shape, char header[NNTC_LARGEST_ARRAY_HEADER]) {
  enum { PREFIX = 10 };
  char *at = stpcpy(header + PREFIX, "{'descr': '<f4', 'fortran_order': False, 'shape': (");
  for (int axis = 0; axis < shape->rank; axis++) at += snprintf(at, 32, "%" PRId64 ", ", shape->dims[axis]);
  at = stpcpy(at, "), }");
  const size_t used = (size_t)(at - header), total = nntc_align(used + 1, NNTC_VECTOR_ALIGNMENT);
  memset(at, ' ', total - used);
  header[total - 1] = '\n';

  const uint16_t version = 1, length = (uint16_t)(total - PREFIX);
  memcpy(header, npy_magic, sizeof npy_magic);
  memcpy(header + 6, &version, sizeof version);
  memcpy(header + 8, &length, sizeof length);
  return total;
}
