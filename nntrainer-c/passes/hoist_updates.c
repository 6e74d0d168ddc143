#include <stdlib.h>

#include "nntrainer-c/passes/passes.h"

/* Ops that stay put take the odd places; an update takes the even place behind the op that it waits for. */
typedef struct {
  int64_t place;
  size_t index;
  nntc_op op;
} slot;

typedef struct {
  int64_t made, last_read;
} places;

static int compare_slots(const void *left, const void *right) {
  const slot *a = left, *b = right;
  if (a->place != b->place) return a->place < b->place ? -1 : 1;
  return a->index < b->index ? -1 : 1;
}

static int64_t place_for_update(const nntc_op *op, const places *of, int64_t last_check) {
  int64_t after = last_check;
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    if (op->in[in]) after = nntc_max(after, of[op->in[in]].made);
    if (op->in[in] && in < op->type->updated_inputs) after = nntc_max(after, of[op->in[in]].last_read);
  }
  return after + 1;
}

void nntc_hoist_updates(nntc_graph *g) {
  const nntc_value *viewed = nntc_find_view_bases(g);
  places *of = NNTC_PER_VALUE(g, places);
  slot *slots = nntc_pass_array(g, g->ops.count, sizeof *slots);
  if (!viewed || !of || !slots) return;

  int64_t last_check = 0;
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_op *op = &g->ops.items[i];
    slots[i] = (slot){2 * (int64_t)i + 1, i, *op};
    if (op->type->updated_inputs) continue;
    if (op->type->check) last_check = slots[i].place;
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) of[viewed[op->in[in]]].last_read = slots[i].place;
    for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) of[op->out[out]].made = slots[i].place;
  }
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_op *op = &slots[i].op;
    if (op->type->updated_inputs) slots[i].place = place_for_update(op, of, last_check);
    for (int out = 0; out < op->type->updated_inputs; out++) of[op->out[out]].made = slots[i].place - 1;
  }
  qsort(slots, g->ops.count, sizeof *slots, compare_slots);
  for (size_t i = 0; i < g->ops.count; i++) g->ops.items[i] = slots[i].op;
}
