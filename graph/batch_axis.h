/* Follows the batch through a graph: which axis of each value holds the samples, and which ops mix them. Only the
 * forward pass is followed, since the gradient of an op that keeps samples apart keeps them apart too. */
#ifndef NNTC_GRAPH_BATCH_AXIS_H
#define NNTC_GRAPH_BATCH_AXIS_H

#include "graph/graph.h"

typedef struct {
  int64_t samples;      /* The size of axis 0 of the graph's first input. No axis holds a batch of one. */
  nntc_batch_dim *dims; /* Indexed by value. */
  bool *mixes;          /* Indexed by op: whether a sample's result may depend on other samples or on its position. */
} nntc_batch_map;

/* Returns false once the graph has failed. The arrays go into the graph's region. */
bool nntc_map_batch(nntc_graph *g, nntc_batch_map *map);

/* Whether axis 0 holds the samples one after the other, so that a micro-batch is one block of memory. */
bool nntc_batch_is_outermost(nntc_batch_dim dim, const nntc_shape *shape, int64_t samples);

#endif
