/* All text is UTF-8. */
#ifndef NNTC_BASE_UNICODE_H
#define NNTC_BASE_UNICODE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NNTC_UTF8_BOM "\xef\xbb\xbf"
#define NNTC_NOT_UTF8 "not a text file in UTF-8; save it as UTF-8"

/* The length in bytes of the longest prefix of the text that is valid UTF-8. */
size_t nntc_utf8_length(const char *text);

static inline bool nntc_is_utf8(const char *text) { return !text[nntc_utf8_length(text)]; }

typedef struct {
  int32_t codes[512];
} nntc_text_buffer;

/* Returns the text in Normalization Form C, so that an accent compares the same whether it is a character of its own or
 * not. The result may be in the buffer. Text that is invalid or too long for that is returned as it is, and so is any
 * text in a build without utf8proc. */
const char *nntc_normalize(const char *text, nntc_text_buffer *buffer);

/* The same for Normalization Form KC, under which full-width letters and the like equal plain ones too. */
const char *nntc_normalize_compatibly(const char *text, nntc_text_buffer *buffer);

#endif
