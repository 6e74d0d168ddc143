#include "nntrainer-c/schedule/buffers.h"

#include "graph/ops/memory_ops.h"
#include "nntrainer-c/passes/passes.h"
#include "tensor/quant/groups.h"

typedef struct {
  bool used;
  int32_t first, last;
} live_range;

/* Op i runs at time i. Results live to the time after the last op, so that no op works in place on them. */
static void find_live_ranges(const nntc_graph *g, const nntc_value *viewed, live_range *ranges) {
  for (size_t value = 0; value < g->values.count; value++) {
    ranges[value].used = g->values.items[value].kind == NNTC_VALUE_BATCH;
  }
  for (int32_t time = 0; time < (int32_t)g->ops.count; time++) {
    const nntc_op *op = &g->ops.items[time];
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) ranges[viewed[op->in[in]]].last = time;
    for (int out = 0; out < NNTC_MAX_OUTPUTS && !op->type->is_view; out++) {
      if (op->out[out]) {
        ranges[op->out[out]] = (live_range){g->values.items[op->out[out]].kind != NNTC_VALUE_STATE, time, time};
      }
    }
  }
  for (size_t i = 0; i < g->results.count; i++) ranges[viewed[g->results.items[i]]].last = (int32_t)g->ops.count;
}

/* Values that are live into the micro-batch loop, and its accumulators, stay live for the whole loop. */
static void extend_over_micro_batch_loop(const nntc_graph *g, live_range *ranges) {
  int32_t begin = 0;
  for (int32_t time = 0; time < (int32_t)g->ops.count; time++) {
    const nntc_op *op = &g->ops.items[time];
    if (op->type == &nntc_op_micro_batch_begin) begin = time;
    if (op->type->spans_micro_batches) ranges[op->out[0]].first = begin;
    for (size_t value = 0; op->type == &nntc_op_micro_batch_end && value < g->values.count; value++) {
      if (ranges[value].first <= begin && ranges[value].last > begin && ranges[value].last < time) {
        ranges[value].last = time;
      }
    }
  }
}

/* Whether every input of the op that lives in `memory` allows an in-place write. */
static bool may_overwrite(const nntc_op *op, const nntc_value *home, nntc_value memory) {
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    if (home[op->in[in]] == memory && !(op->type->in_place & NNTC_OPERAND(in))) return false;
  }
  return true;
}

static void alias_in_place_outputs(const nntc_graph *g, nntc_value *home, live_range *ranges) {
  for (int32_t time = 0; time < (int32_t)g->ops.count; time++) {
    const nntc_op *op = &g->ops.items[time];
    const nntc_value out = op->out[0];
    if (op->type->is_view) home[out] = home[op->in[0]];
    for (int in = 0; out && op->type->in_place && in < NNTC_MAX_INPUTS && home[out] == out; in++) {
      const nntc_value memory = home[op->in[in]];
      if (!ranges[memory].used || ranges[memory].last != time || !may_overwrite(op, home, memory) ||
          nntc_tensor_bytes(nntc_tensor_of(g, memory)) != nntc_tensor_bytes(nntc_tensor_of(g, out))) {
        continue;
      }
      home[out] = memory;
      ranges[memory].last = ranges[out].last;
      ranges[out].used = false;
    }
  }
}

size_t nntc_op_scratch_bytes(const nntc_graph *g, const nntc_op *op, const nntc_device *device) {
  if (!op->type->scratch_bytes) return 0;
  nntc_call call = nntc_graph_call(g, op);
  call.device = device;
  return op->type->scratch_bytes(&call);
}

static nntc_status add_buffers(const nntc_graph *g, const nntc_device *device, const live_range *ranges,
                               nntc_buffers *buffers) {
  for (nntc_value value = 1; value < (nntc_value)g->values.count; value++) {
    if (!ranges[value].used) continue;
    const nntc_value_info *info = &g->values.items[value];
    const bool is_copy = info->kind == NNTC_VALUE_STATE_COPY;
    const size_t bytes = (is_copy ? nntc_tensor_footprint : nntc_tensor_bytes)(&info->tensor);
    const nntc_request request = {bytes,
                                  nntc_alignment_for(bytes, is_copy ? sizeof(float) : info->tensor.dtype->alignment),
                                  ranges[value].first, ranges[value].last};
    nntc_buffer_list *list = info->kind == NNTC_VALUE_PAGED_OUT ? &buffers->in_file : &buffers->list;
    NNTC_TRY(NNTC_APPEND_FREEING(g->region, list, (nntc_buffer){request, .value = value}));
  }
  for (int32_t time = 0; time < (int32_t)g->ops.count; time++) {
    const nntc_op *op = &g->ops.items[time];
    const nntc_request request = {nntc_op_scratch_bytes(g, op, device), NNTC_VECTOR_ALIGNMENT, time, time};
    if (op->type->scratch_bytes) {
      NNTC_TRY(NNTC_APPEND_FREEING(g->region, &buffers->list, (nntc_buffer){.request = request}));
    }
  }
  return NNTC_OK;
}

nntc_status nntc_list_buffers(nntc_graph *g, const nntc_device *device, bool reuse, nntc_buffers *buffers) {
  *buffers = (nntc_buffers){.home = nntc_find_view_bases(g)};
  live_range *ranges = NNTC_PER_VALUE(g, live_range);
  if (!buffers->home || !ranges) return g->status;
  find_live_ranges(g, buffers->home, ranges);
  extend_over_micro_batch_loop(g, ranges);
  if (reuse) alias_in_place_outputs(g, buffers->home, ranges);
  NNTC_TRY(add_buffers(g, device, ranges, buffers));
  nntc_region_free(g->region, ranges, g->values.count * sizeof *ranges);
  return NNTC_OK;
}

static nntc_request *requests_of(nntc_region *region, const nntc_buffer_list *list) {
  nntc_request *requests = NNTC_NEW(region, nntc_request, list->count);
  for (size_t i = 0; requests && i < list->count; i++) requests[i] = list->items[i].request;
  return requests;
}

nntc_status nntc_buffers_lower_bound(nntc_graph *g, const nntc_buffers *buffers, size_t *bytes) {
  nntc_region work = {.context = g->region->context};
  const nntc_request *requests = requests_of(&work, &buffers->list);
  nntc_pressure pressure = {0};
  const nntc_status status =
      requests ? nntc_measure_pressure(&work, requests, buffers->list.count, &pressure) : NNTC_NO_MEMORY;
  *bytes = pressure.peak;
  nntc_region_release(&work);
  return status;
}

static nntc_status place(nntc_region *region, const nntc_planner *planner, nntc_effort effort,
                         const nntc_buffer_list *list, nntc_placement *placement) {
  const nntc_request *requests = requests_of(region, list);
  size_t *offsets = NNTC_NEW(region, size_t, list->count);
  if (!requests || !offsets) return NNTC_NO_MEMORY;
  NNTC_TRY(nntc_plan_offsets_with(planner, effort, region->context, requests, list->count, offsets, placement));
  for (size_t i = 0; i < list->count; i++) list->items[i].offset = offsets[i];
  return NNTC_OK;
}

nntc_status nntc_place_buffers(nntc_graph *g, bool reuse, nntc_effort effort, nntc_buffers *buffers) {
  nntc_placement file = {0};
  if (buffers->in_file.count) NNTC_TRY(place(g->region, &nntc_planner_best_fit, effort, &buffers->in_file, &file));
  buffers->file_bytes = file.bytes;
  return place(g->region, reuse ? &nntc_planner_search : &nntc_planner_no_reuse, effort, &buffers->list,
               &buffers->placement);
}
