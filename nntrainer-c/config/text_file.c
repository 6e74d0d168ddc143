#include "nntrainer-c/config/text_file.h"

#include <string.h>

#include "base/unicode.h"
#include "nntrainer-c/files/extent.h"

typedef struct {
  unsigned char *at;
  size_t count;
} byte_run;

static nntc_status read_bytes(const nntc_file *file, size_t most_bytes, nntc_region *region, byte_run *bytes) {
  nntc_extent extent;
  NNTC_TRY(nntc_extent_open(file, &extent));
  nntc_status status;
  if ((uint64_t)extent.bytes > most_bytes) {
    status = NNTC_FAIL(NNTC_BAD_MODEL, "the file is too large: the limit is %zu MiB", most_bytes >> 20);
  } else {
    *bytes = (byte_run){NNTC_NEW(region, unsigned char, (size_t)extent.bytes + 1), (size_t)extent.bytes};
    status = bytes->at ? nntc_extent_read(&extent, 0, bytes->at, bytes->count) : NNTC_NO_MEMORY;
  }
  nntc_extent_close(&extent);
  return status;
}

static nntc_status from_utf16(byte_run *bytes, bool big_endian, nntc_region *region) {
  unsigned char *start = NNTC_NEW(region, unsigned char, bytes->count / 2 * 3 + 1), *to = start;
  if (!start) return NNTC_NO_MEMORY;
  uint32_t high_half = 0;
  for (size_t i = 0; i + 1 < bytes->count; i += 2) {
    const uint32_t unit = (uint32_t)bytes->at[i + !big_endian] << 8 | bytes->at[i + big_endian];
    const bool is_high = (unit & 0xfc00) == 0xd800, is_low = (unit & 0xfc00) == 0xdc00;
    if (is_low != (high_half != 0)) return NNTC_FAIL(NNTC_BAD_MODEL, "its UTF-16 is malformed");
    if (!is_high) to = nntc_put_utf8(to, is_low ? 0x10000 + ((high_half & 0x3ff) << 10 | (unit & 0x3ff)) : unit);
    high_half = is_high ? unit : 0;
  }
  if (high_half || bytes->count % 2) return NNTC_FAIL(NNTC_BAD_MODEL, "its UTF-16 is cut short");
  *bytes = (byte_run){start, (size_t)(to - start)};
  return NNTC_OK;
}

static void unify_line_ends(char *text) {
  char *to = text;
  for (const char *from = text; *from; from++) {
    if (from[0] != '\r' || from[1] != '\n') *to++ = (char)(*from == '\r' ? '\n' : *from);
  }
  *to = '\0';
}

nntc_status nntc_read_text_file(const nntc_file *file, size_t most_bytes, nntc_region *region, char **text) {
  byte_run bytes;
  NNTC_TRY(read_bytes(file, most_bytes, region, &bytes));
  const nntc_utf16 utf16 = bytes.count >= 2 ? nntc_detect_utf16(bytes.at) : NNTC_NOT_UTF16;
  if (utf16) NNTC_TRY(from_utf16(&bytes, utf16 == NNTC_UTF16_BIG, region));
  if (memchr(bytes.at, 0, bytes.count)) return NNTC_FAIL(NNTC_BAD_MODEL, "not a text file");
  *text = (char *)bytes.at;
  if (strncmp(*text, "\xef\xbb\xbf", 3) == 0) *text += 3;
  unify_line_ends(*text);
  return NNTC_OK;
}
