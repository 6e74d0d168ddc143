/* Opens an ONNX file as a backbone. */
#ifndef NNTC_ONNX_IMPORT_H
#define NNTC_ONNX_IMPORT_H

#include "layers/backbone.h"

/* The request's file must stay valid until the backbone is closed. Messages leave out its name, which callers add. */
nntc_status nntc_onnx_open(const nntc_context *context, const nntc_backbone_request *request, nntc_backbone **backbone);

#endif
