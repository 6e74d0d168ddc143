/* Causal attention over a key-value cache. A head's keys are kept transposed in panels, and its values as rows, so both
 * products read the cache in place. */
#include <string.h>

#include "graph/ops/generation.h"

enum { QUERY, KEY, VALUE };

typedef struct {
  nntc_shape result;
  int64_t offset;
  int64_t key_heads, group; /* Each head of the keys serves a group of query heads. */
  int64_t key_size, value_size;
  float scale;
} cache_params;

static cache_params cache_params_of(const nntc_graph *g, const nntc_op *attention) {
  const nntc_attention *settings = attention->params;
  const int64_t queries = nntc_shape_of(g, attention->in[QUERY]).dims[3];
  const int64_t group = queries / nntc_shape_of(g, attention->in[KEY]).dims[3], key_heads = settings->heads / group;
  return (cache_params){.result = nntc_shape_of(g, attention->out[0]),
                        .key_heads = key_heads,
                        .group = group,
                        .key_size = queries / settings->heads,
                        .value_size = nntc_shape_of(g, attention->in[VALUE]).dims[3] / key_heads,
                        .scale = settings->scale};
}

int64_t nntc_cache_floats_for_scores(const nntc_graph *g, const nntc_op *attention) {
  return cache_params_of(g, attention).group;
}

int64_t nntc_cache_floats_for_layer(const nntc_graph *g, const nntc_op *attention) {
  const cache_params p = cache_params_of(g, attention);
  return p.key_heads * (p.key_size + p.value_size);
}

static float *cached_keys(const nntc_call *call, int64_t head) {
  const cache_params *p = call->params;
  const nntc_kv_cache *cache = call->step->cache;
  return cache->data + (p->offset + head * (p->key_size + p->value_size)) * cache->capacity;
}

static float *cached_values(const nntc_call *call, int64_t head) {
  return cached_keys(call, head) + ((const cache_params *)call->params)->key_size * call->step->cache->capacity;
}

/* The keys are stored with the scale of the scores. */
static nntc_status store_in_cache(const nntc_call *call) {
  const cache_params *p = call->params;
  const nntc_step *step = call->step;
  const int64_t width = call->device->kernels->panel_width, end = step->position + step->cache->tokens;
  if (end > step->cache->capacity) return NNTC_FAIL(NNTC_BAD_CALL, "the key-value cache is full");
  const float *key = call->in[0]->data, *value = call->in[1]->data;
  for (int64_t position = step->position; position < end; position++) {
    for (int64_t head = 0; head < p->key_heads; head++, key += p->key_size, value += p->value_size) {
      float *column = cached_keys(call, head) + position / width * width * p->key_size + position % width;
      for (int64_t i = 0; i < p->key_size; i++) column[i * width] = key[i] * p->scale;
      memcpy(cached_values(call, head) + position * p->value_size, value, (size_t)p->value_size * sizeof *value);
    }
  }
  return NNTC_OK;
}

static const nntc_op_type cache_store = {
    .name = "cache_store",
    .params_size = sizeof(cache_params),
    .check = store_in_cache,
};

static void attend_for_group(const nntc_call *call, int64_t head, int64_t token, float *scores) {
  const cache_params *p = call->params;
  const nntc_kernels *kernels = call->device->kernels;
  const int64_t keys = call->step->position + token + 1, first_query = (token * p->key_heads + head) * p->group;
  kernels->product(&(nntc_product){.rows = p->group,
                                   .columns = keys,
                                   .depth = p->key_size,
                                   .a = {nntc_floats(call->in[QUERY]) + first_query * p->key_size, p->key_size, 1},
                                   .b = cached_keys(call, head),
                                   .b_step = kernels->panel_width,
                                   .panel_step = kernels->panel_width * p->key_size,
                                   .c = scores,
                                   .c_step = keys});
  kernels->softmax(scores, scores, p->group, keys);
  kernels->product(&(nntc_product){.rows = p->group,
                                   .columns = p->value_size,
                                   .depth = keys,
                                   .a = {scores, keys, 1},
                                   .b = cached_values(call, head),
                                   .b_step = p->value_size,
                                   .panel_step = kernels->panel_width,
                                   .c = nntc_floats(call->out[0]) + first_query * p->value_size,
                                   .c_step = p->value_size});
}

typedef struct {
  const nntc_call *call;
  int64_t tasks;
} cached_attention_job;

static void attend_for_share(const void *context, int64_t task, int slot) {
  const cached_attention_job *job = context;
  const cache_params *p = job->call->params;
  const nntc_kv_cache *cache = job->call->step->cache;
  const nntc_range share = nntc_share(p->key_heads * cache->tokens, 1, task, job->tasks);
  for (int64_t i = share.begin; i < share.end; i++) {
    attend_for_group(job->call, i / cache->tokens, i % cache->tokens, cache->data + slot * p->group * cache->capacity);
  }
}

static void attend_over_cache(const nntc_call *call) {
  const cache_params *p = call->params;
  const int64_t tokens = call->step->cache->tokens, groups = p->key_heads * tokens;
  const int64_t work = groups * (call->step->position + tokens) * p->group * (p->key_size + p->value_size);
  const cached_attention_job job = {call, nntc_min(nntc_tasks_for(call->device->thread_count, work), groups)};
  nntc_threads_run(call->device->threads, job.tasks, attend_for_share, &job);
  const size_t used = (size_t)(tokens * p->result.dims[3]) * sizeof(float);
  memset((char *)call->out[0]->data + used, 0, nntc_tensor_bytes(call->out[0]) - used);
}

static const nntc_op_type cached_attention = {
    .name = "cached_attention",
    .params_size = sizeof(cache_params),
    .infer = nntc_infer_from_params,
    .run = attend_over_cache,
};

nntc_value nntc_attend_with_cache(nntc_graph *g, const nntc_op *attention, int64_t offset) {
  cache_params params = cache_params_of(g, attention);
  params.offset = offset;
  nntc_emit_op(g, (nntc_op){&cache_store, {attention->in[KEY], attention->in[VALUE]}, .params = &params});
  return NNTC_EMIT(g, &cached_attention, .in = {attention->in[QUERY]}, .params = &params);
}
