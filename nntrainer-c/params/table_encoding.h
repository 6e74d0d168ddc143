/* How the rows of a table become a model's inputs. It is fitted to the training rows, and kept with the weights. */
#ifndef NNTC_PARAMS_TABLE_ENCODING_H
#define NNTC_PARAMS_TABLE_ENCODING_H

#include <jansson.h>

#include "base/keys.h"

enum { NNTC_MAX_COLUMNS = 1 << 20, NNTC_MAX_WINDOW = 1 << 24 };

typedef enum {
  NNTC_COLUMN_NUMBER,
  NNTC_COLUMN_ONE_HOT,   /* An element for each category. Any other value is all zeros. */
  NNTC_COLUMN_INDEX,     /* Category i is the index first_index + 1 + i, and any other value is first_index. */
  NNTC_COLUMN_TIME,      /* The sine and cosine of the time of day. */
  NNTC_COLUMN_DATE,      /* The position between first and last, then sines and cosines of the week and the year. */
  NNTC_COLUMN_DATE_TIME, /* The elements of a date, and then those of a time. */
} nntc_column_type;

typedef enum { NNTC_ANY_DATE_ORDER, NNTC_DAY_FIRST, NNTC_MONTH_FIRST, NNTC_YEAR_FIRST } nntc_date_order;
enum { NNTC_DATE_ORDERS = NNTC_YEAR_FIRST + 1 };

/* Without a rule, a window has the label of its last row. */
typedef enum { NNTC_NO_LABEL_RULE, NNTC_LAST_LABEL, NNTC_MAJORITY_LABEL, NNTC_MEAN_LABEL } nntc_window_label;

/* They end with null. */
extern const char *const nntc_date_order_names[];
extern const char *const nntc_window_label_names[];

typedef struct {
  nntc_column_type type;
  int64_t position; /* In the training file, from 0. */
  double fill;      /* What a missing cell becomes: a number, or the position of a category. NaN refuses it. */
  nntc_texts categories;
  int64_t first_index;
  double first, last; /* The range of the training dates, in seconds from 1970. */
  nntc_date_order date_order;
} nntc_column_encoding;

typedef struct {
  nntc_column_encoding *columns;   /* The input columns, in the order in which they fill the model's inputs. */
  size_t count;                    /* 0 if there is no encoding. */
  int64_t file_columns;            /* The number of columns in the training file. */
  nntc_integers label_positions;   /* Those of its labels that are not inputs too. */
  nntc_texts label_columns;        /* All of its labels, as label_column would list them. */
  char decimal_mark;               /* That of the training file, or 0 if it had none. */
  int64_t window, stride, horizon; /* The window is 0 if each row is a sample. */
  nntc_window_label window_label;
  nntc_texts recording_columns;
} nntc_table_encoding;

static inline bool nntc_has_categories(const nntc_column_encoding *column) {
  return column->type == NNTC_COLUMN_ONE_HOT || column->type == NNTC_COLUMN_INDEX;
}

/* Whether a row of that many cells may be one of the training file, or that without its labels, or only its inputs. */
static inline bool nntc_fits_encoding(const nntc_table_encoding *table, size_t cells) {
  const size_t all = (size_t)table->file_columns;
  return table->count && (cells == table->count || cells == all || cells == all - table->label_positions.count);
}

/* These count the elements that one cell, one row and one sample become. */
int64_t nntc_column_elements(const nntc_column_encoding *column);
int64_t nntc_row_elements(const nntc_table_encoding *table);
int64_t nntc_encoded_sample_elements(const nntc_table_encoding *table);

/* Writes the elements that a row of missing cells becomes. They are NaN for a column that must not be missing. */
void nntc_encode_missing_row(const nntc_table_encoding *table, double *elements);

/* Whether an input of that shape holds a window column by column, rather than row by row. */
bool nntc_has_time_last(const nntc_shape *shape, int64_t rows, int64_t width);

/* Whether each row is a sample of numbers in the file's order, which can be read without the encoding. */
bool nntc_table_encoding_is_plain(const nntc_table_encoding *table);

/* Returns null when out of memory. */
json_t *nntc_table_encoding_to_json(const nntc_table_encoding *table);
nntc_status nntc_table_encoding_from_json(const json_t *object, nntc_region *region, nntc_table_encoding *table);

/* Copies an encoding into the region. The two may be the same struct. */
nntc_status nntc_copy_table_encoding(const nntc_table_encoding *from, nntc_region *region, nntc_table_encoding *to);

#endif
