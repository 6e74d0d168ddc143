/* The ops that run a causal model on a few tokens at a time, over a cache of the earlier tokens' keys and values. Their
 * inputs have room for a chunk of tokens, of which the step says how many are real. The other rows give zeros. */
#ifndef NNTC_GRAPH_OPS_GENERATION_H
#define NNTC_GRAPH_OPS_GENERATION_H

#include "graph/ops/ops.h"

/* A cache's capacity is a multiple of every panel width. Products read up to a vector past its end. */
enum { NNTC_CACHE_TOKEN_MULTIPLE = 64, NNTC_CACHE_SPARE_FLOATS = NNTC_FLOATS_PER_LINE };

/* The cache starts with each thread's attention scores, and the layers follow. The size of every part is a multiple of
 * the capacity, so one program serves any capacity. */
typedef struct nntc_kv_cache {
  float *data;
  int64_t capacity; /* In tokens. */
  int64_t tokens;   /* The number in this step. */
} nntc_kv_cache;

/* cached_attention.c. These take a causal attention op of one sample. The first two give floats per token. */
int64_t nntc_cache_floats_for_scores(const nntc_graph *g, const nntc_op *attention);
int64_t nntc_cache_floats_for_layer(const nntc_graph *g, const nntc_op *attention);
/* Emits the ops that store its keys and values, `offset` floats per token into the cache, and attend over all there. */
nntc_value nntc_attend_with_cache(nntc_graph *g, const nntc_op *attention, int64_t offset);

/* token_linear.c. Emits a linear op, whose rows are the tokens, in the form that is fast for few of them. */
nntc_value nntc_linear_by_token(nntc_graph *g, const nntc_op *linear);

#endif
