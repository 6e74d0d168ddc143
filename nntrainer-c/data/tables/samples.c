#include "nntrainer-c/data/tables/samples.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "nntrainer-c/data/tables/dates.h"

static size_t row_values(const nntc_parsed_table *t) { return t->encoding.count + t->label_columns; }
static size_t row_bytes(const nntc_parsed_table *t) {
  return row_values(t) * (t->is_wide ? sizeof(double) : sizeof(float));
}
static int64_t window_rows(const nntc_parsed_table *t) { return nntc_max(t->encoding.window, 1); }

nntc_status nntc_allocate_sample_buffers(nntc_dataset *dataset) {
  nntc_parsed_table *t = dataset->state;
  t->stored = nntc_region_allocate(&dataset->region, (size_t)t->span, row_values(t) * sizeof(double));
  t->row_elements = NNTC_NEW(&dataset->region, double, (size_t)nntc_row_elements(&t->encoding));
  t->inputs = NNTC_NEW(&dataset->region, double, (size_t)nntc_encoded_sample_elements(&t->encoding));
  t->votes = NNTC_NEW(&dataset->region, double, (size_t)window_rows(t));
  return t->stored && t->row_elements && t->inputs && t->votes ? NNTC_OK : NNTC_NO_MEMORY;
}

nntc_status nntc_store_row(nntc_parsed_table *t, double *values) {
  for (size_t i = 0; !t->is_wide && i < row_values(t); i++) {
    const float narrow = (float)values[i];
    memcpy((char *)values + i * sizeof narrow, &narrow, sizeof narrow);
  }
  return nntc_spool_append(&t->rows, values, row_bytes(t));
}

/* Floats are widened in place, from the last back. */
static nntc_status load_rows(const nntc_parsed_table *t, int64_t first) {
  NNTC_TRY(nntc_spool_read(&t->rows, first * (int64_t)row_bytes(t), t->stored, (size_t)t->span * row_bytes(t)));
  for (size_t i = t->is_wide ? 0 : (size_t)t->span * row_values(t); i--;) {
    float narrow;
    memcpy(&narrow, (const char *)t->stored + i * sizeof narrow, sizeof narrow);
    t->stored[i] = narrow;
  }
  return NNTC_OK;
}

static nntc_status find_first_row(const nntc_dataset *dataset, int64_t sample, int64_t *row) {
  const nntc_parsed_table *t = dataset->state;
  const int64_t training = dataset->samples - dataset->held_out;
  const bool is_held_out = sample >= training;
  *row = sample;
  if (!t->encoding.window) return NNTC_OK;
  const int64_t offset = (is_held_out ? sample - training : sample) * (int64_t)sizeof *row;
  return nntc_spool_read(&t->window_starts[is_held_out], offset, row, sizeof *row);
}

static void encode_row(const nntc_table_encoding *encoding, const double *values, double *elements) {
  for (size_t i = 0; i < encoding->count; i++) {
    const nntc_column_encoding *column = &encoding->columns[i];
    const double value = isnan(values[i]) ? column->fill : values[i];
    if (column->type == NNTC_COLUMN_NUMBER) {
      *elements++ = value;
      continue;
    }
    if (column->type == NNTC_COLUMN_INDEX) {
      *elements = (double)column->first_index + 1 + value;
    } else if (column->type == NNTC_COLUMN_ONE_HOT) {
      for (size_t at = 0; at < column->categories.count; at++) elements[at] = (double)at == value;
    } else {
      nntc_encode_date(column, values[i], elements);
    }
    elements += nntc_column_elements(column);
  }
}

void nntc_place_row(nntc_ports ports, int64_t rows, int64_t row, const double *elements, double *inputs) {
  for (const nntc_port *port = ports.items; port < ports.items + ports.count; port++) {
    const int64_t width = port->info.elements / rows;
    const bool is_time_last = nntc_has_time_last(&port->info.shape, rows, width);
    for (int64_t i = 0; i < width; i++) inputs[is_time_last ? i * rows + row : row * width + i] = elements[i];
    elements += width;
    inputs += port->info.elements;
  }
}

static int compare_doubles(const void *left, const void *right) {
  const double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}

/* The preferred value wins a tie that it is part of. */
static double most_common(double *values, size_t count, double preferred) {
  double best = preferred;
  qsort(values, count, sizeof *values, compare_doubles);
  for (size_t first = 0, end = 0, most = 0; first < count; first = end) {
    while (end < count && values[end] == values[first]) end++;
    if (end - first < most || (end - first == most && values[first] != preferred)) continue;
    most = end - first;
    best = values[first];
  }
  return best;
}

/* Returns one label of the rows that are loaded. That of the last row is never missing. */
static double label_at(const nntc_dataset *dataset, int64_t element) {
  const nntc_parsed_table *t = dataset->state;
  const int64_t width = (int64_t)row_values(t), columns = (int64_t)t->label_columns;
  const double *labels = t->stored + t->encoding.count + element % columns;
  const double last = labels[(t->span - t->label_rows + element / columns) * width];
  const nntc_window_label rule = t->encoding.window_label;
  if (rule <= NNTC_LAST_LABEL) return last;
  size_t count = 0;
  double sum = 0;
  for (int64_t row = 0; row < t->span; row++) {
    if (isnan(labels[row * width])) continue;
    t->votes[count++] = labels[row * width];
    sum += labels[row * width];
  }
  return rule == NNTC_MEAN_LABEL ? sum / (double)count : most_common(t->votes, count, last);
}

static void write_labels(const nntc_dataset *dataset, float *const *labels) {
  const nntc_parsed_table *t = dataset->state;
  const nntc_ports ports = dataset->source.label_ports;
  if (t->label_encoding != NNTC_LABELS_ARE_VALUES) {
    const int64_t stored = (int64_t)label_at(dataset, 0);
    nntc_write_class_label(ports.items,
                           t->label_encoding == NNTC_LABELS_ARE_NAMES ? t->classes.numbers[stored] : stored, labels[0]);
    return;
  }
  int64_t element = 0;
  for (size_t port = 0; port < ports.count; port++) {
    for (int64_t i = 0; i < ports.items[port].info.elements; i++) labels[port][i] = (float)label_at(dataset, element++);
  }
}

nntc_status nntc_read_table_sample(const nntc_dataset *dataset, int64_t sample, float *const *inputs,
                                   float *const *labels) {
  const nntc_parsed_table *t = dataset->state;
  const nntc_ports ports = dataset->source.input_ports;
  int64_t first;
  NNTC_TRY(find_first_row(dataset, sample, &first));
  NNTC_TRY(load_rows(t, first));
  for (int64_t row = 0; row < window_rows(t); row++) {
    encode_row(&t->encoding, t->stored + (size_t)row * row_values(t), t->row_elements);
    nntc_place_row(ports, window_rows(t), row, t->row_elements, t->inputs);
  }
  const double *exact = t->inputs;
  for (size_t port = 0; port < ports.count; port++) {
    for (int64_t i = 0; i < ports.items[port].info.elements; i++) inputs[port][i] = (float)*exact++;
  }
  write_labels(dataset, labels);
  return NNTC_OK;
}

const double *nntc_exact_table_input(const nntc_dataset *dataset, size_t port) {
  const nntc_parsed_table *t = dataset->state;
  return t->is_wide ? t->inputs + nntc_ports_elements((nntc_ports){dataset->source.input_ports.items, port}) : NULL;
}
