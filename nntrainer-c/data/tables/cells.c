#include "nntrainer-c/data/tables/cells.h"

#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "nntrainer-c/data/tables/numbers.h"

static const char digits[] = "0123456789";

static bool is_among(const char *cell, const char (*words)[8], size_t count) {
  for (size_t i = 0; !nntc_is_digit(*cell) && i < count; i++) {
    if (nntc_same_name(cell, words[i])) return true;
  }
  return false;
}

bool nntc_is_missing_cell(const char *cell) {
  static const char words[][8] = {"", "?", "n/a", "nan", "-nan", "null", "#n/a", "<na>", "\\n"};
  /* In other cases these are sodium and a name. */
  return strcmp(cell, "NA") == 0 || strcmp(cell, "NaT") == 0 || is_among(cell, words, NNTC_COUNT(words));
}

bool nntc_is_missing_number(const char *cell) {
  static const char words[][8] = {"na", "n.a.", "none", "nil",          "missing",     "-",
                                  "--", ".",    ";",    "\xe2\x80\x93", "\xe2\x80\x94"};
  return nntc_is_missing_cell(cell) || is_among(cell, words, NNTC_COUNT(words));
}

bool nntc_parse_boolean(const char *cell, double *value) {
  const bool is_true = nntc_same_name(cell, "true");
  if (!is_true && !nntc_same_name(cell, "false")) return false;
  *value = is_true;
  return true;
}

static size_t count_leading_signs(const char *cell) {
  static const char signs[][4] = {"$",        "(",        "<",           ">", "~", "+", "-", " ", "\xe2\x82\xac",
                                  "\xc2\xa3", "\xc2\xa5", "\xe2\x88\x92"};
  for (size_t i = 0; i < NNTC_COUNT(signs); i++) {
    if (strncmp(cell, signs[i], strlen(signs[i])) == 0) return strlen(signs[i]);
  }
  return 0;
}

bool nntc_is_decorated_number(const char *cell) {
  enum { MAX_UNIT_BYTES = 8 };
  const char *at = cell;
  while (count_leading_signs(at)) at += count_leading_signs(at);
  if (!nntc_is_digit(*at)) return false;
  while (nntc_is_digit(at[nntc_measure_digit_separator(at)])) at += nntc_measure_digit_separator(at) + 1;
  if (at[0] == '-' && at[1]) return false;
  return strlen(at) <= MAX_UNIT_BYTES && !strpbrk(at, digits);
}

/* pandas writes 3 as 3.0 in a column that has a missing cell, and some files end each row with a period. */
const char *nntc_category_name(const char *cell, nntc_text_buffer *buffer) {
  const char *name = nntc_normalize_compatibly(cell, buffer);
  const size_t sign = *name == '-', whole = sign + strspn(name + sign, digits), length = strlen(name);
  size_t kept = length > 1 && name[length - 1] == '.' ? length - 1 : length;
  if (whole > sign && strcmp(name + whole, ".0") == 0) kept = whole;
  if (kept == length || kept >= sizeof *buffer) return name;
  char *cut = memmove(buffer, name, kept);
  cut[kept] = '\0';
  return cut;
}
