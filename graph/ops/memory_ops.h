/* The ops that the compiler adds to save memory, once layouts are chosen. Layers never see them. */
#ifndef NNTC_GRAPH_OPS_MEMORY_OPS_H
#define NNTC_GRAPH_OPS_MEMORY_OPS_H

#include "graph/graph.h"
#include "memory/swap.h"

/* Infers the output of an op whose params are the tensor description of output 0. */
nntc_status nntc_infer_as_described(const nntc_call *call, nntc_tensor *out);
#define NNTC_DESCRIBED_OP                                                                                \
  .params_size = sizeof(nntc_tensor), .infer = nntc_infer_as_described, .layout = NNTC_NEEDS_ONE_LAYOUT, \
  .dtypes = {NNTC_TAKES_ANY}
nntc_value nntc_emit_described(nntc_graph *g, const nntc_op_type *type, nntc_value x, nntc_tensor result);

/* micro_batch.c. The ops between the begin and end markers run once for each micro-batch. */
extern const nntc_op_type nntc_op_micro_batch_begin, nntc_op_micro_batch_end;
extern const nntc_op_type nntc_op_take_micro_batch, nntc_op_concat_micro_batches, nntc_op_average_micro_batches;

/* cross_entropy.c. Gives the mean class weight of a label port, which may have been augmented by ops that have one
 * input. It needs the whole batch, so it runs before the micro-batch loop. */
extern const nntc_op_type nntc_op_mean_label_weight;

/* lookup.c. Behind the micro-batch loop it takes the micro-batches' inputs concatenated, and averages them itself. */
extern const nntc_op_type nntc_op_coalesce_rows;

/* compress.c. A ReLU mask has one bit for each element, which is set if the element is above 0. */
nntc_value nntc_relu_mask(nntc_graph *g, nntc_value x);
extern const nntc_op_type nntc_op_masked_relu_gradient;
/* Compresses a saved activation, and stops the step if the dtype cannot hold it. */
nntc_value nntc_compress(nntc_graph *g, nntc_value x, const nntc_dtype *dtype);
extern const nntc_op_type nntc_op_decompress;

/* paging.c. A value in a file has the address of its place there. */
struct nntc_pager {
  const nntc_swap *files[2];
  const struct nntc_parameters *parameters; /* A mapped weight is read from its own file. */
  size_t lookahead;                         /* How many ops ahead a page is prefetched. */
  nntc_status status;                       /* The result of the latest transfer. */
  bool has_updated;                         /* The step has begun to change the state. */
};

extern const nntc_op_type nntc_op_page_out, nntc_op_page_in, nntc_op_write_back;
void nntc_prefetch_page(const nntc_pager *pager, const nntc_call *page_in);

#endif
