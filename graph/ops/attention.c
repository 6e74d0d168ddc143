/* Attention, a head at a time and a band of queries at a time. The scores of a band live in scratch, and the gradient
 * recomputes them, so no full score matrix ever exists. The keys and values may have fewer heads than the queries, and
 * then each serves a group of consecutive query heads. */
#include <math.h>
#include <string.h>

#include "graph/ops/ops.h"
#include "graph/ops/padding.h"
#include "tensor/float_loops.h"
#include "tensor/kernels/packed_product.h"

enum { QUERY, KEY, VALUE, MASK, DY, LENGTHS = NNTC_ATTENTION_LENGTHS };
enum { MAX_BAND_ROWS = 66, MAX_CAUSAL_BAND_ROWS = 48 }; /* A causal band wastes half of its last square. */
enum { SOFTMAX_COST = 32 };                             /* The cost of one score, in multiply-adds. */
enum { MIN_PADDED_KEYS = 256 };

/* The areas of a thread's scratch. The last five are only for the gradient. */
enum { KEYS_TRANSPOSED, VALUES, WEIGHTS, KEYS, VALUES_TRANSPOSED, BAND, WEIGHT_GRADIENTS, DROPPED, AREAS };

typedef struct {
  const nntc_call *call;
  const nntc_kernels *kernels;
  nntc_attention params;
  int64_t queries, keys, key_size, value_size, band_rows;
  int64_t group;             /* The number of query heads that share their keys and values. */
  int64_t heads_at_once;     /* A task takes a multiple of this: for the gradient, whole groups if there are enough. */
  int64_t head_count, tasks; /* These count the whole batch. */
  int64_t starts[AREAS + 1]; /* The offset of each area in a thread's scratch. */
} attention_job;

/* Long rows of scores are padded, or a column of them could fall into one cache set. */
static int64_t score_step(int64_t keys) { return keys < MIN_PADDED_KEYS ? keys : nntc_plane_floats(keys); }

static attention_job job_of(const nntc_call *call) {
  const nntc_kernels *k = call->device->kernels;
  const nntc_shape *query = &call->in[QUERY]->shape, *value = &call->in[VALUE]->shape;
  attention_job job = {.call = call,
                       .kernels = k,
                       .params = *(const nntc_attention *)call->params,
                       .queries = query->dims[2],
                       .keys = value->dims[2]};
  job.key_size = query->dims[3] / job.params.heads;
  job.group = query->dims[3] / call->in[KEY]->shape.dims[3];
  job.heads_at_once = call->in[DY]->dtype ? job.group : 1;
  job.value_size = value->dims[3] * job.group / job.params.heads;
  job.band_rows =
      nntc_min(nntc_even_block(job.queries, job.params.causal ? MAX_CAUSAL_BAND_ROWS : MAX_BAND_ROWS, NNTC_TILE_ROWS),
               job.queries);
  job.head_count = query->dims[0] * query->dims[1] * job.params.heads;
  const int64_t work =
      nntc_product_work(job.head_count * job.queries, job.keys, job.key_size + job.value_size + SOFTMAX_COST);
  const int64_t threads = nntc_threads_for(call->device->thread_count, work),
                units = job.head_count / job.heads_at_once;
  job.tasks = nntc_min(nntc_tasks_for(call->device->thread_count, work), units);
  if (job.heads_at_once > 1 && units % threads && units < 4 * threads) {
    job.heads_at_once = 1;
    job.tasks = nntc_min(threads, job.head_count);
  }

  /* Fewer queries can have larger bands. There is room for those too, so that a shorter length fits the same plan. */
  const int64_t max_rows = nntc_min(job.queries, MAX_BAND_ROWS);
  const int64_t scores = nntc_scratch_floats(max_rows * score_step(job.keys));
  const int64_t sizes[AREAS] = {[KEYS_TRANSPOSED] = nntc_panels_floats(k, job.key_size, job.keys),
                                [VALUES] = nntc_panels_floats(k, job.keys, job.value_size),
                                [WEIGHTS] = scores,
                                [KEYS] = nntc_panels_floats(k, job.keys, job.key_size),
                                [VALUES_TRANSPOSED] = nntc_panels_floats(k, job.value_size, job.keys),
                                [BAND] = nntc_panels_floats(k, max_rows, nntc_max(job.key_size, job.value_size)),
                                [WEIGHT_GRADIENTS] = scores,
                                [DROPPED] = job.params.dropout_rate > 0 ? scores : 0};
  for (int area = 0; area < AREAS; area++) {
    job.starts[area + 1] = job.starts[area] + (area < KEYS || call->in[DY]->dtype ? sizes[area] : 0);
  }
  return job;
}

/* A task of the gradient that starts within a group sums its part of that group's keys and values here. */
static int64_t partial_floats(const attention_job *job) {
  return job->group > 1 && job->call->in[DY]->dtype ? job->keys * (job->key_size + job->value_size) : 0;
}

static float *partial_of(const attention_job *job, int64_t task) {
  return (float *)job->call->scratch + job->call->device->thread_count * job->starts[AREAS] +
         (task - 1) * partial_floats(job);
}

static size_t scratch_bytes(const nntc_call *call) {
  const attention_job job = job_of(call);
  const int64_t threads = call->device->thread_count;
  return (size_t)(threads * job.starts[AREAS] + (threads - 1) * partial_floats(&job)) * sizeof(float);
}

static double flop(const nntc_call *call) {
  const attention_job job = job_of(call);
  const double forward =
      2 * (double)job.head_count * (double)job.queries * (double)job.keys * (double)(job.key_size + job.value_size);
  const double share = job.params.causal && job.queries == job.keys ? 0.5 : 1;
  return share * (call->in[DY]->dtype ? 2 * forward : forward);
}

/* One head of one sample, on one thread. */
typedef struct {
  const attention_job *job;
  int64_t index;
  float *scratch;
  float *partial; /* Unless it is null, the gradients of the keys and values go there. */
  bool follows;   /* The task's last head was in the same group, and has left its keys and values packed. */
} head;

static float *area_of(const head *h, int area) { return h->scratch + h->job->starts[area]; }

static int64_t head_width(const attention_job *job, int operand) {
  return operand == QUERY || operand == KEY ? job->key_size : job->value_size;
}

/* The tensor is that operand, or is shaped like it. */
static float *columns_of(const head *h, const nntc_tensor *tensor, int operand, int64_t row) {
  const int64_t heads = h->job->params.heads, group = operand == KEY || operand == VALUE ? h->job->group : 1;
  return nntc_floats(tensor) + (h->index / heads * tensor->shape.dims[2] + row) * tensor->shape.dims[3] +
         h->index % heads / group * head_width(h->job, operand);
}

static nntc_matrix rows_of(const head *h, int operand, int64_t row) {
  const nntc_tensor *tensor = h->job->call->in[operand];
  return (nntc_matrix){columns_of(h, tensor, operand, row), tensor->shape.dims[3], 1};
}

static nntc_panels pack(const head *h, int area, nntc_matrix matrix, int64_t depth, int64_t columns, float scale) {
  const nntc_panels panels = nntc_pack_matrix(h->job->kernels, area_of(h, area), matrix, depth, columns);
  const int64_t scaled = scale == 1 ? 0 : depth * nntc_round_up(columns, panels.width);
  nntc_scale_floats(panels.data, panels.data, scaled, scale);
  nntc_convert_panels(h->job->call->device->bf16, &panels);
  return panels;
}

/* Packs the keys or values, which the heads of a group share. */
static nntc_panels pack_shared(const head *h, int area) {
  const attention_job *job = h->job;
  const int operand = area == KEYS || area == KEYS_TRANSPOSED ? KEY : VALUE;
  const bool transposes = area == KEYS_TRANSPOSED || area == VALUES_TRANSPOSED;
  const int64_t width = head_width(job, operand);
  const int64_t depth = transposes ? width : job->keys, columns = transposes ? job->keys : width;
  if (h->follows) return nntc_panels_for(job->kernels, area_of(h, area), depth, columns);
  const nntc_matrix rows = rows_of(h, operand, 0);
  return pack(h, area, transposes ? nntc_transposed(rows) : rows, depth, columns,
              operand == KEY ? job->params.scale : 1);
}

static void multiply(const attention_job *job, nntc_packed_product product) {
  product.bf16 = job->call->device->bf16;
  nntc_multiply_packed(job->kernels, product);
}

typedef struct {
  float *data;
  int64_t rows, row_step;
} destination;

/* The head's part of the gradient of an operand or, given DY, of the result. */
static destination destination_of(const head *h, int operand) {
  const nntc_tensor *tensor = h->job->call->out[operand == DY ? 0 : operand];
  const int64_t *dims = tensor->shape.dims, key_size = h->job->key_size;
  if (!h->partial || (operand != KEY && operand != VALUE)) {
    return (destination){columns_of(h, tensor, operand, 0), dims[2], dims[3]};
  }
  return (destination){h->partial + (operand == VALUE ? key_size : 0), dims[2], key_size + h->job->value_size};
}

static void multiply_into(const head *h, int operand, int64_t row, nntc_packed_product product) {
  const destination to = destination_of(h, operand);
  product.c = to.data + row * to.row_step;
  product.c_row_step = to.row_step;
  multiply(h->job, product);
}

static void clear_rows(const head *h, int operand, int64_t first) {
  const destination to = destination_of(h, operand);
  const size_t bytes = (size_t)head_width(h->job, operand) * sizeof(float);
  for (int64_t row = first; row < to.rows; row++) memset(to.data + row * to.row_step, 0, bytes);
}

/* Gives the same band of the next head to prefetch. Its short rows are too far apart for the hardware prefetcher. */
static nntc_prefetch_range prefetch_next_head(const head *h, int operand, int64_t top) {
  const nntc_tensor *tensor = h->job->call->in[operand];
  const int64_t rows = nntc_min(h->job->band_rows, tensor->shape.dims[2] - top), width = tensor->shape.dims[3];
  if (h->index + 1 == h->job->head_count || rows <= 0 || !tensor->data) return (nntc_prefetch_range){0};
  return (nntc_prefetch_range){columns_of(&(head){h->job, h->index + 1}, tensor, operand, top), rows,
                               head_width(h->job, operand), width};
}

static int64_t first_score(const head *h, int64_t top) { return (h->index * h->job->queries + top) * h->job->keys; }

/* Returns how many keys a band has scores for. Dropout and the mask's gradient index whole rows of scores. */
static int64_t visible_keys(const attention_job *job, int64_t top, int64_t rows) {
  const bool skips = job->params.causal && job->params.dropout_rate == 0 && !job->call->out[MASK]->data;
  return skips ? nntc_min(top + rows, job->keys) : job->keys;
}

/* How many rows of scores lie back to back, for the kernels that need them so. */
static int64_t adjacent_rows(int64_t rows, int64_t keys) { return score_step(keys) == keys ? rows : 1; }

static nntc_panels first_columns(nntc_panels panels, int64_t columns) {
  panels.columns = columns;
  return panels;
}

/* The mask may have one row for all heads or for all queries. */
static void add_mask(const head *h, float *scores, int64_t top, int64_t rows, int64_t keys) {
  const attention_job *job = h->job;
  const nntc_tensor *mask = job->call->in[MASK];
  const int64_t *dims = mask->shape.dims, per_sample = job->head_count / dims[0];
  const float *of_head = nntc_floats(mask) + h->index / (per_sample / dims[1]) * dims[2] * job->keys;
  const int64_t row_step = dims[2] == job->queries ? job->keys : 0;
  for (int64_t row = 0; row < rows; row++, scores += score_step(keys)) {
    job->kernels->add(scores, scores, of_head + (top + row) * row_step, keys, false);
  }
}

static float *attention_weights(const head *h, nntc_panels keys_transposed, int64_t top, int64_t rows) {
  const attention_job *job = h->job;
  const int64_t keys = visible_keys(job, top, rows), step = score_step(keys);
  float *weights = area_of(h, WEIGHTS);
  multiply(job, (nntc_packed_product){rows, rows_of(h, QUERY, top), first_columns(keys_transposed, keys), weights, step,
                                      .ahead = {prefetch_next_head(h, QUERY, top), prefetch_next_head(h, KEY, top)}});
  if (job->call->in[MASK]->data) add_mask(h, weights, top, rows, keys);
  for (int64_t row = 0; job->params.causal && row < rows; row++) {
    const int64_t later = nntc_min(top + row + 1, keys);
    nntc_shift_floats(weights + row * step + later, keys - later, -INFINITY);
  }
  for (int64_t row = 0, count = adjacent_rows(rows, keys); row < rows; row += count) {
    job->kernels->softmax(weights + row * step, weights + row * step, count, keys);
  }
  return weights;
}

/* Returns the weights after dropout: `to`, or `from` if the rate is 0. */
static float *apply_dropout(const head *h, float *to, float *from, int64_t top, int64_t rows) {
  const attention_job *job = h->job;
  if (job->params.dropout_rate == 0) return from;
  const nntc_step *step = job->call->step;
  const int64_t first = step->micro_batch * job->head_count * job->queries * job->keys + first_score(h, top);
  nntc_dropout_mask mask = nntc_dropout_mask_at(step, job->params.stream, job->params.dropout_rate, first);
  for (int64_t row = 0, count = adjacent_rows(rows, job->keys); row < rows; row += count) {
    const int64_t at = row * score_step(job->keys);
    mask.first = (uint32_t)(first + row * job->keys);
    job->kernels->dropout(to + at, from + at, 1, count * job->keys, &mask);
  }
  return to;
}

static void attend(const head *h) {
  const attention_job *job = h->job;
  const nntc_panels keys = pack_shared(h, KEYS_TRANSPOSED), values = pack_shared(h, VALUES);
  for (int64_t top = 0; top < job->queries; top += job->band_rows) {
    const int64_t rows = nntc_min(job->band_rows, job->queries - top);
    const int64_t visible = visible_keys(job, top, rows), step = score_step(visible);
    float *weights = attention_weights(h, keys, top, rows);
    const nntc_matrix used = {apply_dropout(h, weights, weights, top, rows), step, 1};
    multiply_into(
        h, DY, top,
        (nntc_packed_product){rows, used, values, .ahead = {prefetch_next_head(h, VALUE, top)}, .depth = visible});
  }
}

static void attend_backward(const head *h) {
  const attention_job *job = h->job;
  const float scale = job->params.scale;
  const nntc_panels keys_transposed = pack_shared(h, KEYS_TRANSPOSED), keys = pack_shared(h, KEYS);
  const nntc_panels values = pack_shared(h, VALUES_TRANSPOSED);
  float *gradients = area_of(h, WEIGHT_GRADIENTS), *mask_gradient = job->call->out[MASK]->data;
  for (int64_t top = 0; top < job->queries; top += job->band_rows) {
    const int64_t rows = nntc_min(job->band_rows, job->queries - top);
    const int64_t visible = visible_keys(job, top, rows), step = score_step(visible);
    /* A task's first band of a group writes the gradients of the keys that it sees, and all later bands add to them. */
    const bool adds = top > 0 || h->follows;
    for (int operand = KEY; !adds && operand <= VALUE; operand++) clear_rows(h, operand, visible);
    float *weights = attention_weights(h, keys_transposed, top, rows);
    const nntc_matrix used = {apply_dropout(h, area_of(h, DROPPED), weights, top, rows), 1, step};
    const nntc_panels dy = pack(h, BAND, rows_of(h, DY, top), rows, job->value_size, 1);
    multiply_into(h, VALUE, 0, (nntc_packed_product){visible, used, dy, .accumulate = adds});

    multiply(job, (nntc_packed_product){rows, rows_of(h, DY, top), first_columns(values, visible), gradients, step,
                                        .ahead = {prefetch_next_head(h, VALUE, top), prefetch_next_head(h, DY, top)}});
    apply_dropout(h, gradients, gradients, top, rows);
    for (int64_t row = 0, count = adjacent_rows(rows, visible); row < rows; row += count) {
      float *run = gradients + row * step;
      job->kernels->softmax_gradient(run, run, weights + row * step, count, visible);
      if (mask_gradient) {
        memcpy(mask_gradient + first_score(h, top + row), run, (size_t)(count * visible) * sizeof *run);
      }
    }
    const nntc_panels queries = pack(h, BAND, rows_of(h, QUERY, top), rows, job->key_size, scale);
    multiply_into(h, KEY, 0, (nntc_packed_product){visible, {gradients, 1, step}, queries, .accumulate = adds});
    multiply_into(h, QUERY, top, (nntc_packed_product){rows, {gradients, step, 1}, keys, .depth = visible});
  }
}

/* A causal head with no mask can stop where its sample's padding begins. */
static void run_head(head h) {
  attention_job job = *h.job;
  const int32_t *lengths = job.call->in[LENGTHS]->data;
  const bool is_backward = job.call->in[DY]->data;
  if (lengths) job.queries = job.keys = lengths[h.index / job.params.heads];
  h.job = &job;
  if (job.queries) (is_backward ? attend_backward : attend)(&h);
  clear_rows(&h, is_backward ? QUERY : DY, job.queries);
  for (int operand = KEY; is_backward && !job.queries && operand <= VALUE; operand++) clear_rows(&h, operand, 0);
}

static void run_heads(const void *context, int64_t task, int slot) {
  const attention_job *job = context;
  const nntc_range heads = nntc_share(job->head_count, job->heads_at_once, task, job->tasks);
  head h = {job, heads.begin, (float *)job->call->scratch + slot * job->starts[AREAS]};
  if (partial_floats(job) && h.index % job->group) h.partial = partial_of(job, task);
  while (h.index < heads.end) {
    run_head(h);
    h.follows = ++h.index % job->group > 0;
    if (!h.follows) h.partial = NULL;
  }
}

static void add_partial(const attention_job *job, int64_t task) {
  const head whole = {job, nntc_share(job->head_count, job->heads_at_once, task, job->tasks).begin};
  if (whole.index % job->group == 0) return;
  const head part = {job, whole.index, .partial = partial_of(job, task)};
  for (int operand = KEY; operand <= VALUE; operand++) {
    destination to = destination_of(&whole, operand), from = destination_of(&part, operand);
    for (; to.rows--; to.data += to.row_step, from.data += from.row_step) {
      job->kernels->add(to.data, to.data, from.data, head_width(job, operand), false);
    }
  }
}

static void run(const nntc_call *call) {
  const attention_job job = job_of(call);
  nntc_threads_run(call->device->threads, job.tasks, run_heads, &job);
  for (int64_t task = 1; partial_floats(&job) && task < job.tasks; task++) add_partial(&job, task);
}

static nntc_status gradient_infer(const nntc_call *call, nntc_tensor *out) {
  const int64_t *query = call->in[QUERY]->shape.dims;
  NNTC_TRY(nntc_infer_gradients(call, out));
  if (!out[MASK].dtype) return NNTC_OK;
  out[MASK].shape.dims[1] = query[1] * ((const nntc_attention *)call->params)->heads;
  out[MASK].shape.dims[2] = query[2];
  return NNTC_OK;
}

static const nntc_op_type attention_gradient_op = {
    .name = "attention_gradient",
    .compressible_inputs = NNTC_OPERAND(QUERY) | NNTC_OPERAND(KEY) | NNTC_OPERAND(VALUE),
    .params_size = sizeof(nntc_attention),
    .dtypes = {[LENGTHS] = NNTC_TAKES_INT32},
    .infer = gradient_infer,
    .scratch_bytes = scratch_bytes,
    .flop = flop,
    .run = run,
    .in_place = NNTC_OPERAND(QUERY),
    .optional_outputs = NNTC_OPERAND(MASK),
};

static void attention_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  const nntc_op back =
      nntc_emit_op(g, (nntc_op){&attention_gradient_op,
                                {op->in[QUERY], op->in[KEY], op->in[VALUE], op->in[MASK], dy[0], op->in[LENGTHS]},
                                .params = op->params});
  for (int i = QUERY; i <= VALUE; i++) dx[i] = back.out[i];
  if (op->in[MASK]) dx[MASK] = nntc_sum_to(g, back.out[MASK], nntc_shape_of(g, op->in[MASK]));
}

static nntc_status attention_infer(const nntc_call *call, nntc_tensor *out) {
  const int64_t heads = ((const nntc_attention *)call->params)->heads;
  const int64_t queries = call->in[QUERY]->shape.dims[3], keys = call->in[KEY]->shape.dims[3];
  if (keys < 1 || queries % keys || heads % (queries / keys)) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "the heads of the keys do not divide those of the queries");
  }
  out[0].shape.dims[3] = call->in[VALUE]->shape.dims[3] * (queries / keys);
  return NNTC_OK;
}

static bool attention_batch(nntc_batch_query *q) {
  const nntc_attention *settings = q->call->params;
  return settings->dropout_rate > 0 ? nntc_batch_random(q) : nntc_batch_first_axis(q);
}

static const nntc_op_type attention = {
    .name = "attention",
    .params_size = sizeof(nntc_attention),
    .dtypes = {[LENGTHS] = NNTC_TAKES_INT32},
    .infer = attention_infer,
    .gradient = attention_gradient,
    .scratch_bytes = scratch_bytes,
    .flop = flop,
    .run = run,
    .batch = {attention_batch},
};

nntc_value nntc_attend(nntc_graph *g, nntc_value query, nntc_value key, nntc_value value, nntc_value mask,
                       nntc_attention settings) {
  return NNTC_EMIT(g, &attention, .in = {query, key, value, mask}, .params = &settings);
}
