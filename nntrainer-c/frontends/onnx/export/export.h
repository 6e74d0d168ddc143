/* Writes a module and its weights as an ONNX file. */
#ifndef NNTC_FRONTENDS_ONNX_EXPORT_EXPORT_H
#define NNTC_FRONTENDS_ONNX_EXPORT_EXPORT_H

#include "nntrainer-c/schedule/program.h"

/* What an imported file declares of a port. Any other port has zeros. */
typedef struct {
  int batch_axis;
  int onnx_type;
} nntc_declared_port;

typedef struct {
  const nntc_compiler *compiler; /* Its store must have the values of the parameters. */
  const char *path;
  const nntc_declared_port *inputs, *outputs;
  int64_t max_inline_bytes; /* A larger model has its weights in PATH.data. */
} nntc_export_request;

/* Protocol buffers end at 2 GiB. */
#define NNTC_ONNX_MAX_INLINE_BYTES INT64_C(2000000000)
#define NNTC_ONNX_DATA_SUFFIX ".data"

/* Messages leave out the path, which the caller adds. */
nntc_status nntc_export_onnx(const nntc_export_request *request);

#endif
