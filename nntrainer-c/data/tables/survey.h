/* The first pass over a table, which counts the kinds of cell in each input column. It keeps no values. */
#ifndef NNTC_DATA_TABLES_SURVEY_H
#define NNTC_DATA_TABLES_SURVEY_H

#include "nntrainer-c/data/tables/reader.h"

typedef struct {
  int64_t numbers, decorated_numbers, dates, times, words; /* Missing cells are none of these. */
  /* A bit for the hash of each cell, and of each that is no number, which tell a few distinct values from many. */
  uint64_t hashes, other_hashes;
  bool has_fractions, has_time_of_day;
  int64_t last_integer, steps_of_one;

  unsigned ruled_out_orders; /* A bit for each nntc_date_order. */
  int64_t ambiguous_line;    /* The first with a date whose order matters, or 0. */
} nntc_column_survey;

typedef struct {
  nntc_column_survey *inputs; /* By column of the file. */
  bool labels_are_words;      /* The first label of the table is neither a number nor true or false. */
  bool labels_are_booleans;
  bool labels_are_whole; /* Each of the first column of labels is a whole number, within this range. */
  double least_label, most_label;
} nntc_table_survey;

nntc_status nntc_survey_table(nntc_table_reader *reader, nntc_table_survey *survey);

static inline int64_t nntc_present_cells(const nntc_column_survey *s) {
  return s->numbers + s->decorated_numbers + s->dates + s->times + s->words;
}

/* Returns the type of most cells, where NNTC_COLUMN_ONE_HOT stands for text. The other cells are then mistakes. */
nntc_column_type nntc_infer_column_type(const nntc_column_survey *survey);

/* Chooses the order of a column's dates: that of the key, or the only one that its cells allow, or the one that it had
 * in training. */
nntc_status nntc_choose_date_order(const nntc_table_reader *reader, const nntc_table_survey *survey, size_t column,
                                   nntc_date_order trained, nntc_date_order *order);

#endif
