#include "nntrainer-c/formats/gguf.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/sizes.h"

enum { MAX_ENTRIES = 1 << 16, MAX_NAME_BYTES = 1 << 10, MAX_TEXT_BYTES = 1 << 22, MAX_AXES = 4 };
enum { TEXT = 8, LIST = 9, DEFAULT_ALIGNMENT = 32 };

/* The types of values, by GGUF's numbers. The kinds are NumPy's. For text, the bytes are those of its length. */
static const struct {
  char kind;
  uint8_t bytes;
} value_types[] = {{'u', 1}, {'i', 1}, {'u', 2}, {'i', 2}, {'u', 4}, {'i', 4}, {'f', 4},
                   {'u', 1}, {0, 8},   {0, 0},   {'u', 8}, {'i', 8}, {'f', 8}};

/* The types of tensors, by ggml's numbers. */
static const nntc_dtype *const dtypes[] = {
    [0] = &nntc_dtype_fp32,  [1] = &nntc_dtype_fp16,  [2] = &nntc_dtype_q4_0,  [3] = &nntc_dtype_q4_1,
    [6] = &nntc_dtype_q5_0,  [7] = &nntc_dtype_q5_1,  [8] = &nntc_dtype_q8_0,  [12] = &nntc_dtype_q4_k,
    [13] = &nntc_dtype_q5_k, [14] = &nntc_dtype_q6_k, [30] = &nntc_dtype_bf16,
};
static const char other_dtypes[][8] = {
    [9] = "Q8_1",     [10] = "Q2_K",  [11] = "Q3_K",   [15] = "Q8_K",  [16] = "IQ2_XXS", [17] = "IQ2_XS",
    [18] = "IQ3_XXS", [19] = "IQ1_S", [20] = "IQ4_NL", [21] = "IQ3_S", [22] = "IQ2_S",   [23] = "IQ4_XS",
    [24] = "I8",      [25] = "I16",   [26] = "I32",    [27] = "I64",   [28] = "F64",     [29] = "IQ1_M",
    [34] = "TQ1_0",   [35] = "TQ2_0", [39] = "MXFP4",  [40] = "NVFP4",
};

static nntc_status check_room(const nntc_gguf_cursor *c, uint64_t count, size_t each) {
  const bool fits = count <= (uint64_t)(c->extent->bytes - c->at) / each;
  return fits ? NNTC_OK : NNTC_FAIL(NNTC_BAD_DATA, "the file is cut short");
}

static nntc_status take(nntc_gguf_cursor *c, void *into, size_t bytes) {
  NNTC_TRY(check_room(c, bytes, 1));
  for (size_t done = 0, run; done < bytes; done += run, c->at += (int64_t)run) {
    if (c->at >= c->buffer_end) {
      const int64_t count = nntc_min(c->extent->bytes - c->at, sizeof c->buffer);
      NNTC_TRY(nntc_extent_read(c->extent, c->at, c->buffer, (size_t)count));
      c->buffer_begin = c->at;
      c->buffer_end = c->at + count;
    }
    run = (size_t)nntc_min((int64_t)(bytes - done), c->buffer_end - c->at);
    memcpy((char *)into + done, c->buffer + (c->at - c->buffer_begin), run);
  }
  return NNTC_OK;
}

static nntc_status take_length(nntc_gguf_cursor *c, uint64_t limit, uint64_t *length) {
  NNTC_TRY(take(c, length, sizeof *length));
  NNTC_TRY(check_room(c, *length, 1));
  if (*length <= limit) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "a string has %" PRIu64 " bytes, and the limit is %" PRIu64, *length, limit);
}

static nntc_status take_text(nntc_gguf_cursor *c, uint64_t limit, nntc_region *region, const char **text) {
  uint64_t length = 0;
  NNTC_TRY(take_length(c, limit, &length));
  char *bytes = NNTC_NEW(region, char, (size_t)length + 1);
  *text = bytes;
  return bytes ? take(c, bytes, (size_t)length) : NNTC_NO_MEMORY;
}

nntc_status nntc_gguf_next_text(nntc_gguf_cursor *cursor, nntc_workspace *workspace, char **text, size_t *length) {
  uint64_t bytes = 0;
  NNTC_TRY(take_length(cursor, MAX_TEXT_BYTES, &bytes));
  *length = (size_t)bytes;
  *text = nntc_workspace_reserve(workspace, *length + 1);
  if (!*text) return NNTC_NO_MEMORY;
  (*text)[*length] = '\0';
  return take(cursor, *text, *length);
}

nntc_status nntc_gguf_next_number(nntc_gguf_cursor *cursor, uint32_t type, double *number) {
  union {
    uint64_t bits;
    float single;
    double wide;
  } value = {0};
  const size_t bytes = value_types[type].bytes, spare_bits = 8 * (sizeof value - bytes);
  NNTC_TRY(take(cursor, &value, bytes));
  switch (value_types[type].kind) {
    case 'f': *number = bytes == sizeof(float) ? value.single : value.wide; break;
    case 'i': *number = (double)((int64_t)(value.bits << spare_bits) >> spare_bits); break;
    default: *number = (double)value.bits;
  }
  return NNTC_OK;
}

static nntc_status skip_items(nntc_gguf_cursor *c, const nntc_gguf_value *value) {
  if (!value->is_text) c->at += value->count * value_types[value->type].bytes;
  for (int64_t i = 0; value->is_text && i < value->count; i++) {
    uint64_t length = 0;
    NNTC_TRY(take_length(c, INT64_MAX, &length));
    c->at += (int64_t)length;
  }
  return NNTC_OK;
}

static nntc_status read_value(nntc_gguf_cursor *c, nntc_gguf_value *value) {
  uint64_t count = 1;
  NNTC_TRY(take(c, &value->type, sizeof value->type));
  value->is_list = value->type == LIST;
  if (value->is_list) {
    NNTC_TRY(take(c, &value->type, sizeof value->type));
    NNTC_TRY(take(c, &count, sizeof count));
  }
  if (value->type == LIST) return NNTC_FAIL(NNTC_BAD_DATA, "lists of lists are not supported");
  if (value->type >= NNTC_COUNT(value_types)) return NNTC_FAIL(NNTC_BAD_DATA, "its type is unknown");
  NNTC_TRY(check_room(c, count, value_types[value->type].bytes));
  value->is_text = value->type == TEXT;
  value->count = (int64_t)count;
  value->offset = c->at;
  NNTC_TRY(value->is_list || value->is_text ? skip_items(c, value)
                                            : nntc_gguf_next_number(c, value->type, &value->number));
  value->bytes = c->at - value->offset;
  return NNTC_OK;
}

static nntc_status add_value(nntc_gguf_cursor *c, nntc_region *region, nntc_gguf *gguf) {
  nntc_gguf_value value = {0};
  NNTC_TRY(take_text(c, MAX_NAME_BYTES, region, &value.key));
  if (nntc_gguf_find(gguf, value.key)) return NNTC_FAIL(NNTC_BAD_DATA, "the key '%s' appears twice", value.key);
  NNTC_TRY_IN(read_value(c, &value), "%s", value.key);
  NNTC_TRY(nntc_name_index_add(&gguf->by_key, region, value.key, gguf->values.count));
  return NNTC_APPEND_FREEING(region, &gguf->values, value);
}

static nntc_status read_tensor(nntc_gguf_cursor *c, nntc_gguf_tensor *tensor) {
  uint32_t rank = 0;
  int64_t elements = 1;
  NNTC_TRY(take(c, &rank, sizeof rank));
  if (rank < 1 || rank > MAX_AXES) return NNTC_FAIL(NNTC_BAD_DATA, "it has %" PRIu32 " axes", rank);
  tensor->shape.rank = (int)rank;
  for (int axis = tensor->shape.rank; axis--;) {
    int64_t *size = &tensor->shape.dims[axis];
    NNTC_TRY(take(c, size, sizeof *size));
    if (*size < 1 || !nntc_checked_multiply(elements, *size, &elements) || elements > (int64_t)NNTC_MAX_BYTES / 4) {
      return NNTC_FAIL(NNTC_BAD_DATA, "it is empty or too large");
    }
  }
  NNTC_TRY(take(c, &tensor->type, sizeof tensor->type));
  tensor->dtype = tensor->type < NNTC_COUNT(dtypes) ? dtypes[tensor->type] : NULL;
  if (tensor->dtype && tensor->shape.dims[rank - 1] % tensor->dtype->block_elements) {
    return NNTC_FAIL(NNTC_BAD_DATA, "its rows do not fill the blocks of %s", tensor->dtype->name);
  }
  return take(c, &tensor->offset, sizeof tensor->offset);
}

/* The header counts offsets from its own padded end. Tensors lie in its order, and do not overlap. */
static nntc_status place_tensors(nntc_gguf *gguf, int64_t header_bytes) {
  int64_t alignment = DEFAULT_ALIGNMENT, end = 0;
  NNTC_TRY(nntc_gguf_read_size(gguf, "general.alignment", &alignment));
  if (!alignment || alignment % 8) return NNTC_FAIL(NNTC_BAD_DATA, "general.alignment must be a multiple of 8");
  const int64_t start = nntc_round_up(header_bytes, alignment), room = gguf->extent.bytes - start;
  for (size_t i = 0; i < gguf->tensors.count; i++) {
    nntc_gguf_tensor *t = &gguf->tensors.items[i];
    const int64_t bytes = t->dtype ? (int64_t)nntc_dtype_bytes(t->dtype, nntc_shape_elements(&t->shape)) : 0;
    if (t->offset < end || t->offset % alignment) {
      return NNTC_FAIL(NNTC_BAD_DATA, "tensor '%s' overlaps the one before it, or is not aligned", t->name);
    }
    if (t->offset > room - bytes) return NNTC_FAIL(NNTC_BAD_DATA, "the file is cut short, in tensor '%s'", t->name);
    end = t->offset + bytes;
    t->offset += start;
  }
  return NNTC_OK;
}

static bool starts_with(const nntc_extent *extent, const char *text) {
  char start[32];
  return nntc_extent_read(extent, 0, start, strlen(text)) == NNTC_OK && memcmp(start, text, strlen(text)) == 0;
}

static nntc_status check_version(const nntc_extent *extent, uint32_t version) {
  if (starts_with(extent, "version https://git-lfs")) {
    return NNTC_FAIL(NNTC_BAD_DATA, "it is a Git LFS pointer; fetch the file itself with git lfs pull");
  }
  if (!starts_with(extent, NNTC_GGUF_MAGIC)) return NNTC_FAIL(NNTC_BAD_DATA, "it is not a GGUF file");
  if (version == 2 || version == 3) return NNTC_OK;
  if (version && !(version & UINT16_MAX)) return NNTC_FAIL(NNTC_BAD_DATA, "big-endian GGUF is not supported");
  return NNTC_FAIL(NNTC_BAD_DATA, "GGUF version %" PRIu32 " is not supported, only 2 and 3", version);
}

typedef struct {
  uint32_t magic, version;
  uint64_t tensors, values;
} file_header;

nntc_status nntc_gguf_open_metadata(const nntc_file *file, nntc_region *region, nntc_gguf *gguf) {
  file_header header = {0};
  *gguf = (nntc_gguf){0};
  NNTC_TRY(nntc_extent_open(file, &gguf->extent));
  nntc_gguf_cursor c = {&gguf->extent};
  NNTC_TRY(take(&c, &header, sizeof header));
  NNTC_TRY(check_version(&gguf->extent, header.version));
  if (header.tensors > MAX_ENTRIES || header.values > MAX_ENTRIES) {
    return NNTC_FAIL(NNTC_BAD_DATA, "it has more than %d tensors or keys", MAX_ENTRIES);
  }
  for (uint64_t i = 0; i < header.values; i++) NNTC_TRY(add_value(&c, region, gguf));
  gguf->metadata_bytes = c.at;
  return NNTC_OK;
}

nntc_status nntc_gguf_open(const nntc_file *file, nntc_region *region, nntc_gguf *gguf) {
  file_header header = {0};
  NNTC_TRY(nntc_gguf_open_metadata(file, region, gguf));
  NNTC_TRY(nntc_extent_read(&gguf->extent, 0, &header, sizeof header));
  nntc_gguf_cursor c = {&gguf->extent, gguf->metadata_bytes};
  for (uint64_t i = 0; i < header.tensors; i++) {
    nntc_gguf_tensor tensor = {0};
    NNTC_TRY(take_text(&c, MAX_NAME_BYTES, region, &tensor.name));
    NNTC_TRY_IN(read_tensor(&c, &tensor), "tensor '%s'", tensor.name);
    NNTC_TRY(NNTC_APPEND_FREEING(region, &gguf->tensors, tensor));
  }
  return place_tensors(gguf, c.at);
}

bool nntc_is_gguf(const nntc_file *file) {
  nntc_extent extent;
  if (nntc_extent_open(file, &extent) != NNTC_OK) return false;
  const bool has_magic = starts_with(&extent, NNTC_GGUF_MAGIC);
  nntc_extent_close(&extent);
  return has_magic;
}

const nntc_gguf_value *nntc_gguf_find(const nntc_gguf *gguf, const char *key) {
  size_t at;
  return nntc_name_index_find(&gguf->by_key, key, &at) ? &gguf->values.items[at] : NULL;
}

nntc_status nntc_gguf_read_real(const nntc_gguf *gguf, const char *key, double *number) {
  const nntc_gguf_value *value = nntc_gguf_find(gguf, key);
  if (!value) return NNTC_OK;
  if (value->is_list || value->is_text) return NNTC_FAIL(NNTC_BAD_MODEL, "%s must be one number", key);
  *number = value->number;
  return NNTC_OK;
}

nntc_status nntc_gguf_read_size(const nntc_gguf *gguf, const char *key, int64_t *size) {
  double number = 0;
  if (!nntc_gguf_find(gguf, key)) return NNTC_OK;
  NNTC_TRY(nntc_gguf_read_real(gguf, key, &number));
  if (!(number >= 0 && number <= INT32_MAX && number == floor(number))) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "%s must be an integer from 0 to %d", key, INT32_MAX);
  }
  *size = (int64_t)number;
  return NNTC_OK;
}

nntc_status nntc_gguf_read_text(const nntc_gguf *gguf, const char *key, nntc_region *region, const char **text) {
  const nntc_gguf_value *value = nntc_gguf_find(gguf, key);
  if (!value) return NNTC_OK;
  if (value->is_list || !value->is_text) return NNTC_FAIL(NNTC_BAD_MODEL, "%s must be one string", key);
  nntc_gguf_cursor c = {&gguf->extent, value->offset};
  NNTC_TRY_IN(take_text(&c, MAX_TEXT_BYTES, region, text), "%s", key);
  return NNTC_OK;
}

nntc_status nntc_gguf_check_readable(const nntc_gguf_tensor *tensor) {
  if (tensor->dtype) return NNTC_OK;
  const char *name = tensor->type < NNTC_COUNT(other_dtypes) ? other_dtypes[tensor->type] : "";
  return NNTC_FAIL(NNTC_BAD_DATA,
                   "ggml's type %" PRIu32
                   "%s%s%s is not supported, only F32, F16, BF16, Q8_0, Q6_K, Q5_K, Q5_1, Q5_0, "
                   "Q4_K, Q4_1 and Q4_0",
                   tensor->type, *name ? " (" : "", name, *name ? ")" : "");
}
