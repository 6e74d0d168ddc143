/* Names come from users' files, so they must never act on a terminal or a spreadsheet. */
#ifndef NNTC_COMMAND_NAMES_H
#define NNTC_COMMAND_NAMES_H

#include "print.h"

/* These cut it short after `longest` characters, of which 30 always fit. A class without a name gives its number. */
phrase name_phrase(const char *name, int longest);
phrase class_phrase(const nntc_model *model, int64_t index, int longest);

void print_name(FILE *stream, const char *name);
void print_csv_name(FILE *stream, const char *name);
void print_xml_name(FILE *stream, const char *name);
void print_padded_name(const char *name, int width); /* As a column of a table. */
json_t *name_json(const char *name);

/* In a terminal's columns. */
int text_width(const char *text);

#endif
