/* Decides how each input column of a training set is encoded, and which of the model's inputs it fills. */
#ifndef NNTC_DATA_TABLES_ENCODING_H
#define NNTC_DATA_TABLES_ENCODING_H

#include "nntrainer-c/data/tables/survey.h"

enum { NNTC_MAX_ONE_HOT_CATEGORIES = 1000 };

/* Fits all but the fills of numbers and the ranges of dates, and puts the reader's inputs into the encoding's order. An
 * input port with no elements takes what the others leave. The encoding lives in the reader's region. */
nntc_status nntc_fit_encoding(nntc_table_reader *reader, const nntc_table_survey *survey,
                              nntc_table_encoding *encoding);

/* Makes the encoding for weights that have none, under which each column is a number that must not be missing. */
nntc_status nntc_plain_encoding(const nntc_table_reader *reader, nntc_region *region, nntc_table_encoding *encoding);

/* Gives the words by which a key would list the columns: their names, or else their numbers. */
nntc_status nntc_name_columns(const nntc_table_reader *reader, const nntc_column_list *columns, nntc_region *region,
                              nntc_texts *words);

/* Checks that the encoding fills the model's inputs, and gives the port where each column starts. */
nntc_status nntc_match_encoding_to_ports(const nntc_table_reader *reader, const nntc_table_encoding *encoding,
                                         const nntc_port **ports);

#endif
