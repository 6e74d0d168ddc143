/* A planner gives each request an offset so that no two that are alive together overlap. It sees only bytes. */
#ifndef NNTC_MEMORY_PLANNER_H
#define NNTC_MEMORY_PLANNER_H

#include <stdint.h>

#include "base/region.h"

typedef struct {
  size_t bytes;
  size_t alignment;    /* A power of two. */
  int32_t first, last; /* Alive at both, and at every time between; from 0. */
} nntc_request;

typedef struct {
  const char *name;
  /* Working memory comes from the region. The requests' bytes add up to at most NNTC_MAX_BYTES. */
  nntc_status (*place)(nntc_region *region, const nntc_request *requests, size_t count, size_t *offsets);
} nntc_planner;

extern const nntc_planner nntc_planner_no_reuse, nntc_planner_best_fit;

typedef struct {
  size_t bytes;             /* Where the highest request ends. */
  size_t lower_bound_bytes; /* The most bytes alive at once. */
  size_t no_reuse_bytes;
} nntc_placement;

nntc_status nntc_plan_offsets(const nntc_planner *planner, const nntc_context *context, const nntc_request *requests,
                              size_t count, size_t *offsets, nntc_placement *placement);

/* Tensors that fill a vector are aligned for vectors, and smaller ones to their element. */
size_t nntc_alignment_for(size_t bytes, size_t element_alignment);

/* For planners: the bytes alive at each time, and the largest of them. */
typedef struct {
  size_t *bytes_at;
  size_t peak;
} nntc_pressure;

nntc_status nntc_measure_pressure(nntc_region *region, const nntc_request *requests, size_t count,
                                  nntc_pressure *pressure);

#endif
