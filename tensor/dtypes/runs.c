/* Runs of numbers that need not start or end on a block. */
#include <string.h>

#include "base/sizes.h"
#include "tensor/dtypes/dtype.h"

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
