#include "nntrainer-c/data/tables/survey.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "base/sizes.h"
#include "base/text.h"
#include "nntrainer-c/data/tables/cells.h"
#include "nntrainer-c/data/tables/dates.h"
#include "nntrainer-c/data/tables/numbers.h"

enum { ALL_ORDERS = (1 << NNTC_DATE_ORDERS) - (1 << NNTC_DAY_FIRST) };

typedef struct {
  nntc_table_reader *reader;
  nntc_table_survey *survey;
  bool has_label;
  int64_t rows, totals_rows, totals_line; /* The line is 0 unless the latest row is one of those. */
} surveyor;

/* A date that rules out every order that is left is a mistake, which is reported when its row is read. */
static void survey_date(nntc_column_survey *s, const nntc_date *date, int64_t line) {
  unsigned ruled_out = s->ruled_out_orders;
  s->dates += date->has_date;
  s->times += !date->has_date;
  s->has_time_of_day |= !date->is_midnight;
  for (int order = NNTC_DAY_FIRST; order < NNTC_DATE_ORDERS; order++) {
    if (isnan(date->seconds[order])) ruled_out |= 1U << order;
  }
  if (ruled_out != ALL_ORDERS) s->ruled_out_orders = ruled_out;
  if (!s->ambiguous_line && isnan(date->seconds[NNTC_ANY_DATE_ORDER])) s->ambiguous_line = line;
}

/* Most cells are short numbers, which this counts without converting them. */
static bool survey_plain_number(nntc_column_survey *s, const char *cell) {
  enum { MAX_DIGITS = 18 };
  const char *at = cell + (*cell == '-');
  int64_t whole = 0;
  for (; nntc_is_digit(*at) && at < cell + MAX_DIGITS; at++) whole = 10 * whole + (*at - '0');
  if (at == cell + (*cell == '-')) return false;
  bool has_fraction = false;
  if (*at == '.') {
    for (at++; nntc_is_digit(*at); at++) has_fraction |= *at != '0';
  }
  if (*at) return false;
  s->has_fractions |= has_fraction;
  s->steps_of_one += s->numbers++ && whole == s->last_integer + 1;
  s->last_integer = whole;
  s->hashes |= 1ULL << (nntc_random_bits(0, (uint64_t)whole) % 64);
  return true;
}

static void survey_cell(nntc_column_survey *s, const char *cell, int64_t line) {
  nntc_date date;
  if (survey_plain_number(s, cell) || nntc_is_missing_number(cell)) return;
  const uint64_t bit = 1ULL << (nntc_random_bits(0, nntc_hash_name(cell)) % 64);
  s->hashes |= bit;
  if (nntc_is_formatted_number(cell) || nntc_parse_boolean(cell, &(double){0}) || nntc_same_name(cell, "-inf")) {
    s->numbers++;
    s->has_fractions |= strpbrk(cell, ".,") != NULL;
    return;
  }
  s->other_hashes |= bit;
  if (nntc_parse_date(cell, &date)) {
    survey_date(s, &date, line);
  } else if (nntc_is_decorated_number(cell)) {
    s->decorated_numbers++;
  } else {
    s->words++;
  }
}

static bool is_totals_row(const nntc_records *records) {
  static const char words[][12] = {"total", "total:", "totals", "sum", "grand total"};
  size_t column = 0;
  while (!*nntc_cell_text(records, column)) column++;
  for (size_t i = 0; i < NNTC_COUNT(words); i++) {
    if (nntc_same_name(nntc_cell_text(records, column), words[i])) return true;
  }
  return false;
}

static void survey_label(surveyor *s, const char *label) {
  nntc_table_survey *survey = s->survey;
  if (!s->has_label) {
    survey->labels_are_booleans = nntc_parse_boolean(label, &(double){0});
    survey->labels_are_words = !survey->labels_are_booleans && !nntc_is_number(label);
    survey->labels_are_whole = true;
    survey->least_label = INFINITY;
    survey->most_label = -INFINITY;
  }
  s->has_label = true;
  double value = 0;
  survey->labels_are_whole =
      survey->labels_are_whole && nntc_parse_real(label, &value) && value == floor(value) && value != NNTC_IGNORE_INDEX;
  survey->least_label = fmin(survey->least_label, value);
  survey->most_label = fmax(survey->most_label, value);
}

static nntc_status survey_row(void *self) {
  surveyor *s = self;
  const nntc_table_reader *r = s->reader;
  s->rows++;
  s->totals_line = is_totals_row(&r->records) ? r->records.line : 0;
  s->totals_rows += s->totals_line != 0;
  for (size_t i = 0; r->row.is_used && i < r->columns.inputs.count; i++) {
    const size_t column = r->columns.inputs.items[i];
    survey_cell(&s->survey->inputs[column], nntc_cell_text(&r->records, column), r->records.line);
  }
  if (r->row.has_label && r->columns.labels.count)
    survey_label(s, nntc_cell_text(&r->records, r->columns.labels.items[0]));
  return NNTC_OK;
}

static nntc_status survey_rows(surveyor *s) {
  nntc_table_reader *r = s->reader;
  r->is_counted = false;
  *s->survey = (nntc_table_survey){NNTC_NEW(&r->region, nntc_column_survey, r->table.width)};
  if (!s->survey->inputs) return NNTC_NO_MEMORY;
  NNTC_TRY(nntc_reader_for_each_row(r, survey_row, s));
  if (s->has_label || !r->columns.labels.count) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "no row has a label in %s", nntc_title_of_column(r, r->columns.labels.items[0]).text);
}

/* A last row of totals is known only at the end, and the survey is then made again without it. */
nntc_status nntc_survey_table(nntc_table_reader *reader, nntc_table_survey *survey) {
  surveyor s = {reader, survey};
  NNTC_TRY(survey_rows(&s));
  if (!s.totals_line || s.totals_rows > 1 || s.rows < 3) return NNTC_OK;
  reader->totals_line = s.totals_line;
  nntc_warn(reader->region.context, "%s: row %" PRId64 " is skipped as a row of totals", reader->source->input_paths[0],
            s.totals_line);
  return survey_rows(&(surveyor){reader, survey});
}

/* A few values that each recur, such as 2, 4 and more, or 1st and 2nd, are categories. */
static bool has_few_recurring_values(const nntc_column_survey *s) {
  enum { FEW = 20, MAX_CELLS_FOR_EACH_OTHER = 25 };
  const int64_t others = nntc_present_cells(s) - s->numbers;
  if (s->has_fractions || __builtin_popcountll(s->hashes) > FEW) return false;
  return others > 2 * (int64_t)__builtin_popcountll(s->other_hashes) &&
         others * MAX_CELLS_FOR_EACH_OTHER >= nntc_present_cells(s);
}

nntc_column_type nntc_infer_column_type(const nntc_column_survey *s) {
  const int64_t present = nntc_present_cells(s), numbers = s->numbers + s->decorated_numbers;
  if (2 * s->dates >= present && s->dates) return s->has_time_of_day ? NNTC_COLUMN_DATE_TIME : NNTC_COLUMN_DATE;
  if (2 * s->times >= present && s->times) return NNTC_COLUMN_TIME;
  /* Ticket numbers and the like have too many different words among them for those to be typos. */
  const bool are_codes = !s->has_fractions && 10 * s->words >= present && __builtin_popcountll(s->other_hashes) >= 8;
  return 2 * numbers < present || are_codes || has_few_recurring_values(s) ? NNTC_COLUMN_ONE_HOT : NNTC_COLUMN_NUMBER;
}

nntc_status nntc_choose_date_order(const nntc_table_reader *reader, const nntc_table_survey *survey, size_t column,
                                   nntc_date_order trained, nntc_date_order *order) {
  const nntc_column_survey *s = &survey->inputs[column];
  const unsigned possible = ALL_ORDERS & ~s->ruled_out_orders;
  *order = (nntc_date_order)reader->source->options->date_order;
  if (*order) return NNTC_OK;
  if (__builtin_popcount(possible) == 1) {
    *order = (nntc_date_order)__builtin_ctz(possible);
  } else if (possible >> trained & 1) {
    *order = trained;
  }
  if (*order || !s->ambiguous_line) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA,
                   "row %" PRId64
                   ", %s: no date shows the order of day and month; set date_order = day_first or month_first%s",
                   s->ambiguous_line, nntc_title_of_column(reader, column).text,
                   possible >> NNTC_YEAR_FIRST ? ", or year_first" : "");
}
