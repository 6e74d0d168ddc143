/* Goes through the rows of a table any number of times, and says what each is used for. */
#ifndef NNTC_DATA_TABLES_READER_H
#define NNTC_DATA_TABLES_READER_H

#include "nntrainer-c/data/hold_out.h"
#include "nntrainer-c/data/tables/columns.h"
#include "nntrainer-c/data/tables/spool.h"

typedef struct {
  bool has_label;      /* Each of its labels is there. In a table to predict from, that holds for every row. */
  bool is_used;        /* It has a label, or may be part of a window. */
  bool is_held_out;    /* It is known from the second pass on. */
  bool starts_segment; /* No window holds both this row and the one before. */
} nntc_row_role;

/* Start one with {.region.context = context}. It must not move. */
typedef struct {
  nntc_region region;
  const nntc_data_source *source;
  nntc_table_use use;
  nntc_records records; /* Its extent is 0 past the last row. */
  nntc_table table;
  nntc_columns columns;
  int64_t totals_line; /* The line of a last row that sums up the others, which is skipped; or 0. */

  /* The first pass counts these. A unit, which is held out or not as a whole, is a recording or else a labeled row. */
  bool is_counted;
  int64_t units;
  nntc_spool recording_lengths;

  nntc_row_role row;
  struct nntc_pass_position {
    int64_t units, held_units; /* Those that have been passed. */
    bool unit_is_held_out;
    int64_t recording_row, recording_length;
  } at;
  NNTC_LIST(char) recording; /* The cells that name the current recording, back to back. */
} nntc_table_reader;

/* Finds the table and its columns, and stops at the first row. The caller closes the reader, even after a failure. */
nntc_status nntc_reader_open(nntc_table_reader *reader, const nntc_data_source *source, bool has_labels);
void nntc_reader_close(nntc_table_reader *reader);

/* Makes a pass over all rows. Clearing is_counted makes the next pass a first one again. */
typedef nntc_status nntc_row_fn(void *self);
nntc_status nntc_reader_for_each_row(nntc_table_reader *reader, nntc_row_fn *on_row, void *self);

/* "column 3 (price)", for messages. */
typedef struct {
  char text[128];
} nntc_column_title;
nntc_column_title nntc_title_of_column(const nntc_table_reader *reader, size_t column);

#endif
