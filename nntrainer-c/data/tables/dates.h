/* Reads dates and times in their usual spellings, and turns them into a network's inputs. */
#ifndef NNTC_DATA_TABLES_DATES_H
#define NNTC_DATA_TABLES_DATES_H

#include "nntrainer-c/params/table_encoding.h"

typedef struct {
  bool has_date; /* Else it is only a time of day. */
  bool is_midnight;
  /* By nntc_date_order: the seconds from 1970 on the writer's clock, or NaN if the cell is no date in that order. Under
   * NNTC_ANY_DATE_ORDER it is NaN too if the order matters. */
  double seconds[NNTC_DATE_ORDERS];
} nntc_date;

/* Returns false unless the cell is a date or a time in some order. */
bool nntc_parse_date(const char *cell, nntc_date *date);

/* Writes the column's elements, each from -1 to 1. A missing date, given as NaN, is all zeros. */
void nntc_encode_date(const nntc_column_encoding *column, double seconds, double *elements);

#endif
