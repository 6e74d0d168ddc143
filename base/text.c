#include "base/text.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"

nntc_locale_guard nntc_enter_c_locale(void) {
  const locale_t c = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  return (nntc_locale_guard){.c = c, .previous = c ? uselocale(c) : c};
}

void nntc_leave_c_locale(nntc_locale_guard guard) {
  if (!guard.c) return;
  uselocale(guard.previous);
  freelocale(guard.c);
}

bool nntc_same_name(const char *a, const char *b) {
  size_t i = 0;
  while (a[i] && nntc_lower(a[i]) == nntc_lower(b[i])) i++;
  return nntc_lower(a[i]) == nntc_lower(b[i]);
}

bool nntc_ends_with(const char *text, const char *suffix) {
  const size_t length = strlen(text), suffix_length = strlen(suffix);
  return length >= suffix_length && nntc_same_name(text + length - suffix_length, suffix);
}

/* FNV-1a. It seeds initializers and dropout, so changing it changes what a seed means. */
uint64_t nntc_hash_name(const char *name) {
  uint64_t hash = UINT64_C(0xcbf29ce484222325);
  for (; *name; name++) hash = (hash ^ (unsigned char)nntc_lower(*name)) * UINT64_C(0x100000001b3);
  return hash;
}

char *nntc_trim(char *text) {
  while (nntc_is_space(*text)) text++;
  size_t length = strlen(text);
  while (length && nntc_is_space(text[length - 1])) length--;
  text[length] = '\0';
  return text;
}

void nntc_list_item(char *list, size_t capacity, const char *separator, const char *item) {
  const size_t used = strlen(list);
  (void)snprintf(list + used, capacity - used, "%s%s", used ? separator : "", item);
}

bool nntc_parse_integer(const char *text, int64_t *value) {
  char *end;
  errno = 0;
  *value = strtoll(text, &end, 10);
  return end != text && !*end && errno == 0;
}

/* Returns what follows the number, or null. Unlike strtod, it takes no hexadecimal, "inf" or "nan". */
static const char *parse_leading_real(const char *text, double *value) {
  char *end;
  const nntc_locale_guard guard = nntc_enter_c_locale();
  *value = strtod(text, &end);
  nntc_leave_c_locale(guard);
  const bool decimal = end <= text + strspn(text, "+-.0123456789eE");
  return end != text && decimal && isfinite(*value) ? end : NULL;
}

bool nntc_parse_real(const char *text, double *value) {
  const char *rest = parse_leading_real(text, value);
  return rest && !*rest;
}

bool nntc_parse_bytes(const char *text, int64_t *bytes) {
  static const struct {
    const char *name;
    double bytes;
  } units[] = {{"", 1},     {"B", 1},        {"kB", 1e3},     {"MB", 1e6},
               {"GB", 1e9}, {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}};
  double number;
  const char *unit = parse_leading_real(text, &number);
  if (!unit || number < 0) return false;
  while (nntc_is_space(*unit)) unit++;
  for (size_t i = 0; i < NNTC_COUNT(units); i++) {
    if (!nntc_same_name(unit, units[i].name) || number * units[i].bytes >= 0x1p62) continue;
    *bytes = llround(number * units[i].bytes);
    return true;
  }
  return false;
}

enum { MAX_SUGGESTION_LENGTH = 63, MAX_SUGGESTION_EDITS = 3 };

/* The optimal string alignment distance, ignoring case: swapping two neighbors counts as one edit. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
  int rows[3][MAX_SUGGESTION_LENGTH + 1] = {{0}};
  for (int j = 0; j <= b_length; j++) rows[0][j] = j;
  for (int i = 1; i <= a_length; i++) {
    int *row = rows[i % 3];
    const int *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
    row[0] = i;
    for (int j = 1; j <= b_length; j++) {
      const int replaced = above[j - 1] + (nntc_lower(a[i - 1]) != nntc_lower(b[j - 1]));
      row[j] = (int)nntc_min(replaced, nntc_min(above[j], row[j - 1]) + 1);
      const bool is_swap = i > 1 && j > 1 && nntc_lower(a[i - 1]) == nntc_lower(b[j - 2]) &&
                           nntc_lower(a[i - 2]) == nntc_lower(b[j - 1]);
      if (is_swap) row[j] = (int)nntc_min(row[j], two_above[j - 2] + 1);
    }
  }
  return rows[a_length % 3][b_length];
}

/* Whether `theirs` is another framework's name for `ours`. */
static bool is_synonym(const char *theirs, const char *ours) {
  static const char *const pairs[][2] = {
      {"dense", "fully_connected"}, {"linear", "fully_connected"}, {"batchnorm", "batch_normalization"},
      {"maxpool2d", "pooling2d"},   {"lr", "learning_rate"},       {"scheduler", "LearningRateScheduler"}};
  bool found = false;
  for (size_t i = 0; i < NNTC_COUNT(pairs); i++) {
    found |= nntc_same_name(theirs, pairs[i][0]) && strcmp(ours, pairs[i][1]) == 0;
  }
  return found;
}

void nntc_suggestion_offer(nntc_suggestion *suggestion, const char *candidate) {
  const char *unknown = suggestion->unknown;
  const int unknown_length = (int)strnlen(unknown, MAX_SUGGESTION_LENGTH + 1);
  const int length = (int)strnlen(candidate, MAX_SUGGESTION_LENGTH + 1);
  const int64_t longer = nntc_max(unknown_length, length);
  if (longer > MAX_SUGGESTION_LENGTH) return;
  const int distance = is_synonym(unknown, candidate) ? 0 : edit_distance(unknown, unknown_length, candidate, length);
  if (distance > nntc_min(longer / 3, MAX_SUGGESTION_EDITS)) return;
  if (!suggestion->nearest || distance < suggestion->distance) {
    *suggestion = (nntc_suggestion){.unknown = unknown, .nearest = candidate, .distance = distance};
    return;
  }
  if (distance > suggestion->distance || strcmp(candidate, suggestion->nearest) == 0) return;
  if (!suggestion->tied) suggestion->tied = candidate;
  suggestion->has_more_ties |= strcmp(candidate, suggestion->tied) != 0;
}

nntc_status nntc_fail_unknown(const char *what, const nntc_suggestion *suggestion) {
  const char *unknown = suggestion->unknown, *nearest = suggestion->nearest;
  if (!nearest) return NNTC_FAIL(NNTC_BAD_MODEL, "unknown %s '%s'", what, unknown);
  if (!suggestion->tied)
    return NNTC_FAIL(NNTC_BAD_MODEL, "unknown %s '%s'; did you mean '%s'?", what, unknown, nearest);
  return NNTC_FAIL(NNTC_BAD_MODEL,
                   suggestion->has_more_ties ? "unknown %s '%s'; did you mean '%s', '%s' or another such name?"
                                             : "unknown %s '%s'; did you mean '%s' or '%s'?",
                   what, unknown, nearest, suggestion->tied);
}
