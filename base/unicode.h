/* All text is UTF-8. */
#ifndef NNTC_BASE_UNICODE_H
#define NNTC_BASE_UNICODE_H

#include <stdbool.h>
#include <stddef.h>

#define NNTC_UTF8_BOM "\xef\xbb\xbf"
#define NNTC_NOT_UTF8 "not a text file in UTF-8; save it as UTF-8"

/* The length in bytes of the longest prefix of the text that is valid UTF-8. */
size_t nntc_utf8_length(const char *text);

static inline bool nntc_is_utf8(const char *text) { return !text[nntc_utf8_length(text)]; }

#endif
