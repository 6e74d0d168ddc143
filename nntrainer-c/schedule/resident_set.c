/* Adjacent evicted values form components in a union-find structure, as in Dynamic Tensor Rematerialization (Kirisame
 * et al., 2021). The costlier a component, the costlier it is to evict its neighbours, so those stay as checkpoints. */
#include "nntrainer-c/schedule/resident_set.h"

#include <assert.h>
#include <math.h>

#include "nntrainer-c/schedule/cost.h"

/* These keep the time of an eviction from growing with the model. */
enum { MAX_NEIGHBOURS = 16, MAX_CONSUMERS = 32 };
enum { LARGE_SAMPLE = 384, SMALL_SAMPLE = 64, MAX_LARGE_SAMPLES = 32768 };

nntc_status nntc_resident_set_init(nntc_resident_set *set, const nntc_liveness *liveness, nntc_region *region,
                                   bool may_page) {
  *set = (nntc_resident_set){liveness, region, NNTC_NEW(region, nntc_residency, liveness->value_count),
                             NNTC_NEW(region, nntc_value, liveness->value_count), .may_page = may_page};
  return set->by_value && set->list ? NNTC_APPEND(region, &set->components, (nntc_evicted_component){0})
                                    : NNTC_NO_MEMORY;
}

static int32_t find_representative(nntc_resident_set *set, int32_t component) {
  nntc_evicted_component *components = set->components.items;
  while (components[component].parent != component) {
    component = components[component].parent = components[components[component].parent].parent;
  }
  return component;
}

static double own_cost(const nntc_resident_set *set, nntc_value root) {
  return set->liveness->costs[set->liveness->values[root].producer];
}

typedef struct {
  int32_t representatives[MAX_NEIGHBOURS];
  int count;
} neighbours;

static void add_neighbour(nntc_resident_set *set, neighbours *found, nntc_value value) {
  const int32_t representative = find_representative(set, set->by_value[set->liveness->values[value].root].component);
  for (int i = 0; i < found->count; i++) {
    if (found->representatives[i] == representative) return;
  }
  if (representative && found->count < MAX_NEIGHBOURS) found->representatives[found->count++] = representative;
}

/* Returns the evicted components among the inputs of the value's producer and the outputs of its past consumers. */
static neighbours neighbours_of(nntc_resident_set *set, nntc_value root) {
  const nntc_value_liveness *value = &set->liveness->values[root];
  const nntc_op *ops = set->liveness->ops.items;
  neighbours found = {.count = 0};
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    if (ops[value->producer].in[in]) add_neighbour(set, &found, ops[value->producer].in[in]);
  }
  for (int32_t i = 0; i < nntc_min(value->use_count, MAX_CONSUMERS) && value->uses[i] < set->now; i++) {
    const nntc_value *outputs = ops[value->uses[i]].out;
    for (int out = 0; out < NNTC_MAX_OUTPUTS && outputs[out]; out++) add_neighbour(set, &found, outputs[out]);
  }
  return found;
}

void nntc_resident_set_add(nntc_resident_set *set, nntc_value root, nntc_value copy) {
  nntc_residency *entry = &set->by_value[root];
  if (entry->component) set->components.items[find_representative(set, entry->component)].cost -= own_cost(set, root);
  entry->component = 0;
  entry->copy = copy;
  entry->position = (int32_t)set->count;
  set->list[set->count++] = root;
  set->bytes += set->liveness->values[root].bytes;
}

nntc_status nntc_resident_set_remove(nntc_resident_set *set, nntc_value root) {
  nntc_residency *entry = &set->by_value[root];
  assert(set->count > 0 && set->list[entry->position] == root);
  const nntc_value moved = set->list[entry->position] = set->list[--set->count];
  set->by_value[moved].position = entry->position;
  set->bytes -= set->liveness->values[root].bytes;
  entry->copy = 0;
  /* A value that the backward pass has finished with is never recomputed, so it joins no component. */
  const bool is_finished = set->now >= (int32_t)set->liveness->end_of_forward &&
                           set->liveness->values[root].last_use <= set->now &&
                           set->liveness->values[root].last_use >= (int32_t)set->liveness->end_of_forward;
  if (entry->stored || !set->liveness->values[root].is_recomputable || is_finished) return NNTC_OK;

  const neighbours found = neighbours_of(set, root);
  nntc_evicted_component joined = {(int32_t)set->components.count, own_cost(set, root)};
  for (int i = 0; i < found.count; i++) joined.cost += set->components.items[found.representatives[i]].cost;
  NNTC_TRY(NNTC_APPEND(set->region, &set->components, joined));
  for (int i = 0; i < found.count; i++) set->components.items[found.representatives[i]].parent = joined.parent;
  entry->component = joined.parent;
  return NNTC_OK;
}

int32_t nntc_next_use(nntc_resident_set *set, nntc_value root, int32_t from) {
  const nntc_value_liveness *value = &set->liveness->values[root];
  int32_t *used = &set->by_value[root].used;
  while (*used < value->use_count && value->uses[*used] < set->now) ++*used;
  for (int32_t i = *used; i < value->use_count; i++) {
    if (value->uses[i] >= from) return value->uses[i];
  }
  return value->retained_until >= from && !set->by_value[root].stored ? value->retained_until : NNTC_NEVER;
}

static double recompute_cost(nntc_resident_set *set, nntc_value root) {
  const nntc_value_liveness *value = &set->liveness->values[root];
  if (!value->is_recomputable || value->last_use > value->deadline || set->by_value[root].holds) return INFINITY;
  const neighbours found = neighbours_of(set, root);
  double cost = own_cost(set, root);
  for (int i = 0; i < found.count; i++) cost += fmax(set->components.items[found.representatives[i]].cost, 0);
  return cost;
}

static nntc_value cheapest_among(nntc_resident_set *set, size_t first, size_t stride, bool *must_store) {
  nntc_value best = 0;
  double best_score = INFINITY;
  for (size_t i = first; i < set->count; i += stride) {
    const nntc_value root = set->list[i];
    const nntc_residency *entry = &set->by_value[root];
    if (entry->pins) continue;
    const size_t bytes = set->liveness->values[root].bytes;
    const double reuse_distance = entry->holds ? 1 : 1 + (double)(nntc_next_use(set, root, set->now) - set->now);
    const double paging =
        entry->stored ? nntc_paging_cost(bytes) : (set->may_page ? 2 * nntc_paging_cost(bytes) : INFINITY);
    const double cost = entry->stored ? paging : fmin(paging, recompute_cost(set, root));
    const double score = cost / ((double)bytes * sqrt(reuse_distance));
    if (score >= best_score) continue;
    best = root;
    best_score = score;
    *must_store = !entry->stored && cost == paging;
  }
  return best;
}

nntc_value nntc_choose_victim(nntc_resident_set *set, bool *must_store) {
  const size_t sample = set->samplings < MAX_LARGE_SAMPLES ? LARGE_SAMPLE : SMALL_SAMPLE;
  const size_t stride = (set->count - set->fixed_count) / sample + 1;
  nntc_value victim = 0;
  for (size_t i = 0; i < stride && !victim; i++) {
    victim = cheapest_among(set, set->fixed_count + set->samplings++ % stride, stride, must_store);
  }
  return victim;
}
