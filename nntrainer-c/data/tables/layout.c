#include "nntrainer-c/data/tables/layout.h"

#include <inttypes.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "nntrainer-c/data/tables/cells.h"
#include "nntrainer-c/data/tables/numbers.h"

enum { SNIFF_RECORDS = 64 };

/* Returns the first line to read; the rows above it are skipped. */
static int64_t first_line(const nntc_data_options *options) {
  return options->header_row_is_hint ? 0 : options->header_row;
}

/* Finds the most common number of cells, the larger in a tie. A parse error ends the count, and is reported when the
 * table is read. */
static nntc_status measure_width(nntc_records *r, int64_t from_line, size_t *width) {
  size_t extents[SNIFF_RECORDS], count = 0, most = 0;
  NNTC_TRY(nntc_records_rewind(r));
  for (*width = 0; count < SNIFF_RECORDS;) {
    const nntc_status status = nntc_records_next(r);
    if (status != NNTC_OK && status != NNTC_BAD_DATA) return status;
    if (status != NNTC_OK || !r->extent) break;
    if (r->line < from_line) continue;
    size_t votes = 0;
    extents[count++] = r->extent;
    for (size_t i = 0; i < count; i++) votes += extents[i] == r->extent;
    if (votes < most || (votes == most && r->extent < *width)) continue;
    most = votes;
    *width = r->extent;
  }
  return NNTC_OK;
}

static const char separators[] = {
    [NNTC_TAB] = '\t', [NNTC_SEMICOLON] = ';', [NNTC_BAR] = '|', [NNTC_COMMA] = ',', [NNTC_SPACE] = ' '};

/* One row is too few to vote, so its separator is the first that gives it the model's columns. */
static nntc_status find_fitting_separator(nntc_records *r, const nntc_table_encoding *known, bool *is_found) {
  for (size_t i = NNTC_TAB; !*is_found && i < sizeof separators; i++) {
    r->separator = separators[i];
    const nntc_status status = nntc_records_seek(r, 0);
    if (status != NNTC_OK && status != NNTC_BAD_DATA) return status;
    *is_found = status == NNTC_OK && r->cells.count > 1 && nntc_fits_encoding(known, r->cells.count);
  }
  return NNTC_OK;
}

/* Detects columns that are aligned with spaces, with a tab only before the last few: a first cell of several numbers.
 */
static nntc_status detect_aligned_columns(nntc_records *r, bool *are_aligned) {
  NNTC_TRY(nntc_records_seek(r, 0));
  if (r->extent) NNTC_TRY(nntc_records_next(r));
  const char *cell = nntc_cell_text(r, 0);
  *are_aligned = strstr(cell, "  ") && strspn(cell, "0123456789.+-? ") == strlen(cell);
  return NNTC_OK;
}

/* Chooses the first separator that splits most rows. Commas and spaces come last, since they also occur inside cells.
 */
static nntc_status choose_separator(nntc_records *r, const nntc_data_source *source, size_t *width) {
  const nntc_data_options *options = source->options;
  const nntc_table_encoding *known = &source->schema->table;
  const bool is_one_text =
      known->count == 1 && known->columns->type != NNTC_COLUMN_NUMBER && !source->label_ports.count;
  bool is_found = false;
  if (source->text && !is_one_text) NNTC_TRY(find_fitting_separator(r, known, &is_found));
  if (is_found) return measure_width(r, 0, width);
  for (size_t i = NNTC_TAB; options->separator == NNTC_AUTO && i < sizeof separators - is_one_text; i++) {
    r->separator = separators[i];
    NNTC_TRY(measure_width(r, first_line(options), width));
    bool are_aligned = false;
    if (*width > 1 && i == NNTC_TAB) NNTC_TRY(detect_aligned_columns(r, &are_aligned));
    if (*width > 1 && !are_aligned) return NNTC_OK;
  }
  r->separator = separators[options->separator == NNTC_AUTO ? NNTC_TAB : options->separator];
  return measure_width(r, first_line(options), width);
}

static size_t count_numbers(const nntc_records *r) {
  size_t count = 0;
  for (size_t i = 0; i < r->extent; i++) count += nntc_is_number(nntc_cell_text(r, i));
  return count;
}

/* Detects a title row. A data row that lacks its last cells is not one. */
static bool is_title(const nntc_records *r, size_t width) {
  if (r->extent >= width || nntc_is_number(nntc_cell_text(r, 0))) return false;
  return 2 * r->extent <= width || !count_numbers(r);
}

static bool holds(const nntc_records *r, const char *name) {
  nntc_text_buffer cell_buffer, name_buffer;
  name = nntc_normalize(name, &name_buffer);
  for (size_t i = 0; i < r->extent; i++) {
    if (nntc_same_name(nntc_normalize(nntc_cell_text(r, i), &cell_buffer), name)) return true;
  }
  return false;
}

/* A header may have numbers for names, such as years or wavelengths. */
static bool holds_known_names(const nntc_records *r, const nntc_data_source *source) {
  const nntc_texts labels = source->options->label_column, inputs = source->schema->columns;
  if (labels.count && !nntc_is_number(labels.items[0]) && holds(r, labels.items[0])) return true;
  return inputs.count && holds(r, inputs.items[0]) && holds(r, inputs.items[inputs.count - 1]);
}

/* pandas heads the columns of a plain array with 0, 1, 2 and so on. */
static bool is_index_sequence(const nntc_records *r) {
  int64_t next = 0, number;
  for (size_t i = 0; i < r->extent; i++) {
    if (!nntc_is_number(nntc_cell_text(r, i))) continue;
    if (!nntc_parse_integer(nntc_cell_text(r, i), &number) || number != next++) return false;
  }
  return next >= 3 || (next == 2 && r->extent > 2);
}

static bool is_category_of(const nntc_column_encoding *column, const char *cell) {
  nntc_text_buffer buffer;
  cell = nntc_category_name(cell, &buffer);
  for (size_t i = 0; i < column->categories.count; i++) {
    if (nntc_same_name(column->categories.items[i], cell)) return true;
  }
  return false;
}

static bool holds_known_category(const nntc_records *r, const nntc_table_encoding *known) {
  for (size_t i = 0; i < known->count; i++) {
    const nntc_column_encoding *column = &known->columns[i];
    if (is_category_of(column, nntc_cell_text(r, i))) return true;
    if (is_category_of(column, nntc_cell_text(r, (size_t)column->position))) return true;
  }
  return false;
}

/* Reads one of the rows that follow. A parse error ends them, and is reported when the table is read. */
static nntc_status sniff_next(nntc_records *r) {
  const nntc_status status = nntc_records_next(r);
  if (status != NNTC_BAD_DATA) return status;
  r->extent = 0;
  return NNTC_OK;
}

/* In a table of categories alone, the first row is data if most of its cells come up again in their columns. A header
 * that is repeated whole, as where files were joined, does not count. */
static nntc_status detect_recurring_cells(nntc_records *r, bool *do_recur) {
  const int64_t line = r->line;
  const size_t width = r->extent;
  uint64_t *hashes = NNTC_NEW(r->region, uint64_t, width);
  bool *recurs = NNTC_NEW(r->region, bool, width);
  if (!hashes || !recurs) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < width; i++) hashes[i] = nntc_hash_name(nntc_cell_text(r, i));
  size_t count = 0;
  for (int row = 0; row < SNIFF_RECORDS && r->extent; row++) {
    NNTC_TRY(sniff_next(r));
    size_t same = 0;
    for (size_t i = 0; i < r->extent && i < width; i++) same += nntc_hash_name(nntc_cell_text(r, i)) == hashes[i];
    for (size_t i = 0; same && same < width && i < width; i++) {
      const char *cell = nntc_cell_text(r, i);
      if (recurs[i] || !*cell || nntc_hash_name(cell) != hashes[i]) continue;
      recurs[i] = true;
      count++;
    }
  }
  *do_recur = 2 * count > width;
  return nntc_records_seek(r, line);
}

static nntc_status detect_header(nntc_records *r, const nntc_data_source *source, bool *is_header) {
  const nntc_data_options *options = source->options;
  *is_header = options->header_row > 0;
  if (options->header_row != NNTC_ANY_ROW && (!options->header_row_is_hint || is_index_sequence(r))) return NNTC_OK;
  *is_header = holds_known_names(r, source);
  if (*is_header) return NNTC_OK;
  if (!count_numbers(r)) {
    /* Text from an application has a header only if more lines follow. */
    const char *line_end = source->text ? strchr(source->text, '\n') : NULL;
    bool is_data = (source->text && !(line_end && line_end[1])) || holds_known_category(r, &source->schema->table);
    if (!is_data) NNTC_TRY(detect_recurring_cells(r, &is_data));
    *is_header = !is_data;
    return NNTC_OK;
  }
  if (source->text || !is_index_sequence(r)) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA,
                   "row %" PRId64 " counts 0, 1, ...: set header_row = %" PRId64
                   " if it is a header, or 0 if it is data",
                   r->line, r->line);
}

/* R leaves the column of row names out of the header. Those names are distinct, and no fractions. */
static bool may_be_short_header(const nntc_records *r, size_t width) {
  return width > 2 && r->extent == width - 1 && r->cells.count == r->extent && !count_numbers(r);
}

static nntc_status detect_row_names(nntc_records *r, int64_t header_line, bool *has_row_names) {
  uint64_t hashes[SNIFF_RECORDS];
  NNTC_TRY(nntc_records_seek(r, header_line));
  NNTC_TRY(sniff_next(r));
  *has_row_names = true;
  for (size_t row = 0; row < SNIFF_RECORDS && r->extent; row++) {
    const char *name = nntc_cell_text(r, 0);
    hashes[row] = nntc_hash_name(name);
    *has_row_names &= !nntc_is_number(name) || !strpbrk(name, ".,");
    for (size_t i = 0; i < row; i++) *has_row_names &= hashes[i] != hashes[row];
    NNTC_TRY(sniff_next(r));
  }
  return NNTC_OK;
}

/* NumPy starts a header with "# ", which is a cell of its own between spaces. */
static nntc_status keep_names(const nntc_records *r, nntc_table *table) {
  const size_t skipped = r->separator == ' ' && strcmp(nntc_cell_text(r, 0), "#") == 0;
  if (r->extent - skipped > table->width) table->width = r->extent - skipped;
  table->names = NNTC_NEW(r->region, const char *, table->width);
  if (!table->names) return NNTC_NO_MEMORY;
  table->names[0] = "";
  for (size_t i = table->has_row_names; i < table->width; i++) {
    nntc_text_buffer buffer;
    const char *cell = nntc_normalize(nntc_cell_text(r, skipped + i - table->has_row_names), &buffer);
    if (!i && cell[0] == '#' && cell[1] == ' ') cell += 2;
    table->names[i] = nntc_region_text(r->region, cell, strlen(cell));
    if (!table->names[i]) return NNTC_NO_MEMORY;
  }
  return NNTC_OK;
}

/* Without a header, a last column that is mostly empty shows only in the rows that fill it. */
static nntc_status widen_to_sparse_columns(nntc_records *r, nntc_table *table) {
  const size_t cells = r->cells.count;
  for (int row = 0; row < SNIFF_RECORDS && r->extent && table->width < cells; row++) {
    if (r->cells.count == cells) table->width = nntc_max_bytes(table->width, r->extent);
    NNTC_TRY(sniff_next(r));
  }
  return NNTC_OK;
}

static bool is_comment(const nntc_records *r) { return *nntc_cell_text(r, 0) == '#'; }

/* Loggers write comments above the header. They count as such if a full row of names follows, and then numbers, since
 * a header or a cell may start with # too. */
static nntc_status skip_comments(nntc_records *r, const nntc_data_source *source, size_t width) {
  if (!is_comment(r) || source->text || source->options->header_row != NNTC_ANY_ROW) return NNTC_OK;
  const int64_t first = r->line;
  bool has_known_names = false;
  while (r->extent && is_comment(r)) {
    has_known_names |= holds_known_names(r, source);
    NNTC_TRY(sniff_next(r));
  }
  const int64_t header = r->line;
  bool has_names = r->extent == width && !count_numbers(r) && (!has_known_names || holds_known_names(r, source));
  for (size_t i = 1; i < r->extent; i++) has_names &= !nntc_is_missing_number(nntc_cell_text(r, i));
  if (has_names) NNTC_TRY(sniff_next(r));
  return nntc_records_seek(r, has_names && 2 * count_numbers(r) >= width ? header : first);
}

/* Leaves the records past the titles, and gives the line of the last of those if it may be a short header. */
static nntc_status skip_titles(nntc_records *r, const nntc_data_source *source, size_t width, int64_t *short_header) {
  const int64_t stated = first_line(source->options);
  while (r->extent && (stated > 0 ? r->line < stated : is_title(r, width))) {
    const bool may_be_header = stated < 0 || source->options->header_row_is_hint;
    if (source->text && nntc_fits_encoding(&source->schema->table, r->cells.count) && !holds_known_names(r, source))
      break;
    *short_header = may_be_header && may_be_short_header(r, width) ? r->line : 0;
    NNTC_TRY(nntc_records_next(r));
  }
  return NNTC_OK;
}

nntc_status nntc_find_table(nntc_records *r, const nntc_data_source *source, nntc_table *table) {
  int64_t short_header = 0;
  bool is_header = false;
  *table = (nntc_table){0};
  NNTC_TRY(choose_separator(r, source, &table->width));
  NNTC_TRY(nntc_records_seek(r, 0));
  const int64_t top = r->line;
  NNTC_TRY(skip_comments(r, source, table->width));
  NNTC_TRY(skip_titles(r, source, table->width, &short_header));
  if (!r->extent) return NNTC_FAIL(NNTC_BAD_DATA, "it holds no samples");
  const int64_t line = r->line;
  NNTC_TRY(detect_header(r, source, &is_header));
  if (is_header) short_header = may_be_short_header(r, table->width) ? line : 0;
  if (short_header) {
    NNTC_TRY(detect_row_names(r, short_header, &table->has_row_names));
    NNTC_TRY(nntc_records_seek(r, table->has_row_names ? short_header : line));
  }

  if (is_header || table->has_row_names) {
    NNTC_TRY(keep_names(r, table));
    NNTC_TRY(nntc_records_next(r));
    table->first_line = r->line;
    return r->extent ? NNTC_OK : NNTC_FAIL(NNTC_BAD_DATA, "it holds no samples");
  }
  if (line > top) {
    nntc_warn(r->region->context, "%s: the rows above row %" PRId64 " are skipped as a title", source->input_paths[0],
              line);
  }
  table->first_line = line;
  NNTC_TRY(widen_to_sparse_columns(r, table));
  return nntc_records_seek(r, line);
}
