/* Reads Hugging Face's tokenizer.json. */
#ifndef NNTC_DATA_TEXT_TOKENIZER_JSON_H
#define NNTC_DATA_TEXT_TOKENIZER_JSON_H

#include "nntc/file.h"
#include "nntrainer-c/data/text/tokenizer.h"

/* Fills a new tokenizer, which the caller releases even after a failure. Truncation and padding are left to the caller.
 * Messages leave out the path. */
nntc_status nntc_read_tokenizer_json(nntc_tokenizer *tokenizer, const nntc_file *file);

#endif
