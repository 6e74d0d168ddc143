#include "nntrainer-c/data/tables/columns.h"

#include <inttypes.h>

#include "base/name_index.h"
#include "base/sizes.h"
#include "base/text.h"

typedef struct {
  const nntc_data_source *source;
  const nntc_table *table;
  nntc_region *region;
  nntc_columns *columns;
  nntc_name_index by_name;
  bool *is_taken, *has_duplicate; /* By column. */
  size_t free_count;
} chooser;

static nntc_status index_names(chooser *c) {
  for (size_t i = 0, duplicate; c->table->names && i < c->table->width; i++) {
    if (nntc_name_index_find(&c->by_name, c->table->names[i], &duplicate)) {
      c->has_duplicate[i] = c->has_duplicate[duplicate] = true;
    } else {
      NNTC_TRY(nntc_name_index_add(&c->by_name, c->region, c->table->names[i], i));
    }
  }
  return NNTC_OK;
}

static nntc_status find_by_name(const chooser *c, const char *name, size_t *column) {
  if (!c->table->names) return NNTC_FAIL(NNTC_BAD_DATA, "there is no header to find '%s' in", name);
  if (nntc_name_index_find(&c->by_name, name, column)) {
    return c->has_duplicate[*column] ? NNTC_FAIL(NNTC_BAD_DATA, "two columns are called '%s'", name) : NNTC_OK;
  }
  nntc_suggestion suggestion = {.unknown = name};
  for (size_t i = 0; i < c->table->width; i++) nntc_suggestion_offer(&suggestion, c->table->names[i]);
  return NNTC_FAIL(NNTC_BAD_DATA, "there is no column '%s'%s%s", name, suggestion.nearest ? "; the nearest is " : "",
                   suggestion.nearest ? suggestion.nearest : "");
}

static nntc_status find(const chooser *c, const char *word, size_t *column) {
  const int64_t width = (int64_t)c->table->width;
  int64_t number;
  if (!nntc_parse_integer(word, &number)) return find_by_name(c, word, column);
  if (!number || number > width || number < -width) {
    return NNTC_FAIL(NNTC_BAD_DATA, "there is no column %s: they count from 1 to %" PRId64 ", or back from -1", word,
                     width);
  }
  *column = (size_t)(number > 0 ? number - 1 : width + number);
  return NNTC_OK;
}

/* Assigns a column to a list, or ignores it if the list is null. */
static nntc_status take(chooser *c, size_t column, nntc_column_list *list) {
  if (c->is_taken[column] && list) return NNTC_FAIL(NNTC_BAD_DATA, "column %zu has two uses", column + 1);
  c->free_count -= !c->is_taken[column];
  c->is_taken[column] = true;
  return list ? NNTC_APPEND(c->region, list, column) : NNTC_OK;
}

static nntc_status take_inputs_by_name(chooser *c) {
  const nntc_texts known = c->source->schema->columns;
  size_t column;
  for (size_t i = 0; c->table->names && i < known.count; i++) {
    if (find_by_name(c, known.items[i], &column) == NNTC_OK) continue;
    if (!c->source->trains) {
      nntc_error_context("the model was trained on other columns");
      return NNTC_BAD_DATA;
    }
    nntc_warn(c->region->context, "the weights were trained on other columns (%s), so these are taken in order",
              nntc_error_message());
    return NNTC_OK;
  }
  for (size_t i = 0; c->table->names && i < known.count; i++) {
    NNTC_TRY(find_by_name(c, known.items[i], &column));
    NNTC_TRY(take(c, column, &c->columns->inputs));
  }
  return NNTC_OK;
}

/* A table to predict from may lack the columns that the keys name. */
static nntc_status take_listed(chooser *c, nntc_texts words, bool are_needed, nntc_column_list *list) {
  for (size_t i = 0, column; i < words.count; i++) {
    const nntc_status status = find(c, words.items[i], &column);
    if (status != NNTC_OK && are_needed) return status;
    if (status == NNTC_OK) NNTC_TRY(take(c, column, list));
  }
  return NNTC_OK;
}

static nntc_status take_usual_label(chooser *c) {
  static const char *const usual[] = {"label", "class", "target"};
  size_t column;
  for (size_t i = 0; i < NNTC_COUNT(usual); i++) {
    if (nntc_name_index_find(&c->by_name, usual[i], &column) && !c->is_taken[column]) {
      return take(c, column, &c->columns->labels);
    }
  }
  if (!c->free_count) return NNTC_FAIL(NNTC_BAD_DATA, "no column is left for the label");
  for (column = c->table->width - 1; c->is_taken[column];) column--;
  c->columns->label_is_assumed = true;
  return take(c, column, &c->columns->labels);
}

static nntc_status remember_inputs(const chooser *c) {
  const nntc_column_list *inputs = &c->columns->inputs;
  nntc_schema *schema = c->source->schema;
  const char **names = NNTC_NEW(c->region, const char *, inputs->count);
  bool are_distinct = true;
  if (!names) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < inputs->count; i++) {
    names[i] = c->table->names[inputs->items[i]];
    are_distinct &= *names[i] && !c->has_duplicate[inputs->items[i]];
  }
  schema->is_loaded &= !schema->columns.count;
  if (schema->columns.count) schema->column_mean.count = schema->column_deviation.count = 0;
  return nntc_schema_keep_texts(schema, &schema->columns, (nntc_texts){names, are_distinct ? inputs->count : 0});
}

static nntc_status take_inputs_in_order(chooser *c, size_t needed) {
  if (c->free_count != needed) {
    return NNTC_FAIL(NNTC_BAD_DATA, "%zu of its %zu columns are left for the inputs, but the model takes %zu%s",
                     c->free_count, c->table->width, needed,
                     c->free_count > needed ? "; list the others under ignore_columns" : "");
  }
  for (size_t i = 0; i < c->table->width; i++) {
    if (!c->is_taken[i]) NNTC_TRY(take(c, i, &c->columns->inputs));
  }
  return c->source->trains && c->table->names ? remember_inputs(c) : NNTC_OK;
}

nntc_status nntc_choose_columns(const nntc_data_source *source, const nntc_table *table, nntc_region *region,
                                nntc_columns *columns) {
  const nntc_data_options *options = source->options;
  const size_t needed = (size_t)nntc_ports_elements(source->input_ports);
  const bool has_labels = source->label_ports.count;
  chooser c = {source,
               table,
               region,
               columns,
               .is_taken = NNTC_NEW(region, bool, table->width),
               .has_duplicate = NNTC_NEW(region, bool, table->width),
               .free_count = table->width};
  *columns = (nntc_columns){0};
  if (!c.is_taken || !c.has_duplicate) return NNTC_NO_MEMORY;
  NNTC_TRY(index_names(&c));
  NNTC_TRY(take_inputs_by_name(&c));
  if (!has_labels && columns->inputs.count) return NNTC_OK;
  if (!has_labels && table->width == needed) return take_inputs_in_order(&c, needed);

  NNTC_TRY_IN(take_listed(&c, options->ignore_columns, source->trains, NULL), "ignore_columns");
  /* pandas and R number the rows in a first column with no name. */
  if (table->names && !*table->names[0] && c.free_count > needed + has_labels) NNTC_TRY(take(&c, 0, NULL));
  if (has_labels || c.free_count > needed) {
    NNTC_TRY_IN(take_listed(&c, options->label_column, has_labels, &columns->labels), "label_column");
    if (!options->label_column.count) NNTC_TRY(take_usual_label(&c));
  }
  if (!has_labels) columns->labels.count = 0;
  return columns->inputs.count ? NNTC_OK : take_inputs_in_order(&c, needed);
}
