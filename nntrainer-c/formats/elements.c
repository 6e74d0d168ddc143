#include "nntrainer-c/formats/elements.h"

#include <string.h>
#include <zlib.h>

#include "base/sizes.h"
#include "nntc/file.h"
#include "nntrainer-c/formats/io.h"

static void swap_bytes(unsigned char *bytes, size_t element_bytes, int64_t count) {
  for (int64_t i = 0; i < count; i++, bytes += element_bytes) {
    for (size_t low = 0, high = element_bytes - 1; low < high; low++, high--) {
      const unsigned char byte = bytes[low];
      bytes[low] = bytes[high];
      bytes[high] = byte;
    }
  }
}

void nntc_running_crc_add(nntc_running_crc *crc, int64_t position, const void *bytes, size_t count) {
  const int64_t seen = crc->end - position;
  if (seen < 0 || seen >= (int64_t)count) return;
  crc->value = (uint32_t)crc32_z(crc->value, (const Bytef *)bytes + seen, count - (size_t)seen);
  crc->end = position + (int64_t)count;
}

/* zlib's offsets may have only 32 bits. Combining with a CRC of 0 just advances the first one by the length. */
uint32_t nntc_append_crc(uint32_t first, uint32_t second, int64_t second_bytes) {
  uLong crc = first;
  for (; second_bytes > INT32_MAX; second_bytes -= INT32_MAX) crc = crc32_combine(crc, 0, INT32_MAX);
  return (uint32_t)crc32_combine(crc, second, (z_off_t)second_bytes);
}

nntc_status nntc_elements_read_bytes(const nntc_elements *elements, int64_t offset, void *buffer, size_t bytes) {
  const int64_t position = elements->offset + offset;
  if (elements->memory) {
    memcpy(buffer, elements->memory + position, bytes);
  } else if (elements->reader) {
    const nntc_reader *reader = elements->reader;
    if (bytes && !reader->read(reader->user_data, position, buffer, bytes)) {
      return NNTC_FAIL(NNTC_IO_ERROR, "the application's function could not read it");
    }
  } else {
    NNTC_TRY(nntc_read_at(elements->fd, position, buffer, bytes));
  }
  if (elements->crc) nntc_running_crc_add(elements->crc, position, buffer, bytes);
  return NNTC_OK;
}

nntc_status nntc_elements_read(const nntc_elements *elements, int64_t first, int64_t count, float *values) {
  const nntc_dtype *dtype = elements->dtype;
  const int64_t block = dtype->block_elements, block_bytes = (int64_t)dtype->block_bytes;
  if (dtype == &nntc_dtype_fp32 && !elements->big_endian) {
    return nntc_elements_read_bytes(elements, first * block_bytes, values, nntc_dtype_bytes(dtype, count));
  }
  _Alignas(uint64_t) unsigned char raw[NNTC_CHUNK_FLOATS * sizeof(float)];
  for (int64_t done = 0, chunk; done < count; done += chunk) {
    const int64_t skipped = (first + done) % block, offset = (first + done) / block * block_bytes;
    chunk = nntc_min(count - done, (int64_t)sizeof raw / block_bytes * block - skipped);
    NNTC_TRY(nntc_elements_read_bytes(elements, offset, raw, nntc_dtype_bytes(dtype, skipped + chunk)));
    if (elements->big_endian) swap_bytes(raw, dtype->block_bytes, chunk);
    nntc_dtype_read(dtype, raw, skipped, chunk, values + done);
  }
  return NNTC_OK;
}

bool nntc_elements_are_wide(const nntc_elements *elements) {
  const nntc_dtype *dtype = elements->dtype;
  return dtype && dtype->block_elements == 1 && dtype->block_bytes >= sizeof(float) && dtype != &nntc_dtype_fp32;
}

nntc_status nntc_elements_read_doubles(const nntc_elements *elements, int64_t first, int64_t count, double *values) {
  const size_t element_bytes = elements->dtype->block_bytes;
  const bool is_signed = elements->dtype->kind == 'i';
  unsigned char *bytes = (unsigned char *)values;
  NNTC_TRY(nntc_elements_read_bytes(elements, first * (int64_t)element_bytes, bytes, (size_t)count * element_bytes));
  if (elements->big_endian) swap_bytes(bytes, element_bytes, count);
  if (elements->dtype == &nntc_dtype_fp64) return NNTC_OK;
  /* Integers widen in place, from the last one back. */
  for (int64_t i = count - 1; i >= 0; i--) {
    uint64_t bits = 0;
    memcpy(&bits, bytes + (size_t)i * element_bytes, element_bytes);
    const int64_t with_sign = element_bytes == sizeof(int32_t) ? (int32_t)bits : (int64_t)bits;
    values[i] = is_signed ? (double)with_sign : (double)bits;
  }
  return NNTC_OK;
}
