/* Where a finished graph's values live. Lifespans are derived from the op list; views and in-place ops share buffers.
 */
#ifndef NNTC_COMPILER_BUFFERS_H
#define NNTC_COMPILER_BUFFERS_H

#include "memory/planner.h"
#include "tensor/ops/graph.h"

typedef struct {
  nntc_request request;
  size_t offset;
  nntc_value value; /* The first that it holds; absent for scratch. */
} nntc_buffer;

typedef struct {
  NNTC_LIST(nntc_buffer) list;
  /* For each value, the one that it shares memory with: state, or the first value of a buffer. */
  nntc_value *home;
  nntc_placement placement;
} nntc_buffers;

/* Without `reuse`, no byte serves twice. */
nntc_status nntc_assign_buffers(nntc_graph *g, const nntc_device *device, bool reuse, nntc_buffers *buffers);

/* Takes over the offsets of a larger batch, if each buffer fits the place of its twin there. */
void nntc_borrow_offsets(nntc_buffers *buffers, const nntc_buffers *larger);

#endif
