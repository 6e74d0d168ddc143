/* A table is parsed once, into a temporary file of numbers. So each cell is checked before the first step, epochs parse
 * nothing, and no index is needed. */
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/name_index.h"
#include "base/text.h"
#include "nntrainer-c/data/classes.h"
#include "nntrainer-c/data/tables/columns.h"
#include "nntrainer-c/data/tables/numbers.h"
#include "nntrainer-c/formats/io.h"

typedef enum { VALUES, CLASS_INDICES, CLASS_NAMES } label_encoding;

typedef struct {
  int fd;
  bool is_wide; /* The inputs are doubles, to be standardized or looked up as written. All else is fp32. */
  int64_t input_bytes, sample_bytes;
  label_encoding encoding; /* A name is stored as its seen_index. */
  nntc_classes classes;
} parsed_table;

typedef struct {
  nntc_dataset *dataset;
  parsed_table *parsed;
  nntc_region region;
  nntc_records records;
  nntc_table table;
  nntc_columns columns;
  nntc_decimals decimals;
  double *sample;
  void *stored;               /* The sample as the file has it. */
  double *mean, *sum_squares; /* By input: the running mean, and the sum of squares around it. */
  double first_label;
  bool labels_vary;
} parser;

static nntc_status choose_label_encoding(parser *p) {
  const nntc_data_source *source = &p->dataset->source;
  const nntc_port *port = source->label_ports.items;
  const int64_t given = (int64_t)p->columns.labels.count, needed = nntc_ports_elements(source->label_ports);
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
  bool are_names = !nntc_is_number(nntc_cell_text(&p->records, p->columns.labels.items[0]));
  for (size_t i = 0; i < known.count; i++) are_names |= nntc_is_number(known.items[i]);
  p->parsed->encoding = are_names ? CLASS_NAMES : nntc_port_classes(port) > 1 ? CLASS_INDICES : VALUES;
  p->dataset->has_classes = p->parsed->encoding != VALUES;
  return NNTC_OK;
}

static const nntc_port *port_of_element(nntc_ports ports, int64_t element) {
  const nntc_port *port = ports.items;
  for (; element >= port->info.elements; port++) element -= port->info.elements;
  return port;
}

static nntc_status read_label(parser *p, size_t which, const char *cell, double *value) {
  const label_encoding encoding = p->parsed->encoding;
  if (encoding == CLASS_NAMES && *cell) {
    int64_t seen_index;
    const nntc_status status = nntc_classes_add(&p->parsed->classes, p->dataset, cell, &seen_index);
    if (status == NNTC_BAD_DATA && !p->table.names) nntc_error_append("set header_row if one of them heads the column");
    NNTC_TRY(status);
    *value = (double)seen_index;
    return NNTC_OK;
  }
  const nntc_port *port = port_of_element(p->dataset->source.label_ports, (int64_t)which);
  nntc_status status = nntc_read_number(&p->decimals, cell, p->records.line, value);
  if (status == NNTC_OK) status = nntc_check_label(port, encoding == CLASS_INDICES, (float)*value);
  if (status == NNTC_OK || !*cell || port->label == NNTC_LABEL_REAL || p->columns.labels.count > 1) return status;
  nntc_error_append("to take the labels as names, list them under `classes`");
  return status;
}

static nntc_status read_input(parser *p, size_t which, const char *cell, double *value) {
  if (port_of_element(p->dataset->source.input_ports, (int64_t)which)->is_mask && nntc_same_name(cell, "-inf")) {
    *value = -INFINITY;
    return NNTC_OK;
  }
  const nntc_status status = nntc_read_number(&p->decimals, cell, p->records.line, value);
  if (status != NNTC_OK && *cell && p->columns.label_is_assumed && p->dataset->samples == 1) {
    nntc_error_append("set label_column or ignore_columns if this is no input, or header_row if it is a name");
  }
  return status;
}

static nntc_status read_cell(parser *p, size_t at) {
  const size_t inputs = p->columns.inputs.count;
  const size_t column = at < inputs ? p->columns.inputs.items[at] : p->columns.labels.items[at - inputs];
  const char *cell = nntc_cell_text(&p->records, column), *name = p->table.names ? p->table.names[column] : "";
  NNTC_TRY_IN(at < inputs ? read_input(p, at, cell, &p->sample[at]) : read_label(p, at - inputs, cell, &p->sample[at]),
              *name ? "row %" PRId64 ", column %zu (%.80s)" : "row %" PRId64 ", column %zu%s", p->records.line,
              column + 1, name);
  return NNTC_OK;
}

static nntc_status store_sample(parser *p, int64_t sample) {
  const size_t inputs = p->columns.inputs.count, wide = p->parsed->is_wide ? inputs : 0;
  const int64_t bytes = p->parsed->sample_bytes;
  float *narrow = (float *)((double *)p->stored + wide);
  memcpy(p->stored, p->sample, wide * sizeof(double));
  for (size_t i = wide; i < inputs + p->columns.labels.count; i++) *narrow++ = (float)p->sample[i];
  NNTC_TRY_IN(nntc_write_at(p->parsed->fd, sample * bytes, p->stored, (size_t)bytes), "parsing it into TMPDIR");
  return NNTC_OK;
}

static nntc_status read_row(parser *p) {
  const nntc_records *r = &p->records;
  const size_t inputs = p->columns.inputs.count;
  const int64_t before = p->dataset->samples++;
  if (r->extent > p->table.width || r->cells.count < p->table.width) {
    return NNTC_FAIL(NNTC_BAD_DATA, "row %" PRId64 " has %zu cells, but the table has %zu columns", r->line, r->extent,
                     p->table.width);
  }
  for (size_t i = 0; i < inputs + p->columns.labels.count; i++) NNTC_TRY(read_cell(p, i));
  for (size_t i = 0; i < inputs; i++) {
    const nntc_port *port = port_of_element(p->dataset->source.input_ports, (int64_t)i);
    if (port->is_mask || port->indices || port->dtype != &nntc_dtype_fp32) {
      continue; /* They keep a mean of 0 and a deviation of 1. */
    }
    if (!p->parsed->is_wide) p->sample[i] = (float)p->sample[i];
    const double offset = p->sample[i] - p->mean[i];
    p->mean[i] += offset / (double)(before + 1);
    p->sum_squares[i] += offset * (p->sample[i] - p->mean[i]);
  }
  if (p->parsed->encoding != CLASS_NAMES && p->dataset->source.label_ports.count == 1) {
    for (size_t i = 0; i < p->columns.labels.count; i++) {
      nntc_track_label_range(p->dataset, (float)p->sample[inputs + i]);
    }
  }
  if (!before) p->first_label = p->sample[inputs];
  p->labels_vary |= p->sample[inputs] != p->first_label;
  return store_sample(p, before);
}

/* Weights that come with a standardization keep it, since it is the one that they were trained under. */
static nntc_status fit_standardization(parser *p) {
  const nntc_data_source *source = &p->dataset->source;
  nntc_schema *schema = source->schema;
  const size_t count = p->columns.inputs.count;
  if (!source->options->standardize || schema->column_mean.count) return NNTC_OK;
  if (!source->trains && schema->is_loaded) {
    nntc_warn(p->region.context, "standardize is ignored, since the weights were trained without it");
    return NNTC_OK;
  }
  if (!source->trains) {
    return NNTC_FAIL(NNTC_BAD_DATA, "standardize: neither the weights nor a [train_set] give the means and deviations");
  }
  if (schema->is_loaded) nntc_warn(p->region.context, "standardize is set, but the weights were trained without it");
  for (size_t i = 0; i < count; i++) {
    const double deviation = sqrt(p->sum_squares[i] / (double)p->dataset->samples);
    const bool is_constant = deviation <= 16 * DBL_EPSILON * fabs(p->mean[i]); /* This allows for rounding errors. */
    p->sum_squares[i] = is_constant ? 1 : deviation;
  }
  NNTC_TRY(nntc_schema_keep_reals(schema, &schema->column_deviation, (nntc_reals){p->sum_squares, count}));
  return nntc_schema_keep_reals(schema, &schema->column_mean, (nntc_reals){p->mean, count});
}

static nntc_status check_assumed_label(const parser *p) {
  const bool predicts = !p->dataset->source.label_ports.count;
  if (!p->columns.label_is_assumed || !(p->dataset->source.trains || predicts)) return NNTC_OK;
  const size_t column = p->columns.labels.items[0];
  if (!predicts && !p->labels_vary && p->dataset->samples > 1) {
    return NNTC_FAIL(NNTC_BAD_DATA, "column %zu, assumed to be the label, is the same in all rows; set label_column",
                     column + 1);
  }
  nntc_warn(p->region.context, "%s: the label is column %zu%s%s; label_column chooses another",
            p->dataset->source.input_paths[0], column + 1, p->table.names ? ", " : "",
            p->table.names ? p->table.names[column] : "");
  return NNTC_OK;
}

/* Detects a column of row numbers by its variance, which is the same in any order. A model would memorize samples by
 * it. */
static void report_row_numbers(const parser *p) {
  const double n = (double)p->dataset->samples, of_a_count = n * (n * n - 1) / 12;
  for (size_t i = 0; p->dataset->source.trains && n >= 10 && i < p->columns.inputs.count; i++) {
    if (fabs(p->sum_squares[i] / of_a_count - 1) > 1e-9) continue;
    nntc_warn(p->region.context, "%s: column %zu seems to number the rows; ignore_columns leaves it out",
              p->dataset->source.input_paths[0], p->columns.inputs.items[i] + 1);
  }
}

/* Warns of large unscaled inputs, such as incomes or timestamps, which saturate the first layer. */
static void report_large_inputs(const parser *p) {
  const nntc_data_source *source = &p->dataset->source;
  if (!source->trains || source->options->standardize || source->schema->column_mean.count) return;
  for (size_t i = 0; !source->input_ports.items->indices && i < p->columns.inputs.count; i++) {
    const double size = sqrt(p->mean[i] * p->mean[i] + p->sum_squares[i] / (double)p->dataset->samples);
    if (size < 1000) continue;
    nntc_warn(p->region.context, "%s: column %zu has values of about %.2g; standardize = true scales them",
              source->input_paths[0], p->columns.inputs.items[i] + 1, size);
    return;
  }
}

/* Typed labels often differ in case by accident. */
static nntc_status report_case_duplicates(parser *p) {
  const nntc_class *seen_classes = p->parsed->classes.seen.items;
  nntc_name_index seen = {0};
  for (size_t i = 0, duplicate; i < p->parsed->classes.seen.count; i++) {
    if (nntc_name_index_find(&seen, seen_classes[i].name, &duplicate)) {
      nntc_warn(p->region.context, "%s: '%s' and '%s' are different classes", p->dataset->source.input_paths[0],
                seen_classes[duplicate].name, seen_classes[i].name);
      break;
    }
    NNTC_TRY(nntc_name_index_add(&seen, &p->region, seen_classes[i].name, i));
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
    if (port->dtype == &nntc_dtype_int32 && !is_small) return true;
  }
  return false;
}

static nntc_status parse(parser *p) {
  static const char marks[] = {[NNTC_AUTO] = '\0', '.', ','};
  const nntc_data_source *source = &p->dataset->source;
  const int mark = source->options->decimal_mark;
  NNTC_TRY(nntc_records_open(&p->records, source->input_paths[0]));
  NNTC_TRY(nntc_find_table(&p->records, source, &p->table));
  NNTC_TRY(nntc_choose_columns(source, &p->table, &p->region, &p->columns));
  NNTC_TRY(choose_label_encoding(p));
  p->decimals = (nntc_decimals){p->records.separator, marks[mark], mark != NNTC_AUTO};

  const size_t inputs = p->columns.inputs.count, cells = inputs + p->columns.labels.count;
  p->parsed->is_wide = standardizes_in_double(source) || has_large_integers(source->input_ports);
  p->parsed->input_bytes = (int64_t)(inputs * (p->parsed->is_wide ? sizeof(double) : sizeof(float)));
  p->parsed->sample_bytes = p->parsed->input_bytes + (int64_t)(p->columns.labels.count * sizeof(float));
  p->sample = NNTC_NEW(&p->region, double, cells + 1);
  p->stored = NNTC_NEW(&p->region, double, cells);
  p->mean = NNTC_NEW(&p->region, double, inputs);
  p->sum_squares = NNTC_NEW(&p->region, double, inputs);
  if (!p->sample || !p->stored || !p->mean || !p->sum_squares) return NNTC_NO_MEMORY;
  NNTC_TRY(nntc_open_temporary(&p->parsed->fd));
  while (p->records.extent) {
    NNTC_TRY(read_row(p));
    NNTC_TRY(nntc_records_next(&p->records));
  }
  NNTC_TRY(nntc_check_decimals(&p->decimals));
  NNTC_TRY(check_assumed_label(p));
  report_row_numbers(p);
  report_large_inputs(p);
  if (p->parsed->encoding == CLASS_NAMES) {
    NNTC_TRY(report_case_duplicates(p));
    NNTC_TRY(nntc_classes_assign_indices(&p->parsed->classes, p->dataset));
  }
  return fit_standardization(p);
}

static nntc_status open_table(nntc_dataset *dataset) {
  parser p = {dataset, NNTC_NEW(&dataset->region, parsed_table, 1), .region.context = dataset->region.context};
  if (!p.parsed) return NNTC_NO_MEMORY;
  dataset->state = p.parsed;
  p.parsed->fd = -1;
  p.records.region = &p.region;
  const nntc_status status = parse(&p);
  if (status != NNTC_OK) nntc_error_context("%s", dataset->source.input_paths[0]);
  nntc_records_close(&p.records);
  nntc_region_release(&p.region);
  return status;
}

static void close_table(nntc_dataset *dataset) { nntc_close(&((parsed_table *)dataset->state)->fd); }

static nntc_elements locate_input(const nntc_dataset *dataset, int64_t sample, size_t port) {
  const parsed_table *t = dataset->state;
  const nntc_dtype *dtype = t->is_wide ? &nntc_dtype_fp64 : &nntc_dtype_fp32;
  const int64_t before = nntc_ports_elements((nntc_ports){dataset->source.input_ports.items, port});
  return (nntc_elements){t->fd, sample * t->sample_bytes + before * (int64_t)dtype->block_bytes, dtype};
}

static nntc_status read_parsed(const nntc_dataset *dataset, int64_t sample, float *const *inputs,
                               float *const *labels) {
  const parsed_table *t = dataset->state;
  const nntc_ports ports = dataset->source.label_ports;
  const int64_t offset = sample * t->sample_bytes;
  const nntc_schema *schema = dataset->source.schema;
  const bool is_read_later =
      t->is_wide && schema->column_mean.count && !schema->is_revision_1 && !nntc_schema_normalizes_arrays(schema);
  for (size_t i = 0; i < dataset->source.input_ports.count; i++) {
    if (is_read_later && dataset->source.input_ports.items[i].dtype == &nntc_dtype_fp32) continue;
    const nntc_elements stored = locate_input(dataset, sample, i);
    const int64_t count = dataset->source.input_ports.items[i].info.elements;
    NNTC_TRY(nntc_elements_read(&stored, 0, count, inputs[i]));
  }
  if (t->encoding == VALUES) return nntc_read_ports(t->fd, offset + t->input_bytes, ports, labels);
  float stored;
  NNTC_TRY(nntc_read_at(t->fd, offset + t->input_bytes, &stored, sizeof stored));
  const int64_t number = t->encoding == CLASS_NAMES ? t->classes.numbers[(int64_t)stored] : (int64_t)stored;
  nntc_write_class_label(ports.items, number, labels[0]);
  return NNTC_OK;
}

static const char *const own_keys[] = {"label_column", "ignore_columns", "standardize", "header_row",
                                       "separator",    "decimal_mark",   NULL};

const nntc_data_kind nntc_data_csv = {
    "csv", NNTC_ONE_FILE, open_table, close_table, read_parsed, .keys = own_keys, .locate_input = locate_input};
