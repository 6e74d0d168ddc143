/* The costs of neighbouring absent values are pooled, as in dynamic tensor rematerialization (Kirisame and others,
 * 2021). The longer a run of them, the dearer the residents at its ends, so those stay as checkpoints. */
#include "nntrainer-c/schedule/resident_set.h"

#include <math.h>

#include "nntrainer-c/schedule/cost.h"

/* These keep the time of an eviction from growing with the model. */
enum { MOST_NEIGHBOURS = 16, MOST_READERS_SEEN = 32 };
enum { LARGE_SAMPLE = 384, SMALL_SAMPLE = 64, MOST_LARGE_SAMPLES = 32768 };

nntc_status nntc_resident_set_init(nntc_resident_set *r, const nntc_uses *uses, nntc_region *region, bool may_page) {
  *r = (nntc_resident_set){uses, region, NNTC_NEW(region, nntc_residence, uses->value_count),
                           NNTC_NEW(region, nntc_value, uses->value_count), .may_page = may_page};
  return r->of && r->list ? NNTC_APPEND(region, &r->groups, (nntc_absent_group){0}) : NNTC_NO_MEMORY;
}

static int32_t leader_of(nntc_resident_set *r, int32_t group) {
  nntc_absent_group *groups = r->groups.items;
  while (groups[group].parent != group) group = groups[group].parent = groups[groups[group].parent].parent;
  return group;
}

static double own_cost(const nntc_resident_set *r, nntc_value root) {
  return r->uses->costs[r->uses->values[root].maker];
}

typedef struct {
  int32_t leaders[MOST_NEIGHBOURS];
  int count;
} neighbours;

static void add_neighbour(nntc_resident_set *r, neighbours *found, nntc_value value) {
  const int32_t leader = leader_of(r, r->of[r->uses->values[value].root].group);
  for (int i = 0; i < found->count; i++) {
    if (found->leaders[i] == leader) return;
  }
  if (leader && found->count < MOST_NEIGHBOURS) found->leaders[found->count++] = leader;
}

/* The groups among what it is made from, and among what is made from it. */
static neighbours neighbours_of(nntc_resident_set *r, nntc_value root) {
  const nntc_value_uses *value = &r->uses->values[root];
  const nntc_op *ops = r->uses->ops.items;
  neighbours found = {.count = 0};
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    if (ops[value->maker].in[in]) add_neighbour(r, &found, ops[value->maker].in[in]);
  }
  for (int32_t i = 0; i < nntc_min(value->use_count, MOST_READERS_SEEN) && value->uses[i] < r->now; i++) {
    const nntc_value *made = ops[value->uses[i]].out;
    for (int out = 0; out < NNTC_MAX_OUTPUTS && made[out]; out++) add_neighbour(r, &found, made[out]);
  }
  return found;
}

void nntc_resident_set_add(nntc_resident_set *r, nntc_value root, nntc_value copy) {
  nntc_residence *of = &r->of[root];
  if (of->group) r->groups.items[leader_of(r, of->group)].cost -= own_cost(r, root);
  of->group = 0;
  of->copy = copy;
  of->position = (int32_t)r->count;
  r->list[r->count++] = root;
  r->bytes += r->uses->values[root].bytes;
}

nntc_status nntc_resident_set_remove(nntc_resident_set *r, nntc_value root) {
  nntc_residence *of = &r->of[root];
  const nntc_value moved = r->list[of->position] = r->list[--r->count];
  r->of[moved].position = of->position;
  r->bytes -= r->uses->values[root].bytes;
  of->copy = 0;
  /* What the backward pass has finished with is no one's concern. */
  const bool is_finished = r->now >= (int32_t)r->uses->end_of_forward && r->uses->values[root].last_use <= r->now &&
                           r->uses->values[root].last_use >= (int32_t)r->uses->end_of_forward;
  if (of->stored || !r->uses->values[root].can_redo || is_finished) return NNTC_OK;

  const neighbours found = neighbours_of(r, root);
  nntc_absent_group joined = {(int32_t)r->groups.count, own_cost(r, root)};
  for (int i = 0; i < found.count; i++) joined.cost += r->groups.items[found.leaders[i]].cost;
  NNTC_TRY(NNTC_APPEND(r->region, &r->groups, joined));
  for (int i = 0; i < found.count; i++) r->groups.items[found.leaders[i]].parent = joined.parent;
  of->group = joined.parent;
  return NNTC_OK;
}

int32_t nntc_next_need(nntc_resident_set *r, nntc_value root, int32_t from) {
  const nntc_value_uses *value = &r->uses->values[root];
  int32_t *used = &r->of[root].used;
  while (*used < value->use_count && value->uses[*used] < r->now) ++*used;
  for (int32_t i = *used; i < value->use_count; i++) {
    if (value->uses[i] >= from) return value->uses[i];
  }
  return value->kept_until >= from && !r->of[root].stored ? value->kept_until : NNTC_NEVER;
}

static double redo_cost(nntc_resident_set *r, nntc_value root) {
  const nntc_value_uses *value = &r->uses->values[root];
  if (!value->can_redo || value->last_use > value->deadline || r->of[root].holds) return INFINITY;
  const neighbours found = neighbours_of(r, root);
  double cost = own_cost(r, root);
  for (int i = 0; i < found.count; i++) cost += fmax(r->groups.items[found.leaders[i]].cost, 0);
  return cost;
}

static nntc_value cheapest_among(nntc_resident_set *r, size_t first, size_t stride, bool *must_store) {
  nntc_value best = 0;
  double best_price = INFINITY;
  for (size_t i = first; i < r->count; i += stride) {
    const nntc_value root = r->list[i];
    const nntc_residence *of = &r->of[root];
    if (of->pins) continue;
    const size_t bytes = r->uses->values[root].bytes;
    const double wait = of->holds ? 1 : 1 + (double)(nntc_next_need(r, root, r->now) - r->now);
    const double paging = of->stored ? nntc_paging_cost(bytes) : (r->may_page ? 2 * nntc_paging_cost(bytes) : INFINITY);
    const double cost = of->stored ? paging : fmin(paging, redo_cost(r, root)),
                 price = cost / ((double)bytes * sqrt(wait));
    if (price >= best_price) continue;
    best = root;
    best_price = price;
    *must_store = !of->stored && cost == paging;
  }
  return best;
}

nntc_value nntc_choose_victim(nntc_resident_set *r, bool *must_store) {
  const size_t sample = r->samplings < MOST_LARGE_SAMPLES ? LARGE_SAMPLE : SMALL_SAMPLE;
  const size_t stride = (r->count - r->fixed_count) / sample + 1;
  nntc_value victim = 0;
  for (size_t i = 0; i < stride && !victim; i++) {
    victim = cheapest_among(r, r->fixed_count + r->samplings++ % stride, stride, must_store);
  }
  return victim;
}
