#include "nntrainer-c/data/tables/numbers.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

static bool parse(const char *cell, double *value) {
  char text[128];
  const size_t length = strlen(cell), mark = strcspn(cell, ",");
  if (mark == length || length >= sizeof text) return nntc_parse_real(cell, value);
  memcpy(text, cell, length + 1);
  text[mark] = '.';
  return nntc_parse_real(text, value);
}

bool nntc_is_number(const char *cell) { return parse(cell, &(double){0}); }

/* Returns whether the mark could be a thousands separator, as in 12,345. */
static bool could_group_digits(const char *cell, const char *mark) {
  const char *first = cell + (*cell == '-' || *cell == '+');
  return mark > first && mark - first <= 3 && *first != '0' && strspn(mark + 1, "0123456789") == 3 && !mark[4];
}

static const char *name_of(char mark) { return mark == ',' ? "comma" : "point"; }

nntc_status nntc_read_number(nntc_decimals *d, const char *cell, int64_t row, double *value) {
  double number;
  if (!*cell) return NNTC_FAIL(NNTC_BAD_DATA, "the cell is empty");
  if (!parse(cell, &number)) return NNTC_FAIL(NNTC_BAD_DATA, "'%.80s' is not a number", cell);
  if (fabs(number) > FLT_MAX) return NNTC_FAIL(NNTC_BAD_DATA, "%.80s is too large for fp32", cell);
  *value = number;
  const char *mark = strpbrk(cell, ".,");
  if (!mark) return NNTC_OK;
  if (!d->mark) {
    d->mark = *mark;
    d->first_row = row;
    (void)snprintf(d->first_cell, sizeof d->first_cell, "%s", cell);
  }
  d->is_certain = d->is_certain || !could_group_digits(cell, mark);
  if (*mark == d->mark) return NNTC_OK;
  if (!d->first_row) return NNTC_FAIL(NNTC_BAD_DATA, "'%s' conflicts with decimal_mark = %s", cell, name_of(d->mark));
  return NNTC_FAIL(NNTC_BAD_DATA,
                   "'%s' has a %s, but '%s' in row %" PRId64 " has a %s: use one decimal mark, and do not group digits",
                   cell, name_of(*mark), d->first_cell, d->first_row, name_of(d->mark));
}

nntc_status nntc_check_decimals(const nntc_decimals *d) {
  /* Spreadsheets turn to semicolons where the comma is the decimal mark. */
  if (!d->mark || d->is_certain || d->mark == (d->separator == ';' ? ',' : '.')) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA,
                   "row %" PRId64 ": the %s in '%s' may group thousands; remove it if so, or set decimal_mark = %s",
                   d->first_row, name_of(d->mark), d->first_cell, name_of(d->mark));
}
