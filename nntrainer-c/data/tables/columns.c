#include "nntrainer-c/data/tables/columns.h"

#include <inttypes.h>

#include "base/sizes.h"
#include "base/text.h"
#include "base/unicode.h"
#include "nntrainer-c/data/tables/numbers.h"

typedef enum { FREE, TAKEN, IGNORED } column_state;

typedef struct {
  const nntc_data_source *source;
  const nntc_table_use *use;
  const nntc_records *records;
  nntc_table *table;
  nntc_region *region;
  nntc_columns *columns;
  column_state *states;
  size_t free_count;
  size_t needed; /* The number of input columns, unless they are new. */
} chooser;

static nntc_status index_names(const chooser *c) {
  nntc_columns *columns = c->columns;
  for (size_t i = 0, duplicate; c->table->names && i < c->table->width; i++) {
    if (nntc_name_index_find(&columns->by_name, c->table->names[i], &duplicate)) {
      columns->has_duplicate[i] = columns->has_duplicate[duplicate] = true;
    } else {
      NNTC_TRY(nntc_name_index_add(&columns->by_name, c->region, c->table->names[i], i));
    }
  }
  return NNTC_OK;
}

static nntc_status find_by_name(const nntc_table *table, const nntc_columns *columns, const char *name,
                                size_t *column) {
  nntc_text_buffer buffer;
  if (!table->names) return NNTC_FAIL(NNTC_BAD_DATA, "there is no header to find '%s' in", name);
  if (nntc_name_index_find(&columns->by_name, nntc_normalize(name, &buffer), column)) {
    return columns->has_duplicate[*column] ? NNTC_FAIL(NNTC_BAD_DATA, "two columns are called '%s'", name) : NNTC_OK;
  }
  nntc_suggestion suggestion = {.unknown = name};
  for (size_t i = 0; i < table->width; i++) nntc_suggestion_offer(&suggestion, table->names[i]);
  return NNTC_FAIL(NNTC_BAD_DATA, "there is no column '%s'%s%s", name, suggestion.nearest ? "; the nearest is " : "",
                   suggestion.nearest ? suggestion.nearest : "");
}

nntc_status nntc_find_column(const nntc_table *table, const nntc_columns *columns, const char *word, size_t *column) {
  const int64_t width = (int64_t)table->width;
  int64_t number;
  if (!nntc_parse_integer(word, &number)) return find_by_name(table, columns, word, column);
  if (!number || number > width || number < -width) {
    return NNTC_FAIL(NNTC_BAD_DATA, "there is no column %s: they count from 1 to %" PRId64 ", or back from -1", word,
                     width);
  }
  *column = (size_t)(number > 0 ? number - 1 : width + number);
  return NNTC_OK;
}

static void ignore(chooser *c, size_t column) {
  if (c->states[column] != FREE) return;
  c->states[column] = IGNORED;
  c->free_count--;
}

/* In a forecast, the past of a label may be an input too. */
static nntc_status take(chooser *c, size_t column, nntc_column_list *list) {
  if (c->use->horizon && list == &c->columns->labels) return NNTC_APPEND(c->region, list, column);
  if (c->states[column] != FREE) return NNTC_FAIL(NNTC_BAD_DATA, "column %zu has two uses", column + 1);
  c->states[column] = TAKEN;
  c->free_count--;
  return NNTC_APPEND(c->region, list, column);
}

static nntc_status take_inputs_by_name(chooser *c) {
  const nntc_texts known = c->source->schema->columns;
  size_t column;
  for (size_t i = 0; c->table->names && i < known.count; i++) {
    if (find_by_name(c->table, c->columns, known.items[i], &column) == NNTC_OK) continue;
    if (!c->source->trains) {
      nntc_error_context("the model was trained on other columns");
      return NNTC_BAD_DATA;
    }
    nntc_warn(c->region->context, "the weights were trained on other columns (%s), so these are taken in order",
              nntc_error_message());
    c->columns->are_new = true;
    return NNTC_OK;
  }
  for (size_t i = 0; c->table->names && i < known.count; i++) {
    NNTC_TRY(find_by_name(c->table, c->columns, known.items[i], &column));
    NNTC_TRY(take(c, column, &c->columns->inputs));
    c->columns->are_named = true;
  }
  return NNTC_OK;
}

/* A table to predict from may lack the columns that the keys name. Without a list, the columns are ignored. */
static nntc_status take_listed(chooser *c, nntc_texts words, bool are_needed, nntc_column_list *list) {
  for (size_t i = 0, column; i < words.count; i++) {
    const nntc_status status = nntc_find_column(c->table, c->columns, words.items[i], &column);
    if (status != NNTC_OK && are_needed) return status;
    if (status == NNTC_OK && list) NNTC_TRY(take(c, column, list));
    if (status == NNTC_OK && !list) ignore(c, column);
  }
  return NNTC_OK;
}

/* A label may name the recordings too, but an input cannot. */
static nntc_status take_recordings(chooser *c) {
  const nntc_texts words = c->use->recording_columns;
  for (size_t i = 0, column; i < words.count; i++) {
    const nntc_status status = nntc_find_column(c->table, c->columns, words.items[i], &column);
    if (c->use->has_labels) NNTC_TRY_IN(status, "recording_column");
    if (status != NNTC_OK || (!c->use->has_labels && c->columns->inputs.count && c->states[column] == TAKEN)) continue;
    ignore(c, column);
    NNTC_TRY(NNTC_APPEND(c->region, &c->columns->recordings, column));
  }
  return NNTC_OK;
}

static bool may_be_label(const chooser *c, size_t column) {
  return c->states[column] == FREE || (c->use->horizon && c->states[column] == TAKEN);
}

static nntc_status take_usual_label(chooser *c) {
  static const char *const usual[] = {"label", "class", "target"};
  size_t column;
  for (size_t i = 0; i < NNTC_COUNT(usual); i++) {
    if (nntc_name_index_find(&c->columns->by_name, usual[i], &column) && may_be_label(c, column)) {
      return take(c, column, &c->columns->labels);
    }
  }
  c->columns->label_is_assumed = true;
  for (column = c->table->width; column--;) {
    if (may_be_label(c, column)) return take(c, column, &c->columns->labels);
  }
  return NNTC_FAIL(NNTC_BAD_DATA, "no column is left for the label");
}

/* Finds a label of the training file by its name, or else by its position in a table that has the same columns. */
static bool find_known_label(const chooser *c, size_t which, size_t *column) {
  const nntc_table_encoding *known = &c->source->schema->table;
  const char *word = known->label_columns.items[which];
  const bool is_number = nntc_parse_integer(word, &(int64_t){0});
  if (is_number || !c->table->names) {
    if (c->table->width != (size_t)known->file_columns) return false;
    if (!is_number && known->label_positions.count != known->label_columns.count) return false;
    if (!is_number) {
      *column = (size_t)known->label_positions.items[which];
      return may_be_label(c, *column);
    }
  }
  return nntc_find_column(c->table, c->columns, word, column) == NNTC_OK && may_be_label(c, *column);
}

static nntc_status take_default_labels(chooser *c) {
  const size_t count = c->use->has_labels && !c->columns->are_new ? c->source->schema->table.label_columns.count : 0;
  size_t found = 0, column;
  while (found < count && find_known_label(c, found, &column)) found++;
  if (!count || found < count) return take_usual_label(c);
  for (size_t i = 0; i < count && find_known_label(c, i, &column); i++) NNTC_TRY(take(c, column, &c->columns->labels));
  return NNTC_OK;
}

/* Takes the encoding's columns from a table that has those of the training file, or all of them but its labels, or only
 * its inputs. They are then the free columns, in the training file's order. */
static nntc_status take_inputs_by_position(chooser *c, bool has_unused, bool has_labels) {
  const nntc_table_encoding *known = &c->source->schema->table;
  size_t *found = NNTC_NEW(c->region, size_t, (size_t)known->file_columns);
  if (!found) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < (size_t)known->file_columns; i++) found[i] = has_unused;
  for (size_t i = 0; i < known->label_positions.count; i++) found[known->label_positions.items[i]] = has_labels;
  for (size_t i = 0; i < known->count; i++) found[known->columns[i].position] = true;
  for (size_t i = 0, column = 0; i < (size_t)known->file_columns; i++) {
    if (!found[i]) continue;
    while (c->states[column] != FREE) column++;
    found[i] = column++;
  }
  for (size_t i = 0; i < known->count; i++) NNTC_TRY(take(c, found[known->columns[i].position], &c->columns->inputs));
  return NNTC_OK;
}

static nntc_status take_inputs_in_order(chooser *c) {
  nntc_columns *columns = c->columns;
  columns->are_new |= c->source->trains && c->free_count != c->needed;
  if (!c->free_count) return NNTC_FAIL(NNTC_BAD_DATA, "no column is left for the inputs");
  if (!columns->are_new && c->free_count != c->needed) {
    return NNTC_FAIL(NNTC_BAD_DATA, "%zu of its %zu columns are left for the inputs, but the model takes %zu%s",
                     c->free_count, c->table->width, c->needed,
                     c->free_count > c->needed ? "; list the others under ignore_columns" : "");
  }
  if (!columns->are_new && c->source->schema->table.count) return take_inputs_by_position(c, false, false);
  for (size_t i = 0; i < c->table->width; i++) {
    if (c->states[i] == FREE) NNTC_TRY(take(c, i, &columns->inputs));
  }
  return NNTC_OK;
}

static void widen(chooser *c, size_t width) {
  c->free_count += width - c->table->width;
  c->table->width = width;
}

static bool are_free_cells_numbers(const chooser *c) {
  for (size_t i = 0; i < c->table->width; i++) {
    if (c->states[i] == FREE && !nntc_is_number(nntc_cell_text(c->records, i))) return false;
  }
  return true;
}

/* Leaves the inputs empty if the width of the table does not show where they are. */
static nntc_status take_inputs_by_width(chooser *c) {
  const nntc_table_encoding *known = &c->source->schema->table;
  const size_t all = (size_t)known->file_columns, cells = c->records->cells.count;
  if (!c->table->names && known->count && cells > c->table->width && nntc_fits_encoding(known, cells)) widen(c, cells);
  if (c->columns->are_new && !are_free_cells_numbers(c)) return NNTC_OK;
  if (c->free_count == c->needed) return take_inputs_in_order(c);
  if (!nntc_fits_encoding(known, c->free_count)) return NNTC_OK;
  /* In a file of plain numbers, one more column may be something else than the label, so the keys decide. */
  const bool ends_with_label = known->label_positions.count == 1 && known->label_positions.items[0] == (int64_t)all - 1;
  if (!c->source->text && ends_with_label && all == known->count + 1 && nntc_table_encoding_is_plain(known))
    return NNTC_OK;
  return take_inputs_by_position(c, true, c->free_count == all);
}

static nntc_status take_labels(chooser *c) {
  const nntc_texts listed = c->source->options->label_column;
  const bool are_wanted = c->use->has_labels || (c->columns->are_new && !are_free_cells_numbers(c)) ||
                          c->free_count > c->needed + c->use->recording_columns.count;
  if (are_wanted) NNTC_TRY_IN(take_listed(c, listed, c->use->has_labels, &c->columns->labels), "label_column");
  NNTC_TRY(take_recordings(c));
  if (are_wanted && !listed.count) NNTC_TRY(take_default_labels(c));
  if (!c->use->has_labels) c->columns->labels.count = 0;
  return NNTC_OK;
}

static nntc_status choose(chooser *c) {
  const bool has_labels = c->use->has_labels;
  nntc_columns *columns = c->columns;
  NNTC_TRY(index_names(c));
  if (c->table->has_row_names) ignore(c, 0);
  NNTC_TRY(take_inputs_by_name(c));
  if (!has_labels && !columns->inputs.count) NNTC_TRY(take_inputs_by_width(c));
  if (!has_labels && columns->inputs.count) return take_recordings(c);

  NNTC_TRY_IN(take_listed(c, c->source->options->ignore_columns, c->source->trains, NULL), "ignore_columns");
  /* pandas and R number the rows in a first column with no name. It is an input only if the model has room for it. */
  const bool has_index = c->table->names && !*c->table->names[0];
  if (has_index && !columns->are_new && c->free_count > c->needed + (has_labels && !c->use->horizon)) ignore(c, 0);
  NNTC_TRY(take_labels(c));
  const bool has_room = c->source->module && c->free_count == c->needed && are_free_cells_numbers(c);
  if (has_index && columns->are_new && !has_room) ignore(c, 0);
  return columns->inputs.count ? NNTC_OK : take_inputs_in_order(c);
}

nntc_status nntc_choose_columns(const nntc_data_source *source, const nntc_table_use *use, const nntc_records *records,
                                nntc_table *table, nntc_columns *columns) {
  const size_t known = source->schema->table.count, most = nntc_max_bytes(table->width, records->cells.count);
  const int64_t row_elements = nntc_ports_elements(source->input_ports) / nntc_max(use->window, 1);
  chooser c = {source,
               use,
               records,
               table,
               records->region,
               columns,
               .states = NNTC_NEW(records->region, column_state, most),
               .free_count = table->width,
               .needed = known ? known : (size_t)row_elements};
  *columns = (nntc_columns){.are_new = source->trains && !known, .has_duplicate = NNTC_NEW(c.region, bool, most)};
  return c.states && columns->has_duplicate ? choose(&c) : NNTC_NO_MEMORY;
}
