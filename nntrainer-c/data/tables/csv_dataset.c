/* A table is parsed into a temporary file of numbers as it opens. So each cell is checked before the first step, epochs
 * parse nothing, and no index is needed. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "nntrainer-c/data/tables/cells.h"
#include "nntrainer-c/data/tables/dates.h"
#include "nntrainer-c/data/tables/encoding.h"
#include "nntrainer-c/data/tables/numbers.h"
#include "nntrainer-c/data/tables/samples.h"
#include "nntrainer-c/data/tables/statistics.h"

typedef struct {
  nntc_name_index categories;
  nntc_date_order date_order; /* In this file. */
  int64_t missing;
} input_column;

typedef struct {
  nntc_dataset *dataset;
  nntc_parsed_table *parsed;
  nntc_table_reader reader;
  nntc_table_survey survey;
  nntc_table_statistics statistics;
  nntc_decimals decimals;
  input_column *inputs;
  double *values; /* The row as it is stored. */

  int64_t rows, segment_rows, labeled_rows; /* Stored so far: in all, in this segment, and since one without a label. */
  int64_t skipped, unknown;                 /* Samples without a label, and cells of unknown categories. */
  char first_unknown[sizeof(nntc_column_title) + 64];
} parser;

static const char *path_of(const parser *p) { return p->dataset->source.input_paths[0]; }

static bool forecasts_each_row(const parser *p, int64_t needed) {
  const int64_t horizon = p->reader.use.horizon;
  return horizon > 1 && needed == horizon * (int64_t)p->parsed->label_columns && !p->survey.labels_are_words &&
         p->dataset->source.label_ports.items->label == NNTC_LABEL_REAL;
}

/* Whole numbers that cannot be the outputs' indices, such as 1 to 3 or -1 and 1, name the classes of a new model. */
static bool are_labels_numbered_classes(const parser *p) {
  const nntc_data_source *source = &p->dataset->source;
  if (!source->trains || !source->has_new_head || nntc_known_classes(source).count) return false;
  const double capacity = (double)nntc_class_capacity(source->label_ports.items);
  return p->survey.labels_are_whole && (p->survey.least_label < 0 || p->survey.most_label >= capacity);
}

static nntc_status choose_label_encoding(parser *p) {
  const nntc_data_source *source = &p->dataset->source;
  const nntc_port *port = source->label_ports.items;
  const int64_t given = (int64_t)p->parsed->label_columns, needed = nntc_ports_elements(source->label_ports);
  if (!given) return NNTC_OK;
  if (forecasts_each_row(p, needed)) {
    p->parsed->label_rows = p->reader.use.horizon;
    return NNTC_OK;
  }
  const bool is_one_class = given == 1 && source->label_ports.count == 1 &&
                            needed == (nntc_port_has_class_indices(port) ? 1 : nntc_port_classes(port)) &&
                            (needed > 1 || port->label != NNTC_LABEL_REAL);
  if (!is_one_class) {
    const bool has_indices = source->label_ports.count == 1 && nntc_port_has_class_indices(port);
    p->dataset->has_classes = has_indices && given == needed;
    if (given == needed) return NNTC_OK;
    if (has_indices && given == needed * nntc_port_classes(port)) return nntc_dataset_expect_one_hot(p->dataset, 0);
    return NNTC_FAIL(NNTC_BAD_DATA, "label_column: the model's labels take %" PRId64 " columns, not %" PRId64, needed,
                     given);
  }
  const nntc_texts known = nntc_known_classes(source);
  bool are_names = p->survey.labels_are_words || p->survey.labels_are_booleans || are_labels_numbered_classes(p);
  for (size_t i = 0; i < known.count; i++) are_names |= nntc_is_number(known.items[i]);
  if (nntc_port_classes(port) > 1) p->parsed->label_encoding = NNTC_LABELS_ARE_INDICES;
  if (are_names) p->parsed->label_encoding = NNTC_LABELS_ARE_NAMES;
  p->dataset->has_classes = p->parsed->label_encoding != NNTC_LABELS_ARE_VALUES;
  return NNTC_OK;
}

static const nntc_port *port_of_element(nntc_ports ports, int64_t element) {
  const nntc_port *port = ports.items;
  for (; element >= port->info.elements; port++) element -= port->info.elements;
  return port;
}

static nntc_status read_number(parser *p, const char *cell, double *value) {
  if (!nntc_is_digit(*cell) && nntc_parse_boolean(cell, value)) return NNTC_OK;
  return nntc_read_number(&p->decimals, cell, p->reader.records.line, value);
}

static bool is_listed(nntc_texts names, const char *name) {
  for (size_t i = 0; i < names.count; i++) {
    if (strcmp(names.items[i], name) == 0) return true;
  }
  return false;
}

/* A known class may be written as a category may: 3.0 for 3, or with a final period. True and TRUE are one class, which
 * keeps the spelling that it was first known by. */
static const char *class_name_for(const parser *p, const char *cell, nntc_text_buffer *buffer) {
  const nntc_texts known = nntc_known_classes(&p->dataset->source);
  const nntc_classes *classes = &p->parsed->classes;
  const char *plain = nntc_category_name(cell, buffer);
  if (!p->survey.labels_are_booleans && strcmp(plain, cell) == 0) return cell;
  if (is_listed(known, cell)) return cell;
  if (is_listed(known, plain) || are_labels_numbered_classes(p)) return plain;
  if (!p->survey.labels_are_booleans) return cell;
  for (size_t i = 0; i < known.count + classes->seen.count; i++) {
    const char *name = i < known.count ? known.items[i] : classes->seen.items[i - known.count].name;
    if (nntc_same_name(name, cell)) return name;
  }
  return cell;
}

static nntc_status read_label(parser *p, size_t which, const char *cell, double *value) {
  const nntc_label_encoding encoding = p->parsed->label_encoding;
  if (encoding == NNTC_LABELS_ARE_NAMES) {
    int64_t seen_index;
    nntc_text_buffer buffer;
    const char *name = class_name_for(p, cell, &buffer);
    const nntc_status status = nntc_classes_add(&p->parsed->classes, p->dataset, name, &seen_index);
    if (status == NNTC_BAD_DATA && p->reader.columns.label_is_assumed) {
      nntc_error_append("set label_column if this is not the label");
    }
    if (status == NNTC_BAD_DATA && !p->reader.table.names) {
      nntc_error_append("set header_row if one of them heads the column");
    }
    NNTC_TRY(status);
    *value = (double)seen_index;
    return NNTC_OK;
  }
  const nntc_ports ports = p->dataset->source.label_ports;
  const nntc_port *port = port_of_element(ports, (int64_t)which);
  nntc_status status = read_number(p, cell, value);
  if (status == NNTC_OK) status = nntc_check_label(port, encoding == NNTC_LABELS_ARE_INDICES, (float)*value);
  if (status == NNTC_OK && ports.count == 1) nntc_track_label_range(p->dataset, (float)*value);
  if (status != NNTC_OK && p->reader.columns.label_is_assumed && !p->rows) {
    nntc_error_append("set label_column if this is not the label");
  }
  if (status == NNTC_OK || port->label == NNTC_LABEL_REAL || p->parsed->label_columns > 1) return status;
  nntc_error_append("to take the labels as names, list them under `classes`");
  return status;
}

static double read_category(parser *p, size_t input, const char *cell) {
  nntc_text_buffer buffer;
  size_t position;
  if (nntc_name_index_find(&p->inputs[input].categories, nntc_category_name(cell, &buffer), &position)) {
    return (double)position;
  }
  if (!p->unknown++) {
    (void)snprintf(p->first_unknown, sizeof p->first_unknown, "'%.40s' in %s", cell,
                   nntc_title_of_column(&p->reader, p->reader.columns.inputs.items[input]).text);
  }
  return NNTC_UNKNOWN_CATEGORY;
}

static nntc_status read_date(const parser *p, size_t input, const char *cell, double *value) {
  const bool wants_date = p->parsed->encoding.columns[input].type != NNTC_COLUMN_TIME;
  nntc_date date;
  if (!nntc_parse_date(cell, &date) || date.has_date != wants_date) {
    return NNTC_FAIL(NNTC_BAD_DATA, "'%.80s' is not a %s", cell, wants_date ? "date" : "time of day");
  }
  *value = date.seconds[p->inputs[input].date_order];
  if (!isnan(*value)) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "'%.80s' is not a date under date_order = %s", cell,
                   nntc_date_order_names[p->inputs[input].date_order]);
}

static nntc_status read_missing(parser *p, size_t input, const char *cell, double *value) {
  const nntc_column_encoding *column = &p->parsed->encoding.columns[input];
  const nntc_port *port = p->statistics.ports[input];
  const bool is_averaged = !port->is_mask && !port->indices && port->dtype == &nntc_dtype_fp32;
  p->inputs[input].missing++;
  *value = NAN;
  if (column->type != NNTC_COLUMN_NUMBER || !isnan(column->fill)) return NNTC_OK;
  if (is_averaged && p->reader.columns.are_new) return NNTC_OK;
  return NNTC_FAIL(
      NNTC_BAD_DATA, "the cell is %.80s, and %s", *cell ? cell : "empty",
      is_averaged ? "the weights store no value to fill it with" : "an index or a mask cannot be filled in");
}

static nntc_status read_input(parser *p, size_t input, const char *cell, double *value) {
  const nntc_column_encoding *column = &p->parsed->encoding.columns[input];
  if (nntc_has_categories(column) ? nntc_is_missing_cell(cell) : nntc_is_missing_number(cell)) {
    return read_missing(p, input, cell, value);
  }
  if (nntc_has_categories(column)) {
    *value = read_category(p, input, cell);
    return NNTC_OK;
  }
  if (p->statistics.ports[input]->is_mask && nntc_same_name(cell, "-inf")) {
    *value = -INFINITY;
    return NNTC_OK;
  }
  const bool is_number = column->type == NNTC_COLUMN_NUMBER;
  const nntc_status status = is_number ? read_number(p, cell, value) : read_date(p, input, cell, value);
  if (status == NNTC_OK && !p->parsed->is_wide) *value = (float)*value;
  if (status == NNTC_OK || nntc_is_formatted_number(cell)) return status;
  if (!p->rows && !p->dataset->source.text) nntc_error_append("set header_row if this row is not data");
  if (p->reader.columns.are_new)
    nntc_error_append("if it is no mistake, list the column under categorical_columns or ignore_columns");
  return status;
}

static nntc_status read_cell(parser *p, size_t at) {
  const nntc_table_reader *r = &p->reader;
  const size_t inputs = r->columns.inputs.count;
  const size_t column = at < inputs ? r->columns.inputs.items[at] : r->columns.labels.items[at - inputs];
  const char *cell = nntc_cell_text(&r->records, column);
  p->values[at] = NAN;
  if (at >= inputs && !r->row.has_label) return NNTC_OK;
  NNTC_TRY_IN(at < inputs ? read_input(p, at, cell, &p->values[at]) : read_label(p, at - inputs, cell, &p->values[at]),
              "row %" PRId64 ", %s", r->records.line, nntc_title_of_column(r, column).text);
  return NNTC_OK;
}

/* Adds the window, if there is one, whose span ends with the row that was just stored. */
static nntc_status add_window(parser *p) {
  const nntc_row_role *row = &p->reader.row;
  p->segment_rows = row->starts_segment ? 1 : p->segment_rows + 1;
  p->labeled_rows = row->has_label ? p->labeled_rows + 1 : 0;
  const int64_t offset = p->segment_rows - p->parsed->span, first = p->rows - p->parsed->span;
  if (offset < 0 || offset % p->reader.use.stride) return NNTC_OK;
  if (p->labeled_rows < p->parsed->label_rows) {
    p->skipped++;
    return NNTC_OK;
  }
  p->dataset->samples++;
  p->dataset->held_out += row->is_held_out;
  return nntc_spool_append(&p->parsed->window_starts[row->is_held_out], &first, sizeof first);
}

static nntc_status read_row(void *self) {
  parser *p = self;
  const nntc_table_reader *r = &p->reader;
  p->skipped += !r->row.is_used;
  if (!r->row.is_used) return NNTC_OK;
  for (size_t i = 0; i < r->columns.inputs.count + r->columns.labels.count; i++) NNTC_TRY(read_cell(p, i));
  if (p->dataset->source.trains) nntc_add_to_statistics(&p->statistics, p->values);
  NNTC_TRY(nntc_store_row(p->parsed, p->values));
  p->rows++;
  if (r->use.window) return add_window(p);
  p->dataset->samples++;
  return NNTC_OK;
}

static nntc_status check_windows(const parser *p) {
  const nntc_dataset *dataset = p->dataset;
  if (!p->reader.use.window) return NNTC_OK;
  if (p->reader.use.window_label == NNTC_MEAN_LABEL && dataset->has_classes) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "window_label: classes have no mean");
  }
  if (!dataset->samples) {
    return NNTC_FAIL(NNTC_BAD_DATA,
                     "a window needs %" PRId64 " rows of one recording%s, but its %" PRId64 " rows hold no such run",
                     p->parsed->span, p->skipped ? " that end with a label" : "", p->rows);
  }
  if (dataset->source.hold_out == 0 || (dataset->held_out && dataset->held_out < dataset->samples)) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA,
                   "its %" PRId64 " rows are too few to hold out windows of %" PRId64
                   " rows that share none with training; change [Model] hold_out, or add a [valid_set]",
                   p->rows, p->parsed->span);
}

static nntc_status check_assumed_label(const parser *p) {
  const nntc_table_reader *r = &p->reader;
  const bool is_as_in_training = !p->dataset->source.trains && !p->parsed->encoding.label_columns.count;
  if (!r->columns.label_is_assumed || (r->use.has_labels && is_as_in_training)) return NNTC_OK;
  const size_t column = r->columns.labels.items[0];
  const nntc_moments *labels = r->use.has_labels ? &p->statistics.all[r->columns.inputs.count] : NULL;
  if (labels && labels->count > 1 && labels->least == labels->most) {
    return NNTC_FAIL(NNTC_BAD_DATA, "column %zu, assumed to be the label, is the same in all rows; set label_column",
                     column + 1);
  }
  nntc_warn(r->region.context, "%s: the label is column %zu%s%s; label_column chooses another", path_of(p), column + 1,
            r->table.names ? ", " : "", r->table.names ? r->table.names[column] : "");
  return NNTC_OK;
}

static void report_counts(const parser *p) {
  char line[NNTC_MESSAGE_BYTES / 2] = "", part[NNTC_MESSAGE_BYTES / 4];
  int64_t missing = 0;
  size_t worst = 0;
  for (size_t i = 0; i < p->parsed->encoding.count; i++) {
    missing += p->inputs[i].missing;
    if (p->inputs[i].missing > p->inputs[worst].missing) worst = i;
  }
  (void)snprintf(part, sizeof part, "missing cells filled in: %" PRId64 ", with %" PRId64 " in %s", missing,
                 p->inputs[worst].missing,
                 nntc_title_of_column(&p->reader, p->reader.columns.inputs.items[worst]).text);
  if (missing) nntc_list_item(line, sizeof line, "; ", part);
  (void)snprintf(part, sizeof part, "%s skipped for lack of a label: %" PRId64,
                 p->reader.use.window ? "windows" : "rows", p->skipped);
  if (p->skipped) nntc_list_item(line, sizeof line, "; ", part);
  (void)snprintf(part, sizeof part, "cells of unknown categories: %" PRId64 ", first %s", p->unknown, p->first_unknown);
  if (p->unknown) nntc_list_item(line, sizeof line, "; ", part);
  if (*line) nntc_warn(p->reader.region.context, "%s: %s", path_of(p), line);
}

/* Typed labels often differ in case by accident. */
static nntc_status report_case_duplicates(parser *p) {
  const nntc_class *seen_classes = p->parsed->classes.seen.items;
  nntc_name_index seen = {0};
  for (size_t i = 0, duplicate; i < p->parsed->classes.seen.count; i++) {
    if (nntc_name_index_find(&seen, seen_classes[i].name, &duplicate)) {
      nntc_warn(p->reader.region.context, "%s: '%s' and '%s' are different classes", path_of(p),
                seen_classes[duplicate].name, seen_classes[i].name);
      break;
    }
    NNTC_TRY(nntc_name_index_add(&seen, &p->reader.region, seen_classes[i].name, i));
  }
  return NNTC_OK;
}

static bool standardizes_in_double(const nntc_data_source *source) {
  nntc_schema *schema = source->schema;
  const bool is_new = source->trains && source->options->standardize && !schema->column_mean.count;
  if (is_new && schema->is_loaded) schema->is_revision_1 = false;
  return (is_new || schema->column_mean.count) && !schema->is_revision_1;
}

static bool has_large_integers(nntc_ports inputs) {
  for (const nntc_port *port = inputs.items; port < inputs.items + inputs.count; port++) {
    const bool is_small = port->indices && (double)port->indices <= NNTC_FIRST_INEXACT_FLOAT;
    if (port->dtype != &nntc_dtype_fp32 && !is_small) return true;
  }
  return false;
}

static nntc_status prepare_input(parser *p, size_t input) {
  nntc_table_reader *r = &p->reader;
  nntc_column_encoding *column = &p->parsed->encoding.columns[input];
  input_column *state = &p->inputs[input];
  for (size_t i = 0; i < column->categories.count; i++) {
    NNTC_TRY(nntc_name_index_add(&state->categories, &r->region, column->categories.items[i], i));
  }
  p->parsed->is_wide |= column->type >= NNTC_COLUMN_TIME;
  if (column->type < NNTC_COLUMN_DATE) return NNTC_OK;
  NNTC_TRY(
      nntc_choose_date_order(r, &p->survey, r->columns.inputs.items[input], column->date_order, &state->date_order));
  if (r->columns.are_new) column->date_order = state->date_order;
  return NNTC_OK;
}

static nntc_status choose_encoding(parser *p) {
  const nntc_table_encoding *known = &p->dataset->source.schema->table;
  if (p->reader.columns.are_new) return nntc_fit_encoding(&p->reader, &p->survey, &p->parsed->encoding);
  if (!known->count) return nntc_plain_encoding(&p->reader, &p->dataset->region, &p->parsed->encoding);
  p->parsed->encoding = *known;
  return NNTC_OK;
}

static nntc_status prepare(parser *p) {
  static const char marks[] = {[NNTC_AUTO] = '\0', '.', ','};
  const nntc_data_source *source = &p->dataset->source;
  nntc_table_reader *r = &p->reader;
  const size_t inputs = r->columns.inputs.count, cells = inputs + r->columns.labels.count;
  const nntc_port **ports = NNTC_NEW(&r->region, const nntc_port *, inputs);
  const int mark = source->options->decimal_mark;
  p->decimals =
      (nntc_decimals){r->records.separator, marks[mark], mark != NNTC_AUTO, source->schema->table.decimal_mark};
  p->statistics = (nntc_table_statistics){r, ports, NNTC_NEW(&r->region, nntc_moments, cells),
                                          NNTC_NEW(&r->region, nntc_moments, cells)};
  p->inputs = NNTC_NEW(&r->region, input_column, inputs);
  p->values = NNTC_NEW(&r->region, double, cells);
  if (!ports || !p->statistics.training || !p->statistics.all || !p->inputs || !p->values) return NNTC_NO_MEMORY;

  p->parsed->label_columns = r->columns.labels.count;
  p->parsed->label_rows = 1;
  p->parsed->span = nntc_max(r->use.window, 1) + (r->use.has_labels ? r->use.horizon : 0);
  NNTC_TRY(choose_encoding(p));
  p->parsed->encoding.window_label = r->use.window_label;
  NNTC_TRY(nntc_match_encoding_to_ports(r, &p->parsed->encoding, ports));
  NNTC_TRY(choose_label_encoding(p));
  p->parsed->is_wide = standardizes_in_double(source) || has_large_integers(source->input_ports);
  for (size_t i = 0; i < inputs; i++) NNTC_TRY(prepare_input(p, i));
  return NNTC_OK;
}

static nntc_status parse(parser *p) {
  const nntc_data_source *source = &p->dataset->source;
  NNTC_TRY(nntc_reader_open(&p->reader, source, source->label_ports.count));
  NNTC_TRY(nntc_survey_table(&p->reader, &p->survey));
  NNTC_TRY(prepare(p));
  NNTC_TRY(nntc_reader_for_each_row(&p->reader, read_row, p));
  NNTC_TRY(nntc_check_decimals(&p->decimals));
  p->parsed->encoding.decimal_mark = p->decimals.mark;
  NNTC_TRY(check_windows(p));
  NNTC_TRY(check_assumed_label(p));
  report_counts(p);
  nntc_report_odd_columns(&p->statistics, p->dataset);
  if (p->parsed->label_encoding == NNTC_LABELS_ARE_NAMES) {
    NNTC_TRY(report_case_duplicates(p));
    NNTC_TRY(nntc_classes_assign_indices(&p->parsed->classes, p->dataset));
  }
  NNTC_TRY(nntc_allocate_sample_buffers(p->dataset));
  return nntc_update_schema(&p->statistics, p->dataset);
}

static nntc_status open_table(nntc_dataset *dataset) {
  parser p = {dataset, NNTC_NEW(&dataset->region, nntc_parsed_table, 1),
              .reader.region.context = dataset->region.context};
  if (!p.parsed) return NNTC_NO_MEMORY;
  dataset->state = p.parsed;
  p.parsed->rows.region = p.parsed->window_starts[0].region = p.parsed->window_starts[1].region = &dataset->region;
  const nntc_status status = parse(&p);
  if (status != NNTC_OK) nntc_error_context("%s", path_of(&p));
  nntc_reader_close(&p.reader);
  return status;
}

static void close_table(nntc_dataset *dataset) {
  nntc_parsed_table *t = dataset->state;
  nntc_spool_close(&t->rows);
  nntc_spool_close(&t->window_starts[0]);
  nntc_spool_close(&t->window_starts[1]);
}

static nntc_status find_shape(nntc_table_reader *r, const nntc_data_source *source, const nntc_shape_request *request,
                              nntc_shape *shape) {
  nntc_table_survey survey;
  nntc_table_encoding encoding;
  NNTC_TRY(nntc_reader_open(r, source, true));
  NNTC_TRY(nntc_survey_table(r, &survey));
  NNTC_TRY(nntc_fit_encoding(r, &survey, &encoding));
  const nntc_port *port = &request->inputs.items[request->port];
  const int64_t rows = nntc_max(encoding.window, 1);
  const int64_t width = nntc_row_elements(&encoding) - nntc_ports_elements(request->inputs) / rows;
  if (width < 1) return NNTC_FAIL(NNTC_BAD_DATA, "the other inputs leave no column for layer '%s'", port->info.layer);
  *shape = NNTC_SHAPE(1, 1, rows * width);
  if (!encoding.window || port->indices || request->window_layout == NNTC_FLAT_WINDOW) return NNTC_OK;
  *shape = request->window_layout == NNTC_CHANNELS_FIRST ? NNTC_SHAPE(width, 1, rows) : NNTC_SHAPE(1, rows, width);
  return NNTC_OK;
}

static nntc_status measure_table(const nntc_data_source *source, const nntc_shape_request *request, nntc_region *work,
                                 nntc_shape *shape) {
  nntc_table_reader reader = {.region.context = work->context};
  const nntc_status status = find_shape(&reader, source, request, shape);
  if (status != NNTC_OK) nntc_error_context("%s", source->input_paths[0]);
  nntc_reader_close(&reader);
  return status;
}

const nntc_data_kind nntc_data_csv = {"csv",
                                      NNTC_ONE_FILE,
                                      open_table,
                                      close_table,
                                      nntc_read_table_sample,
                                      .keys = nntc_table_keys,
                                      .measure = measure_table,
                                      .exact_input = nntc_exact_table_input};
