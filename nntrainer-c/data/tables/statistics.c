#include "nntrainer-c/data/tables/statistics.h"

#include <float.h>
#include <math.h>

#include "base/sizes.h"
#include "nntrainer-c/data/tables/encoding.h"
#include "nntrainer-c/data/tables/samples.h"

static void add_value(nntc_moments *m, double value) {
  if (!isfinite(value)) return;
  if (!m->count++) m->least = m->most = value;
  if (value < m->least) m->least = value;
  if (value > m->most) m->most = value;
  const double offset = value - m->mean;
  m->mean += offset / (double)m->count;
  m->sum_squares += offset * (value - m->mean);
}

void nntc_add_to_statistics(nntc_table_statistics *s, const double *values) {
  const nntc_table_reader *r = s->reader;
  const size_t inputs = r->columns.inputs.count;
  s->training_rows += !r->row.is_held_out;
  for (size_t i = 0; i < inputs + r->columns.labels.count; i++) {
    add_value(&s->all[i], values[i]);
    if (r->row.is_held_out) continue;
    add_value(&s->training[i], values[i]);
    s->has_real_labels |= i >= inputs && isfinite(values[i]) && values[i] != 0 && values[i] != 1;
  }
}

/* Masks and indices are numbers too, but have no meaningful mean. */
static bool is_quantity(const nntc_table_statistics *s, const nntc_table_encoding *encoding, size_t input) {
  const nntc_port *port = s->ports[input];
  return encoding->columns[input].type == NNTC_COLUMN_NUMBER && !port->is_mask && !port->indices &&
         port->dtype == &nntc_dtype_fp32;
}

/* A model would memorize samples by their row numbers, which show in their variance in any order. Large inputs, such as
 * incomes or timestamps, saturate the first layer, unless it was trained on them or its file scales them. */
void nntc_report_odd_columns(const nntc_table_statistics *s, const nntc_dataset *dataset) {
  const nntc_data_source *source = &dataset->source;
  const nntc_table_encoding *encoding = &((const nntc_parsed_table *)dataset->state)->encoding;
  bool may_be_large = s->reader->columns.are_new && !source->options->standardize && !source->schema->column_mean.count;
  for (size_t i = 0; source->trains && i < encoding->count; i++) {
    const nntc_moments *m = &s->all[i];
    const size_t column = s->reader->columns.inputs.items[i] + 1;
    const double n = (double)m->count, of_a_count = n * (n * n - 1) / 12;
    if (!is_quantity(s, encoding, i) || !m->count) continue;
    if (n >= 10 && fabs(m->sum_squares / of_a_count - 1) <= 1e-9) {
      nntc_warn(dataset->region.context, "%s: column %zu seems to number the rows; ignore_columns leaves it out",
                source->input_paths[0], column);
    }
    const double size = sqrt(m->mean * m->mean + m->sum_squares / n);
    if (!may_be_large || size < 1000) continue;
    may_be_large = false;
    nntc_warn(dataset->region.context, "%s: column %zu has values of about %.2g; standardize = true scales them",
              source->input_paths[0], column, size);
  }
}

static nntc_status complete_encoding(const nntc_table_statistics *s, nntc_table_encoding *encoding) {
  for (size_t i = 0; i < encoding->count; i++) {
    nntc_column_encoding *column = &encoding->columns[i];
    const nntc_moments *m = &s->training[i];
    if (!m->count && !s->ports[i]->is_mask) {
      return NNTC_FAIL(NNTC_BAD_DATA, "%s has no values in the rows that train",
                       nntc_title_of_column(s->reader, (size_t)column->position).text);
    }
    if (is_quantity(s, encoding, i)) column->fill = fmin(fmax(m->mean, m->least), m->most);
    if (column->type < NNTC_COLUMN_DATE) continue;
    column->first = m->least;
    column->last = m->most;
  }
  return NNTC_OK;
}

/* Gives the names of the inputs, or none unless each has one of its own. */
static nntc_status list_names(nntc_table_reader *r, nntc_texts *list) {
  const nntc_column_list *inputs = &r->columns.inputs;
  const char **names = NNTC_NEW(&r->region, const char *, inputs->count);
  if (!names) return NNTC_NO_MEMORY;
  *list = (nntc_texts){names, r->table.names ? inputs->count : 0};
  for (size_t i = 0; i < list->count; i++) {
    names[i] = r->table.names[inputs->items[i]];
    if (!*names[i] || r->columns.has_duplicate[inputs->items[i]]) list->count = 0;
  }
  return NNTC_OK;
}

/* A standardization of other columns is dropped. A table without a header is taken to have the known ones. */
static nntc_status keep_encoding(nntc_table_reader *r, nntc_table_encoding *encoding) {
  nntc_schema *schema = r->source->schema;
  const bool keeps_names = r->columns.are_named || (!r->table.names && schema->columns.count == encoding->count);
  const bool replaces = !keeps_names && (schema->columns.count || schema->table.count);
  nntc_texts names = schema->columns;
  NNTC_TRY(nntc_copy_table_encoding(encoding, &schema->region, encoding));
  if (!keeps_names) NNTC_TRY(list_names(r, &names));
  NNTC_TRY(nntc_schema_keep_texts(schema, &schema->columns, names));
  schema->table = *encoding;
  if (!replaces) return NNTC_OK;
  schema->is_loaded = false;
  schema->column_mean.count = schema->column_deviation.count = 0;
  return NNTC_OK;
}

/* A constant is only shifted. The test allows for rounding errors. */
static double deviation_of(const nntc_moments *m, int64_t count) {
  const double deviation = sqrt(m->sum_squares / (double)count);
  return deviation <= 16 * DBL_EPSILON * fabs(m->mean) ? 1 : deviation;
}

/* Filled cells lie at the mean, so they count towards the rows but add nothing to the squares. */
static nntc_status keep_input_statistic(const nntc_table_statistics *s, const nntc_dataset *dataset, bool is_mean,
                                        nntc_reals *kept) {
  const nntc_parsed_table *t = dataset->state;
  const int64_t rows = nntc_max(t->encoding.window, 1);
  double *element = t->row_elements;
  for (size_t i = 0; i < t->encoding.count; i++) {
    double value = is_mean ? 0 : 1;
    if (is_quantity(s, &t->encoding, i))
      value = is_mean ? s->training[i].mean : deviation_of(&s->training[i], s->training_rows);
    for (int64_t left = nntc_column_elements(&t->encoding.columns[i]); left; left--) *element++ = value;
  }
  for (int64_t row = 0; row < rows; row++)
    nntc_place_row(dataset->source.input_ports, rows, row, t->row_elements, t->inputs);
  return nntc_schema_keep_reals(dataset->source.schema, kept,
                                (nntc_reals){t->inputs, (size_t)nntc_encoded_sample_elements(&t->encoding)});
}

/* Weights that come with a standardization keep it, since it is the one that they were trained under. */
static nntc_status standardize_inputs(const nntc_table_statistics *s, const nntc_dataset *dataset) {
  const nntc_data_source *source = &dataset->source;
  const nntc_context *context = dataset->region.context;
  nntc_schema *schema = source->schema;
  if (schema->column_mean.count) return NNTC_OK;
  if (!source->trains && schema->is_loaded) {
    nntc_warn(context, "standardize is ignored, since the weights were trained without it");
    return NNTC_OK;
  }
  if (!source->trains) {
    return NNTC_FAIL(NNTC_BAD_DATA, "standardize: neither the weights nor a [train_set] give the means and deviations");
  }
  if (schema->is_loaded) nntc_warn(context, "standardize is set, but the weights were trained without it");
  nntc_reals mean;
  NNTC_TRY(keep_input_statistic(s, dataset, true, &mean));
  NNTC_TRY(keep_input_statistic(s, dataset, false, &schema->column_deviation));
  schema->column_mean = mean;
  return NNTC_OK;
}

static bool has_unscaled_targets(const nntc_table_statistics *s, const nntc_dataset *dataset) {
  const nntc_data_source *source = &dataset->source;
  const nntc_port *port = source->label_ports.items;
  if (!source->trains || !source->has_new_head || source->label_ports.count != 1) return false;
  if (source->schema->is_target_fixed || source->schema->target_mean.count) return false;
  return port->label == NNTC_LABEL_REAL && !dataset->has_classes && s->has_real_labels &&
         port->output_range.high == INFINITY;
}

/* An output with a lower bound, as after a ReLU, could not reach targets below their mean. Those are only divided. */
static nntc_status standardize_targets(const nntc_table_statistics *s, const nntc_dataset *dataset) {
  const nntc_parsed_table *t = dataset->state;
  const nntc_port *port = dataset->source.label_ports.items;
  const size_t count = (size_t)port->info.elements;
  nntc_schema *schema = dataset->source.schema;
  double *mean = NNTC_NEW(&schema->region, double, 2 * count);
  if (!mean) return NNTC_NO_MEMORY;
  double *deviation = mean + count;
  for (size_t i = 0; i < count; i++) {
    const nntc_moments *m = &s->training[t->encoding.count + i % t->label_columns];
    const bool is_centered = port->output_range.low == -INFINITY;
    mean[i] = is_centered ? m->mean : 0;
    deviation[i] = hypot(deviation_of(m, m->count), m->mean - mean[i]);
  }
  schema->target_mean = (nntc_reals){mean, count};
  schema->target_deviation = (nntc_reals){deviation, count};
  return NNTC_OK;
}

/* Further training keeps the inputs, but may be for other labels. */
static nntc_status keep_task(const nntc_table_reader *r) {
  nntc_schema *schema = r->source->schema;
  schema->table.stride = r->use.stride;
  schema->table.horizon = r->use.horizon;
  schema->table.window_label = r->use.window_label;
  if (!r->source->options->label_column.count) return NNTC_OK;
  return nntc_name_columns(r, &r->columns.labels, &schema->region, &schema->table.label_columns);
}

nntc_status nntc_update_schema(const nntc_table_statistics *s, nntc_dataset *dataset) {
  nntc_table_encoding *encoding = &((nntc_parsed_table *)dataset->state)->encoding;
  if (s->reader->columns.are_new) {
    NNTC_TRY(complete_encoding(s, encoding));
    NNTC_TRY(keep_encoding(s->reader, encoding));
  } else if (dataset->source.trains) {
    NNTC_TRY(keep_task(s->reader));
  }
  if (!dataset->source.options->standardize) return NNTC_OK;
  NNTC_TRY(standardize_inputs(s, dataset));
  return has_unscaled_targets(s, dataset) ? standardize_targets(s, dataset) : NNTC_OK;
}
