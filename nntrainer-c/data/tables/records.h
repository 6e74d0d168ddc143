/* Splits a CSV file into records and cells, one record at a time. */
#ifndef NNTC_DATA_TABLES_RECORDS_H
#define NNTC_DATA_TABLES_RECORDS_H

#include "base/region.h"
#include "nntrainer-c/formats/stream.h"

/* Start one with {.region = region}. */
typedef struct {
  nntc_region *region;
  char separator;
  nntc_stream stream;
  nntc_status status; /* The stream's status, since a read error otherwise looks like its end. */
  size_t mark_bytes;  /* The length of the byte-order mark. */
  bool after_cr;
  int64_t lines_ended;

  /* The current record. */
  int64_t line;  /* Where it starts, from 1. */
  size_t extent; /* Its cells up to the last that is not empty; 0 at the end of the file. */
  NNTC_LIST(char) text;
  NNTC_LIST(size_t) cells; /* Offsets in the text. */
} nntc_records;

/* Opens a buffer, or a file that may be gzipped. The caller closes it, even after a failure. */
nntc_status nntc_records_open(nntc_records *records, nntc_file file);
void nntc_records_close(nntc_records *records);

/* Reads the first record that starts on that line or later. */
nntc_status nntc_records_seek(nntc_records *records, int64_t line);
nntc_status nntc_records_rewind(nntc_records *records);

/* Reads the next record, skipping those whose cells are all empty. */
nntc_status nntc_records_next(nntc_records *records);

/* Returns a cell without quotes or surrounding spaces, or "" past the last. */
static inline const char *nntc_cell_text(const nntc_records *records, size_t column) {
  return column < records->cells.count ? records->text.items + records->cells.items[column] : "";
}

#endif
