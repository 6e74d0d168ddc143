#include "nntrainer-c/schedule/micro_batch.h"

#include "graph/batch_axis.h"
#include "graph/ops/memory_ops.h"
#include "nntrainer-c/passes/passes.h"
#include "nntrainer-c/schedule/cost.h"

static bool is_outermost(const nntc_graph *g, const nntc_batch_map *batch, nntc_value value) {
  return nntc_batch_is_outermost(batch->dims[value], &nntc_tensor_of(g, value)->shape, batch->samples);
}

bool nntc_mixes_samples(nntc_graph *g) {
  nntc_batch_map batch;
  if (!nntc_map_batch(g, &batch)) return true;
  for (size_t i = 0; i < g->ops.count; i++) {
    if (batch.mixes[i]) return true;
  }
  for (size_t i = NNTC_RESULT_FIRST_LABEL; batch.samples > 1 && i < g->results.count; i++) {
    if (g->results.items[i] && !is_outermost(g, &batch, g->results.items[i])) return true;
  }
  return false;
}

int64_t nntc_micro_batch_size(int64_t batch, int64_t most) {
  int64_t best = 0;
  for (int64_t size = 1; size <= most && size * size <= batch; size++) {
    if (batch % size) continue;
    if (batch / size <= most) return batch / size;
    best = size;
  }
  return best;
}

/* For each value: the other form that it has inside the loop or outside it. */
typedef struct {
  bool is_read_after, is_collected, is_inside;
  nntc_value twin;
} crossing;

static crossing *find_crossings(nntc_graph *g, size_t end) {
  crossing *of = NNTC_PER_VALUE(g, crossing);
  for (size_t i = end; of && i < g->ops.count; i++) {
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) of[g->ops.items[i].in[in]].is_read_after = true;
  }
  for (size_t i = 0; of && i < g->results.count; i++) of[g->results.items[i]].is_read_after = true;
  return of;
}

static nntc_tensor with_samples(nntc_tensor tensor, int64_t samples) {
  tensor.shape.dims[0] = samples;
  return tensor;
}

static void carry_out(nntc_graph *g, nntc_value value, crossing *of) {
  const nntc_value_info info = g->values.items[value];
  if (!value || !of[value].is_read_after) return;
  g->layer = info.layer;
  g->kind = info.kind == NNTC_VALUE_STATE ? NNTC_VALUE_ACTIVATION : info.kind;
  of[value].twin = of[value].is_collected
                       ? nntc_emit_described(g, &nntc_op_concat_micro_batches, value,
                                             with_samples(info.tensor, info.tensor.shape.dims[0] * g->micro_batches))
                       : nntc_emit_described(g, &nntc_op_average_micro_batches, value, info.tensor);
}

static void keep_the_rest(nntc_graph *g, nntc_op_list before, size_t end, const crossing *of) {
  g->layer = NULL;
  nntc_emit_op(g, (nntc_op){&nntc_op_micro_batch_end});
  for (size_t i = end; i < before.count; i++) {
    nntc_op op = before.items[i];
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
      if (of[op.in[in]].is_inside && of[op.in[in]].twin) op.in[in] = of[op.in[in]].twin;
    }
    nntc_append_op(g, op);
  }
  for (size_t i = 0; i < g->results.count; i++) {
    const crossing *result = &of[g->results.items[i]];
    if (result->is_inside && result->twin) g->results.items[i] = result->twin;
  }
}

/* The value that the ops read stays, and is now taken from a new one that holds all of the samples. */
static void enlarge_batches(nntc_graph *g, nntc_value *ports, size_t count, crossing *of) {
  for (size_t i = 0; i < count && ports[i]; i++) {
    const nntc_value micro_batch = ports[i];
    const nntc_tensor tensor = *nntc_tensor_of(g, micro_batch);
    g->layer = g->values.items[micro_batch].layer;
    g->values.items[micro_batch].kind = NNTC_VALUE_ACTIVATION;
    ports[i] =
        nntc_graph_add_batch(g, with_samples(tensor, tensor.shape.dims[0] * g->micro_batches).shape, tensor.dtype);
    of[micro_batch] = (crossing){.is_inside = true, .twin = ports[i]};
  }
}

static void take_batches(nntc_graph *g, const nntc_op *op, crossing *of, bool *is_made) {
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    const nntc_value micro_batch = op->in[in];
    if (!of[micro_batch].twin || is_made[micro_batch]) continue;
    is_made[micro_batch] = true;
    const void *params = nntc_region_copy(g->persistent_region, nntc_tensor_of(g, micro_batch), sizeof(nntc_tensor));
    if (!params) nntc_graph_set_status(g, NNTC_NO_MEMORY);
    nntc_append_op(
        g, (nntc_op){&nntc_op_take_micro_batch, {of[micro_batch].twin}, {micro_batch}, params, .layer = op->layer});
  }
}

void nntc_micro_batch_step(nntc_program *program) {
  nntc_graph *g = &program->graph;
  const nntc_op_list before = g->ops;
  size_t end = 0;
  while (end < before.count && before.items[end].type != &nntc_op_micro_batch_end) end++;
  crossing *of = find_crossings(g, end);
  bool *is_made = NNTC_PER_VALUE(g, bool);
  if (!of || !is_made) return;
  for (size_t i = NNTC_RESULT_FIRST_LABEL; i < g->results.count; i++) of[g->results.items[i]].is_collected = true;
  enlarge_batches(g, program->inputs, program->input_count, of);
  enlarge_batches(g, program->labels, program->label_count, of);

  (void)nntc_take_ops(g);
  nntc_emit_op(g, (nntc_op){&nntc_op_micro_batch_begin});
  for (size_t i = 0; i < end; i++) {
    nntc_op *op = &before.items[i];
    if (op->type == &nntc_op_labeled_fraction) {
      op->in[0] = of[op->in[0]].twin;
    } else {
      take_batches(g, op, of, is_made);
    }
    nntc_append_op(g, *op);
    for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
      of[op->out[out]].is_inside = is_made[op->out[out]] = true;
      carry_out(g, op->out[out], of);
    }
  }
  /* When a slice is one sample, an output can be a weight itself, which no op makes. */
  for (size_t i = NNTC_RESULT_FIRST_LABEL; i < g->results.count; i++) {
    const nntc_value result = g->results.items[i];
    if (!of[result].is_inside) carry_out(g, result, of);
    of[result].is_inside = true;
  }
  keep_the_rest(g, before, end + 1, of);
}

typedef enum { UNRELATED, SAME, BY_SAMPLE } relation;

static relation relate(const nntc_graph *g, nntc_value value, const nntc_graph *small, nntc_value twin,
                       int64_t micro_batches) {
  const nntc_tensor *whole = nntc_tensor_of(g, value), *part = nntc_tensor_of(small, twin);
  if (whole->dtype != part->dtype || whole->layout != part->layout) return UNRELATED;
  if (nntc_shape_equal(&whole->shape, &part->shape)) return SAME;
  const nntc_shape enlarged = with_samples(*part, part->shape.dims[0] * micro_batches).shape;
  return nntc_shape_equal(&whole->shape, &enlarged) ? BY_SAMPLE : UNRELATED;
}

/* A graph, and the same for one micro-batch. */
typedef struct {
  nntc_graph *g;
  const nntc_graph *small;
  int64_t micro_batches;
  nntc_batch_map batch;
  size_t aligned_ops; /* So many leading ops are the same in both. One sample may need fewer, which shifts the rest. */
} graph_pair;

/* What the ops' batch rules say of a value, if its shapes in the two graphs bear that out. */
static relation checked_relation(const graph_pair *pair, nntc_value value, nntc_value twin) {
  const relation by_shape = relate(pair->g, value, pair->small, twin, pair->micro_batches);
  if (by_shape == SAME && !nntc_holds_batch(pair->batch.dims[value])) return SAME;
  return by_shape == BY_SAMPLE && is_outermost(pair->g, &pair->batch, value) ? BY_SAMPLE : UNRELATED;
}

/* An op that turns samples into something of a fixed size, as a loss does, has to see them all. */
static bool can_slice(const graph_pair *pair, size_t index) {
  if (index >= pair->aligned_ops || pair->batch.mixes[index]) return false;
  const nntc_op *op = &pair->g->ops.items[index], *twin = &pair->small->ops.items[index];
  bool reads_samples = false;
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    const relation r = checked_relation(pair, op->in[in], twin->in[in]);
    if (r == UNRELATED) return false;
    reads_samples |= r == BY_SAMPLE;
  }
  for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
    const relation r = checked_relation(pair, op->out[out], twin->out[out]);
    if (r == UNRELATED || (r == SAME && op->out[out] && reads_samples)) return false;
  }
  return true;
}

static size_t count_aligned_ops(const nntc_graph *g, const nntc_graph *small) {
  size_t count = 0;
  while (count < g->ops.count && count < small->ops.count && g->ops.items[count].type == small->ops.items[count].type) {
    count++;
  }
  return count;
}

typedef struct {
  size_t *during, *across; /* The bytes alive during op i, and from the op before into it. */
  size_t peak_time;
} profile;

static bool measure(nntc_program *program, profile *p) {
  nntc_graph *g = &program->graph;
  nntc_buffers buffers;
  if (g->status != NNTC_OK || !nntc_graph_set_status(g, nntc_list_buffers(g, &program->device, true, &buffers)))
    return false;
  *p = (profile){nntc_pass_array(g, g->ops.count + 2, sizeof(size_t)),
                 nntc_pass_array(g, g->ops.count + 2, sizeof(size_t))};
  if (!p->during || !p->across) return false;
  for (size_t i = 0; i < buffers.list.count; i++) {
    const nntc_request *request = &buffers.list.items[i].request;
    p->during[request->first] += request->bytes;
    p->during[request->last + 1] -= request->bytes;
    p->across[request->first + 1] += request->bytes;
    p->across[request->last + 1] -= request->bytes;
  }
  for (size_t time = 1; time <= g->ops.count; time++) {
    p->during[time] += p->during[time - 1];
    p->across[time] += p->across[time - 1];
    if (p->during[time] > p->during[p->peak_time]) p->peak_time = time;
  }
  p->across[0] = p->across[1];
  return true;
}

bool nntc_peaks_in_forward(nntc_program *program) {
  profile p;
  return measure(program, &p) && p.peak_time < nntc_end_of_forward(&program->graph);
}

/* The shortest range around the peak that is reckoned to save about as much as any. Its end is 0 if there is none. */
static nntc_range choose_range(nntc_program *program, const nntc_graph *small, int64_t micro_batches,
                               double most_extra_cost) {
  nntc_graph *g = &program->graph;
  profile p;
  graph_pair pair = {g, small, micro_batches, .aligned_ops = count_aligned_ops(g, small)};
  if (!measure(program, &p) || !nntc_map_batch(g, &pair.batch)) return (nntc_range){0};
  size_t *later = nntc_pass_array(g, g->ops.count + 2, sizeof *later), begin = p.peak_time, earlier = 0;
  if (!later) return (nntc_range){0};
  while (begin && can_slice(&pair, begin - 1)) begin--;
  for (size_t time = 0; time < begin; time++) earlier = nntc_max_bytes(earlier, p.during[time]);
  for (size_t time = g->ops.count + 1; time--;) later[time] = nntc_max_bytes(later[time + 1], p.during[time]);

  nntc_range best = {(int64_t)begin, 0};
  size_t best_bytes = p.during[p.peak_time];
  double extra_cost = 0;
  for (size_t end = begin + 1, limit = nntc_end_of_forward(g); end <= limit && can_slice(&pair, end - 1); end++) {
    extra_cost += (double)(micro_batches - 1) * nntc_op_fixed_cost(g, &g->ops.items[end - 1]);
    if (extra_cost > most_extra_cost) break;
    const size_t inside = p.during[p.peak_time] / (size_t)micro_batches + p.across[begin] + p.across[end];
    const size_t bytes = nntc_max_bytes(inside, nntc_max_bytes(earlier, later[end]));
    if (bytes > best_bytes - best_bytes / 16) continue;
    best_bytes = bytes;
    best.end = (int64_t)end;
  }
  return best;
}

static bool holds_samples(const nntc_program *pattern, nntc_value value, nntc_value twin) {
  const nntc_program *small = pattern->micro_program;
  return relate(&pattern->graph, value, &small->graph, twin, pattern->sizes.batch / small->sizes.batch) != SAME;
}

void nntc_micro_batch_range(nntc_program *program, const nntc_program *pattern, nntc_range ops) {
  nntc_graph *g = &program->graph;
  const nntc_graph *small = &program->micro_program->graph;
  crossing *of = find_crossings(g, (size_t)ops.end);
  if (!of) return;
  const nntc_op_list before = nntc_take_ops(g);
  g->micro_batches = program->sizes.batch / program->micro_program->sizes.batch;
  program->micro_batched_ops = ops;
  for (int64_t i = 0; i < ops.begin; i++) nntc_append_op(g, before.items[i]);
  nntc_emit_op(g, (nntc_op){&nntc_op_micro_batch_begin});
  for (int64_t i = ops.begin; i < ops.end; i++) {
    nntc_op op = before.items[i];
    const nntc_op *twin = &small->ops.items[i];
    op.params = twin->params;
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
      crossing *input = &of[op.in[in]];
      if (input->is_inside || !holds_samples(pattern, op.in[in], twin->in[in])) continue;
      g->layer = op.layer;
      g->kind = NNTC_VALUE_ACTIVATION;
      if (!input->twin)
        input->twin =
            nntc_emit_described(g, &nntc_op_take_micro_batch, op.in[in], *nntc_tensor_of(small, twin->in[in]));
      op.in[in] = input->twin;
    }
    nntc_append_op(g, op);
    for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
      if (!holds_samples(pattern, op.out[out], twin->out[out])) continue;
      nntc_tensor_of(g, op.out[out])->shape = nntc_shape_of(small, twin->out[out]);
      of[op.out[out]].is_inside = of[op.out[out]].is_collected = true;
      carry_out(g, op.out[out], of);
    }
  }
  keep_the_rest(g, before, (size_t)ops.end, of);
}

bool nntc_micro_batch_peak(nntc_program *program, double most_extra_cost) {
  const nntc_program *small = program->micro_program;
  const nntc_range ops =
      choose_range(program, &small->graph, program->sizes.batch / small->sizes.batch, most_extra_cost);
  if (ops.end) nntc_micro_batch_range(program, program, ops);
  return ops.end != 0;
}
