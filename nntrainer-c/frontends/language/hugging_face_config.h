#ifndef NNTC_FRONTENDS_LANGUAGE_HUGGING_FACE_CONFIG_H
#define NNTC_FRONTENDS_LANGUAGE_HUGGING_FACE_CONFIG_H

#include "nntrainer-c/formats/json.h"
#include "nntrainer-c/frontends/language/decoder.h"

/* Reads config.json, with the defaults of transformers. It refuses by name what the decoder does not compute. */
nntc_status nntc_read_hugging_face_config(const json_t *json, nntc_decoder_config *config);

#endif
