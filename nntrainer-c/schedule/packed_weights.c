#include "nntrainer-c/schedule/packed_weights.h"

#include "base/random.h"

/* Extends a hash by those of some inputs. It is 0 if one of them can change while the parameters do not. */
static uint64_t hash_inputs(const nntc_op *op, unsigned inputs, const uint64_t *hashes, uint64_t hash) {
  hash = nntc_random_bits(hash, (uintptr_t)op->type);
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    if (!(inputs & NNTC_OPERAND(in))) continue;
    if (op->in[in] && !hashes[op->in[in]]) return 0;
    hash = nntc_random_bits(hash, hashes[op->in[in]]);
  }
  return hash;
}

void nntc_request_packing(nntc_graph *g, const nntc_device *device, nntc_packing_request *requests) {
  uint64_t *hashes = NNTC_PER_VALUE(g, uint64_t);
  nntc_packing_request **producers = NNTC_PER_VALUE(g, nntc_packing_request *);
  if (!hashes || !producers) return;
  for (size_t value = 1; value < g->values.count; value++) {
    const nntc_value_info *info = &g->values.items[value];
    if (info->kind == NNTC_VALUE_STATE) hashes[value] = info->parameter + 1;
  }
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_op *op = &g->ops.items[i];
    const nntc_op_type *type = op->type;
    if (type->is_view) hashes[op->out[0]] = hash_inputs(op, NNTC_OPERAND(0), hashes, 0);
    if (type->hash_params) hashes[op->out[0]] = hash_inputs(op, ~0U, hashes, type->hash_params(op->params));
    if (type->is_only_packed) producers[op->out[0]] = &requests[i];
    if (!type->packing) continue;
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
      if (producers[op->in[in]]) producers[op->in[in]]->reader = &requests[i];
    }
    nntc_call call = nntc_graph_call(g, op);
    call.device = device;
    const nntc_packed_form packing = type->packing(&call);
    if (!packing.bytes) continue;
    requests[i].key = hash_inputs(op, type->packed_inputs, hashes, nntc_random_bits(packing.format, packing.bytes));
    requests[i].bytes = nntc_align(packing.bytes, NNTC_VECTOR_ALIGNMENT);
  }
}

nntc_packed_weight *nntc_find_packed_weight(const nntc_packed_weights *weights, uint64_t key) {
  for (size_t i = 0; key && i < weights->count; i++) {
    if (weights->items[i].key == key) return &weights->items[i];
  }
  return NULL;
}

nntc_status nntc_add_packed_weights(nntc_packed_weights *weights, nntc_region *region,
                                    const nntc_packing_request *requests, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (!requests[i].key || nntc_find_packed_weight(weights, requests[i].key)) continue;
    NNTC_TRY(NNTC_APPEND_FREEING(region, weights, (nntc_packed_weight){requests[i].key, requests[i].bytes}));
  }
  return NNTC_OK;
}

size_t nntc_place_packed_weights(const nntc_packed_weights *weights, size_t arena_bytes, size_t room) {
  size_t taken = 0;
  for (size_t i = 0; i < weights->count; i++) {
    nntc_packed_weight *weight = &weights->items[i];
    const size_t offset = nntc_align(arena_bytes + taken, NNTC_VECTOR_ALIGNMENT);
    const size_t needed = offset - arena_bytes + weight->bytes;
    weight->uses = 0;
    weight->offset = needed <= room ? offset : 0;
    if (weight->offset) taken = needed;
  }
  return taken;
}

bool nntc_use_packed_weight(nntc_packed_weight *weight, uint64_t generation, unsigned char *pool,
                            const nntc_op_type *type, nntc_call *call) {
  if (!weight->offset) return false;
  const int earlier_uses = weight->generation == generation ? weight->uses : 0;
  weight->generation = generation;
  weight->uses = earlier_uses ? 2 : 1;
  if (earlier_uses) call->packed = pool + weight->offset;
  if (earlier_uses == 1) type->pack(call);
  return earlier_uses == 1;
}
