#include "base/error.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "base/unicode.h"

static _Thread_local char message[NNTC_MESSAGE_BYTES];

void nntc_format_message(char *text, size_t capacity, const char *format, va_list arguments) {
  const nntc_locale_guard guard = nntc_enter_c_locale();
  if (vsnprintf(text, capacity, format, arguments) < 0) text[0] = '\0';
  nntc_leave_c_locale(guard);
  for (char *at = text; *(at += nntc_utf8_length(at));) *at = '?';
  for (char *at = text; *at; at++) {
    if ((unsigned char)*at < ' ' || *at == '\x7f') *at = '?';
    if (at[0] == '\xc2' && (at[1] & 0xe0) == 0x80) at[0] = at[1] = '?'; /* Terminals obey U+0080 to U+009F too. */
  }
}

void nntc_error_set_from(const char *format, va_list arguments) {
  nntc_format_message(message, sizeof message, format, arguments);
}

void nntc_error_set(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  nntc_error_set_from(format, arguments);
  va_end(arguments);
}

void nntc_error_context(const char *format, ...) {
  char context[NNTC_MESSAGE_BYTES / 2];
  va_list arguments;
  va_start(arguments, format);
  nntc_format_message(context, sizeof context, format, arguments);
  va_end(arguments);

  char cause[sizeof message];
  memcpy(cause, message, sizeof cause);
  nntc_error_set("%s: %s", context, cause);
}

void nntc_error_append(const char *advice) {
  char cause[sizeof message];
  memcpy(cause, message, sizeof cause);
  nntc_error_set("%s; %s", cause, advice);
}

/* This file is built without _GNU_SOURCE, which would select the other strerror_r. */
void nntc_error_set_system(void) {
  const int code = errno;
  if (strerror_r(code, message, sizeof message) != 0) nntc_error_set("system error %d", code);
}

const char *nntc_error_message(void) { return message; }
