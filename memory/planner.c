#include "memory/planner.h"

#include <assert.h>

#include "base/sizes.h"

size_t nntc_alignment_for(size_t bytes, size_t element_alignment) {
  return bytes >= NNTC_VECTOR_ALIGNMENT ? NNTC_VECTOR_ALIGNMENT : element_alignment;
}

nntc_status nntc_measure_pressure(nntc_region *region, const nntc_request *requests, size_t count,
                                  nntc_pressure *pressure) {
  size_t times = 0;
  for (size_t i = 0; i < count; i++) times = nntc_max_bytes(times, (size_t)requests[i].last + 1);
  size_t *bytes_at = NNTC_NEW(region, size_t, times + 1);
  if (!bytes_at) return NNTC_NO_MEMORY;

  /* First the change at each time, which may wrap below zero, then its running sum, which cannot. */
  for (size_t i = 0; i < count; i++) {
    bytes_at[requests[i].first] += requests[i].bytes;
    bytes_at[requests[i].last + 1] -= requests[i].bytes;
  }
  *pressure = (nntc_pressure){bytes_at, times, .peak = bytes_at[0]};
  for (size_t time = 1; time < times; time++) {
    bytes_at[time] += bytes_at[time - 1];
    pressure->peak = nntc_max_bytes(pressure->peak, bytes_at[time]);
  }
  return NNTC_OK;
}

size_t nntc_placed_bytes(const nntc_request *requests, size_t count, const size_t *offsets) {
  size_t bytes = 0;
  for (size_t i = 0; i < count; i++) bytes = nntc_max_bytes(bytes, offsets[i] + requests[i].bytes);
  return bytes;
}

nntc_status nntc_plan_offsets(const nntc_planner *planner, const nntc_context *context, const nntc_request *requests,
                              size_t count, size_t *offsets, nntc_placement *placement) {
  return nntc_plan_offsets_with(planner, NNTC_DEFAULT_EFFORT, context, requests, count, offsets, placement);
}

nntc_status nntc_plan_offsets_with(const nntc_planner *planner, nntc_effort effort, const nntc_context *context,
                                   const nntc_request *requests, size_t count, size_t *offsets,
                                   nntc_placement *placement) {
  size_t total = 0;
  for (size_t i = 0; i < count; i++) {
    assert(requests[i].first >= 0 && requests[i].first <= requests[i].last);
    total = nntc_align(total, requests[i].alignment) + requests[i].bytes;
    if (requests[i].bytes > NNTC_MAX_BYTES || total > NNTC_MAX_BYTES) {
      return NNTC_FAIL(NNTC_NO_MEMORY, "the tensors are too large: together they exceed %zu bytes", NNTC_MAX_BYTES);
    }
  }

  nntc_region region = {.context = context};
  nntc_pressure pressure = {0};
  nntc_status status = nntc_measure_pressure(&region, requests, count, &pressure);
  if (status != NNTC_OK) goto done;
  effort.enough_bytes = nntc_max_bytes(effort.enough_bytes, pressure.peak + pressure.peak / 256);
  status = planner->place(&region, requests, count, effort, offsets);
  if (status != NNTC_OK) goto done;
  *placement = (nntc_placement){nntc_placed_bytes(requests, count, offsets), pressure.peak, total};
  assert(placement->bytes >= placement->lower_bound_bytes);
done:
  nntc_region_release(&region);
  return status;
}

/* Places requests one after another. It serves persistent state, and is the reference for the other planners. */
static nntc_status place_without_reuse(nntc_region *region, const nntc_request *requests, size_t count,
                                       nntc_effort effort, size_t *offsets) {
  size_t end = 0;
  for (size_t i = 0; i < count; i++) {
    offsets[i] = nntc_align(end, requests[i].alignment);
    end = offsets[i] + requests[i].bytes;
  }
  return NNTC_OK;
}

const nntc_planner nntc_planner_no_reuse = {.name = "no_reuse", .place = place_without_reuse};
