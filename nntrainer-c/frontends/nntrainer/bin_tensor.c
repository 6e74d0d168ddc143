#include "nntrainer-c/frontends/nntrainer/bin_tensor.h"

#include <string.h>

#include "base/sizes.h"
#include "nntrainer-c/formats/io.h"
#include "nntrainer-c/params/values.h"

enum { PER_TENSOR, PER_CHANNEL };
enum { NO_SCALES, ALONG_HEIGHT = 2, ALONG_WIDTH = 3 };

struct nntc_bin_encoding {
  const nntc_dtype *declared, *stored;
  const char *ambiguity;
  int scale_axis; /* With scales, a uint16 says first whether there is one or a row of them. */
  uint16_t usual_scheme;
  bool has_zero_points;
  bool in_our_order; /* ggml's blocks run along the inputs of each output. */
};

static void decode_nibbles(void *user_data, float *codes, const void *bytes, int64_t count) {
  for (int64_t i = 0; i < count; i++) codes[i] = (float)(((const uint8_t *)bytes)[i / 2] >> (i % 2 ? 0 : 4) & 0xf);
}

static const nntc_dtype high_nibble_first = {
    .name = "uint4", .block_elements = 2, .block_bytes = 1, .alignment = 1, .decode = decode_nibbles};

static const nntc_bin_encoding encodings[] = {
    {&nntc_dtype_fp32, &nntc_dtype_fp32},
    {&nntc_dtype_fp16, &nntc_dtype_fp16},
    {&nntc_dtype_q6_k, &nntc_dtype_q6_k, .in_our_order = true},
    {&nntc_dtype_qint8, &nntc_dtype_int8, .scale_axis = ALONG_WIDTH, .usual_scheme = PER_CHANNEL},
    {&nntc_dtype_qint16, &nntc_dtype_int16, .scale_axis = ALONG_HEIGHT, .usual_scheme = PER_CHANNEL},
    {&nntc_dtype_uint8, &nntc_dtype_uint8, .scale_axis = ALONG_WIDTH, .has_zero_points = true},
    {&nntc_dtype_uint16, &nntc_dtype_uint16, .scale_axis = ALONG_WIDTH, .has_zero_points = true},
    {&nntc_dtype_uint4, &high_nibble_first, .scale_axis = ALONG_HEIGHT, .usual_scheme = PER_CHANNEL,
     .has_zero_points = true},
    {&nntc_dtype_qint4, .ambiguity = "QINT4, which NNTrainer packs in several ways without recording which"},
    {&nntc_dtype_q4_0, .ambiguity = "Q4_0, whose rows NNTrainer interleaves for its CPU without recording how"},
    {&nntc_dtype_q4_k, .ambiguity = "Q4_K, whose rows NNTrainer interleaves for its CPU without recording how"},
    {&nntc_dtype_bcq3, .ambiguity = "BCQ, whose layout belongs to an external library"},
};

const nntc_bin_encoding *const nntc_bin_fp32 = &encodings[0];

nntc_status nntc_bin_encoding_of(const nntc_parameter *parameter, const nntc_dtype *activation_type,
                                 const nntc_bin_encoding **encoding) {
  const nntc_weight_storage *storage = parameter->storage;
  const nntc_dtype *dtype = storage->unpacked ? activation_type : storage->otherwise.dtype;
  if (storage->own.dtype) dtype = storage->own.dtype;
  if (parameter->spec->nntrainer.type == NNTC_NNTRAINER_ACTIVATION_TYPE) dtype = activation_type;
  if (parameter->spec->nntrainer.type == NNTC_NNTRAINER_FP32) dtype = NULL;

  *encoding = nntc_bin_fp32; /* Also for the dtypes that NNTrainer lacks. */
  for (size_t i = 0; i < NNTC_COUNT(encodings); i++) {
    if (encodings[i].declared == dtype) *encoding = &encodings[i];
  }
  if (!(*encoding)->ambiguity) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "'%s' cannot be read as %s", parameter->name, (*encoding)->ambiguity);
}

nntc_status nntc_bin_peek(int fd, int64_t offset, void *buffer, size_t bytes) {
  const nntc_status status = nntc_read_at(fd, offset, buffer, bytes);
  if (status != NNTC_BAD_DATA) return status;
  memset(buffer, UINT8_MAX, bytes);
  return NNTC_OK;
}

nntc_status nntc_bin_tensor_at(int fd, int64_t offset, const nntc_bin_encoding *encoding,
                               const nntc_parameter_spec *spec, nntc_bin_tensor *tensor) {
  const int64_t count = nntc_shape_elements(&spec->shape);
  *tensor = (nntc_bin_tensor){encoding, spec, {fd, offset, encoding->stored}, .scale_stride = 1};
  tensor->is_valid = !encoding->in_our_order || count % encoding->stored->block_elements == 0;
  if (encoding->scale_axis) {
    uint16_t scheme;
    NNTC_TRY(nntc_bin_peek(fd, offset, &scheme, sizeof scheme));
    tensor->is_valid = scheme <= PER_CHANNEL;
    const bool per_channel = (tensor->is_valid ? scheme : encoding->usual_scheme) == PER_CHANNEL;
    tensor->elements.offset += sizeof scheme;
    tensor->scale_count = per_channel ? spec->nntrainer.shape.dims[encoding->scale_axis] : 1;
    tensor->scale_stride = nntc_shape_product(&spec->nntrainer.shape, encoding->scale_axis + 1, 4);
  }
  tensor->end = tensor->elements.offset + (int64_t)nntc_dtype_bytes(encoding->stored, count) +
                tensor->scale_count * (int64_t)(sizeof(float) + (encoding->has_zero_points ? sizeof(uint32_t) : 0));
  if (!encoding->has_zero_points || !tensor->is_valid) return NNTC_OK;
  uint32_t zero_point; /* The bits of a float, read as one, lie far outside any codes. */
  NNTC_TRY(nntc_bin_peek(fd, tensor->end - (int64_t)sizeof zero_point, &zero_point, sizeof zero_point));
  tensor->is_valid = zero_point <= UINT16_MAX;
  return NNTC_OK;
}

static nntc_status read_values(void *self, int64_t first, int64_t count, float *values) {
  const nntc_bin_tensor *tensor = self;
  NNTC_TRY(nntc_elements_read(&tensor->elements, first, count, values));
  for (int64_t i = 0; tensor->scale_count && i < count; i++) {
    const int64_t at = (first + i) / tensor->scale_stride % tensor->scale_count;
    values[i] = (values[i] - tensor->zero_points[at]) * tensor->scales[at];
  }
  return NNTC_OK;
}

static nntc_source source_of(nntc_bin_tensor *tensor) {
  return tensor->encoding->in_our_order ? tensor->reordering.from : nntc_source_of_reordering(&tensor->reordering);
}

nntc_status nntc_bin_tensor_open(nntc_bin_tensor *tensor, nntc_band *band, nntc_region *region, nntc_source *source) {
  tensor->reordering = (nntc_reordering){{read_values, tensor}, tensor->spec, .band = band};
  *source = source_of(tensor);
  const int64_t count = tensor->scale_count, bytes = count * (int64_t)sizeof(float);
  if (!count) return NNTC_OK;
  tensor->scales = NNTC_NEW(region, float, 2 * (size_t)count);
  if (!tensor->scales) return NNTC_NO_MEMORY;
  tensor->zero_points = tensor->scales + count;
  nntc_elements qparams = {tensor->elements.fd, tensor->end - bytes, &nntc_dtype_uint32};
  if (tensor->encoding->has_zero_points) {
    NNTC_TRY(nntc_elements_read(&qparams, 0, count, tensor->zero_points));
    qparams.offset -= bytes;
  }
  return nntc_read_at(qparams.fd, qparams.offset, tensor->scales, (size_t)bytes);
}

static bool is_transposed(const nntc_bin_tensor *tensor, const nntc_tensor *into) {
  return into->dtype == &nntc_dtype_fp32 && into->shape.rank == 2 && tensor->spec->nntrainer.swaps_axes &&
         !tensor->encoding->in_our_order;
}

bool nntc_bin_tensor_can_copy(const nntc_bin_tensor *tensor, const nntc_tensor *into) {
  if (is_transposed(tensor, into)) return true;
  const nntc_dtype *dtype = into->dtype;
  if (dtype == &nntc_dtype_fp32 || dtype != tensor->encoding->declared) return false;
  for (int64_t i = 0; i < tensor->scale_count; i++) {
    if (!(tensor->scales[i] >= dtype->smallest_scale) || tensor->zero_points[i] > (float)dtype->max_code) return false;
  }
  const int axis = (tensor->encoding->scale_axis == ALONG_WIDTH) != tensor->spec->nntrainer.swaps_axes;
  return tensor->scale_count <= 1 || (into->shape.rank == 2 && into->scheme.axis == axis && !into->scheme.group_size &&
                                      !tensor->spec->nntrainer.swapped_rows);
}

nntc_status nntc_bin_tensor_copy(nntc_bin_tensor *tensor, const nntc_tensor *into, bool is_dry_run) {
  if (is_transposed(tensor, into)) {
    return nntc_transpose_from_nntrainer(&tensor->reordering, is_dry_run ? NULL : into->data);
  }
  if (is_dry_run) {
    return nntc_parameter_stream(&(nntc_parameter){.spec = (nntc_parameter_spec *)tensor->spec, .tensor = *into},
                                 source_of(tensor), false);
  }
  if (tensor->encoding->in_our_order) {
    return nntc_read_at(tensor->elements.fd, tensor->elements.offset, into->data, nntc_tensor_bytes(into));
  }
  for (int64_t i = 0, groups = nntc_group_count(into); i < groups; i++) {
    into->scales[i] = tensor->scales[i % tensor->scale_count];
    if (into->zero_points) into->zero_points[i] = (int32_t)tensor->zero_points[i % tensor->scale_count];
  }
  return nntc_encode_stream(into, source_of(tensor), NULL, NULL);
}
