/* Selects the columns of a table that are the model's inputs and labels. */
#ifndef NNTC_DATA_TABLES_COLUMNS_H
#define NNTC_DATA_TABLES_COLUMNS_H

#include "nntrainer-c/data/dataset.h"
#include "nntrainer-c/data/tables/layout.h"

typedef NNTC_LIST(size_t) nntc_column_list;

typedef struct {
  nntc_column_list inputs, labels;
  bool label_is_assumed; /* Nothing named it, so it is the last. */
} nntc_columns;

/* A training set gives the names of its input columns to the schema, by which other tables are then read. */
nntc_status nntc_choose_columns(const nntc_data_source *source, const nntc_table *table, nntc_region *region,
                                nntc_columns *columns);

#endif
