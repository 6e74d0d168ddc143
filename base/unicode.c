#include "base/unicode.h"

#ifdef NNTC_WITH_UTF8PROC
#include <utf8proc.h>
#endif

size_t nntc_utf8_length(const char *text) {
  static const uint32_t least[] = {1, 0x80, 0x800, 0x10000};
  const unsigned char *at = (const unsigned char *)text;
  size_t length = 0;
  for (;;) {
    const int more = (*at >= 0xc0) + (*at >= 0xe0) + (*at >= 0xf0);
    if ((!more && *at >= 0x80) || *at >= 0xf8) return length;
    uint32_t code = *at++ & (0x7fU >> more);
    for (int i = 0; i < more; i++) {
      if ((*at & 0xc0) != 0x80) return length;
      code = code << 6 | (*at++ & 0x3f);
    }
    if (code < least[more] || code > 0x10ffff || (code & ~0x7ffU) == 0xd800) return length;
    length += 1 + (size_t)more;
  }
}

static const char *normalize(const char *text, bool compatibly, nntc_text_buffer *buffer) {
#ifdef NNTC_WITH_UTF8PROC
  const char *at = text;
  while (*at && !(*at & 0x80)) at++;
  if (!*at) return text;
  const utf8proc_option_t options =
      UTF8PROC_NULLTERM | UTF8PROC_STABLE | UTF8PROC_COMPOSE | (compatibly ? UTF8PROC_COMPAT : 0);
  const utf8proc_ssize_t room = sizeof buffer->codes / sizeof *buffer->codes - 1;
  const utf8proc_ssize_t count = utf8proc_decompose((const uint8_t *)text, 0, buffer->codes, room, options);
  if (count >= 0 && count <= room && utf8proc_reencode(buffer->codes, count, options) >= 0)
    return (char *)buffer->codes;
#endif
  return text;
}

const char *nntc_normalize(const char *text, nntc_text_buffer *buffer) { return normalize(text, false, buffer); }

const char *nntc_normalize_compatibly(const char *text, nntc_text_buffer *buffer) {
  return normalize(text, true, buffer);
}
