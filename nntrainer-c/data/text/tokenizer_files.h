/* Finds a model's tokenizer, and the settings that come with it. */
#ifndef NNTC_DATA_TEXT_TOKENIZER_FILES_H
#define NNTC_DATA_TEXT_TOKENIZER_FILES_H

#include "nntrainer-c/data/dataset.h"
#include "nntrainer-c/data/text/chat.h"
#include "nntrainer-c/formats/json.h"

/* Reads the tokenizer that the source names, or else its backbone's. The caller releases it even after a failure. */
nntc_status nntc_open_tokenizer(nntc_tokenizer *tokenizer, const nntc_data_source *source);

/* Takes the number of rows of the model's embedding, or 0 if that is unknown. */
nntc_status nntc_check_tokenizer_fits(const nntc_tokenizer *tokenizer, int64_t rows);

/* `key` is the value of the key chat_template, or null. The result refers to the region. */
nntc_status nntc_find_chat_template(const nntc_tokenizer *tokenizer, const char *key, nntc_region *region,
                                    nntc_chat_template *format);

/* Gives NNTC_NO_TOKEN if the tokenizer names none. */
nntc_status nntc_find_eos_token(const nntc_tokenizer *tokenizer, nntc_region *work, int32_t *id);

/* Parses a file of settings in the folder of `neighbor`, which may be null. It gives null if there is no such file. */
nntc_status nntc_read_json_beside(const char *neighbor, const char *name, nntc_region *work, json_t **json);

#endif
