/* Finds a model's tokenizer, and the settings that come with it. */
#ifndef NNTC_DATA_TEXT_TOKENIZER_FILES_H
#define NNTC_DATA_TEXT_TOKENIZER_FILES_H

#include "nntrainer-c/data/dataset.h"
#include "nntrainer-c/data/text/chat.h"
#include "nntrainer-c/formats/json.h"
#include "nntrainer-c/params/weights.h"

/* Reads the tokenizer that the source names, or else its bundle's or its backbone's. The caller releases it even after
 * a failure. */
nntc_status nntc_open_tokenizer(nntc_tokenizer *tokenizer, const nntc_data_source *source);

/* Takes the number of rows of the model's embedding, or 0 if that is unknown. */
nntc_status nntc_check_tokenizer_fits(const nntc_tokenizer *tokenizer, int64_t rows);

/* `key` is the value of the key chat_template, or null. The result refers to the region. */
nntc_status nntc_find_chat_template(const nntc_tokenizer *tokenizer, const char *key, nntc_region *region,
                                    nntc_chat_template *format);

/* Gives NNTC_NO_TOKEN if the tokenizer names none. */
nntc_status nntc_find_eos_token(const nntc_tokenizer *tokenizer, nntc_region *work, int32_t *id);

/* Where files of settings lie: in the bundle if there is one, or else in the folder of the path, if there is one. */
typedef struct {
  const char *path;
  const struct nntc_bundle *bundle;
} nntc_neighbors;

/* It gives null if there is no such file. */
nntc_status nntc_read_json_beside(nntc_neighbors place, const char *name, nntc_region *work, json_t **json);

/* These add to what a bundle will hold: that file, or the source's tokenizer with its settings, if there is one. */
nntc_status nntc_attach_beside(nntc_neighbors place, const char *name, nntc_region *region, nntc_file_extras *extras);
nntc_status nntc_attach_tokenizer(const nntc_data_source *source, nntc_region *region, nntc_file_extras *extras);

#endif
