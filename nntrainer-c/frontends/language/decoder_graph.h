/* A decoder's graph as a bundle holds it: its settings and the names and dtypes of its tensors, in JSON. */
#ifndef NNTC_FRONTENDS_LANGUAGE_DECODER_GRAPH_H
#define NNTC_FRONTENDS_LANGUAGE_DECODER_GRAPH_H

#include "nntrainer-c/frontends/language/decoder.h"

#define NNTC_DECODER_GRAPH_ENDING ".decoder.json"

nntc_status nntc_write_decoder_graph(const nntc_decoder_config *config, const nntc_decoder_checkpoint *checkpoint,
                                     nntc_texts tensors, nntc_region *region, nntc_file *graph);

/* The backbone cannot open its weights. */
nntc_status nntc_decoder_graph_open(const nntc_context *context, const nntc_backbone_request *request,
                                    nntc_backbone **backbone);

#endif
