/* Uncompressed Windows bitmaps, of 1 to 32 bits a pixel. */
#include <string.h>

#include "base/sizes.h"
#include "nntrainer-c/data/images/image.h"
#include "nntrainer-c/formats/io.h"

enum { FILE_HEADER = 14, OLDEST_HEADER = 12, PLAIN_HEADER = 40, HEADER_WITH_ALPHA = 56, RGBA = 4 };
enum { PLAIN = 0, MASKED = 3, MASKED_WITH_ALPHA = 6 };

typedef struct {
  int64_t width, height, offset; /* A positive height means that the bottom row comes first. */
  int bits;
  uint32_t masks[RGBA];
  unsigned char palette[256 * RGBA];
  int64_t colours, colour_bytes;
} bitmap;

static uint32_t number_at(const unsigned char *at, size_t bytes) {
  uint32_t number = 0;
  memcpy(&number, at, bytes);
  return number;
}

static nntc_status read_header(int fd, bitmap *b) {
  unsigned char head[FILE_HEADER + HEADER_WITH_ALPHA] = {0};
  const unsigned char *info = head + FILE_HEADER;
  NNTC_TRY(nntc_read_at(fd, 0, head, FILE_HEADER + 4));
  const int64_t offset = number_at(head + 10, 4), info_bytes = number_at(info, 4);
  const bool is_oldest = info_bytes == OLDEST_HEADER;
  NNTC_TRY(nntc_read_at(fd, 0, head, (size_t)nntc_min(offset, sizeof head)));
  const size_t each = is_oldest ? 2 : 4;
  *b = (bitmap){(int32_t)number_at(info + 4, each), (int32_t)number_at(info + 4 + each, each), offset,
                (int)number_at(info + 6 + 2 * each, 2), .colour_bytes = is_oldest ? 3 : 4};
  const bool known_bits = b->bits == 24 || (b->bits && b->bits <= 32 && !(b->bits & (b->bits - 1)));
  if (!known_bits || offset < FILE_HEADER + info_bytes) return NNTC_FAIL(NNTC_BAD_DATA, "its BMP header is damaged");

  const uint32_t method = is_oldest ? PLAIN : number_at(info + 16, 4);
  if (method == MASKED || method == MASKED_WITH_ALPHA) {
    const bool has_alpha = method == MASKED_WITH_ALPHA || info_bytes >= HEADER_WITH_ALPHA;
    memcpy(b->masks, info + PLAIN_HEADER, (3 + has_alpha) * sizeof(uint32_t));
  } else if (method == PLAIN) {
    const int depth = b->bits == 16 ? 5 : 8;
    for (int i = 0; i < 3; i++) b->masks[i] = ((1U << depth) - 1) << (2 - i) * depth;
  } else {
    return NNTC_FAIL(NNTC_BAD_DATA, "a compressed BMP is not supported; save it as a PNG");
  }
  b->colours = b->bits <= 8 ? nntc_min((offset - FILE_HEADER - info_bytes) / b->colour_bytes, 1 << b->bits) : 0;
  return nntc_read_at(fd, FILE_HEADER + info_bytes, b->palette, (size_t)(b->colours * b->colour_bytes));
}

static nntc_status unpack_row(const bitmap *b, const unsigned char *packed, unsigned char *rgba) {
  for (int64_t x = 0, bit = 0; x < b->width; x++, bit += b->bits, rgba += RGBA) {
    if (b->bits > 8) {
      const uint32_t pixel = number_at(packed + bit / 8, (size_t)b->bits / 8);
      for (int i = 0; i < RGBA; i++) {
        const uint64_t mask = b->masks[i];
        rgba[i] = (unsigned char)(mask ? ((pixel & mask) * UINT8_MAX + mask / 2) / mask : UINT8_MAX);
      }
      continue;
    }
    const int index = packed[bit / 8] >> (8 - b->bits - bit % 8) & ((1 << b->bits) - 1);
    if (index >= b->colours) return NNTC_FAIL(NNTC_BAD_DATA, "a pixel's colour is not in its palette");
    for (int i = 0; i < RGBA; i++) rgba[i] = i < 3 ? b->palette[index * b->colour_bytes + 2 - i] : UINT8_MAX;
  }
  return NNTC_OK;
}

nntc_status nntc_decode_bmp(nntc_stream *file, nntc_resampler *resampler) {
  bitmap b;
  NNTC_TRY(read_header(file->from.fd, &b));
  const int64_t rows = b.height < 0 ? -b.height : b.height;
  NNTC_TRY(nntc_resampler_fit(resampler, b.width, rows, 1));
  NNTC_TRY(nntc_resampler_begin(resampler, 1));
  const int64_t row_bytes = nntc_ceil_div(b.width * b.bits, 32) * 4;
  unsigned char *packed = resampler->row_buffer + b.width * RGBA;
  for (int64_t i = 0; i < rows; i++) {
    NNTC_TRY(nntc_read_at(file->from.fd, b.offset + i * row_bytes, packed, (size_t)row_bytes));
    NNTC_TRY(unpack_row(&b, packed, resampler->row_buffer));
    nntc_resampler_add(resampler,
                       (nntc_pixel_row){resampler->row_buffer, RGBA, .y = b.height < 0 ? i : rows - 1 - i, .step = 1});
  }
  return NNTC_OK;
}
