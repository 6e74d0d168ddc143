/* Rewrites of a graph's op list, in the order in which they run. Each leaves a failure in the graph. */
#ifndef NNTC_PASSES_PASSES_H
#define NNTC_PASSES_PASSES_H

#include "graph/graph.h"

/* Lets a ReLU trade places with the dropout that feeds it, which changes no result. An integer model needs that: its
 * ranges are those of inference, where no dropout parts the ReLU from the op before it. */
void nntc_relu_before_dropout(nntc_graph *g);

/* Folds each ReLU into the op before it, where nothing else reads that op's output. */
void nntc_fuse(nntc_graph *g);

/* Moves a max pooling ahead of the training batch normalization that feeds it. Its op has no integer form, so this
 * comes after the integer pass. */
void nntc_pool_before_normalizing(nntc_graph *g);

/* Appends the ops that give gradients[i], the gradient of the scalar `loss` with respect to sources[i].
 * It is absent where the source is absent, or has no bearing on the loss. */
void nntc_differentiate(nntc_graph *g, nntc_value loss, const nntc_value *sources, size_t count, nntc_value *gradients);

/* Removes the ops and optional outputs that no result, state or check depends on. */
void nntc_prune(nntc_graph *g);

/* Gives every value a layout, converting where two ops disagree. */
void nntc_choose_layouts(nntc_graph *g);

/* Moves each op that writes state to the earliest safe place: after every check, and after the last reader of the
 * old version. Gradients then do not pile up, unless a check needs them all. */
void nntc_hoist_updates(nntc_graph *g);

/* What the passes so far have promised. */
typedef enum { NNTC_WELL_FORMED, NNTC_LAID_OUT, NNTC_SCHEDULED } nntc_graph_stage;

/* Fails on a broken promise, which would be a bug in a pass or an op. */
void nntc_verify(nntc_graph *g, nntc_graph_stage stage);

/* All that follows differentiation, verified after each pass. */
void nntc_finish_graph(nntc_graph *g);

/* For passes: a zeroed array, or null once the graph has failed. */
static inline void *nntc_pass_array(nntc_graph *g, size_t count, size_t each) {
  void *array = g->status == NNTC_OK ? nntc_region_allocate(g->region, count, each) : NULL;
  if (!array) nntc_graph_set_status(g, NNTC_NO_MEMORY);
  return array;
}

#define NNTC_PER_VALUE(g, type) ((type *)nntc_pass_array((g), (g)->values.count, sizeof(type)))

/* For a pass that rebuilds the op list: returns the old one, and leaves an empty one with room for a few more. */
nntc_op_list nntc_take_ops(nntc_graph *g);

static inline size_t nntc_graph_bytes(const nntc_graph *g) {
  return g->ops.count * sizeof(nntc_op) + g->values.count * sizeof(nntc_value_info);
}

/* A hash of the ops and their operands. Shapes and params have no bearing on it. */
uint64_t nntc_graph_fingerprint(const nntc_graph *g);

/* The number of ops before the first that makes a gradient or writes state. */
size_t nntc_end_of_forward(const nntc_graph *g);

/* For each value, the one whose memory it is a view of, or itself. Null once the graph has failed. */
nntc_value *nntc_find_viewed(nntc_graph *g);

#endif
