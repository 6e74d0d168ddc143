#include "base/unicode.h"

#include <stdbool.h>

/* Without a byte-order mark, UTF-16 shows in the zero half of its first character. */
nntc_utf16 nntc_detect_utf16(const unsigned char start[2]) {
  const unsigned both = (unsigned)start[0] << 8 | start[1];
  if (both == 0xfeff || (both && !start[0])) return NNTC_UTF16_BIG;
  return both == 0xfffe || (both && !start[1]) ? NNTC_UTF16_LITTLE : NNTC_NOT_UTF16;
}

unsigned char *nntc_put_utf8(unsigned char *to, uint32_t code) {
  const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  *to++ = (unsigned char)(more ? 0xff80 >> more | code >> 6 * more : code);
  for (int i = more - 1; i >= 0; i--) *to++ = (unsigned char)(0x80 | (code >> 6 * i & 0x3f));
  return to;
}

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

void nntc_copy_as_utf8(char *to, const char *text) {
  /* From 0x80. All else is as in Unicode. */
  static const uint_least16_t windows_1252[] = u"€\ufffd‚ƒ„…†‡ˆ‰Š‹Œ\ufffdŽ\ufffd\ufffd‘’“”•–—˜™š›œ\ufffdžŸ";
  const unsigned char *from = (const unsigned char *)text;
  unsigned char *at = (unsigned char *)to;
  for (const bool as_it_is = !text[nntc_utf8_length(text)]; *from; from++) {
    if (as_it_is) {
      *at++ = *from;
    } else {
      at = nntc_put_utf8(at, *from >= 0x80 && *from < 0xa0 ? windows_1252[*from - 0x80] : *from);
    }
  }
  *at = '\0';
}
