/* A language model in a GGUF file, or in the several that llama-gguf-split makes of one. */
#ifndef NNTC_FRONTENDS_LANGUAGE_GGUF_MODEL_H
#define NNTC_FRONTENDS_LANGUAGE_GGUF_MODEL_H

#include "layers/backbone.h"

/* Messages leave out the file, which the caller adds. */
nntc_status nntc_gguf_model_open(const nntc_context *context, const nntc_backbone_request *request,
                                 nntc_backbone **backbone);

#endif
