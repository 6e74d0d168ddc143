#include "nntrainer-c/data/tables/layout.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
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

/* Chooses the first separator that splits most rows. Commas and spaces come last, since they also occur inside cells.
 */
static nntc_status choose_separator(nntc_records *r, const nntc_data_options *options, size_t *width) {
  static const char separators[] = {
      [NNTC_TAB] = '\t', [NNTC_SEMICOLON] = ';', [NNTC_BAR] = '|', [NNTC_COMMA] = ',', [NNTC_SPACE] = ' '};
  for (size_t i = NNTC_TAB; options->separator == NNTC_AUTO && i < sizeof separators; i++) {
    r->separator = separators[i];
    NNTC_TRY(measure_width(r, first_line(options), width));
    if (*width > 1) return NNTC_OK;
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
  for (size_t i = 0; i < r->extent; i++) {
    if (nntc_same_name(nntc_cell_text(r, i), name)) return true;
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

static nntc_status detect_header(const nntc_records *r, const nntc_data_source *source, bool *is_header) {
  const nntc_data_options *options = source->options;
  *is_header = options->header_row > 0;
  if (options->header_row != NNTC_ANY_ROW && (!options->header_row_is_hint || is_index_sequence(r))) return NNTC_OK;
  *is_header = !count_numbers(r) || holds_known_names(r, source);
  if (*is_header || !is_index_sequence(r)) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA,
                   "row %" PRId64 " counts 0, 1, ...: set header_row = %" PRId64
                   " if it is a header, or 0 if it is data",
                   r->line, r->line);
}

/* NumPy starts a header with "# ", which is a cell of its own between spaces. */
static nntc_status keep_names(const nntc_records *r, nntc_table *table) {
  const size_t skipped = r->separator == ' ' && strcmp(nntc_cell_text(r, 0), "#") == 0;
  if (r->extent - skipped > table->width) table->width = r->extent - skipped;
  table->names = NNTC_NEW(r->region, const char *, table->width);
  if (!table->names) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < table->width; i++) {
    const char *cell = nntc_cell_text(r, skipped + i);
    if (!i && cell[0] == '#' && cell[1] == ' ') cell += 2;
    table->names[i] = nntc_region_text(r->region, cell, strlen(cell));
    if (!table->names[i]) return NNTC_NO_MEMORY;
  }
  return NNTC_OK;
}

nntc_status nntc_find_table(nntc_records *r, const nntc_data_source *source, nntc_table *table) {
  const nntc_data_options *options = source->options;
  bool is_header = false;
  *table = (nntc_table){0};
  NNTC_TRY(choose_separator(r, options, &table->width));
  NNTC_TRY(nntc_records_rewind(r));
  NNTC_TRY(nntc_records_next(r));
  const int64_t top = r->line;
  while (r->extent && (first_line(options) > 0 ? r->line < first_line(options) : is_title(r, table->width))) {
    NNTC_TRY(nntc_records_next(r));
  }
  if (r->extent) NNTC_TRY(detect_header(r, source, &is_header));
  if (is_header) {
    NNTC_TRY(keep_names(r, table));
    NNTC_TRY(nntc_records_next(r));
  } else if (r->extent && r->line > top) {
    nntc_warn(r->region->context, "%s: the rows above row %" PRId64 " are skipped as a title", source->input_paths[0],
              r->line);
  }
  return r->extent ? NNTC_OK : NNTC_FAIL(NNTC_BAD_DATA, "it holds no samples");
}
