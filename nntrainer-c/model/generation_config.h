/* What a model's files say about generating: the default options, and the tokens that end an answer. */
#ifndef NNTC_MODEL_GENERATION_CONFIG_H
#define NNTC_MODEL_GENERATION_CONFIG_H

#include "nntrainer-c/model/model_text.h"

nntc_status nntc_read_generation_defaults(nntc_text_call *call, nntc_generation_options *options);

/* Appends the end-of-sequence tokens of the model and of its tokenizer, which may be null. If the prompt is a chat, its
 * messages' end marker is one too. The list refers to the call's work. */
nntc_status nntc_list_eos_tokens(nntc_text_call *call, const nntc_tokenizer *tokenizer, nntc_tokens prompt,
                                 nntc_token_ids *ids);

/* Adds the file that those come from to what a bundle will hold. */
nntc_status nntc_attach_generation_config(const nntc_data_source *source, nntc_region *region,
                                          nntc_file_extras *extras);

#endif
