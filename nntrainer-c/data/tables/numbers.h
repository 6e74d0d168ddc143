/* The numbers in a table's cells. A file has one decimal mark, which is never guessed where it could group digits. */
#ifndef NNTC_DATA_TABLES_NUMBERS_H
#define NNTC_DATA_TABLES_NUMBERS_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* Returns the length of what may stand between groups of digits: a mark, an apostrophe or a kind of space. */
size_t nntc_measure_digit_separator(const char *at);

/* Returns whether the cell is a number, with either decimal mark. */
bool nntc_is_number(const char *cell);

/* Also takes a number as a spreadsheet shows it: with groups of thousands, a currency symbol or a percent sign. */
bool nntc_is_formatted_number(const char *cell);

/* Start one with the separator, and with the mark and is_certain if the user has stated it. */
typedef struct {
  char separator, mark;
  bool is_certain;
  char trained_mark;    /* That of the training file, which settles a doubt; or 0. */
  bool has_groups;      /* A cell has shown that the other mark groups thousands. */
  const char *currency; /* The symbol that cells have had, or null. */
  int64_t first_row;    /* The first row and cell that have a decimal mark. */
  char first_cell[32];
} nntc_decimals;

nntc_status nntc_read_number(nntc_decimals *decimals, const char *cell, int64_t row, double *value);

/* Fails if the decimal mark is still ambiguous after the last cell. */
nntc_status nntc_check_decimals(const nntc_decimals *decimals);

#endif
