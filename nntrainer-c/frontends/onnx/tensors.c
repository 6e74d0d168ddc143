/* The types of ONNX's tensors, and getting at their elements in the model's file or in external data. */
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "base/paths.h"
#include "base/sizes.h"
#include "nntrainer-c/formats/elements.h"
#include "nntrainer-c/frontends/onnx/model.h"
#include "tensor/dtypes/half.h"

/* Any number of tensors may name the same external bytes, so the files' sizes do not bound this. */
enum { MAX_CONSTANT_BYTES = 1 << 28 };

static void decode_signed(void *user_data, float *values, const void *bytes, int64_t count) {
  nntc_dtype_int8.decode(user_data, values, bytes, count);
}

static void decode_unsigned(void *user_data, float *values, const void *bytes, int64_t count) {
  nntc_dtype_uint8.decode(user_data, values, bytes, count);
}

static void encode_bytes(void *user_data, void *bytes, const float *values, int64_t count) {
  for (int64_t i = 0; i < count; i++)
    ((uint8_t *)bytes)[i] = (uint8_t)(int)fminf(fmaxf(values[i], INT8_MIN), UINT8_MAX);
}

/* A file's 8-bit weights are stored as the integers that they are. The library's uint8 would fit scales to them, and
 * its int8 can only be read. */
static const nntc_dtype signed_bytes = {
    .name = "int8", .file_tag = "I8", .kind = 'i', NNTC_SCALARS(1), .encode = encode_bytes, .decode = decode_signed};
static const nntc_dtype unsigned_bytes = {
    .name = "uint8", .file_tag = "U8", .kind = 'u', NNTC_SCALARS(1), .encode = encode_bytes, .decode = decode_unsigned};

typedef struct {
  const char *name;
  const nntc_dtype *stored, *computed;
} type_row;

static const type_row types[] = {
    [0] = {"undefined"},
    [NNTC_ONNX_FLOAT] = {"float32", &nntc_dtype_fp32, &nntc_dtype_fp32},
    [NNTC_ONNX_UINT8] = {"uint8", &unsigned_bytes, &nntc_dtype_int32},
    [NNTC_ONNX_INT8] = {"int8", &signed_bytes, &nntc_dtype_int32},
    [NNTC_ONNX_UINT16] = {"uint16", &nntc_dtype_uint16, &nntc_dtype_int32},
    [NNTC_ONNX_INT16] = {"int16", &nntc_dtype_int16, &nntc_dtype_int32},
    [NNTC_ONNX_INT32] = {"int32", &nntc_dtype_int32, &nntc_dtype_int32},
    [NNTC_ONNX_INT64] = {"int64", &nntc_dtype_int64, &nntc_dtype_int32},
    [8] = {"string"},
    [NNTC_ONNX_BOOL] = {"bool", &nntc_dtype_bool, &nntc_dtype_bool},
    [NNTC_ONNX_FLOAT16] = {"float16", &nntc_dtype_fp16, &nntc_dtype_fp32},
    [NNTC_ONNX_DOUBLE] = {"float64", &nntc_dtype_fp64, &nntc_dtype_fp32},
    [NNTC_ONNX_UINT32] = {"uint32", &nntc_dtype_uint32, &nntc_dtype_int32},
    [NNTC_ONNX_UINT64] = {"uint64", &nntc_dtype_uint64, &nntc_dtype_int32},
    [14] = {"complex64"},
    [15] = {"complex128"},
    [NNTC_ONNX_BFLOAT16] = {"bfloat16", &nntc_dtype_bf16, &nntc_dtype_fp32},
};

static const type_row *row_of(int64_t type) {
  static const type_row narrow = {"a type that is narrower than 16-bit floats and 8-bit integers"};
  if (type >= (int64_t)NNTC_COUNT(types)) return &narrow;
  return &types[nntc_max(type, 0)];
}

const nntc_dtype *nntc_onnx_compute_dtype(int64_t type) { return row_of(type)->computed; }
const char *nntc_onnx_type_name(int64_t type) { return row_of(type)->name; }
const nntc_dtype *nntc_onnx_stored_dtype(int64_t type) { return row_of(type)->stored; }
size_t nntc_onnx_element_bytes(int64_t type) { return row_of(type)->stored ? row_of(type)->stored->block_bytes : 0; }

nntc_onnx_number nntc_onnx_decode_element(nntc_onnx_type type, const unsigned char *bytes, int64_t index) {
  const size_t size = nntc_onnx_element_bytes(type);
  uint64_t bits = 0;
  memcpy(&bits, bytes + (size_t)index * size, size);
  switch (type) {
    case NNTC_ONNX_FLOAT: return (nntc_onnx_number){.real = nntc_bits_float((uint32_t)bits)};
    case NNTC_ONNX_FLOAT16: return (nntc_onnx_number){.real = nntc_half_value((uint16_t)bits)};
    case NNTC_ONNX_BFLOAT16: return (nntc_onnx_number){.real = nntc_bits_float((uint32_t)bits << 16)};
    case NNTC_ONNX_INT8: return (nntc_onnx_number){(int8_t)bits};
    case NNTC_ONNX_INT16: return (nntc_onnx_number){(int16_t)bits};
    case NNTC_ONNX_INT32: return (nntc_onnx_number){(int32_t)bits};
    case NNTC_ONNX_BOOL: return (nntc_onnx_number){bits != 0};
    default: /* The union reads the same bits as a double. */ return (nntc_onnx_number){(int64_t)bits};
  }
}

static bool climbs(const char *location) {
  for (const char *at = location; (at = strstr(at, "..")); at++) {
    if ((at == location || at[-1] == '/') && (!at[2] || at[2] == '/')) return true;
  }
  return location[0] == '/';
}

/* The length of a path up to and with its last slash. */
static size_t folder_length(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? (size_t)(slash - path) + 1 : 0;
}

static bool is_inside(const char *path, const char *folder, size_t length) {
  if (length && folder[length - 1] == '/') length--;
  return strncmp(path, folder, length) == 0 && path[length] == '/';
}

/* A link may also lead to the folder that the model's own link leads to, as those in Hugging Face's cache do. */
static nntc_status resolve_location(nntc_onnx_model *model, const char *location, char resolved[PATH_MAX]) {
  if (climbs(location)) return NNTC_FAIL(NNTC_BAD_MODEL, "it lies outside the model's folder");
  if (!model->path) {
    return NNTC_FAIL(NNTC_BAD_MODEL,
                     "a model from a buffer or a descriptor has no folder; open it by its path, or export it as one "
                     "file with external_data=False");
  }
  const size_t length = folder_length(model->path);
  const char *folder = length ? nntc_region_text(&model->region, model->path, length) : "./";
  const char *path = folder ? nntc_region_join(&model->region, folder, "", location) : NULL;
  if (!path) return NNTC_NO_MEMORY;
  if (nntc_is_missing(path)) return NNTC_FAIL(NNTC_IO_ERROR, "it is missing; copy it into the model's folder");
  char real[PATH_MAX];
  if (!realpath(path, resolved) || !realpath(folder, real)) return NNTC_FAIL_SYSTEM("cannot open");
  if (is_inside(resolved, real, strlen(real))) return NNTC_OK;
  if (!realpath(model->path, real)) return NNTC_FAIL_SYSTEM("cannot open");
  if (is_inside(resolved, real, folder_length(real))) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL, "it is a link that leads outside the model's folder; copy the file there");
}

static nntc_status open_data_file(nntc_onnx_model *model, nntc_onnx_tensor *tensor) {
  for (size_t i = 0; i < model->data_files.count; i++) {
    tensor->file = &model->data_files.items[i]->extent;
    if (strcmp(model->data_files.items[i]->location, tensor->location) == 0) return NNTC_OK;
  }
  char path[PATH_MAX];
  NNTC_TRY(resolve_location(model, tensor->location, path));
  nntc_onnx_data_file *opened = NNTC_NEW(&model->region, nntc_onnx_data_file, 1);
  if (!opened) return NNTC_NO_MEMORY;
  *opened = (nntc_onnx_data_file){tensor->location, nntc_region_text(&model->region, path, strlen(path))};
  if (!opened->path) return NNTC_NO_MEMORY;
  NNTC_TRY(NNTC_APPEND(&model->region, &model->data_files, opened));
  tensor->file = &opened->extent;
  const nntc_file file = nntc_file_at(path);
  return nntc_extent_open(&file, &opened->extent);
}

static nntc_status locate_external(nntc_onnx_model *model, nntc_onnx_tensor *tensor) {
  NNTC_TRY(open_data_file(model, tensor));
  if (tensor->offset <= tensor->file->bytes - tensor->bytes) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL,
                   "it has only %" PRId64 " bytes, so it is cut short, a Git LFS pointer or that of another export",
                   tensor->file->bytes);
}

nntc_status nntc_onnx_locate_tensor(nntc_onnx_model *model, nntc_onnx_tensor *tensor) {
  const int64_t each = (int64_t)nntc_onnx_element_bytes(tensor->type);
  if (!each) return NNTC_FAIL(NNTC_BAD_MODEL, "it holds %s, which is not supported", nntc_onnx_type_name(tensor->type));
  int64_t bytes = each;
  for (int axis = 0; axis < tensor->shape.rank; axis++) {
    const int64_t size = tensor->shape.dims[axis];
    if (size >= 0 && nntc_checked_multiply(bytes, nntc_max(size, 1), &bytes) && (uint64_t)bytes <= NNTC_MAX_BYTES) {
      continue;
    }
    return NNTC_FAIL(NNTC_BAD_MODEL, "its shape, %s, is impossible", nntc_shape_format(&tensor->shape).text);
  }
  bytes = nntc_shape_elements(&tensor->shape) * each;
  if (tensor->bytes < 0) tensor->bytes = bytes;
  if (tensor->bytes != bytes) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "its shape, %s, needs %" PRId64 " bytes, but it has %" PRId64,
                     nntc_shape_format(&tensor->shape).text, bytes, tensor->bytes);
  }
  tensor->is_absent = tensor->location && model->lacks_weights;
  if (tensor->is_absent) return NNTC_OK;
  if (tensor->location) NNTC_TRY_IN(locate_external(model, tensor), "the external data '%s'", tensor->location);
  if (!tensor->memory && tensor->file->memory) tensor->memory = tensor->file->memory + tensor->offset;
  return NNTC_OK;
}

nntc_status nntc_onnx_check_present(const nntc_onnx_tensor *tensor) {
  return tensor->is_absent ? NNTC_FAIL(NNTC_BAD_MODEL, "the bundle's graph does not hold its values") : NNTC_OK;
}

nntc_status nntc_onnx_load_tensor(nntc_onnx_model *model, nntc_onnx_tensor *tensor) {
  NNTC_TRY(nntc_onnx_check_present(tensor));
  if (tensor->memory) return NNTC_OK;
  if ((uint64_t)tensor->bytes > MAX_CONSTANT_BYTES - model->constant_bytes) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "the constants, apart from weights, exceed %d MiB", MAX_CONSTANT_BYTES >> 20);
  }
  model->constant_bytes += (size_t)tensor->bytes;
  unsigned char *bytes = nntc_region_allocate_uncleared(&model->region, (size_t)tensor->bytes + 1, 1);
  if (!bytes) return NNTC_NO_MEMORY;
  tensor->memory = bytes;
  return nntc_extent_read(tensor->file, tensor->offset, bytes, (size_t)tensor->bytes);
}

nntc_onnx_value nntc_onnx_constant_of(const nntc_onnx_tensor *loaded) {
  return (nntc_onnx_value){NNTC_ONNX_CONSTANT, loaded->type, loaded->shape, .data = loaded->memory, .is_raw = true};
}

static nntc_elements elements_of(const nntc_onnx_tensor *tensor) {
  const nntc_dtype *dtype = nntc_onnx_stored_dtype(tensor->type);
  if (tensor->memory) return (nntc_elements){.dtype = dtype, .memory = tensor->memory};
  return (nntc_elements){tensor->file->fd, tensor->file->start + tensor->offset, dtype};
}

nntc_status nntc_onnx_check_finite(const nntc_onnx_tensor *tensor, bool *is_finite) {
  *is_finite = true;
  if (tensor->is_absent) return NNTC_OK;
  const nntc_elements elements = elements_of(tensor);
  float values[NNTC_CHUNK_FLOATS];
  for (int64_t first = 0, total = nntc_shape_elements(&tensor->shape); *is_finite && first < total;
       first += NNTC_CHUNK_FLOATS) {
    const int64_t count = nntc_min(total - first, NNTC_CHUNK_FLOATS);
    NNTC_TRY(nntc_elements_read(&elements, first, count, values));
    *is_finite = nntc_find_not_finite(values, count) < 0;
  }
  return NNTC_OK;
}

/* Compares some rows of a, which are in the band, with those columns of b. */
static nntc_status compare_band(const float *band, nntc_range rows, const nntc_onnx_tensor *b, bool *is_equal) {
  const nntc_elements elements = elements_of(b);
  const int64_t width = b->shape.dims[0], count = nntc_length(rows);
  float column[NNTC_CHUNK_FLOATS];
  for (int64_t at = 0; *is_equal && at < width; at++) {
    NNTC_TRY(nntc_elements_read(&elements, at * b->shape.dims[1] + rows.begin, count, column));
    for (int64_t i = 0; i < count; i++) *is_equal &= column[i] == band[i * width + at];
  }
  return NNTC_OK;
}

nntc_status nntc_onnx_check_transposed(const nntc_onnx_tensor *a, const nntc_onnx_tensor *b, nntc_region *work,
                                       bool *are_transposed) {
  enum { MAX_BAND_FLOATS = 1 << 18 };
  const int64_t height = a->shape.dims[0], width = a->shape.dims[1];
  *are_transposed = a->shape.rank == 2 && a->bytes && nntc_shape_equal(&b->shape, &NNTC_SHAPE(width, height));
  const bool has_values = !a->is_absent && !b->is_absent;
  if (!has_values) *are_transposed &= b->transpose_of && strcmp(b->transpose_of, a->name) == 0;
  if (!*are_transposed || !has_values) return NNTC_OK;
  const int64_t band_rows = nntc_clamp(MAX_BAND_FLOATS / width, 1, nntc_min(height, NNTC_CHUNK_FLOATS));
  const size_t bytes = (size_t)(band_rows * width) * sizeof(float);
  float *band = nntc_region_allocate_uncleared(work, (size_t)(band_rows * width), sizeof *band);
  if (!band) return NNTC_NO_MEMORY;
  const nntc_elements elements = elements_of(a);
  for (int64_t first = 0; *are_transposed && first < height; first += band_rows) {
    const nntc_range rows = {first, nntc_min(first + band_rows, height)};
    NNTC_TRY(nntc_elements_read(&elements, first * width, nntc_length(rows) * width, band));
    NNTC_TRY(compare_band(band, rows, b, are_transposed));
  }
  nntc_region_free(work, band, bytes);
  return NNTC_OK;
}

static nntc_status read_in_order(void *self, int64_t first, int64_t count, float *values) {
  return nntc_elements_read(self, first, count, values);
}

nntc_status nntc_onnx_open_tensor(const nntc_onnx_tensor *tensor, nntc_region *region, nntc_backbone_weight *weight) {
  NNTC_TRY(nntc_onnx_check_present(tensor));
  nntc_elements *elements = NNTC_NEW(region, nntc_elements, 1);
  if (!elements) return NNTC_NO_MEMORY;
  *elements = elements_of(tensor);
  *weight =
      (nntc_backbone_weight){{read_in_order, elements},
                             {tensor->shape, elements->dtype},
                             tensor->memory ? nntc_file_in_buffer(tensor->memory, (size_t)tensor->bytes)
                                            : nntc_file_in_descriptor(elements->fd, elements->offset, tensor->bytes)};
  return NNTC_OK;
}
