/* A folder as transformers saves it: config.json, and the weights in one safetensors file or in shards. */
#ifndef NNTC_FRONTENDS_LANGUAGE_HUGGING_FACE_H
#define NNTC_FRONTENDS_LANGUAGE_HUGGING_FACE_H

#include "layers/backbone.h"

#define NNTC_HUGGING_FACE_CONFIG "config.json"

/* Messages leave out the folder, which the caller adds. */
nntc_status nntc_hugging_face_open(const nntc_context *context, const nntc_backbone_request *request,
                                   nntc_backbone **backbone);

#endif
