#include "nntrainer-c/formats/text_file.h"

#include <string.h>

#include "base/unicode.h"
#include "nntrainer-c/formats/extent.h"

typedef struct {
  unsigned char *at;
  size_t count;
} byte_run;

static nntc_status read_bytes(const nntc_file *file, size_t max_bytes, nntc_region *region, byte_run *bytes) {
  nntc_extent extent;
  NNTC_TRY(nntc_extent_open(file, &extent));
  nntc_status status;
  if ((uint64_t)extent.bytes > max_bytes) {
    status = NNTC_FAIL(NNTC_BAD_MODEL, "the file is too large: the limit is %zu MiB", max_bytes >> 20);
  } else {
    *bytes = (byte_run){NNTC_NEW(region, unsigned char, (size_t)extent.bytes + 1), (size_t)extent.bytes};
    status = bytes->at ? nntc_extent_read(&extent, 0, bytes->at, bytes->count) : NNTC_NO_MEMORY;
  }
  nntc_extent_close(&extent);
  return status;
}

static void unify_line_ends(char *text) {
  char *to = text;
  for (const char *from = text; *from; from++) {
    if (from[0] != '\r' || from[1] != '\n') *to++ = (char)(*from == '\r' ? '\n' : *from);
  }
  *to = '\0';
}

nntc_status nntc_read_text_file(const nntc_file *file, size_t max_bytes, nntc_region *region, char **text) {
  byte_run bytes;
  NNTC_TRY(read_bytes(file, max_bytes, region, &bytes));
  *text = (char *)bytes.at;
  const size_t valid = nntc_utf8_length(*text);
  if (valid != bytes.count) {
    size_t line = 1;
    for (size_t i = 0; i < valid; i++) line += bytes.at[i] == '\n';
    return NNTC_FAIL(NNTC_BAD_MODEL, "line %zu: " NNTC_NOT_UTF8, line);
  }
  if (strncmp(*text, NNTC_UTF8_BOM, strlen(NNTC_UTF8_BOM)) == 0) *text += strlen(NNTC_UTF8_BOM);
  unify_line_ends(*text);
  return NNTC_OK;
}
