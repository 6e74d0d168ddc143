/* Whoever finds a fault describes it; callers add where it happened. */
#ifndef NNTC_BASE_ERROR_H
#define NNTC_BASE_ERROR_H

#include <stdarg.h>
#include <stddef.h>

#include "nntc/status.h"

#define NNTC_PRINTF(format_at, arguments_at) __attribute__((format(printf, format_at, arguments_at)))

/* Code that leads to a call of such a function is built for size, even in a file that is built for speed. */
#define NNTC_COLD __attribute__((cold))

enum { NNTC_MESSAGE_BYTES = 1024 };

void nntc_error_set(const char *format, ...) NNTC_PRINTF(1, 2) NNTC_COLD;
void nntc_error_set_from(const char *format, va_list arguments) NNTC_PRINTF(1, 0);

/* Puts "<text>: " before the current message. */
void nntc_error_context(const char *format, ...) NNTC_PRINTF(1, 2);

/* Appends "; <advice>" to the current message. */
void nntc_error_append(const char *advice);

/* Sets the message to the system's wording of errno. */
void nntc_error_set_system(void);

const char *nntc_error_message(void);

/* Like vsnprintf, but in the C locale, and with control characters from users' files made harmless. */
void nntc_format_message(char *text, size_t capacity, const char *format, va_list arguments) NNTC_PRINTF(3, 0);

/* Macros rather than functions, so that the compiler and the analyzer see which status comes back. */
#define NNTC_FAIL(status, ...) (nntc_error_set(__VA_ARGS__), (status))
#define NNTC_FAIL_SYSTEM(...) (nntc_error_set_system(), nntc_error_context(__VA_ARGS__), NNTC_IO_ERROR)

/* Returns early, so use it only while nothing is held. */
#define NNTC_TRY(call)                  \
  do {                                  \
    const nntc_status tried = (call);   \
    if (tried != NNTC_OK) return tried; \
  } while (0)

/* NNTC_TRY, adding context to the message. */
#define NNTC_TRY_IN(call, ...)         \
  do {                                 \
    const nntc_status tried = (call);  \
    if (tried != NNTC_OK) {            \
      nntc_error_context(__VA_ARGS__); \
      return tried;                    \
    }                                  \
  } while (0)

#endif
