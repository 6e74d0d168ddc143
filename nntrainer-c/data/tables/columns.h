/* Selects the columns of a table that are the model's inputs and labels. */
#ifndef NNTC_DATA_TABLES_COLUMNS_H
#define NNTC_DATA_TABLES_COLUMNS_H

#include "base/name_index.h"
#include "nntrainer-c/data/dataset.h"
#include "nntrainer-c/data/tables/layout.h"

typedef NNTC_LIST(size_t) nntc_column_list;

/* What a table is read for. The keys of windows come from its section, or else from the weights. */
typedef struct {
  bool has_labels;
  int64_t window, stride, horizon;
  nntc_window_label window_label;
  nntc_texts recording_columns;
} nntc_table_use;

typedef struct {
  nntc_column_list inputs; /* In the order of the schema's encoding, if that holds, and else of the file. */
  nntc_column_list labels, recordings;
  bool label_is_assumed; /* Nothing named it, so it is the last. */
  bool are_new;          /* This is a training set whose inputs the schema does not describe. */
  bool are_named;        /* The inputs were found by the names in the schema. */

  nntc_name_index by_name;
  bool *has_duplicate; /* By column: another has the same name. */
} nntc_columns;

/* The records are at the first row of data. A headerless table may gain columns that are empty there. */
nntc_status nntc_choose_columns(const nntc_data_source *source, const nntc_table_use *use, const nntc_records *records,
                                nntc_table *table, nntc_columns *columns);

/* Finds the column that a key lists, by its name or number. */
nntc_status nntc_find_column(const nntc_table *table, const nntc_columns *columns, const char *word, size_t *column);

#endif
