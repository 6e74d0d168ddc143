/* Reads the byte-level BPE tokenizer in a GGUF file's metadata, with its chat template and end-of-sequence tokens. */
#ifndef NNTC_DATA_TEXT_TOKENIZER_GGUF_H
#define NNTC_DATA_TEXT_TOKENIZER_GGUF_H

#include "nntc/file.h"
#include "nntrainer-c/data/text/tokenizer.h"

/* Fills a new tokenizer, which the caller releases even after a failure. Messages leave out the file. */
nntc_status nntc_read_tokenizer_gguf(nntc_tokenizer *tokenizer, const nntc_file *file);

#endif
