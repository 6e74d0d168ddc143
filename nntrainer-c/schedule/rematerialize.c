/* Rehearses the step op by op. When the next op does not fit, values are evicted; when it reads one that is absent,
 * that is paged in, or made again from whatever is left. The ops that this takes are the new list. */
#include "nntrainer-c/schedule/rematerialize.h"

#include <stdlib.h>

#include "graph/ops/memory_ops.h"
#include "nntrainer-c/passes/passes.h"
#include "nntrainer-c/schedule/resident_set.h"

/* A schedule with more ops is thrashing, and its own list would take more memory than it saves. */
static size_t most_ops(const nntc_uses *uses, bool may_page) {
  const int64_t ops = (int64_t)uses->ops.count;
  return (size_t)nntc_min(16 * ops + 64, (may_page ? 3 : 2) * ops + 1500);
}

typedef struct {
  nntc_graph *g;
  const nntc_uses *uses;
  nntc_remat_options how;
  size_t most_ops;
  nntc_resident_set residents;
  NNTC_LIST(int32_t) cone; /* The ops that make the absent inputs of the current one. */
  bool *is_in_cone;
  nntc_value_list looped; /* Pinned while the slices run. */
  nntc_range *alike;
  bool is_stuck;
} rehearsal;

static bool goes_on(const rehearsal *r) { return !r->is_stuck && r->g->status == NNTC_OK; }

/* Absent for no value, and for state that lies in memory of its own. */
static nntc_value root_of(const rehearsal *r, nntc_value value) {
  const nntc_value_uses *of = &r->uses->values[value];
  return of->is_state && !r->how.pages_state ? 0 : of->root;
}

static nntc_residence *residence(const rehearsal *r, nntc_value value) { return &r->residents.of[root_of(r, value)]; }

static nntc_value transfer(rehearsal *r, const nntc_op_type *type, nntc_value from, nntc_value root) {
  nntc_graph *g = r->g;
  const nntc_value_info info = g->values.items[root];
  g->layer = info.layer;
  g->kind = info.kind == NNTC_VALUE_STATE ? NNTC_VALUE_STATE_COPY
                                          : (info.kind == NNTC_VALUE_BATCH ? NNTC_VALUE_ACTIVATION : info.kind);
  if (type == &nntc_op_page_out) g->kind = NNTC_VALUE_PAGED_OUT;
  return nntc_emit_described(g, type, from, info.tensor);
}

/* Only here does the size of the limit have a say. */
static bool lacks_room(const rehearsal *r, size_t more_bytes) {
  const size_t bytes = r->residents.bytes + more_bytes;
  const bool lacks = bytes > r->how.max_bytes;
  if (lacks) r->alike->end = nntc_min(r->alike->end, (int64_t)bytes);
  if (!lacks) r->alike->begin = nntc_max(r->alike->begin, (int64_t)bytes);
  return lacks;
}

static void make_room(rehearsal *r, size_t bytes) {
  while (goes_on(r) && lacks_room(r, bytes)) {
    bool must_store = false;
    const nntc_value victim = nntc_choose_victim(&r->residents, &must_store);
    r->is_stuck = !victim;
    if (!victim) return;
    nntc_residence *of = &r->residents.of[victim];
    if (must_store) of->stored = transfer(r, &nntc_op_page_out, of->copy, victim);
    nntc_graph_set_status(r->g, nntc_resident_set_remove(&r->residents, victim));
  }
}

static void page_in(rehearsal *r, nntc_value root) {
  const nntc_residence *of = &r->residents.of[root];
  if (!root || of->copy) return;
  make_room(r, r->uses->values[root].bytes);
  r->is_stuck |= !of->stored;
  if (goes_on(r)) nntc_resident_set_add(&r->residents, root, transfer(r, &nntc_op_page_in, of->stored, root));
}

/* What an op reads in place of a value of the old list. Views are made afresh for each reader. */
static nntc_value operand_for(rehearsal *r, nntc_value value) {
  const nntc_value_uses *of = &r->uses->values[value];
  const nntc_value memory = root_of(r, value) ? residence(r, value)->copy : of->viewed;
  if (of->viewed == value) return memory;
  nntc_op view = r->uses->ops.items[of->maker];
  view.in[0] = memory;
  view.out[0] = nntc_graph_add_like(r->g, value);
  nntc_append_op(r->g, view);
  return view.out[0];
}

/* An op that is run again comes before the current one, so the current one's uses are still ahead. */
static bool is_spent(rehearsal *r, nntc_value root, bool again, int32_t own_pins) {
  const nntc_residence *of = &r->residents.of[root];
  return root && of->copy && of->pins <= own_pins && !of->holds &&
         nntc_next_need(&r->residents, root, r->residents.now + !again) == NNTC_NEVER;
}

static bool works_in_place(rehearsal *r, const nntc_op *op, bool again) {
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    const nntc_value root = root_of(r, op->in[in]);
    if ((op->type->in_place & NNTC_OPERAND(in)) && is_spent(r, root, again, 1) &&
        r->uses->values[root].bytes == r->uses->values[op->out[0]].bytes) {
      return true;
    }
  }
  return false;
}

static void retire(rehearsal *r, nntc_value value, bool again) {
  const nntc_value root = root_of(r, value);
  const nntc_residence *of = &r->residents.of[root];
  const int32_t now = r->residents.now, backward = (int32_t)r->uses->end_of_forward;
  const bool drops = r->uses->values[root].is_dropped && of->copy && !of->pins && !of->holds && !again &&
                     now < backward && nntc_next_need(&r->residents, root, now + 1) >= backward;
  if (drops || is_spent(r, root, again, 0)) nntc_graph_set_status(r->g, nntc_resident_set_remove(&r->residents, root));
}

static void write_back(rehearsal *r, const nntc_op *update) {
  for (int i = 0; i < update->type->updated_inputs; i++) {
    nntc_residence *of = residence(r, update->in[i]);
    if (!update->in[i]) continue;
    nntc_append_op(r->g,
                   (nntc_op){&nntc_op_write_back, {of->stored, of->copy}, {update->out[i]}, .layer = update->layer});
    of->stored = update->out[i];
  }
}

static void enter_outputs(rehearsal *r, const nntc_op *old, nntc_op *op, bool again) {
  for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
    if (!old->out[out]) continue;
    if (again) op->out[out] = nntc_graph_add_like(r->g, old->out[out]);
    if (!residence(r, old->out[out])->copy) nntc_resident_set_add(&r->residents, old->out[out], op->out[out]);
  }
}

static void run(rehearsal *r, int32_t index, bool again) {
  const nntc_op *old = &r->uses->ops.items[index];
  const bool updates = old->type->updated_inputs;
  nntc_op op = *old;
  op.is_recomputed = again;
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    residence(r, old->in[in])->pins++;
    residence(r, old->in[in])->holds--;
  }
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) page_in(r, root_of(r, old->in[in]));
  size_t bytes = r->uses->scratch_bytes[index];
  for (int out = works_in_place(r, old, again); out < NNTC_MAX_OUTPUTS && !updates && !old->type->spans_micro_batches;
       out++) {
    bytes += r->uses->values[old->out[out]].bytes;
  }
  make_room(r, bytes);
  r->is_stuck |= r->g->ops.count > r->most_ops;
  if (!goes_on(r)) return;

  for (int in = 0; in < NNTC_MAX_INPUTS; in++) op.in[in] = operand_for(r, old->in[in]);
  if (!updates) enter_outputs(r, old, &op, again);
  for (int out = 0; updates && r->how.pages_state && out < NNTC_MAX_OUTPUTS; out++) op.out[out] = 0;
  nntc_append_op(r->g, op);
  if (updates && r->how.pages_state) write_back(r, old);
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) residence(r, old->in[in])->pins--;
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) retire(r, old->in[in], again);
  for (int out = 0; out < NNTC_MAX_OUTPUTS && !updates; out++) retire(r, old->out[out], again);
}

static void hold(rehearsal *r, nntc_value value) {
  const nntc_value root = root_of(r, value);
  nntc_residence *of = &r->residents.of[root];
  const int32_t maker = r->uses->values[root].maker;
  of->holds++;
  if (!root || of->copy || of->stored) return;
  r->is_stuck |= !r->uses->values[root].can_redo;
  if (r->is_stuck || r->is_in_cone[maker]) return;
  r->is_in_cone[maker] = true;
  nntc_graph_set_status(r->g, NNTC_APPEND(r->g->region, &r->cone, maker));
}

static int compare_times(const void *left, const void *right) {
  return *(const int32_t *)left - *(const int32_t *)right;
}

/* Leaves each value held once, and in memory or in a file. */
static void restore(rehearsal *r, const nntc_value *values, size_t count) {
  r->cone.count = 0;
  for (size_t i = 0; i < count; i++) hold(r, values[i]);
  for (size_t i = 0; i < r->cone.count; i++) {
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) hold(r, r->uses->ops.items[r->cone.items[i]].in[in]);
  }
  if (r->cone.count) qsort(r->cone.items, r->cone.count, sizeof *r->cone.items, compare_times);
  for (size_t i = 0; i < r->cone.count && goes_on(r); i++) {
    r->is_in_cone[r->cone.items[i]] = false;
    run(r, r->cone.items[i], true);
  }
}

/* Every slice must find memory as the first did, so what is there stays, and so does what the slices fill. */
static void enter_loop(rehearsal *r) {
  for (size_t i = (size_t)r->residents.now; r->uses->ops.items[i].type != &nntc_op_micro_batch_end; i++) {
    const nntc_op *op = &r->uses->ops.items[i];
    if (!op->type->spans_micro_batches) continue;
    make_room(r, r->uses->values[op->out[0]].bytes);
    nntc_resident_set_add(&r->residents, op->out[0], op->out[0]);
    residence(r, op->out[0])->pins++;
    nntc_graph_set_status(r->g, NNTC_APPEND(r->g->region, &r->looped, op->out[0]));
  }
  for (size_t i = 0; i < r->residents.count; i++) {
    r->residents.of[r->residents.list[i]].pins++;
    nntc_graph_set_status(r->g, NNTC_APPEND(r->g->region, &r->looped, r->residents.list[i]));
  }
  r->residents.fixed_count = r->residents.count;
}

static void leave_loop(rehearsal *r) {
  r->residents.fixed_count = 0;
  for (size_t i = 0; i < r->looped.count; i++) {
    residence(r, r->looped.items[i])->pins--;
    retire(r, r->looped.items[i], false);
  }
}

static void enter_sources(rehearsal *r) {
  for (nntc_value value = 1; value < (nntc_value)r->uses->value_count; value++) {
    const nntc_value_kind kind = r->g->values.items[value].kind;
    if (kind == NNTC_VALUE_BATCH) nntc_resident_set_add(&r->residents, value, value);
    if (kind == NNTC_VALUE_STATE) r->residents.of[value].stored = value;
  }
  r->is_stuck = lacks_room(r, 0);
}

/* Sources outlive their last reader for the sake of others, so no op's end is there to retire them. */
static void retire_sources(rehearsal *r) {
  for (size_t i = r->residents.count; i--;) {
    if (r->uses->values[r->residents.list[i]].kept_until == r->residents.now) retire(r, r->residents.list[i], false);
  }
}

static void bring_in_results(rehearsal *r) {
  nntc_value_list *results = &r->g->results;
  restore(r, results->items, results->count);
  for (size_t i = 0; i < results->count; i++) residence(r, results->items[i])->pins++;
  for (size_t i = 0; i < results->count; i++) page_in(r, root_of(r, results->items[i]));
  for (size_t i = 0; i < results->count && goes_on(r); i++) results->items[i] = operand_for(r, results->items[i]);
}

bool nntc_rematerialize(nntc_graph *g, const nntc_uses *uses, nntc_remat_options how, nntc_range *alike) {
  *alike = (nntc_range){0, INT64_MAX};
  rehearsal r = {g,
                 uses,
                 how,
                 most_ops(uses, how.may_page),
                 .alike = alike,
                 .is_in_cone = nntc_pass_array(g, uses->ops.count, sizeof(bool))};
  if (!r.is_in_cone || !nntc_graph_set_status(g, nntc_resident_set_init(&r.residents, uses, g->region, how.may_page)))
    return false;
  (void)nntc_take_ops(g);
  enter_sources(&r);
  for (int32_t *now = &r.residents.now; *now < (int32_t)uses->ops.count && goes_on(&r); ++*now) {
    const nntc_op *op = &uses->ops.items[*now];
    if (op->type->is_view) continue;
    if (op->type == &nntc_op_micro_batch_begin) enter_loop(&r);
    restore(&r, op->in, NNTC_MAX_INPUTS);
    if (goes_on(&r)) run(&r, *now, false);
    if (op->type == &nntc_op_micro_batch_end) leave_loop(&r);
    if (how.max_bytes != SIZE_MAX && uses->ends_keeping[*now]) retire_sources(&r);
  }
  if (goes_on(&r)) bring_in_results(&r);
  if (goes_on(&r)) nntc_prune(g);
  return goes_on(&r);
}
