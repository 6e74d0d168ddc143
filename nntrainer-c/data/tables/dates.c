#include "nntrainer-c/data/tables/dates.h"

#include <math.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"

enum { MINUTE = 60, HOUR = 3600, DAY = 86400, WEEK = 7 * DAY, YEAR = 31556952 };

typedef struct {
  int value, digits;
  char separator; /* The character that follows it. */
} number;

/* The parts of a cell, which may come in any order. */
typedef struct {
  const char *at;
  number numbers[3];
  int count;
  int month; /* From 1, if it is a word. */
  bool has_time;
  int hour, minute;
  double second;
} parts;

static bool is_letter(char c) { return nntc_lower(c) >= 'a' && nntc_lower(c) <= 'z'; }

static number take_number(parts *p) {
  number n = {0};
  for (; nntc_is_digit(*p->at); p->at++) {
    if (++n.digits <= 4) n.value = 10 * n.value + (*p->at - '0');
  }
  n.separator = *p->at;
  return n;
}

static bool take_sixtieths(parts *p, int *value) {
  p->at++;
  const number n = take_number(p);
  *value = n.value;
  return n.digits == 2 && n.value <= MINUTE;
}

/* It starts at the colon that follows the hour. */
static bool take_time(parts *p, int hour) {
  int second = 0;
  p->has_time = true;
  p->hour = hour;
  if (!take_sixtieths(p, &p->minute) || p->minute == MINUTE) return false;
  if (*p->at != ':') return true;
  if (!take_sixtieths(p, &second)) return false;
  p->second = second;
  if ((*p->at != '.' && *p->at != ',') || !nntc_is_digit(p->at[1])) return true;
  double unit = 1;
  for (p->at++; nntc_is_digit(*p->at); p->at++) {
    unit /= 10;
    p->second += unit * (*p->at - '0');
  }
  return true;
}

static bool take_digits(parts *p) {
  const number n = take_number(p);
  if (n.separator == ':' && n.digits <= 2 && !p->has_time) return take_time(p, n.value);
  if (p->count == NNTC_COUNT(p->numbers) || n.digits > 4 || n.digits == 3) return false;
  p->numbers[p->count++] = n;
  return true;
}

/* Returns the position, from 1, of the word that starts with these letters, or 0. Only a whole word may be under 3. */
static int find_word(const char *letters, size_t length, const char (*words)[10], size_t count) {
  for (size_t i = 0; i < count; i++) {
    size_t same = 0;
    while (same < length && nntc_lower(letters[same]) == words[i][same]) same++;
    if (same == length && (length >= 3 || !words[i][length])) return (int)i + 1;
  }
  return 0;
}

static bool take_word(parts *p) {
  static const char months[][10] = {"january", "february", "march",     "april",   "may",      "june",
                                    "july",    "august",   "september", "october", "november", "december"};
  static const char halves[][10] = {"am", "pm"};
  static const char fillers[][10] = {"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday",
                                     "t",      "at",      "of",        "st",       "nd",     "rd",       "th"};
  const char *word = p->at;
  while (is_letter(*p->at)) p->at++;
  const size_t length = (size_t)(p->at - word);
  const int month = p->month ? 0 : find_word(word, length, months, NNTC_COUNT(months));
  const int half = p->has_time ? find_word(word, length, halves, NNTC_COUNT(halves)) : 0;
  if (month) p->month = month;
  if (half && p->hour > 12) return false;
  if (half) p->hour = p->hour % 12 + 12 * (half - 1);
  const bool is_zone = p->has_time && length <= 4 && strspn(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") == length;
  return month || half || is_zone || find_word(word, length, fillers, NNTC_COUNT(fillers));
}

/* The offset from UTC is dropped, since what people and devices do follows their own clocks. */
static bool is_at_offset(const parts *p) {
  const bool has_date = p->count + !!p->month == 3;
  if (!p->has_time || !(*p->at == '+' || (*p->at == '-' && has_date))) return false;
  return !p->at[1 + strspn(p->at + 1, "0123456789:")];
}

static bool split(parts *p) {
  while (*p->at && !is_at_offset(p)) {
    if (strchr(" -/.,:_", *p->at)) {
      p->at++;
    } else if (nntc_is_digit(*p->at) ? !take_digits(p) : !is_letter(*p->at) || !take_word(p)) {
      return false;
    }
  }
  return p->hour * HOUR + p->minute * MINUTE + p->second <= DAY;
}

/* Returns the seconds from 1970 to the start of a day, or NaN if there is no such day. As in POSIX, a year of two
 * digits is from 1969 to 2068. */
static double start_of_day(number year_as_written, number month, number day) {
  static const int before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
  const int century = year_as_written.value < 69 ? 2000 : 1900;
  const int year = year_as_written.value + (year_as_written.digits == 2 ? century : 0);
  const bool is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
  if (year_as_written.digits == 1 || !year || month.digits > 2 || day.digits > 2) return NAN;
  if (month.value < 1 || month.value > 12 || day.value < 1) return NAN;
  if (day.value > before[month.value] - before[month.value - 1] + (is_leap && month.value == 2)) return NAN;
  const int past = year - 1, days_to_1970 = 719162;
  const int days = 365 * past + past / 4 - past / 100 + past / 400 + before[month.value - 1] +
                   (is_leap && month.value > 2) + day.value - 1;
  return (double)(days - days_to_1970) * DAY;
}

/* Reads a date whose spelling shows its order. */
static double read_ordered(const parts *p) {
  const number *n = p->numbers, month = {p->month}, first = {1};
  if (p->month && p->count == 1 && n[0].digits == 4) return start_of_day(n[0], month, first);
  if (p->month && p->count == 2) {
    return n[0].digits == 4 ? start_of_day(n[0], month, n[1]) : start_of_day(n[1], month, n[0]);
  }
  if (p->month || p->count < 2) return p->month || p->count || !p->has_time ? NAN : 0;
  if (p->count == 3) return n[0].digits == 4 ? start_of_day(n[0], n[1], n[2]) : NAN;
  if (n[0].separator != '-' && n[0].separator != '/') return NAN;
  if (n[0].digits == 4 && n[1].digits == 2) return start_of_day(n[0], n[1], first);
  return n[1].digits == 4 && n[0].digits == 2 ? start_of_day(n[1], n[0], first) : NAN;
}

/* Reads three numbers that do not start with a full year. Those like 1.2.10 are versions. */
static void read_unordered(const number *n, double *seconds) {
  const bool are_pairs = n[0].digits == 2 && n[1].digits == 2 && n[2].digits == 2;
  const char separator = n[0].separator;
  if (separator != n[1].separator || !strchr("-/.", separator)) return;
  if (separator == '.' && n[2].digits != 4 && !are_pairs) return;
  seconds[NNTC_DAY_FIRST] = start_of_day(n[2], n[1], n[0]);
  seconds[NNTC_MONTH_FIRST] = start_of_day(n[2], n[0], n[1]);
  if (separator == '-' && are_pairs) seconds[NNTC_YEAR_FIRST] = start_of_day(n[0], n[1], n[2]);
}

/* Reads a time such as 18.00.00, for a cell that is no date. */
static bool read_dotted_time(const parts *p, nntc_date *date) {
  const number *n = p->numbers;
  if (p->count != 3 || p->month || p->has_time || n[0].separator != '.' || n[1].separator != '.') return false;
  if (n[0].digits != 2 || n[1].digits != 2 || n[2].digits != 2) return false;
  date->has_date = false;
  for (int order = 0; order < NNTC_DATE_ORDERS; order++)
    date->seconds[order] = n[0].value * HOUR + n[1].value * MINUTE + n[2].value;
  return n[0].value < 24 && n[1].value < MINUTE && n[2].value < MINUTE;
}

bool nntc_parse_date(const char *cell, nntc_date *date) {
  parts p = {cell};
  if (!split(&p)) return false;
  const double time = p.hour * HOUR + p.minute * MINUTE + p.second, ordered = read_ordered(&p);
  *date = (nntc_date){.has_date = p.count != 0, .is_midnight = time == 0};
  for (int order = 0; order < NNTC_DATE_ORDERS; order++) date->seconds[order] = ordered;
  if (p.count == 3 && !p.month && p.numbers[0].digits != 4) read_unordered(p.numbers, date->seconds);

  double earliest = NAN, latest = NAN;
  for (int order = NNTC_DAY_FIRST; order < NNTC_DATE_ORDERS; order++) {
    date->seconds[order] += time;
    earliest = fmin(earliest, date->seconds[order]);
    latest = fmax(latest, date->seconds[order]);
  }
  date->seconds[NNTC_ANY_DATE_ORDER] = earliest == latest ? earliest : NAN;
  return !isnan(earliest) || read_dotted_time(&p, date);
}

static void encode_cycle(double seconds, double period, bool is_used, double *elements) {
  const double angle = 2 * 3.14159265358979323846 * fmod(seconds, period) / period;
  elements[0] = is_used ? sin(angle) : 0;
  elements[1] = is_used ? cos(angle) : 0;
}

/* A model can learn nothing about dates beyond those that it was trained on, so they count as the nearest of those, and
 * a cycle that the training dates do not cover is left at zero. */
void nntc_encode_date(const nntc_column_encoding *column, double seconds, double *elements) {
  const double span = column->last - column->first, nearly = 0.85;
  const bool is_known = !isnan(seconds);
  if (column->type == NNTC_COLUMN_TIME) {
    encode_cycle(seconds, DAY, is_known, elements);
    return;
  }
  elements[0] = is_known && span > 0 ? fmin(fmax(2 * (seconds - column->first) / span - 1, -1), 1) : 0;
  encode_cycle(seconds, WEEK, is_known && span >= nearly * WEEK, elements + 1);
  encode_cycle(seconds, YEAR, is_known && span >= nearly * YEAR, elements + 3);
  if (column->type == NNTC_COLUMN_DATE_TIME) encode_cycle(seconds, DAY, is_known && span >= nearly * DAY, elements + 5);
}
