/* Names and numbers as text, the same in every locale. */
#ifndef NNTC_BASE_TEXT_H
#define NNTC_BASE_TEXT_H

#include <locale.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

typedef struct {
  locale_t c, previous;
} nntc_locale_guard;

/* Switches the calling thread, and no other, to the C locale. */
nntc_locale_guard nntc_enter_c_locale(void);
void nntc_leave_c_locale(nntc_locale_guard guard);

static inline char nntc_lower(char c) { return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c); }
static inline bool nntc_is_digit(char c) { return c >= '0' && c <= '9'; }
static inline bool nntc_is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

/* These ignore ASCII case. */
bool nntc_same_name(const char *a, const char *b);
bool nntc_ends_with(const char *text, const char *suffix);
uint64_t nntc_hash_name(const char *name);

/* Cuts white space off both ends, in place. */
char *nntc_trim(char *text);

/* Adds an item to a list for a message, which starts as "" and is cut short where it is full. */
void nntc_list_item(char *list, size_t capacity, const char *separator, const char *item);

/* The whole text must be the number, in base 10. */
bool nntc_parse_integer(const char *text, int64_t *value);
bool nntc_parse_real(const char *text, double *value);

/* Plain bytes, or a number with a unit, such as "64MiB" or "1.5GB". */
bool nntc_parse_bytes(const char *text, int64_t *bytes);

/* Finds the right spelling of an unknown name. Start one with {.unknown = name}, then offer every candidate.
 * A candidate is near if at most three edits, and at most a third of the longer name, turn one into the other. */
typedef struct {
  const char *unknown, *nearest;
  int distance;
  const char *tied; /* A second candidate that is as near, or null. */
  bool has_more_ties;
} nntc_suggestion;

void nntc_suggestion_offer(nntc_suggestion *suggestion, const char *candidate);

/* Fails with "unknown <what> 'x'; did you mean 'y'?". */
nntc_status nntc_fail_unknown(const char *what, const nntc_suggestion *suggestion);

#endif
