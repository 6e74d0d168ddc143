#include "nntrainer-c/data/tables/numbers.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"

/* A number as strtod takes it, and how it was written. */
typedef struct {
  char text[128];
  char mark;         /* The decimal mark that it has, or that its grouping implies; or 0. */
  bool is_grouped;   /* It has separators between its thousands. */
  bool is_formatted; /* It has those, or a symbol. */
  const char *currency;
} spelling;

size_t nntc_measure_digit_separator(const char *at) {
  if (strncmp(at, "\xc2\xa0", 2) == 0) return 2;
  if (strncmp(at, "\xe2\x80\xaf", 3) == 0) return 3;
  return *at && strchr(".,' ", *at);
}

static size_t count_digits(const char *at) { return strspn(at, "0123456789"); }

/* One point or comma before three digits, as in 12,345, may be either kind of separator. */
static bool could_group_digits(const char *cell, const char *mark) {
  const char *first = cell + strcspn(cell, "0123456789");
  return mark > first && mark - first <= 3 && *first != '0' && count_digits(mark + 1) == 3 &&
         nntc_lower(mark[4]) != 'e';
}

/* Copies the groups of the whole part without their separators, and returns what follows. A lone point or comma groups
 * only if it is `grouping_mark`. */
static const char *copy_groups(const char *at, char grouping_mark, spelling *s, char **to) {
  const size_t first = count_digits(at);
  const char *separator = at + first;
  const size_t bytes = nntc_measure_digit_separator(separator);
  if (!first || first > 3 || *at == '0' || !bytes || count_digits(separator + bytes) != 3) return at;
  const bool is_mark = *separator == '.' || *separator == ',';
  const char next = separator[bytes + 3];
  if (is_mark && next != '.' && next != ',' && (next || *separator != grouping_mark)) return at;
  s->is_grouped = true;
  if (is_mark) s->mark = *separator == '.' ? ',' : '.';
  *to = (char *)memcpy(*to, at, first) + first;
  for (at = separator; strncmp(at, separator, bytes) == 0 && count_digits(at + bytes) == 3; at += bytes + 3) {
    *to = (char *)memcpy(*to, at + bytes, 3) + 3;
  }
  return at;
}

static bool parse_digits(const char *cell, char grouping_mark, spelling *s, double *value) {
  static const char minus[] = "\xe2\x88\x92";
  const bool has_minus = strncmp(cell, minus, strlen(minus)) == 0;
  char *to = s->text;
  s->mark = '\0';
  s->is_grouped = false;
  if (strlen(cell) >= sizeof s->text) {
    if (strchr(cell, '.')) s->mark = '.';
    return nntc_parse_real(cell, value);
  }
  if (has_minus || *cell == '-' || *cell == '+') {
    *to++ = *cell == '+' ? '+' : '-';
    cell += has_minus ? strlen(minus) : 1;
  }
  cell = copy_groups(cell, grouping_mark, s, &to);
  memcpy(to, cell, strlen(cell) + 1);
  char *mark = strpbrk(to, ".,");
  if (mark && s->mark && *mark != s->mark) return false;
  if (mark) {
    s->mark = *mark;
    *mark = '.';
  }
  return nntc_parse_real(s->text, value);
}

/* Cuts a symbol off the end of the text, along with a space before it. */
static bool cut_suffix(char *text, const char *symbol) {
  if (!nntc_ends_with(text, symbol)) return false;
  text[strlen(text) - strlen(symbol)] = '\0';
  if (nntc_ends_with(text, " ")) text[strlen(text) - 1] = '\0';
  if (nntc_ends_with(text, "\xc2\xa0")) text[strlen(text) - 2] = '\0';
  return true;
}

/* A symbol may come before or after a minus sign. */
static bool cut_prefix(char *text, const char *symbol) {
  char *start = text + (*text == '-');
  if (strncmp(start, symbol, strlen(symbol)) != 0) return false;
  const char *rest = start + strlen(symbol);
  rest += *rest == ' ';
  memmove(start, rest, strlen(rest) + 1);
  return true;
}

/* Some loggers end each row with a semicolon. */
static bool parse(const char *cell, char grouping_mark, spelling *s, double *value) {
  static const char currencies[][4] = {"$", "\xe2\x82\xac", "\xc2\xa3", "\xc2\xa5"};
  char bare[sizeof s->text];
  s->currency = NULL;
  if (parse_digits(cell, grouping_mark, s, value)) {
    s->is_formatted = s->is_grouped;
    return true;
  }
  if (strlen(cell) >= sizeof bare) return false;
  memcpy(bare, cell, strlen(cell) + 1);
  const bool is_percentage = cut_suffix(bare, "%");
  s->is_formatted = is_percentage || cut_suffix(bare, ";");
  for (size_t i = 0; !s->is_formatted && i < NNTC_COUNT(currencies); i++) {
    s->is_formatted = cut_prefix(bare, currencies[i]) || cut_suffix(bare, currencies[i]);
    if (s->is_formatted) s->currency = currencies[i];
  }
  if (!s->is_formatted || !parse_digits(bare, grouping_mark, s, value)) return false;
  if (is_percentage) *value /= 100;
  return true;
}

bool nntc_is_number(const char *cell) {
  spelling s;
  return parse(cell, '\0', &s, &(double){0}) && !s.is_formatted;
}

bool nntc_is_formatted_number(const char *cell) {
  spelling s;
  return parse(cell, '\0', &s, &(double){0});
}

static const char *name_of(char mark) { return mark == ',' ? "comma" : "point"; }

nntc_status nntc_read_number(nntc_decimals *d, const char *cell, int64_t row, double *value) {
  const bool is_stated = d->mark && !d->first_row;
  const char other_mark = d->mark == ',' ? '.' : ',';
  spelling s;
  double number;
  if (!parse(cell, (char)(is_stated || d->has_groups ? other_mark : '\0'), &s, &number)) {
    return NNTC_FAIL(NNTC_BAD_DATA, "'%.80s' is not a number", cell);
  }
  if (fabs(number) > FLT_MAX) return NNTC_FAIL(NNTC_BAD_DATA, "%.80s is too large for fp32", cell);
  if (s.currency && d->currency && s.currency != d->currency) {
    return NNTC_FAIL(NNTC_BAD_DATA, "'%.80s' is in another currency than the earlier cells in %s", cell, d->currency);
  }
  if (s.currency) d->currency = s.currency;
  *value = number;
  if (!s.mark) return NNTC_OK;
  if (!d->mark) {
    d->mark = s.mark;
    d->first_row = row;
    (void)snprintf(d->first_cell, sizeof d->first_cell, "%s", cell);
  }
  d->has_groups |= s.is_grouped && strchr(cell, s.mark == ',' ? '.' : ',');
  d->is_certain = d->is_certain || s.is_grouped || !could_group_digits(cell, strchr(cell, s.mark));
  if (s.mark == d->mark) return NNTC_OK;
  if (is_stated) return NNTC_FAIL(NNTC_BAD_DATA, "'%s' conflicts with decimal_mark = %s", cell, name_of(d->mark));
  return NNTC_FAIL(NNTC_BAD_DATA,
                   "'%s' has a %s, but '%s' in row %" PRId64
                   " has a %s: use one decimal mark, or set decimal_mark if the other groups thousands",
                   cell, name_of(s.mark), d->first_cell, d->first_row, name_of(d->mark));
}

nntc_status nntc_check_decimals(const nntc_decimals *d) {
  if (!d->mark || d->is_certain || d->mark == d->trained_mark) return NNTC_OK;
  /* Spreadsheets turn to semicolons where the comma is the decimal mark. */
  if (d->mark == (d->separator == ';' ? ',' : '.')) return NNTC_OK;
  return NNTC_FAIL(
      NNTC_BAD_DATA, "row %" PRId64 ": the %s in '%s' may group thousands; set decimal_mark = %s if so, and else %s",
      d->first_row, name_of(d->mark), d->first_cell, name_of(d->mark == ',' ? '.' : ','), name_of(d->mark));
}
