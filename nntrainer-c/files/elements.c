#include "nntrainer-c/files/elements.h"

#include "base/sizes.h"
#include "nntrainer-c/files/io.h"

static void reverse_each(unsigned char *bytes, size_t each, int64_t count) {
  for (int64_t i = 0; i < count; i++, bytes += each) {
    for (size_t low = 0, high = each - 1; low < high; low++, high--) {
      const unsigned char byte = bytes[low];
      bytes[low] = bytes[high];
      bytes[high] = byte;
    }
  }
}

nntc_status nntc_elements_read(const nntc_elements *elements, int64_t first, int64_t count, float *values) {
  const size_t each = elements->dtype->bytes;
  int64_t offset = elements->offset + first * (int64_t)each;
  if (elements->dtype == &nntc_dtype_fp32 && !elements->big_endian) {
    return nntc_read_at(elements->fd, offset, values, (size_t)count * each);
  }
  _Alignas(uint64_t) unsigned char raw[NNTC_CHUNK_FLOATS * sizeof(float)];
  for (int64_t done = 0, chunk; done < count; done += chunk, offset += chunk * (int64_t)each) {
    chunk = nntc_min(count - done, (int64_t)(sizeof raw / each));
    NNTC_TRY(nntc_read_at(elements->fd, offset, raw, (size_t)chunk * each));
    if (elements->big_endian) reverse_each(raw, each, chunk);
    elements->dtype->decode(values + done, raw, chunk);
  }
  return NNTC_OK;
}
