/* The statistics of a training set's columns, and what the schema keeps of them. */
#ifndef NNTC_DATA_TABLES_STATISTICS_H
#define NNTC_DATA_TABLES_STATISTICS_H

#include "nntrainer-c/data/tables/reader.h"

/* Running moments, by Welford's method. They start zeroed. */
typedef struct {
  int64_t count;
  double mean, sum_squares; /* The squares are taken around the mean. */
  double least, most;
} nntc_moments;

typedef struct {
  nntc_table_reader *reader;
  const nntc_port *const *ports; /* By input column. */
  nntc_moments *training;        /* By input column and then by label, over the rows that are not held out. */
  nntc_moments *all;             /* The same over all rows, which only warnings use. */
  int64_t training_rows;
  bool has_real_labels; /* Some label is neither 0 nor 1. */
} nntc_table_statistics;

/* Adds the reader's row, given as it is stored. */
void nntc_add_to_statistics(nntc_table_statistics *statistics, const double *values);

/* Warns of columns that a model is unlikely to learn from as they are. */
void nntc_report_odd_columns(const nntc_table_statistics *statistics, const nntc_dataset *dataset);

/* Completes a new encoding and gives it to the schema, and then the standardization if the schema needs one. */
nntc_status nntc_update_schema(const nntc_table_statistics *statistics, nntc_dataset *dataset);

#endif
