/* Simulates the step op by op. When the next op does not fit, values are evicted from the resident set. When it reads
 * an evicted value, that is paged in or recomputed. The ops that the simulation runs form the new op list. */
#include "nntrainer-c/schedule/rematerialize.h"

#include <assert.h>
#include <stdlib.h>

#include "graph/ops/memory_ops.h"
#include "nntrainer-c/passes/passes.h"
#include "nntrainer-c/schedule/resident_set.h"

/* A schedule with more ops is thrashing, and its own list would take more memory than it saves. */
static size_t max_ops(const nntc_liveness *liveness, bool may_page) {
  const int64_t ops = (int64_t)liveness->ops.count;
  return (size_t)nntc_min(16 * ops + 64, (may_page ? 3 : 2) * ops + 1500);
}

typedef struct {
  nntc_graph *g;
  const nntc_liveness *liveness;
  nntc_remat_options options;
  size_t max_ops;
  nntc_resident_set resident_set;
  NNTC_LIST(int32_t) to_recompute; /* The ops that recompute the evicted inputs of the current op. */
  bool *is_queued;
  nntc_value_list pinned_by_loop; /* The values that stay resident for the whole micro-batch loop. */
  nntc_range *equivalent_limits;
  bool has_failed;
} simulation;

static bool is_running(const simulation *sim) { return !sim->has_failed && sim->g->status == NNTC_OK; }

/* Returns 0 for no value, and for a parameter that lives outside the arena. */
static nntc_value root_of(const simulation *sim, nntc_value value) {
  const nntc_value_liveness *entry = &sim->liveness->values[value];
  return entry->is_state && !sim->options.pages_parameters ? 0 : entry->root;
}

static nntc_residency *residency(const simulation *sim, nntc_value value) {
  return &sim->resident_set.by_value[root_of(sim, value)];
}

static nntc_value transfer(simulation *sim, const nntc_op_type *type, nntc_value from, nntc_value root) {
  nntc_graph *g = sim->g;
  const nntc_value_info info = g->values.items[root];
  g->layer = info.layer;
  g->kind = info.kind == NNTC_VALUE_STATE ? NNTC_VALUE_STATE_COPY
                                          : (info.kind == NNTC_VALUE_BATCH ? NNTC_VALUE_ACTIVATION : info.kind);
  if (type == &nntc_op_page_out) g->kind = NNTC_VALUE_PAGED_OUT;
  return nntc_emit_described(g, type, from, info.tensor);
}

/* Only this function reads the limit, so it can track which other limits would give the same schedule. */
static bool exceeds_limit(const simulation *sim, size_t more_bytes) {
  const size_t bytes = sim->resident_set.bytes + more_bytes;
  const bool exceeds = bytes > sim->options.max_bytes;
  nntc_range *limits = sim->equivalent_limits;
  if (exceeds) {
    limits->end = nntc_min(limits->end, (int64_t)bytes);
  } else {
    limits->begin = nntc_max(limits->begin, (int64_t)bytes);
  }
  return exceeds;
}

static void make_room(simulation *sim, size_t bytes) {
  while (is_running(sim) && exceeds_limit(sim, bytes)) {
    bool must_store = false;
    const nntc_value victim = nntc_choose_victim(&sim->resident_set, &must_store);
    sim->has_failed = !victim;
    if (!victim) return;
    nntc_residency *entry = &sim->resident_set.by_value[victim];
    if (must_store) entry->stored = transfer(sim, &nntc_op_page_out, entry->copy, victim);
    nntc_graph_set_status(sim->g, nntc_resident_set_remove(&sim->resident_set, victim));
  }
}

static void page_in(simulation *sim, nntc_value root) {
  const nntc_residency *entry = &sim->resident_set.by_value[root];
  if (!root || entry->copy) return;
  make_room(sim, sim->liveness->values[root].bytes);
  sim->has_failed |= !entry->stored;
  if (is_running(sim)) {
    nntc_resident_set_add(&sim->resident_set, root, transfer(sim, &nntc_op_page_in, entry->stored, root));
  }
}

/* Returns the value that replaces one of the old op list. Views are emitted anew for each consumer. */
static nntc_value operand_for(simulation *sim, nntc_value value) {
  const nntc_value_liveness *entry = &sim->liveness->values[value];
  const nntc_value memory = root_of(sim, value) ? residency(sim, value)->copy : entry->viewed;
  if (entry->viewed == value) return memory;
  nntc_op view = sim->liveness->ops.items[entry->producer];
  view.in[0] = memory;
  view.out[0] = nntc_graph_add_like(sim->g, value);
  nntc_append_op(sim->g, view);
  return view.out[0];
}

/* A recomputed op runs before the current op, so the current op's uses still count. */
static bool is_dead(simulation *sim, nntc_value root, bool is_recomputed, int32_t own_pins) {
  const nntc_residency *entry = &sim->resident_set.by_value[root];
  return root && entry->copy && entry->pins <= own_pins && !entry->holds &&
         nntc_next_use(&sim->resident_set, root, sim->resident_set.now + !is_recomputed) == NNTC_NEVER;
}

static bool works_in_place(simulation *sim, const nntc_op *op, bool is_recomputed) {
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    const nntc_value root = root_of(sim, op->in[in]);
    if ((op->type->in_place & NNTC_OPERAND(in)) && is_dead(sim, root, is_recomputed, 1) &&
        sim->liveness->values[root].bytes == sim->liveness->values[op->out[0]].bytes) {
      return true;
    }
  }
  return false;
}

static void free_if_dead(simulation *sim, nntc_value value, bool is_recomputed) {
  const nntc_value root = root_of(sim, value);
  const nntc_residency *entry = &sim->resident_set.by_value[root];
  const int32_t now = sim->resident_set.now, backward = (int32_t)sim->liveness->end_of_forward;
  const bool drops = sim->liveness->values[root].is_dropped && entry->copy && !entry->pins && !entry->holds &&
                     !is_recomputed && now < backward && nntc_next_use(&sim->resident_set, root, now + 1) >= backward;
  if (drops || is_dead(sim, root, is_recomputed, 0)) {
    nntc_graph_set_status(sim->g, nntc_resident_set_remove(&sim->resident_set, root));
  }
}

static void write_back(simulation *sim, const nntc_op *update) {
  for (int i = 0; i < update->type->updated_inputs; i++) {
    nntc_residency *entry = residency(sim, update->in[i]);
    if (!update->in[i]) continue;
    nntc_append_op(
        sim->g, (nntc_op){&nntc_op_write_back, {entry->stored, entry->copy}, {update->out[i]}, .layer = update->layer});
    entry->stored = update->out[i];
  }
}

static void add_outputs(simulation *sim, const nntc_op *old, nntc_op *op, bool is_recomputed) {
  for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
    if (!old->out[out]) continue;
    if (is_recomputed) op->out[out] = nntc_graph_add_like(sim->g, old->out[out]);
    if (!residency(sim, old->out[out])->copy) nntc_resident_set_add(&sim->resident_set, old->out[out], op->out[out]);
  }
}

static void simulate_op(simulation *sim, int32_t index, bool is_recomputed) {
  const nntc_op *old = &sim->liveness->ops.items[index];
  assert(is_recomputed ? index < sim->resident_set.now : index == sim->resident_set.now);
  const bool updates = old->type->updated_inputs;
  nntc_op op = *old;
  op.is_recomputed = is_recomputed;
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    residency(sim, old->in[in])->pins++;
    residency(sim, old->in[in])->holds--;
  }
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) page_in(sim, root_of(sim, old->in[in]));
  size_t bytes = sim->liveness->scratch_bytes[index];
  for (int out = works_in_place(sim, old, is_recomputed);
       out < NNTC_MAX_OUTPUTS && !updates && !old->type->spans_micro_batches; out++) {
    bytes += sim->liveness->values[old->out[out]].bytes;
  }
  make_room(sim, bytes);
  sim->has_failed |= sim->g->ops.count > sim->max_ops;
  if (!is_running(sim)) return;

  for (int in = 0; in < NNTC_MAX_INPUTS; in++) op.in[in] = operand_for(sim, old->in[in]);
  if (!updates) add_outputs(sim, old, &op, is_recomputed);
  for (int out = 0; updates && sim->options.pages_parameters && out < NNTC_MAX_OUTPUTS; out++) op.out[out] = 0;
  nntc_append_op(sim->g, op);
  if (updates && sim->options.pages_parameters) write_back(sim, old);
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) residency(sim, old->in[in])->pins--;
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) free_if_dead(sim, old->in[in], is_recomputed);
  for (int out = 0; out < NNTC_MAX_OUTPUTS && !updates; out++) free_if_dead(sim, old->out[out], is_recomputed);
}

static void hold(simulation *sim, nntc_value value) {
  const nntc_value root = root_of(sim, value);
  nntc_residency *entry = &sim->resident_set.by_value[root];
  const int32_t producer = sim->liveness->values[root].producer;
  entry->holds++;
  if (!root || entry->copy || entry->stored) return;
  sim->has_failed |= !sim->liveness->values[root].is_recomputable;
  if (sim->has_failed || sim->is_queued[producer]) return;
  sim->is_queued[producer] = true;
  nntc_graph_set_status(sim->g, NNTC_APPEND(sim->g->region, &sim->to_recompute, producer));
}

static int compare_times(const void *left, const void *right) {
  return *(const int32_t *)left - *(const int32_t *)right;
}

/* Recomputes the values that are neither resident nor paged out, and adds one hold to each value. */
static void materialize(simulation *sim, const nntc_value *values, size_t count) {
  sim->to_recompute.count = 0;
  for (size_t i = 0; i < count; i++) hold(sim, values[i]);
  for (size_t i = 0; i < sim->to_recompute.count; i++) {
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) hold(sim, sim->liveness->ops.items[sim->to_recompute.items[i]].in[in]);
  }
  if (sim->to_recompute.count) {
    qsort(sim->to_recompute.items, sim->to_recompute.count, sizeof *sim->to_recompute.items, compare_times);
  }
  for (size_t i = 0; i < sim->to_recompute.count && is_running(sim); i++) {
    sim->is_queued[sim->to_recompute.items[i]] = false;
    simulate_op(sim, sim->to_recompute.items[i], true);
  }
}

/* Every iteration must find the same memory, so the resident values and the loop's accumulators are pinned. */
static void enter_loop(simulation *sim) {
  for (size_t i = (size_t)sim->resident_set.now; sim->liveness->ops.items[i].type != &nntc_op_micro_batch_end; i++) {
    const nntc_op *op = &sim->liveness->ops.items[i];
    if (!op->type->spans_micro_batches) continue;
    make_room(sim, sim->liveness->values[op->out[0]].bytes);
    nntc_resident_set_add(&sim->resident_set, op->out[0], op->out[0]);
    residency(sim, op->out[0])->pins++;
    nntc_graph_set_status(sim->g, NNTC_APPEND(sim->g->region, &sim->pinned_by_loop, op->out[0]));
  }
  for (size_t i = 0; i < sim->resident_set.count; i++) {
    sim->resident_set.by_value[sim->resident_set.list[i]].pins++;
    nntc_graph_set_status(sim->g, NNTC_APPEND(sim->g->region, &sim->pinned_by_loop, sim->resident_set.list[i]));
  }
  sim->resident_set.fixed_count = sim->resident_set.count;
}

static void leave_loop(simulation *sim) {
  sim->resident_set.fixed_count = 0;
  for (size_t i = 0; i < sim->pinned_by_loop.count; i++) {
    residency(sim, sim->pinned_by_loop.items[i])->pins--;
    free_if_dead(sim, sim->pinned_by_loop.items[i], false);
  }
}

static void add_inputs_and_state(simulation *sim) {
  for (nntc_value value = 1; value < (nntc_value)sim->liveness->value_count; value++) {
    const nntc_value_kind kind = sim->g->values.items[value].kind;
    if (kind == NNTC_VALUE_BATCH) nntc_resident_set_add(&sim->resident_set, value, value);
    if (kind == NNTC_VALUE_STATE) sim->resident_set.by_value[value].stored = value;
  }
  sim->has_failed = exceeds_limit(sim, 0);
}

/* Frees the values that were retained past their last use, so that others could be recomputed from them. */
static void free_retained_values(simulation *sim) {
  for (size_t i = sim->resident_set.count; i--;) {
    if (sim->liveness->values[sim->resident_set.list[i]].retained_until == sim->resident_set.now) {
      free_if_dead(sim, sim->resident_set.list[i], false);
    }
  }
}

static void materialize_results(simulation *sim) {
  nntc_value_list *results = &sim->g->results;
  materialize(sim, results->items, results->count);
  for (size_t i = 0; i < results->count; i++) residency(sim, results->items[i])->pins++;
  for (size_t i = 0; i < results->count; i++) page_in(sim, root_of(sim, results->items[i]));
  for (size_t i = 0; i < results->count && is_running(sim); i++) {
    results->items[i] = operand_for(sim, results->items[i]);
  }
}

bool nntc_rematerialize(nntc_graph *g, const nntc_liveness *liveness, nntc_remat_options options,
                        nntc_range *equivalent_limits) {
  *equivalent_limits = (nntc_range){0, INT64_MAX};
  simulation sim = {g,
                    liveness,
                    options,
                    max_ops(liveness, options.may_page),
                    .equivalent_limits = equivalent_limits,
                    .is_queued = nntc_pass_array(g, liveness->ops.count, sizeof(bool))};
  if (!sim.is_queued ||
      !nntc_graph_set_status(g, nntc_resident_set_init(&sim.resident_set, liveness, g->region, options.may_page))) {
    return false;
  }
  (void)nntc_take_ops(g);
  add_inputs_and_state(&sim);
  for (int32_t *now = &sim.resident_set.now; *now < (int32_t)liveness->ops.count && is_running(&sim); ++*now) {
    const nntc_op *op = &liveness->ops.items[*now];
    if (op->type->is_view) continue;
    if (op->type == &nntc_op_micro_batch_begin) enter_loop(&sim);
    materialize(&sim, op->in, NNTC_MAX_INPUTS);
    if (is_running(&sim)) simulate_op(&sim, *now, false);
    if (op->type == &nntc_op_micro_batch_end) leave_loop(&sim);
    if (options.max_bytes != SIZE_MAX && liveness->ends_retention[*now]) free_retained_values(&sim);
  }
  if (is_running(&sim)) materialize_results(&sim);
  if (is_running(&sim)) nntc_prune(g);
  return is_running(&sim);
}
