#include "base/unicode.h"

#include <stdint.h>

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
