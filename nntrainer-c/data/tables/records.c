#include "nntrainer-c/data/tables/records.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "base/unicode.h"
#include "nntrainer-c/params/table_encoding.h"

enum { MAX_RECORD = 16 << 20 };

nntc_status nntc_records_open(nntc_records *r, nntc_file file) {
  unsigned char start[4] = "";
  r->stream.packing = file.kind == NNTC_AT_PATH ? NNTC_MAYBE_GZIPPED : NNTC_UNPACKED;
  NNTC_TRY(nntc_extent_open(&file, &r->stream.from));
  NNTC_TRY(nntc_stream_fetch(&r->stream));
  const int64_t count = nntc_min(r->stream.end - r->stream.at, sizeof start);
  memcpy(start, r->stream.at, (size_t)count);
  if (memcmp(start, "PK\3\4", sizeof start) == 0) {
    return NNTC_FAIL(NNTC_BAD_DATA, "it is a workbook or a ZIP archive; export the table as CSV");
  }
  if (memcmp(start, NNTC_UTF8_BOM, strlen(NNTC_UTF8_BOM)) == 0) r->mark_bytes = strlen(NNTC_UTF8_BOM);
  return NNTC_OK;
}

void nntc_records_close(nntc_records *r) {
  nntc_stream_reset(&r->stream);
  nntc_extent_close(&r->stream.from);
}

static int next_byte(nntc_records *r) {
  if (r->stream.at == r->stream.end && r->status == NNTC_OK) r->status = nntc_stream_fetch(&r->stream);
  return r->stream.at == r->stream.end ? EOF : *r->stream.at++;
}

nntc_status nntc_records_rewind(nntc_records *r) {
  r->after_cr = false;
  r->lines_ended = 0;
  r->status = NNTC_OK;
  nntc_stream_reset(&r->stream);
  for (size_t i = 0; i < r->mark_bytes; i++) (void)next_byte(r);
  return r->status;
}

/* Every kind of line end comes as LF. */
static int next_character(nntc_records *r) {
  int c = next_byte(r);
  if (c == '\n' && r->after_cr) c = next_byte(r);
  r->after_cr = c == '\r';
  if (c != '\r' && c != '\n') return c;
  r->lines_ended++;
  return '\n';
}

static nntc_status keep(nntc_records *r, int c) {
  if (r->text.count < r->text.capacity && r->text.count < MAX_RECORD) {
    r->text.items[r->text.count++] = (char)c;
    return NNTC_OK;
  }
  if (r->text.count < MAX_RECORD) return NNTC_APPEND(r->region, &r->text, (char)c);
  return NNTC_FAIL(NNTC_BAD_DATA, "row %" PRId64 " is longer than %d MiB; is a quote left open?", r->line,
                   MAX_RECORD >> 20);
}

static bool is_no_break_space(const char *text) { return text[0] == '\xc2' && text[1] == '\xa0'; }

static void trim_last_cell(nntc_records *r) {
  size_t *start = &r->cells.items[r->cells.count - 1], *end = &r->text.count;
  const char *text = r->text.items;
  for (size_t length = 0; length != *end - *start;) {
    length = *end - *start;
    if (length && nntc_is_space(text[*end - 1])) {
      --*end;
    } else if (length && nntc_is_space(text[*start])) {
      ++*start;
    } else if (length > 1 && is_no_break_space(text + *end - 2)) {
      *end -= 2;
    } else if (length > 1 && is_no_break_space(text + *start)) {
      *start += 2;
    }
  }
}

static nntc_status fail_encoding(const nntc_records *r) {
  return NNTC_FAIL(NNTC_BAD_DATA, "row %" PRId64 ": " NNTC_NOT_UTF8, r->line);
}

/* Tabs count as spaces. */
static bool is_separator(const nntc_records *r, int c) {
  return c == r->separator || (c == '\t' && r->separator == ' ');
}

/* A quote counts only in a cell that starts with one. There a doubled quote stands for itself. */
static nntc_status read_cell(nntc_records *r, int *c) {
  const size_t start = r->text.count;
  if (r->cells.count == NNTC_MAX_COLUMNS) {
    return NNTC_FAIL(NNTC_BAD_DATA, "row %" PRId64 " has too many columns: the limit is %d", r->line, NNTC_MAX_COLUMNS);
  }
  NNTC_TRY(NNTC_APPEND(r->region, &r->cells, start));
  do *c = next_character(r);
  while (*c == ' ' || (*c == '\t' && r->separator != '\t'));
  const bool has_quotes = *c == '"';
  bool is_ascii = true;
  for (bool inside = false, just_closed = false; *c != EOF || inside; *c = next_character(r)) {
    if (*c <= 0) NNTC_TRY(r->status);
    if (*c == EOF) return NNTC_FAIL(NNTC_BAD_DATA, "row %" PRId64 ": a quote is never closed", r->line);
    if (!*c) return fail_encoding(r);
    if (!inside && (is_separator(r, *c) || *c == '\n')) break;
    const bool toggles = has_quotes && *c == '"';
    if (!toggles || just_closed) NNTC_TRY(keep(r, *c));
    is_ascii &= *c < 0x80;
    just_closed = toggles && inside;
    inside ^= toggles;
  }
  trim_last_cell(r);
  NNTC_TRY(keep(r, '\0'));
  /* Some loggers end each row with a semicolon, even after a last separator. */
  const char *cell = nntc_cell_text(r, r->cells.count - 1);
  const bool ends_row = !has_quotes && r->extent && !is_separator(r, *c) && strcmp(cell, ";") == 0;
  if (*cell && !ends_row) r->extent = r->cells.count;
  return is_ascii || nntc_is_utf8(r->text.items + start) ? NNTC_OK : fail_encoding(r);
}

nntc_status nntc_records_next(nntc_records *r) {
  int c = '\n';
  for (r->extent = 0; !r->extent && c != EOF;) {
    r->line = r->lines_ended + 1;
    r->text.count = r->cells.count = 0;
    do NNTC_TRY(read_cell(r, &c));
    while (is_separator(r, c));
  }
  return r->status;
}

nntc_status nntc_records_seek(nntc_records *r, int64_t line) {
  NNTC_TRY(nntc_records_rewind(r));
  do NNTC_TRY(nntc_records_next(r));
  while (r->extent && r->line < line);
  return NNTC_OK;
}
