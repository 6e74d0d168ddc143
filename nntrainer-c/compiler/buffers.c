#include "nntrainer-c/compiler/buffers.h"

#include "nntrainer-c/compiler/passes.h"

typedef struct {
  bool used;
  int32_t first, last;
} lifespan;

/* Op i runs at time i. Results live to the time after the last op, so that no op works in place on them. */
static void find_lifespans(const nntc_graph *g, const nntc_value *viewed, lifespan *spans) {
  for (size_t value = 0; value < g->values.count; value++) {
    spans[value].used = g->values.items[value].kind == NNTC_VALUE_BATCH;
  }
  for (int32_t time = 0; time < (int32_t)g->ops.count; time++) {
    const nntc_op *op = &g->ops.items[time];
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) spans[viewed[op->in[in]]].last = time;
    for (int out = 0; out < NNTC_MAX_OUTPUTS && !op->type->is_view; out++) {
      if (op->out[out]) {
        spans[op->out[out]] = (lifespan){g->values.items[op->out[out]].kind != NNTC_VALUE_STATE, time, time};
      }
    }
  }
  for (size_t i = 0; i < g->results.count; i++) spans[viewed[g->results.items[i]]].last = (int32_t)g->ops.count;
}

/* Whether the op may write over that memory as far as each of its inputs is concerned. */
static bool may_overwrite(const nntc_op *op, const nntc_value *home, nntc_value memory) {
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    if (home[op->in[in]] == memory && !(op->type->in_place & NNTC_OPERAND(in))) return false;
  }
  return true;
}

static void work_in_place(const nntc_graph *g, nntc_value *home, lifespan *spans) {
  for (int32_t time = 0; time < (int32_t)g->ops.count; time++) {
    const nntc_op *op = &g->ops.items[time];
    const nntc_value out = op->out[0];
    if (op->type->is_view) home[out] = home[op->in[0]];
    for (int in = 0; out && op->type->in_place && in < NNTC_MAX_INPUTS && home[out] == out; in++) {
      const nntc_value memory = home[op->in[in]];
      if (!spans[memory].used || spans[memory].last != time || !may_overwrite(op, home, memory) ||
          nntc_tensor_bytes(nntc_tensor_of(g, memory)) != nntc_tensor_bytes(nntc_tensor_of(g, out))) {
        continue;
      }
      home[out] = memory;
      spans[memory].last = spans[out].last;
      spans[out].used = false;
    }
  }
}

static nntc_status list_buffers(const nntc_graph *g, const nntc_device *device, const lifespan *spans,
                                nntc_buffers *buffers) {
  for (nntc_value value = 1; value < (nntc_value)g->values.count; value++) {
    if (!spans[value].used) continue;
    const nntc_raw_tensor *tensor = nntc_tensor_of(g, value);
    const size_t bytes = nntc_tensor_bytes(tensor);
    const nntc_request request = {bytes, nntc_alignment_for(bytes, tensor->dtype->alignment), spans[value].first,
                                  spans[value].last};
    NNTC_TRY(NNTC_APPEND(g->region, &buffers->list, (nntc_buffer){request, .value = value}));
  }
  for (int32_t time = 0; time < (int32_t)g->ops.count; time++) {
    const nntc_op *op = &g->ops.items[time];
    if (!op->type->scratch_bytes) continue;
    nntc_call call = nntc_graph_call(g, op);
    call.device = device;
    const nntc_request request = {op->type->scratch_bytes(&call), NNTC_VECTOR_ALIGNMENT, time, time};
    NNTC_TRY(NNTC_APPEND(g->region, &buffers->list, (nntc_buffer){.request = request}));
  }
  return NNTC_OK;
}

static nntc_status place_buffers(nntc_region *region, const nntc_planner *planner, nntc_buffers *buffers) {
  const size_t count = buffers->list.count;
  nntc_request *requests = NNTC_NEW(region, nntc_request, count);
  size_t *offsets = NNTC_NEW(region, size_t, count);
  if (!requests || !offsets) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < count; i++) requests[i] = buffers->list.items[i].request;
  NNTC_TRY(nntc_plan_offsets(planner, region->context, requests, count, offsets, &buffers->placement));
  for (size_t i = 0; i < count; i++) buffers->list.items[i].offset = offsets[i];
  return NNTC_OK;
}

nntc_status nntc_assign_buffers(nntc_graph *g, const nntc_device *device, bool reuse, nntc_buffers *buffers) {
  *buffers = (nntc_buffers){.home = nntc_find_viewed(g)};
  lifespan *spans = NNTC_PER_VALUE(g, lifespan);
  if (!buffers->home || !spans) return g->status;
  find_lifespans(g, buffers->home, spans);
  if (reuse) work_in_place(g, buffers->home, spans);
  NNTC_TRY(list_buffers(g, device, spans, buffers));
  return place_buffers(g->region, reuse ? &nntc_planner_best_fit : &nntc_planner_no_reuse, buffers);
}

void nntc_borrow_offsets(nntc_buffers *buffers, const nntc_buffers *larger) {
  if (buffers->list.count != larger->list.count) return;
  for (size_t i = 0; i < buffers->list.count; i++) {
    const nntc_request *need = &buffers->list.items[i].request, *room = &larger->list.items[i].request;
    if (need->bytes > room->bytes || need->alignment > room->alignment) return;
    if (need->first < room->first || need->last > room->last) return;
  }
  for (size_t i = 0; i < buffers->list.count; i++) buffers->list.items[i].offset = larger->list.items[i].offset;
  buffers->placement.bytes = larger->placement.bytes;
}
