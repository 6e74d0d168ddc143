/* One layer section: its type, under `distribute` if asked, then its activation, its flattening and its loss. */
#include <stdio.h>

#include "graph/ops/ops.h"
#include "layers/activation.h"
#include "nntrainer-c/frontends/ini/lower.h"

enum { MOST_FORWARD_OPS = 200000 }; /* A few lines can ask for any number, through split or distribute. */

static nntc_value_list lower_type(nntc_builder *b) {
  nntc_graph *g = b->graph;
  nntc_value_list outputs = {0};
  b->more_outputs.count = 0;
  const nntc_value first = g->status == NNTC_OK ? b->type->lower(b, b->config) : 0;
  if (g->ops.count > MOST_FORWARD_OPS) (void)NNTC_REFUSE(b, "too many ops: the limit is %d in all", MOST_FORWARD_OPS);
  for (size_t i = 0; g->status == NNTC_OK && i <= b->more_outputs.count; i++) {
    g->status = NNTC_APPEND(g->region, &outputs, i ? b->more_outputs.items[i - 1] : first);
  }
  return outputs;
}

/* Applies the layer to some rows of its inputs as if each were a sample, and gives them back as rows. */
static nntc_value lower_rows(nntc_builder b, int64_t first, int64_t rows) {
  nntc_graph *g = b.graph;
  const int64_t samples = b.batch;
  nntc_value *inputs = nntc_pass_array(g, b.input_count, sizeof *inputs);
  char digits[24];
  (void)snprintf(digits, sizeof digits, "%lld", (long long)first);
  if (first) b.name = nntc_region_join(g->region, b.name, "#", digits); /* For random numbers of its own. */
  if (!inputs || !b.name) return nntc_graph_set_status(g, NNTC_NO_MEMORY), 0;
  b.batch *= rows;
  b.full_batch *= rows;
  for (size_t i = 0; i < b.input_count; i++) {
    const nntc_shape as_samples = NNTC_SHAPE(b.batch, 1, 1, nntc_input_shape(&b, i).dims[3]);
    inputs[i] = nntc_reshape(g, nntc_slice(g, b.inputs[i], 2, first, rows), as_samples);
  }
  b.inputs = inputs;
  const nntc_value_list outputs = lower_type(&b);
  if (g->status != NNTC_OK) return 0;
  const nntc_shape y = nntc_shape_of(g, outputs.items[0]);
  if (outputs.count > 1 || y.dims[1] * y.dims[2] > 1) return NNTC_REFUSE(&b, "distribute needs one output, of one row");
  return nntc_reshape(g, outputs.items[0], NNTC_SHAPE(samples, 1, rows, y.dims[3]));
}

static nntc_value_list lower_distributed(nntc_builder *b) {
  nntc_graph *g = b->graph;
  if (!b->input_count) (void)NNTC_REFUSE(b, "distribute needs an input");
  const int64_t rows = b->input_count ? nntc_input_shape(b, 0).dims[2] : 0;
  for (size_t i = 0; i < b->input_count; i++) {
    nntc_require_shape(b, i, "under distribute, the sequence",
                       NNTC_SHAPE(b->batch, 1, rows, nntc_input_shape(b, i).dims[3]));
  }
  const int64_t at_once = b->type->may_mix_samples ? 1 : rows;
  nntc_value_list pieces = {0};
  for (int64_t first = 0; first < rows && g->status == NNTC_OK; first += at_once) {
    const nntc_value piece = lower_rows(*b, first, at_once);
    nntc_graph_set_status(g, NNTC_APPEND(g->region, &pieces, piece));
  }
  if (g->status != NNTC_OK || !pieces.count) return (nntc_value_list){0};
  pieces.items[0] = nntc_concat(g, pieces.items, pieces.count, 2);
  pieces.count = 1;
  return pieces;
}

nntc_value_list nntc_lower_layer(nntc_builder *b, const nntc_node *node) {
  nntc_graph *g = b->graph;
  b->distributed = node->common.distribute;
  nntc_value_list outputs = b->distributed && !node->type->label ? lower_distributed(b) : lower_type(b);
  for (size_t i = 0; i < outputs.count; i++) {
    const nntc_value y = nntc_apply_activation(g, outputs.items[i], node->common.activation);
    const nntc_shape shape = nntc_shape_of(g, y);
    const nntc_shape flat = NNTC_SHAPE(shape.dims[0], 1, 1, nntc_shape_product(&shape, 1, shape.rank));
    outputs.items[i] = node->common.flatten ? nntc_reshape(g, y, flat) : y;
  }
  if (node->added_loss && outputs.count && g->status == NNTC_OK) {
    b->inputs = outputs.items;
    outputs.items[0] = node->added_loss->lower(b, NULL);
  }
  return outputs;
}
