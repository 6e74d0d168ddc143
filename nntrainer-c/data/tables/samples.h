/* A parsed table, and the making of samples from its rows. A row is stored as a number for each input and label: its
 * value, the position of its category, or its seconds from 1970. NaN is a missing cell. */
#ifndef NNTC_DATA_TABLES_SAMPLES_H
#define NNTC_DATA_TABLES_SAMPLES_H

#include "nntrainer-c/data/classes.h"
#include "nntrainer-c/data/tables/spool.h"

enum { NNTC_UNKNOWN_CATEGORY = -1 };

typedef enum { NNTC_LABELS_ARE_VALUES, NNTC_LABELS_ARE_INDICES, NNTC_LABELS_ARE_NAMES } nntc_label_encoding;

typedef struct {
  nntc_table_encoding encoding;
  nntc_label_encoding label_encoding; /* A name is stored as its seen_index. */
  nntc_classes classes;
  size_t label_columns;
  int64_t label_rows; /* The last rows of a sample that give its labels: 1, or all those of a forecast's horizon. */
  int64_t span;       /* The rows of a sample, with those of its horizon. */

  bool is_wide; /* The rows are doubles, to be standardized or looked up as written. Else they are fp32. */
  nntc_spool rows;
  nntc_spool window_starts[2]; /* The first rows of the windows that train, and of those that are held out. */

  /* Buffers for one sample: its stored rows, one row's elements, its inputs, and the labels of a window. */
  double *stored, *row_elements, *inputs, *votes;
} nntc_parsed_table;

nntc_status nntc_allocate_sample_buffers(nntc_dataset *dataset);

/* Appends a row, whose values it may overwrite. */
nntc_status nntc_store_row(nntc_parsed_table *table, double *values);

/* Puts the elements of one row of a window into their places among the inputs of all ports. */
void nntc_place_row(nntc_ports ports, int64_t rows, int64_t row, const double *elements, double *inputs);

/* These are the functions of the kind of dataset. */
nntc_status nntc_read_table_sample(const nntc_dataset *dataset, int64_t sample, float *const *inputs,
                                   float *const *labels);
const double *nntc_exact_table_input(const nntc_dataset *dataset, size_t port);

#endif
