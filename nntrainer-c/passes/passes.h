/* Rewrites of a graph's op list, in the order in which they run. Each leaves a failure in the graph. */
#ifndef NNTC_PASSES_PASSES_H
#define NNTC_PASSES_PASSES_H

#include "graph/graph.h"
#include "graph/verify.h"
#include "nntrainer-c/passes/optimizer.h"

/* Swaps a ReLU with the dropout that feeds it, which changes no result. An integer model needs this: its ranges are
 * those of inference, where no dropout separates the ReLU from the op before it. */
void nntc_relu_before_dropout(nntc_graph *g);

/* Folds each ReLU into the op before it, where nothing else reads that op's output. */
void nntc_fuse(nntc_graph *g);

/* Does the same for a ReLU6 behind a batch normalization. It follows quantization, which reads the bounds itself. */
void nntc_fuse_bounded_relus(nntc_graph *g);

/* Moves a max pooling ahead of the training batch normalization that feeds it. The fused op has no integer kernel, so
 * this runs after the integer pass. */
void nntc_pool_before_normalizing(nntc_graph *g);

/* Lets the linear ops and the causal attention before a chunked cross-entropy skip the tokens behind each sample's last
 * label, where no result depends on those. */
void nntc_skip_padding(nntc_graph *g);

/* Appends the ops that compute gradients[i], the gradient of the scalar `loss` with respect to sources[i]. A gradient
 * is 0 if its source is 0, or if the loss does not depend on it. */
void nntc_differentiate(nntc_graph *g, nntc_value loss, const nntc_value *sources, size_t count, nntc_value *gradients);

/* Appends the backward pass, clipping and an update for each trained weight. */
void nntc_lower_updates(nntc_graph *g, nntc_value loss, const nntc_optimizer *optimizer,
                        nntc_parameter_scope *parameters);

/* Lets the ops that broadcast by strides read the smaller value itself. Pruning then removes the copy. */
void nntc_fold_broadcasts(nntc_graph *g);

/* Eliminates dead code: the ops and optional outputs that no result, state or check depends on. */
void nntc_prune(nntc_graph *g);

/* Lets a convolution normalize, add to and clamp its own result, where no gradient needs the values between. */
void nntc_fuse_epilogues(nntc_graph *g);

/* Merges each 3 by 3 depthwise convolution with the convolutions around it, where no gradient needs the values between.
 * Returns whether it merged any. */
bool nntc_fuse_separable_convs(nntc_graph *g, const nntc_device *device);

/* Lets the convolutions that suit it do the passes of the training batch normalizations around them, and compute both
 * of their gradients in one op. Returns whether any does. */
bool nntc_fuse_convolutions(nntc_graph *g, const nntc_device *device);

/* Removes a training batch normalization whose readers can all normalize as they read, so that its output is never
 * written or saved. A weight gradient that can does so in any case, so that the output need not be saved for it. */
void nntc_fuse_prologues(nntc_graph *g, const nntc_device *device);

/* Gives every value a layout, converting where two ops disagree. */
void nntc_choose_layouts(nntc_graph *g);

/* Moves each op that writes state to the earliest safe position: after every check, and after the last consumer of the
 * old version. Each gradient can then be freed early, unless a check needs them all. */
void nntc_hoist_updates(nntc_graph *g);

/* Runs the passes that follow differentiation, and verifies the graph after each. Returns whether it has fused any
 * convolution with another, or with the passes of a training batch normalization. */
bool nntc_finish_graph(nntc_graph *g, const nntc_device *device, bool fuses_convolutions);

typedef struct {
  nntc_op *producer; /* It starts null, for the pass to set. */
  const nntc_op *last_consumer;
  int consumers; /* A result of the graph counts as one. */
} nntc_value_usage;

/* Returns an entry for each value, or null once the graph has failed. */
nntc_value_usage *nntc_count_consumers(nntc_graph *g);

/* For a pass that rebuilds the op list: returns the old one, and leaves an empty one with room for a few more. */
nntc_op_list nntc_take_ops(nntc_graph *g);

/* Frees the old list once the pass is done with it. */
static inline void nntc_free_ops(nntc_graph *g, nntc_op_list ops) {
  nntc_region_free(g->region, ops.items, ops.capacity * sizeof *ops.items);
}

static inline size_t nntc_graph_bytes(const nntc_graph *g) {
  return g->ops.count * sizeof(nntc_op) + g->values.count * sizeof(nntc_value_info);
}

/* Returns a hash of the ops and their operands, which ignores shapes and params. */
uint64_t nntc_graph_fingerprint(const nntc_graph *g);

/* Returns the number of ops before the first that produces a gradient or writes state. */
size_t nntc_end_of_forward(const nntc_graph *g);

#endif
