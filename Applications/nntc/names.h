/* Names come from users' files, so they must never act on a terminal or a spreadsheet. */
#ifndef NNTC_COMMAND_NAMES_H
#define NNTC_COMMAND_NAMES_H

#include "print.h"

/* These truncate a name to `max_length` characters, which is at most 30. A class without a name gives its index. */
short_text name_text(const char *name, int max_length);
short_text class_text(const nntc_model *model, int64_t index, int max_length);

void print_name(FILE *stream, const char *name);
void print_csv_name(FILE *stream, const char *name);
void print_xml_name(FILE *stream, const char *name);
void print_padded_name(const char *name, int width); /* Prints it as a column of a table. */
json_t *name_json(const char *name);

/* The width of the text in a terminal's columns. */
int text_width(const char *text);

#endif
