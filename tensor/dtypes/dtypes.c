/* The list of dtypes, those that applications register, and access to ranges that are not aligned to blocks. */
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "tensor/dtypes/dtype.h"
#include "tensor/quant/quantizer.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Files are read and written as little-endian memory."
#endif

/* Plain types come before the quantized ones that share their file tags. */
static const nntc_dtype *const dtypes[] = {
    &nntc_dtype_fp64,   &nntc_dtype_fp32,   &nntc_dtype_fp16,  &nntc_dtype_bf16,   &nntc_dtype_int8,
    &nntc_dtype_int16,  &nntc_dtype_int32,  &nntc_dtype_int64, &nntc_dtype_uint8,  &nntc_dtype_uint16,
    &nntc_dtype_uint32, &nntc_dtype_uint64, &nntc_dtype_bool,  &nntc_dtype_qint16, &nntc_dtype_qint8,
    &nntc_dtype_qint4,  &nntc_dtype_uint4,  &nntc_dtype_q8_0,  &nntc_dtype_q6_k,   &nntc_dtype_q5_k,
    &nntc_dtype_q5_1,   &nntc_dtype_q5_0,   &nntc_dtype_q4_k,  &nntc_dtype_q4_1,   &nntc_dtype_q4_0,
    &nntc_dtype_bcq1,   &nntc_dtype_bcq2,   &nntc_dtype_bcq3,  &nntc_dtype_bcq4,   &nntc_dtype_root8,
};

const nntc_dtype *nntc_dtype_with_file_tag(const char *file_tag) {
  for (size_t i = 0; i < NNTC_COUNT(dtypes); i++) {
    if (dtypes[i]->file_tag && strcmp(dtypes[i]->file_tag, file_tag) == 0) return dtypes[i];
  }
  return NULL;
}

const nntc_dtype *nntc_dtype_with_kind(char kind, size_t bytes) {
  for (size_t i = 0; kind && i < NNTC_COUNT(dtypes); i++) {
    if (dtypes[i]->kind == kind && dtypes[i]->block_bytes == bytes) return dtypes[i];
  }
  return NULL;
}

static const nntc_dtype *with_name(const nntc_context *context, const char *name) {
  for (size_t i = 0; i < NNTC_COUNT(dtypes); i++) {
    if (nntc_same_name(dtypes[i]->name, name)) return dtypes[i];
  }
  return nntc_context_find(context, dtypes, name);
}

const nntc_dtype *nntc_find_integer_dtype(const char *name) {
  for (size_t i = 0; i < NNTC_COUNT(dtypes); i++) {
    if (nntc_dtype_holds_integers(dtypes[i]) && nntc_same_name(dtypes[i]->name, name)) return dtypes[i];
  }
  return NULL;
}

nntc_status nntc_find_dtype(const nntc_context *context, const char *name, const nntc_dtype **dtype) {
  *dtype = with_name(context, name);
  if (*dtype && (*dtype)->encode) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL,
                   "unknown dtype '%s': the built-in ones are fp32, fp16, bf16, qint16, qint8, qint4, uint16, uint8, "
                   "uint4, q8_0, q6_k, q5_k, q5_1, q5_0, q4_k, q4_1, q4_0 and bcq1 to bcq4",
                   name);
}

static nntc_status check_descriptor(const nntc_context *context, const nntc_dtype_descriptor *d) {
  NNTC_TRY(nntc_check_extension_name(d->name));
  if (with_name(context, d->name)) return NNTC_FAIL(NNTC_BAD_CALL, "there is a dtype '%s' already", d->name);
  if (!d->encode || !d->decode) return NNTC_FAIL(NNTC_BAD_CALL, "dtype '%s' lacks a function", d->name);
  if (d->block_elements < 1 || d->block_elements > NNTC_MAX_BLOCK_ELEMENTS || d->block_bytes < 1 ||
      d->block_bytes > 4 * d->block_elements) {
    return NNTC_FAIL(NNTC_BAD_CALL, "dtype '%s': a block has 1 to %d elements, and at most 4 bytes for each", d->name,
                     NNTC_MAX_BLOCK_ELEMENTS);
  }
  if (d->quantizer && (d->min_code > 0 || d->max_code < 1 || d->min_code < -UINT16_MAX || d->max_code > UINT16_MAX)) {
    return NNTC_FAIL(NNTC_BAD_CALL, "dtype '%s': its codes must include 0 and 1, and lie within -65535 to 65535",
                     d->name);
  }
  return NNTC_OK;
}

nntc_status nntc_register_dtype(nntc_context *context, const nntc_dtype_descriptor *descriptor) {
  const nntc_quantizer *quantizer = NULL;
  NNTC_TRY(check_descriptor(context, descriptor));
  if (descriptor->quantizer) NNTC_TRY(nntc_find_quantizer(context, descriptor->quantizer, &quantizer));
  nntc_extension *extension = nntc_context_extend(context, dtypes, descriptor->name, sizeof(nntc_dtype));
  if (!extension) return NNTC_NO_MEMORY;
  const nntc_dtype dtype = {
      .name = extension->name,
      .block_elements = descriptor->block_elements,
      .block_bytes = (size_t)descriptor->block_bytes,
      .alignment = 1,
      .decode = descriptor->decode,
      .encode = descriptor->encode,
      .user_data = descriptor->user_data,
      .quantizer = quantizer,
      .min_code = descriptor->min_code,
      .max_code = descriptor->max_code,
      .scales_per_group = quantizer ? (int32_t)nntc_max(quantizer->registered.scales_per_group, 1) : 0,
      .largest = quantizer && quantizer->is_affine ? NNTC_LARGEST_AFFINE : 0,
      .smallest_scale = NNTC_SMALLEST_SCALE};
  memcpy(extension->item, &dtype, sizeof dtype);
  return NNTC_OK;
}

/* The next piece of a run: whole blocks, or part of one. */
typedef struct {
  size_t offset;
  int64_t skipped, count;
  bool whole;
} piece;

static piece piece_at(const nntc_dtype *dtype, int64_t first, int64_t left) {
  const int64_t block = dtype->block_elements, skipped = first % block;
  const bool whole = !skipped && left >= block;
  return (piece){(size_t)(first / block) * dtype->block_bytes, skipped,
                 whole ? left - left % block : nntc_min(block - skipped, left), whole};
}

void nntc_dtype_read(const nntc_dtype *dtype, const void *data, int64_t first, int64_t count, float *numbers) {
  float block[NNTC_MAX_BLOCK_ELEMENTS];
  for (int64_t done = 0; done < count;) {
    const piece p = piece_at(dtype, first + done, count - done);
    const char *bytes = (const char *)data + p.offset;
    if (p.whole) {
      dtype->decode(dtype->user_data, numbers + done, bytes, p.count);
    } else {
      dtype->decode(dtype->user_data, block, bytes, dtype->block_elements);
      memcpy(numbers + done, block + p.skipped, (size_t)p.count * sizeof *numbers);
    }
    done += p.count;
  }
}

void nntc_dtype_write(const nntc_dtype *dtype, void *data, int64_t first, int64_t count, const float *numbers) {
  float block[NNTC_MAX_BLOCK_ELEMENTS];
  for (int64_t done = 0; done < count;) {
    const piece p = piece_at(dtype, first + done, count - done);
    char *bytes = (char *)data + p.offset;
    if (p.whole) {
      dtype->encode(dtype->user_data, bytes, numbers + done, p.count);
    } else {
      dtype->decode(dtype->user_data, block, bytes, dtype->block_elements);
      memcpy(block + p.skipped, numbers + done, (size_t)p.count * sizeof *numbers);
      dtype->encode(dtype->user_data, bytes, block, dtype->block_elements);
    }
    done += p.count;
  }
}
