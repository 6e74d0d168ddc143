#ifndef NNTC_FRONTENDS_LANGUAGE_GGUF_CONFIG_H
#define NNTC_FRONTENDS_LANGUAGE_GGUF_CONFIG_H

#include "nntrainer-c/formats/gguf.h"
#include "nntrainer-c/frontends/language/decoder.h"

/* Reads what the metadata says of the architecture, and refuses by name what the decoder does not compute. The caller
 * adds what only the tensors show: the vocabulary, biases, a tied head and rope's divisors. `interleaves_heads` tells
 * that the two halves of each head alternate in the rows of q_proj and k_proj. */
nntc_status nntc_read_gguf_config(const nntc_gguf *gguf, nntc_region *region, nntc_decoder_config *config,
                                  bool *interleaves_heads);

#endif
