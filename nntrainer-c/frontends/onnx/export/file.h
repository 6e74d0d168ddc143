/* Serializes an ONNX graph. */
#ifndef NNTC_FRONTENDS_ONNX_EXPORT_FILE_H
#define NNTC_FRONTENDS_ONNX_EXPORT_FILE_H

#include "nntrainer-c/frontends/onnx/export/builder.h"
#include "nntrainer-c/frontends/onnx/export/export.h"

/* Streams the initializers' values from their sources, a chunk at a time. */
nntc_status nntc_write_onnx_file(nntc_graph_builder *graph, const nntc_export_request *request);

#endif
