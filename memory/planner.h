/* A planner gives each request an offset so that no two that are alive together overlap. It sees only bytes. */
#ifndef NNTC_MEMORY_PLANNER_H
#define NNTC_MEMORY_PLANNER_H

#include <stdint.h>

#include "base/region.h"

typedef struct {
  size_t bytes;
  size_t alignment;    /* A power of two. */
  int32_t first, last; /* The lifetime, as an inclusive range of time steps from 0. */
} nntc_request;

/* When a planner may stop looking for better. */
typedef struct {
  size_t enough_bytes; /* It is raised to within a little of the lower bound. */
  int64_t work;        /* The budget, in pairs of requests compared. */
} nntc_effort;

/* The default effort takes at most a fraction of a second. */
#define NNTC_DEFAULT_EFFORT ((nntc_effort){.work = 50000000})

typedef struct {
  const char *name;
  /* Working memory comes from the region. The requests' bytes add up to at most NNTC_MAX_BYTES. */
  nntc_status (*place)(nntc_region *region, const nntc_request *requests, size_t count, nntc_effort effort,
                       size_t *offsets);
} nntc_planner;

extern const nntc_planner nntc_planner_no_reuse, nntc_planner_best_fit, nntc_planner_search;

typedef struct {
  size_t bytes;             /* The size of the arena. */
  size_t lower_bound_bytes; /* The peak live memory. */
  size_t no_reuse_bytes;
} nntc_placement;

nntc_status nntc_plan_offsets(const nntc_planner *planner, const nntc_context *context, const nntc_request *requests,
                              size_t count, size_t *offsets, nntc_placement *placement);
nntc_status nntc_plan_offsets_with(const nntc_planner *planner, nntc_effort effort, const nntc_context *context,
                                   const nntc_request *requests, size_t count, size_t *offsets,
                                   nntc_placement *placement);

/* Returns the end of the highest request, which is the size of the arena. */
size_t nntc_placed_bytes(const nntc_request *requests, size_t count, const size_t *offsets);

/* Tensors that fill a vector are aligned for vectors, and smaller ones to their element. */
size_t nntc_alignment_for(size_t bytes, size_t element_alignment);

/* Memory pressure: the live bytes at each time step, and their peak. */
typedef struct {
  size_t *bytes_at;
  size_t times, peak;
} nntc_pressure;

nntc_status nntc_measure_pressure(nntc_region *region, const nntc_request *requests, size_t count,
                                  nntc_pressure *pressure);

#endif
