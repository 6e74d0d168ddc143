#include "nntrainer-c/schedule/micro_batch.h"

#include <assert.h>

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

int64_t nntc_micro_batch_size(int64_t batch, int64_t max_size) {
  int64_t best = 0;
  for (int64_t size = 1; size <= max_size && size * size <= batch; size++) {
    if (batch % size) continue;
    if (batch / size <= max_size) return batch / size;
    best = size;
  }
  return best;
}

/* How a value crosses the boundary of the micro-batch loop. Its counterpart stands for it on the other side. */
typedef struct {
  bool is_live_out, is_concatenated, is_inside;
  nntc_value counterpart;
} loop_value;

static loop_value *find_live_outs(nntc_graph *g, size_t end) {
  loop_value *values = NNTC_PER_VALUE(g, loop_value);
  for (size_t i = end; values && i < g->ops.count; i++) {
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) values[g->ops.items[i].in[in]].is_live_out = true;
  }
  for (size_t i = 0; values && i < g->results.count; i++) values[g->results.items[i]].is_live_out = true;
  return values;
}

static nntc_tensor with_samples(nntc_tensor tensor, int64_t samples) {
  tensor.shape.dims[0] = samples;
  return tensor;
}

static void emit_live_out(nntc_graph *g, nntc_value value, loop_value *values) {
  const nntc_value_info info = g->values.items[value];
  if (!value || !values[value].is_live_out) return;
  g->layer = info.layer;
  g->kind = info.kind == NNTC_VALUE_STATE ? NNTC_VALUE_ACTIVATION : info.kind;
  values[value].counterpart =
      values[value].is_concatenated
          ? nntc_emit_described(g, &nntc_op_concat_micro_batches, value,
                                with_samples(info.tensor, info.tensor.shape.dims[0] * g->micro_batches))
          : nntc_emit_described(g, &nntc_op_average_micro_batches, value, info.tensor);
}

static void close_loop(nntc_graph *g, nntc_op_list before, size_t end, const loop_value *values) {
  g->layer = NULL;
  nntc_emit_op(g, (nntc_op){&nntc_op_micro_batch_end});
  for (size_t i = end; i < before.count; i++) {
    nntc_op op = before.items[i];
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
      if (values[op.in[in]].is_inside && values[op.in[in]].counterpart) op.in[in] = values[op.in[in]].counterpart;
    }
    nntc_append_op(g, op);
  }
  for (size_t i = 0; i < g->results.count; i++) {
    const loop_value *result = &values[g->results.items[i]];
    if (result->is_inside && result->counterpart) g->results.items[i] = result->counterpart;
  }
}

/* Gives each port a new value for the whole batch. The old value, which the ops read, becomes its micro-batch. */
static void enlarge_batches(nntc_graph *g, nntc_value *ports, size_t count, loop_value *values) {
  for (size_t i = 0; i < count && ports[i]; i++) {
    const nntc_value micro_batch = ports[i];
    const nntc_tensor tensor = *nntc_tensor_of(g, micro_batch);
    g->layer = g->values.items[micro_batch].layer;
    g->values.items[micro_batch].kind = NNTC_VALUE_ACTIVATION;
    ports[i] =
        nntc_graph_add_batch(g, with_samples(tensor, tensor.shape.dims[0] * g->micro_batches).shape, tensor.dtype);
    values[micro_batch] = (loop_value){.is_inside = true, .counterpart = ports[i]};
  }
}

static void take_micro_batches(nntc_graph *g, const nntc_op *op, loop_value *values, bool *is_defined) {
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    const nntc_value micro_batch = op->in[in];
    if (!values[micro_batch].counterpart || is_defined[micro_batch]) continue;
    is_defined[micro_batch] = true;
    const void *params = nntc_region_copy(g->persistent_region, nntc_tensor_of(g, micro_batch), sizeof(nntc_tensor));
    if (!params) nntc_graph_set_status(g, NNTC_NO_MEMORY);
    nntc_append_op(
        g,
        (nntc_op){
            &nntc_op_take_micro_batch, {values[micro_batch].counterpart}, {micro_batch}, params, .layer = op->layer});
  }
}

/* Computes a value of the labels for the whole batch, by emitting again the ops that lead to it from their port. */
static nntc_value for_whole_batch(nntc_graph *g, nntc_op_list before, size_t end, nntc_value value,
                                  const loop_value *values) {
  nntc_op_list chain = {0};
  for (size_t i = end; !values[value].counterpart && i--;) {
    if (before.items[i].out[0] != value) continue;
    nntc_graph_set_status(g, NNTC_APPEND(g->region, &chain, before.items[i]));
    value = before.items[i].in[0];
  }
  value = values[value].counterpart;
  for (size_t i = chain.count; i--;) {
    value = NNTC_EMIT(g, chain.items[i].type, .in = {value}, .params = chain.items[i].params);
  }
  return value;
}

static void hoist_label_weights(nntc_graph *g, nntc_op_list before, size_t end, const loop_value *values) {
  for (size_t i = 0; i < end; i++) {
    nntc_op op = before.items[i];
    if (op.type != &nntc_op_mean_label_weight) continue;
    g->layer = op.layer;
    g->kind = NNTC_VALUE_ACTIVATION;
    op.in[0] = for_whole_batch(g, before, i, op.in[0], values);
    nntc_append_op(g, op);
  }
}

void nntc_micro_batch_step(nntc_program *program) {
  nntc_graph *g = &program->graph;
  const nntc_op_list before = g->ops;
  size_t end = 0;
  while (end < before.count && before.items[end].type != &nntc_op_micro_batch_end) end++;
  loop_value *values = find_live_outs(g, end);
  bool *is_defined = NNTC_PER_VALUE(g, bool);
  if (!values || !is_defined) return;
  for (size_t i = NNTC_RESULT_FIRST_LABEL; i < g->results.count; i++) {
    values[g->results.items[i]].is_concatenated = true;
  }
  for (const nntc_op *op = before.items + end; op < before.items + before.count; op++) {
    if (op->type == &nntc_op_coalesce_rows)
      values[op->in[0]].is_concatenated = values[op->in[1]].is_concatenated = true;
  }
  enlarge_batches(g, program->inputs, program->input_count, values);
  enlarge_batches(g, program->labels, program->label_count, values);

  (void)nntc_take_ops(g);
  hoist_label_weights(g, before, end, values);
  nntc_emit_op(g, (nntc_op){&nntc_op_micro_batch_begin});
  for (size_t i = 0; i < end; i++) {
    const nntc_op *op = &before.items[i];
    if (op->type == &nntc_op_mean_label_weight) continue;
    take_micro_batches(g, op, values, is_defined);
    nntc_append_op(g, *op);
    for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
      values[op->out[out]].is_inside = is_defined[op->out[out]] = true;
      emit_live_out(g, op->out[out], values);
    }
  }
  /* When a micro-batch is one sample, an output can be a weight itself, which no op produces. */
  for (size_t i = NNTC_RESULT_FIRST_LABEL; i < g->results.count; i++) {
    const nntc_value result = g->results.items[i];
    if (!values[result].is_inside) emit_live_out(g, result, values);
    values[result].is_inside = true;
  }
  close_loop(g, before, end + 1, values);
}

typedef enum { UNRELATED, UNBATCHED, BATCHED } relation;

static relation relate(const nntc_graph *g, nntc_value value, const nntc_graph *micro, nntc_value counterpart,
                       int64_t micro_batches) {
  const nntc_tensor *whole = nntc_tensor_of(g, value), *part = nntc_tensor_of(micro, counterpart);
  if (whole->dtype != part->dtype || whole->layout != part->layout) return UNRELATED;
  if (nntc_shape_equal(&whole->shape, &part->shape)) return UNBATCHED;
  const nntc_shape enlarged = with_samples(*part, part->shape.dims[0] * micro_batches).shape;
  return nntc_shape_equal(&whole->shape, &enlarged) ? BATCHED : UNRELATED;
}

/* A graph for the whole batch, and the same graph lowered for one micro-batch. */
typedef struct {
  nntc_graph *g;
  const nntc_graph *micro;
  int64_t micro_batches;
  nntc_batch_map batch;
  size_t aligned_ops; /* The length of the op lists' common prefix. A batch of one sample may need fewer ops. */
} graph_pair;

/* Returns what the ops' batch rules say of a value, provided that its shapes in the two graphs agree. */
static relation checked_relation(const graph_pair *pair, nntc_value value, nntc_value counterpart) {
  const relation by_shape = relate(pair->g, value, pair->micro, counterpart, pair->micro_batches);
  if (by_shape == UNBATCHED && !nntc_holds_batch(pair->batch.dims[value])) return UNBATCHED;
  return by_shape == BATCHED && is_outermost(pair->g, &pair->batch, value) ? BATCHED : UNRELATED;
}

/* An op that reduces over the batch, as a loss does, cannot be micro-batched. */
static bool can_micro_batch(const graph_pair *pair, size_t index) {
  if (index >= pair->aligned_ops || pair->batch.mixes[index]) return false;
  const nntc_op *op = &pair->g->ops.items[index], *counterpart = &pair->micro->ops.items[index];
  bool reads_samples = false;
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    const relation r = checked_relation(pair, op->in[in], counterpart->in[in]);
    if (r == UNRELATED) return false;
    reads_samples |= r == BATCHED;
  }
  for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
    const relation r = checked_relation(pair, op->out[out], counterpart->out[out]);
    if (r == UNRELATED || (r == UNBATCHED && op->out[out] && reads_samples)) return false;
  }
  return true;
}

static size_t count_aligned_ops(const nntc_graph *g, const nntc_graph *micro) {
  size_t count = 0;
  while (count < g->ops.count && count < micro->ops.count && g->ops.items[count].type == micro->ops.items[count].type) {
    count++;
  }
  return count;
}

typedef struct {
  size_t *during, *across; /* The live bytes during op i, and between ops i - 1 and i. */
  size_t peak_time;
} memory_profile;

static bool profile_memory(nntc_program *program, memory_profile *p) {
  nntc_graph *g = &program->graph;
  nntc_buffers buffers;
  if (g->status != NNTC_OK || !nntc_graph_set_status(g, nntc_list_buffers(g, &program->device, true, &buffers))) {
    return false;
  }
  *p = (memory_profile){nntc_pass_array(g, g->ops.count + 2, sizeof(size_t)),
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
  memory_profile p;
  return profile_memory(program, &p) && p.peak_time < nntc_end_of_forward(&program->graph);
}

/* Returns the shortest range of ops around the peak whose estimated saving is near the best. Its end is 0 if there is
 * none. */
static nntc_range choose_range(nntc_program *program, const nntc_graph *micro, int64_t micro_batches,
                               double max_extra_cost) {
  nntc_graph *g = &program->graph;
  memory_profile p;
  graph_pair pair = {g, micro, micro_batches, .aligned_ops = count_aligned_ops(g, micro)};
  if (!profile_memory(program, &p) || !nntc_map_batch(g, &pair.batch)) return (nntc_range){0};
  size_t *later = nntc_pass_array(g, g->ops.count + 2, sizeof *later), begin = p.peak_time, earlier = 0;
  if (!later) return (nntc_range){0};
  while (begin && can_micro_batch(&pair, begin - 1)) begin--;
  for (size_t time = 0; time < begin; time++) earlier = nntc_max_bytes(earlier, p.during[time]);
  for (size_t time = g->ops.count + 1; time--;) later[time] = nntc_max_bytes(later[time + 1], p.during[time]);

  nntc_range best = {(int64_t)begin, 0};
  size_t best_bytes = p.during[p.peak_time];
  double extra_cost = 0;
  for (size_t end = begin + 1, limit = nntc_end_of_forward(g); end <= limit && can_micro_batch(&pair, end - 1); end++) {
    extra_cost += (double)(micro_batches - 1) * nntc_op_fixed_cost(g, &g->ops.items[end - 1]);
    if (extra_cost > max_extra_cost) break;
    const size_t inside = p.during[p.peak_time] / (size_t)micro_batches + p.across[begin] + p.across[end];
    const size_t bytes = nntc_max_bytes(inside, nntc_max_bytes(earlier, later[end]));
    if (bytes > best_bytes - best_bytes / 16) continue;
    best_bytes = bytes;
    best.end = (int64_t)end;
  }
  return best;
}

static bool holds_samples(const nntc_program *reference, nntc_value value, nntc_value counterpart) {
  const nntc_program *micro = reference->micro_program;
  return relate(&reference->graph, value, &micro->graph, counterpart, reference->sizes.batch / micro->sizes.batch) !=
         UNBATCHED;
}

void nntc_micro_batch_range(nntc_program *program, const nntc_program *reference, nntc_range ops) {
  assert(program->sizes.batch % program->micro_program->sizes.batch == 0);
  nntc_graph *g = &program->graph;
  const nntc_graph *micro = &program->micro_program->graph;
  loop_value *values = find_live_outs(g, (size_t)ops.end);
  if (!values) return;
  const nntc_op_list before = nntc_take_ops(g);
  g->micro_batches = program->sizes.batch / program->micro_program->sizes.batch;
  program->micro_batched_ops = ops;
  for (int64_t i = 0; i < ops.begin; i++) nntc_append_op(g, before.items[i]);
  nntc_emit_op(g, (nntc_op){&nntc_op_micro_batch_begin});
  for (int64_t i = ops.begin; i < ops.end; i++) {
    nntc_op op = before.items[i];
    const nntc_op *counterpart = &micro->ops.items[i];
    op.params = counterpart->params;
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
      loop_value *input = &values[op.in[in]];
      if (input->is_inside || !holds_samples(reference, op.in[in], counterpart->in[in])) continue;
      g->layer = op.layer;
      g->kind = NNTC_VALUE_ACTIVATION;
      if (!input->counterpart) {
        input->counterpart =
            nntc_emit_described(g, &nntc_op_take_micro_batch, op.in[in], *nntc_tensor_of(micro, counterpart->in[in]));
      }
      op.in[in] = input->counterpart;
    }
    nntc_append_op(g, op);
    for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
      if (!holds_samples(reference, op.out[out], counterpart->out[out])) continue;
      nntc_tensor_of(g, op.out[out])->shape = nntc_shape_of(micro, counterpart->out[out]);
      values[op.out[out]].is_inside = values[op.out[out]].is_concatenated = true;
      emit_live_out(g, op.out[out], values);
    }
  }
  close_loop(g, before, (size_t)ops.end, values);
}

bool nntc_micro_batch_peak(nntc_program *program, double max_extra_cost) {
  const nntc_program *micro = program->micro_program;
  const nntc_range ops =
      choose_range(program, &micro->graph, program->sizes.batch / micro->sizes.batch, max_extra_cost);
  if (ops.end) nntc_micro_batch_range(program, program, ops);
  return ops.end != 0;
}
