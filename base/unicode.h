/* Text from users' files becomes UTF-8. */
#ifndef NNTC_BASE_UNICODE_H
#define NNTC_BASE_UNICODE_H

#include <stddef.h>
#include <stdint.h>

typedef enum { NNTC_NOT_UTF16, NNTC_UTF16_LITTLE, NNTC_UTF16_BIG } nntc_utf16;

/* By the first two bytes of a file. */
nntc_utf16 nntc_detect_utf16(const unsigned char start[2]);

/* Writes up to 4 bytes, and returns their end. */
unsigned char *nntc_put_utf8(unsigned char *to, uint32_t code);

/* Of the longest start of the text that is UTF-8, in bytes. */
size_t nntc_utf8_length(const char *text);

/* A text that is not UTF-8 is taken as Windows-1252, which spreadsheets write. It may grow to 3 times its length. */
void nntc_copy_as_utf8(char *to, const char *text);

#endif
