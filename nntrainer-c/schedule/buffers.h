/* Where a finished graph's values live. Lifespans are derived from the op list; views and in-place ops share buffers.
 */
#ifndef NNTC_SCHEDULE_BUFFERS_H
#define NNTC_SCHEDULE_BUFFERS_H

#include "graph/graph.h"
#include "memory/planner.h"

typedef struct {
  nntc_request request;
  size_t offset;
  nntc_value value; /* The first that it holds; absent for scratch. */
} nntc_buffer;

typedef NNTC_LIST(nntc_buffer) nntc_buffer_list;

typedef struct {
  nntc_buffer_list list, in_file;
  /* For each value, the one that it shares memory with: state, or the first value of a buffer. */
  nntc_value *home;
  nntc_placement placement;
  size_t file_bytes;
} nntc_buffers;

/* Without `reuse`, no byte serves twice. */
nntc_status nntc_list_buffers(nntc_graph *g, const nntc_device *device, bool reuse, nntc_buffers *buffers);
nntc_status nntc_place_buffers(nntc_graph *g, bool reuse, nntc_effort effort, nntc_buffers *buffers);

/* The most bytes alive at once. */
nntc_status nntc_buffers_lower_bound(nntc_graph *g, const nntc_buffers *buffers, size_t *bytes);

size_t nntc_op_scratch_bytes(const nntc_graph *g, const nntc_op *op, const nntc_device *device);

#endif
