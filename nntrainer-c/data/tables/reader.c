#include "nntrainer-c/data/tables/reader.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/sizes.h"
#include "nntrainer-c/data/classes.h"
#include "nntrainer-c/data/tables/cells.h"

/* With a longer gap between the held-out parts of a recording, few windows are lost where they begin and end. */
enum { MAX_BLOCKS = 10, MIN_SPANS_IN_PART = 4 };

static nntc_status choose_windows(const nntc_data_source *source, nntc_table_use *use) {
  const nntc_data_options *keys = source->options;
  const nntc_table_encoding *known = &source->schema->table;
  use->window = keys->window ? keys->window : known->window;
  if (!use->window && (keys->stride || keys->horizon || keys->recording_column.count || keys->window_label)) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "stride, horizon, window_label and recording_column need the key 'window'");
  }
  if (known->count && use->window != known->window) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "window: the weights were trained on samples of %" PRId64 " rows, not %" PRId64,
                     nntc_max(known->window, 1), use->window);
  }
  use->stride = keys->stride ? keys->stride : nntc_max(known->stride, use->window != 0);
  use->horizon = keys->horizon ? keys->horizon : known->horizon;
  use->recording_columns = keys->recording_column.count ? keys->recording_column : known->recording_columns;
  if (!use->horizon)
    use->window_label = keys->window_label ? (nntc_window_label)keys->window_label : known->window_label;
  if (!use->horizon || keys->window_label <= NNTC_LAST_LABEL) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL, "window_label: under horizon, the label comes from after the window");
}

nntc_status nntc_reader_open(nntc_table_reader *r, const nntc_data_source *source, bool has_labels) {
  r->source = source;
  r->use.has_labels = has_labels;
  r->records.region = r->recording_lengths.region = &r->region;
  NNTC_TRY(choose_windows(source, &r->use));
  NNTC_TRY(nntc_records_open(&r->records, source->text ? nntc_file_in_buffer(source->text, strlen(source->text))
                                                       : nntc_file_at(source->input_paths[0])));
  NNTC_TRY(nntc_find_table(&r->records, source, &r->table));
  return nntc_choose_columns(source, &r->use, &r->records, &r->table, &r->columns);
}

void nntc_reader_close(nntc_table_reader *r) {
  nntc_spool_close(&r->recording_lengths);
  nntc_records_close(&r->records);
  nntc_region_release(&r->region);
}

nntc_column_title nntc_title_of_column(const nntc_table_reader *r, size_t column) {
  nntc_column_title title;
  const char *name = r->table.names ? r->table.names[column] : "";
  (void)snprintf(title.text, sizeof title.text, *name ? "column %zu (%.80s)" : "column %zu%s", column + 1, name);
  return title;
}

/* A class may be called NA or null, once it is known. */
static bool is_label(const nntc_table_reader *r, const char *cell) {
  const nntc_texts known = nntc_known_classes(r->source);
  if (!nntc_is_missing_cell(cell)) return true;
  for (size_t i = 0; *cell && i < known.count; i++) {
    if (strcmp(known.items[i], cell) == 0) return true;
  }
  return false;
}

static nntc_status follow_recording(nntc_table_reader *r, bool *has_changed) {
  const nntc_column_list *columns = &r->columns.recordings;
  *has_changed = !r->at.units;
  for (size_t i = 0, at = 0; !*has_changed && i < columns->count; i++) {
    const char *cell = nntc_cell_text(&r->records, columns->items[i]);
    *has_changed = strcmp(cell, r->recording.items + at) != 0;
    at += strlen(cell) + 1;
  }
  if (!*has_changed) return NNTC_OK;
  r->recording.count = 0;
  for (size_t i = 0; i < columns->count; i++) {
    const char *cell = nntc_cell_text(&r->records, columns->items[i]);
    do NNTC_TRY(NNTC_APPEND(&r->region, &r->recording, *cell));
    while (*cell++);
  }
  return NNTC_OK;
}

static nntc_status fail_changed(void) { return NNTC_FAIL(NNTC_BAD_DATA, "it changed while it was being read"); }

static nntc_status begin_unit(nntc_table_reader *r) {
  const int64_t unit = r->at.units++;
  if (!r->is_counted) return NNTC_OK;
  if (unit >= r->units) return fail_changed();
  const nntc_hold_out hold_out = nntc_choose_hold_out(r->source->hold_out, r->units, r->source->seed);
  r->at.unit_is_held_out =
      r->at.held_units < hold_out.count && nntc_held_out_sample(hold_out, r->at.held_units) == unit;
  r->at.held_units += r->at.unit_is_held_out;
  return NNTC_OK;
}

static nntc_status end_recording(nntc_table_reader *r) {
  if (r->is_counted || !r->at.recording_row) return NNTC_OK;
  return nntc_spool_append(&r->recording_lengths, &r->at.recording_row, sizeof(int64_t));
}

static nntc_status begin_recording(nntc_table_reader *r) {
  const int64_t offset = r->at.units * (int64_t)sizeof(int64_t);
  NNTC_TRY(end_recording(r));
  NNTC_TRY(begin_unit(r));
  r->at.recording_row = 0;
  return r->is_counted ? nntc_spool_read(&r->recording_lengths, offset, &r->at.recording_length, sizeof(int64_t))
                       : NNTC_OK;
}

/* A forecast is validated on the end of each recording. Other labels may change as a recording goes on, so it is cut
 * into blocks, and the end of each is held out. A recording that is too short to be split goes to one side whole. */
static bool is_held_out_of_recording(const nntc_table_reader *r) {
  const double share = r->source->hold_out;
  const int64_t length = r->at.recording_length, span = r->use.window + r->use.horizon;
  const int64_t held = llround(share * (double)length), smaller_part = nntc_min(held, length - held);
  if (smaller_part < span) return r->at.unit_is_held_out;
  const int64_t blocks = r->use.horizon ? 1 : nntc_clamp(smaller_part / (MIN_SPANS_IN_PART * span), 1, MAX_BLOCKS);
  const int64_t block = length / blocks, to_end = length - 1 - r->at.recording_row;
  return to_end < blocks * block && to_end % block < held / blocks;
}

static nntc_status assign_role(nntc_table_reader *r) {
  const bool was_held_out = r->row.is_held_out;
  r->row = (nntc_row_role){.has_label = true};
  for (size_t i = 0; i < r->columns.labels.count; i++) {
    r->row.has_label &= is_label(r, nntc_cell_text(&r->records, r->columns.labels.items[i]));
  }
  r->row.is_used = r->row.has_label || r->use.window;
  if (!r->use.window) {
    if (r->row.is_used) NNTC_TRY(begin_unit(r));
    r->row.is_held_out = r->at.unit_is_held_out;
    return NNTC_OK;
  }
  NNTC_TRY(follow_recording(r, &r->row.starts_segment));
  if (r->row.starts_segment) NNTC_TRY(begin_recording(r));
  r->row.is_held_out = r->is_counted && is_held_out_of_recording(r);
  r->row.starts_segment |= r->row.is_held_out != was_held_out;
  r->at.recording_row++;
  return NNTC_OK;
}

static nntc_status check_width(const nntc_table_reader *r) {
  const nntc_records *row = &r->records;
  if (row->extent <= r->table.width && row->cells.count >= r->table.width) return NNTC_OK;
  nntc_error_set("row %" PRId64 " has %zu cells, but the table has %zu columns", row->line, row->extent,
                 r->table.width);
  if (row->line == r->table.first_line && !r->table.names) nntc_error_append("set header_row if it is not data");
  if (row->separator == '\t' && row->extent > r->table.width) nntc_error_append("separator = space joins runs of tabs");
  return NNTC_BAD_DATA;
}

nntc_status nntc_reader_for_each_row(nntc_table_reader *r, nntc_row_fn *on_row, void *self) {
  if (!r->is_counted) nntc_spool_close(&r->recording_lengths);
  r->at = (struct nntc_pass_position){0};
  NNTC_TRY(nntc_records_seek(&r->records, r->table.first_line));
  while (r->records.extent && r->records.line != r->totals_line) {
    NNTC_TRY(check_width(r));
    NNTC_TRY(assign_role(r));
    NNTC_TRY(on_row(self));
    NNTC_TRY(nntc_records_next(&r->records));
  }
  NNTC_TRY(end_recording(r));
  if (r->is_counted && r->at.units != r->units) return fail_changed();
  r->units = r->at.units;
  r->is_counted = true;
  return NNTC_OK;
}
