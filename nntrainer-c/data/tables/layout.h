/* Finds a table in a CSV file: its separator, its header and its first row. */
#ifndef NNTC_DATA_TABLES_LAYOUT_H
#define NNTC_DATA_TABLES_LAYOUT_H

#include "nntrainer-c/data/dataset.h"
#include "nntrainer-c/data/tables/records.h"

typedef struct {
  size_t width;
  const char **names; /* By column; null without a header. */
  bool has_row_names; /* The header starts above the second column, as R writes it. */
  int64_t first_line; /* That of the first row of data. */
} nntc_table;

/* Leaves the records at the first row of data. */
nntc_status nntc_find_table(nntc_records *records, const nntc_data_source *source, nntc_table *table);

#endif
