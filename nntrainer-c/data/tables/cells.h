/* What the text of one cell stands for. */
#ifndef NNTC_DATA_TABLES_CELLS_H
#define NNTC_DATA_TABLES_CELLS_H

#include "base/unicode.h"

/* Whether the cell is empty, or a word for that such as NA. */
bool nntc_is_missing_cell(const char *cell);

/* Also takes words such as None and -, which could be a category but no number or date. */
bool nntc_is_missing_number(const char *cell);

/* Reads true as 1 and false as 0, in any case. */
bool nntc_parse_boolean(const char *cell, double *value);

/* Whether the cell is one number with something added: a unit or an unusual sign, say. */
bool nntc_is_decorated_number(const char *cell);

/* Returns the spelling by which a category is known, which may be in the buffer. */
const char *nntc_category_name(const char *cell, nntc_text_buffer *buffer);

#endif
