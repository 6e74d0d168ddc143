/* Buffer assignment. Live ranges follow from the op list; views and in-place ops share their input's buffer. */
#ifndef NNTC_SCHEDULE_BUFFERS_H
#define NNTC_SCHEDULE_BUFFERS_H

#include "graph/graph.h"
#include "memory/planner.h"

typedef struct {
  nntc_request request;
  size_t offset;
  nntc_value value; /* The first value that the buffer holds; 0 for an op's scratch. */
} nntc_buffer;

typedef NNTC_LIST(nntc_buffer) nntc_buffer_list;

typedef struct {
  nntc_buffer_list list, in_file;
  /* For each value, the owner of its memory: a parameter, or the first value of a buffer. */
  nntc_value *home;
  nntc_placement placement;
  size_t file_bytes;
} nntc_buffers;

/* Without `reuse`, no op runs in place and no two buffers overlap. */
nntc_status nntc_list_buffers(nntc_graph *g, const nntc_device *device, bool reuse, nntc_buffers *buffers);
nntc_status nntc_place_buffers(nntc_graph *g, bool reuse, nntc_effort effort, nntc_buffers *buffers);

/* Gives the peak live memory, which no placement can undercut. */
nntc_status nntc_buffers_lower_bound(nntc_graph *g, const nntc_buffers *buffers, size_t *bytes);

size_t nntc_op_scratch_bytes(const nntc_graph *g, const nntc_op *op, const nntc_device *device);

#endif
