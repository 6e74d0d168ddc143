/* Where PyTorch stops a gradient. ONNX has no operator for that, but the exporter's names and metadata show it. */
#include <stdlib.h>

#include "base/text.h"
#include "nntrainer-c/frontends/onnx/tracer.h"

static const nntc_op_type stop_gradient = {
    .name = "stop_gradient",
    .is_view = true,
    .stops_gradient = true,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .batch = {nntc_batch_elementwise},
};

static nntc_onnx_value trace_detach(nntc_onnx_call *c) {
  const nntc_onnx_value *x = &c->in[0];
  if (!c->tracer->b->training || x->kind != NNTC_ONNX_DYNAMIC || !nntc_onnx_is_float(x->type)) return *x;
  return nntc_onnx_dynamic(c, x->type, NNTC_EMIT(c->g, &stop_gradient, .in = {nntc_onnx_emit(c, x)}));
}

const nntc_onnx_operator nntc_onnx_detach = {"Identity", trace_detach, 1, 1, .only_moves = true};

/* The call reads "...aten.embedding.default](args = (%table, %indices, 0), ...". It returns -1 for no such row. */
static long padding_row(const char *call) {
  const char *at = call ? strstr(call, "aten.embedding.default](args = (") : NULL;
  for (int skipped = 0; at && skipped < 2; skipped++) at = strpbrk(at + 1, ",)");
  return at && at[0] == ',' && at[1] == ' ' && nntc_is_digit(at[2]) ? strtol(at + 2, NULL, 10) : -1;
}

nntc_value nntc_onnx_skip_padding_row(const nntc_onnx_call *c, nntc_value indices, nntc_value rows) {
  nntc_graph *g = c->g;
  const nntc_builder *b = c->tracer->b;
  const long row = padding_row(c->node->call);
  if (row < 0 || row > INT32_MAX || !b->training || nntc_onnx_failed(c) ||
      nntc_value_is_frozen(g, b->parameters, c->in[0].value))
    return rows;
  nntc_shape column = nntc_shape_of(g, rows);
  column.dims[column.rank - 1] = 1;
  const nntc_value is_padding = nntc_compare(g, NNTC_EQUAL, nntc_reshape(g, indices, column),
                                             nntc_arange_int32(g, (nntc_shape){0}, (int32_t)row, 0));
  return nntc_where(g, is_padding, NNTC_EMIT(g, &stop_gradient, .in = {rows}), rows);
}
