/* Turns the rows of a JSON Lines file into tokens. */
#ifndef NNTC_DATA_TEXT_ROWS_H
#define NNTC_DATA_TEXT_ROWS_H

#include "nntrainer-c/data/text/chat.h"

/* The caller sets the first three fields. The files beside the tokenizer's are read when a row first needs them. */
typedef struct {
  nntc_tokenizer *tokenizer;
  const char *chat_template; /* The key's value, or null. */
  bool takes_class;          /* Rows have `text` and `label`. */
  nntc_chat_template format;
  bool has_found_eos;
  int32_t eos;
} nntc_row_reader;

typedef struct {
  nntc_token_ids ids; /* Those that are not learned are complemented. */
  const char *label;
} nntc_text_row;

/* The row refers to the region. */
nntc_status nntc_read_text_row(nntc_row_reader *reader, nntc_string line, nntc_region *region, nntc_text_row *row);

nntc_status nntc_append_ids(nntc_token_ids *ids, nntc_region *region, const nntc_token_ids *more);

#endif
