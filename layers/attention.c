/* Attention over sequences, which run along the height. */
#include <inttypes.h>
#include <math.h>

#include "graph/ops/rotary.h"
#include "layers/lengths.h"

enum { QUERY, KEY, VALUE, MASK, OUT = MASK };

#define KEY_LENGTHS_HELP NNTC_LENGTHS_HELP("Later keys are masked.")

/* Gives what is added to scores of that shape: the mask among the inputs, and that of the padded keys. */
static nntc_value mask_for(nntc_builder *b, nntc_shape scores) {
  nntc_graph *g = b->graph;
  const nntc_value given = b->input_count > MASK ? nntc_broadcast_to(g, b->inputs[MASK], scores) : 0;
  const nntc_value lengths = nntc_layer_lengths(b, scores.dims[3]);
  if (!lengths) return given;
  const nntc_value zeros = nntc_arange(g, NNTC_SHAPE(1, 1, 1, scores.dims[3]), 0, 0);
  return nntc_add(g, given, nntc_fill_padding(g, zeros, lengths, 3, -INFINITY));
}

typedef struct {
  bool scaled_dot_product, causal_mask;
  const char *lengths;
} attention_config;

static const nntc_key attention_keys[] = {
    {NNTC_KEY_BOOL(attention_config, scaled_dot_product), .default_value = "false",
     NNTC_HELP("Divides the scores by the square root of the width.")},
    {NNTC_KEY_BOOL(attention_config, causal_mask), .default_value = "false",
     NNTC_HELP("Masks later keys from each query.")},
    {NNTC_KEY_LENGTHS(attention_config), KEY_LENGTHS_HELP},
    {0},
};

static nntc_value attention_lower(nntc_builder *b, const void *config) {
  const attention_config *c = config;
  const nntc_shape query = nntc_input_shape(b, 0);
  const size_t key = b->input_count > 2 ? 2 : 1;
  nntc_shape expected = query;
  if (!c->causal_mask) expected.dims[2] = nntc_input_shape(b, 1).dims[2];
  nntc_require_shape(b, 1, "the value", expected);
  nntc_require_shape(b, key, "the key", expected);
  const float scale = c->scaled_dot_product ? (float)(1 / sqrt((double)query.dims[3])) : 1;
  const nntc_shape scores = NNTC_SHAPE(query.dims[0], query.dims[1], query.dims[2], expected.dims[2]);
  const nntc_value mask = mask_for(b, scores);
  return nntc_attend(b->graph, b->inputs[0], b->inputs[key], b->inputs[1], mask,
                     (nntc_attention){1, scale, c->causal_mask});
}

enum { NO_WEIGHTS, BEFORE_DROPOUT, AFTER_DROPOUT };
static const char *const weight_choices[] = {"none", "before", "after", NULL};

typedef struct {
  nntc_weight_config weights;
  int64_t num_heads, num_key_value_heads, projected_key_dim, projected_value_dim, output_shape;
  double dropout_rate, rope_theta;
  int return_attention_weight;
  bool average_attention_weight, causal_mask;
  const char *lengths;
} heads_config;

static const nntc_bounds theta_bounds = {1, 1e30, "from 1 to 1e30"};

static const nntc_key heads_keys[] = {
    {NNTC_KEY_INT(heads_config, num_heads), .bounds = &nntc_positive, .default_value = "1",
     NNTC_HELP("Number of heads.")},
    {NNTC_KEY_INT(heads_config, num_key_value_heads), .bounds = &nntc_positive,
     NNTC_HELP("Number of heads of the keys and values, each of which serves a group of heads. Default: num_heads.")},
    {NNTC_KEY_BOOL(heads_config, causal_mask), .default_value = "false",
     NNTC_HELP("Masks later keys from each query.")},
    {NNTC_KEY_REAL(heads_config, rope_theta), .bounds = &theta_bounds,
     NNTC_HELP("Rotates the queries and keys as rotary_embedding does. Default: no rotation.")},
    {NNTC_KEY_INT(heads_config, projected_key_dim), .bounds = &nntc_positive,
     NNTC_HELP("Width of a head's queries and keys. Default: the query's width over num_heads.")},
    {NNTC_KEY_INT(heads_config, projected_value_dim), .bounds = &nntc_positive,
     NNTC_HELP("Width of a head's values. Default: projected_key_dim.")},
    {NNTC_KEY_INT(heads_config, output_shape), .bounds = &nntc_positive,
     NNTC_HELP("Width of the output. Default: the query's.")},
    {NNTC_KEY_DROPOUT(heads_config), NNTC_HELP("Dropout rate of the attention weights.")},
    {NNTC_KEY_CHOICE(heads_config, return_attention_weight), NNTC_CHOICES(weight_choices), .default_value = "none",
     NNTC_HELP("Returns the attention weights as output 1, before or after dropout.")},
    {NNTC_KEY_BOOL(heads_config, average_attention_weight), .default_value = "true",
     NNTC_HELP("Output 1 is averaged over the heads.")},
    {NNTC_KEY_LENGTHS(heads_config), KEY_LENGTHS_HELP},
    {0},
};

static nntc_value project(nntc_builder *b, const heads_config *c, int which, nntc_value x, int64_t width) {
  static const nntc_weight_names names[][2] = {
      [QUERY] = {{"q_proj.weight", "query_fc_weight"}, {"q_proj.bias", "query_fc_bias"}},
      [KEY] = {{"k_proj.weight", "key_fc_weight"}, {"k_proj.bias", "key_fc_bias"}},
      [VALUE] = {{"v_proj.weight", "value_fc_weight"}, {"v_proj.bias", "value_fc_bias"}},
      [OUT] = {{"out_proj.weight", "fc_weight"}, {"out_proj.bias", "fc_bias"}}};
  const nntc_value weight =
      nntc_weight(b, nntc_matrix_spec(&c->weights, names[which][0], width, nntc_shape_of(b->graph, x).dims[3]));
  return nntc_linear(b->graph, x, weight,
                     nntc_bias(b, &c->weights, nntc_bias_spec(&c->weights, names[which][1], width)));
}

static nntc_value split_heads(nntc_graph *g, nntc_value x, int64_t heads) {
  const nntc_shape s = nntc_shape_of(g, x);
  return nntc_permute(g, nntc_reshape(g, x, NNTC_SHAPE(s.dims[0], s.dims[2], heads, s.dims[3] / heads)),
                      (nntc_axes){{0, 2, 1, 3}});
}

/* The fused op never holds all of the weights, so they are made a second time. Unless they are read, that is pruned. */
static nntc_value attention_weights(nntc_graph *g, const heads_config *c, const nntc_value *operands,
                                    const nntc_attention *how) {
  const nntc_value queries = split_heads(g, operands[QUERY], how->heads);
  const nntc_value keys = split_heads(g, operands[KEY], how->heads);
  const nntc_value scores = nntc_scale(g, nntc_batch_matmul(g, queries, false, keys, true), how->scale);
  nntc_value weights = nntc_softmax(g, nntc_add(g, scores, operands[MASK]));
  if (c->return_attention_weight == AFTER_DROPOUT && how->dropout_rate > 0) {
    weights = nntc_dropout(g, weights, how->dropout_rate, how->stream);
  }
  if (!c->average_attention_weight) return weights;
  nntc_shape one_head = nntc_shape_of(g, weights);
  one_head.dims[1] = 1;
  return nntc_scale(g, nntc_sum_to(g, weights, one_head), 1 / (float)how->heads);
}

static nntc_value heads_lower(nntc_builder *b, const void *config) {
  const heads_config *c = config;
  const nntc_shape query = nntc_input_shape(b, QUERY);
  const int64_t samples = query.dims[0], keys = nntc_input_shape(b, KEY).dims[2], heads = c->num_heads;
  nntc_require_layout(b, QUERY, "the query", NNTC_LAYOUT_SEQUENCE);
  nntc_require_shape(b, KEY, "the key", NNTC_SHAPE(samples, 1, keys, nntc_input_shape(b, KEY).dims[3]));
  nntc_require_shape(b, VALUE, "the value", NNTC_SHAPE(samples, 1, keys, nntc_input_shape(b, VALUE).dims[3]));
  if (!c->projected_key_dim && query.dims[3] % heads) {
    return NNTC_REFUSE(b, "%" PRId64 " heads do not divide a width of %" PRId64 "; set projected_key_dim", heads,
                       query.dims[3]);
  }
  const int64_t key_heads = c->num_key_value_heads ? c->num_key_value_heads : heads;
  if (heads % key_heads) return NNTC_REFUSE(b, "num_key_value_heads must divide num_heads");
  if (c->causal_mask && keys != query.dims[2]) return NNTC_REFUSE(b, "causal_mask needs as many keys as queries");
  if (c->return_attention_weight != NO_WEIGHTS && (c->causal_mask || key_heads != heads)) {
    return NNTC_REFUSE(b, "return_attention_weight is not supported with causal_mask or num_key_value_heads");
  }
  const int64_t key_size = c->projected_key_dim ? c->projected_key_dim : query.dims[3] / heads;
  const int64_t value_size = c->projected_value_dim ? c->projected_value_dim : key_size;

  nntc_value operands[MASK + 1] = {0};
  for (int i = QUERY; i <= VALUE; i++) {
    operands[i] =
        project(b, c, i, b->inputs[i], (i == QUERY ? heads : key_heads) * (i == VALUE ? value_size : key_size));
    if (i == VALUE || c->rope_theta == 0) continue;
    operands[i] = nntc_rotate(b->graph, operands[i], (nntc_rotary){key_size, {c->rope_theta}});
  }
  operands[MASK] = mask_for(b, NNTC_SHAPE(samples, heads, query.dims[2], keys));
  if (b->graph->status != NNTC_OK) return 0;
  const nntc_attention how = {heads, (float)(1 / sqrt((double)key_size)), c->causal_mask,
                              .dropout_rate = nntc_dropout_rate(b, c->dropout_rate),
                              .stream = nntc_random_stream(b, 0)};
  if (c->return_attention_weight != NO_WEIGHTS) nntc_add_output(b, attention_weights(b->graph, c, operands, &how));
  const nntc_value mixed = nntc_attend(b->graph, operands[QUERY], operands[KEY], operands[VALUE], operands[MASK], how);
  return project(b, c, OUT, mixed, c->output_shape ? c->output_shape : query.dims[3]);
}

typedef struct {
  int64_t max_timestep;
} positions_config;

static const nntc_key positions_keys[] = {
    {NNTC_KEY_INT(positions_config, max_timestep), .bounds = &nntc_positive,
     NNTC_HELP("Has no effect, but may not be below the steps.")},
    {0},
};

static nntc_value positions_lower(nntc_builder *b, const void *config) {
  const nntc_shape x = nntc_input_shape(b, 0);
  const int64_t most = ((const positions_config *)config)->max_timestep;
  if (most && most < x.dims[2]) return NNTC_REFUSE(b, "max_timestep is below the input's %" PRId64 " steps", x.dims[2]);
  return nntc_add(b->graph, b->inputs[0], nntc_sinusoids(b->graph, x.dims[2], x.dims[3]));
}

typedef struct {
  int64_t num_heads, first_position;
  double rope_theta;
} rotary_config;

static const nntc_key rotary_keys[] = {
    {NNTC_KEY_INT(rotary_config, num_heads), .bounds = &nntc_positive, .default_value = "1",
     NNTC_HELP("Number of heads, which lie side by side along the width.")},
    {NNTC_KEY_REAL(rotary_config, rope_theta), .bounds = &theta_bounds, .default_value = "10000",
     NNTC_HELP("The base of the frequencies.")},
    {NNTC_KEY_INT(rotary_config, first_position), .bounds = &(const nntc_bounds){0, INT32_MAX, "from 0 to 2147483647"},
     .default_value = "0", NNTC_HELP("The position of the first step.")},
    {0},
};

static nntc_value rotary_lower(nntc_builder *b, const void *config) {
  const rotary_config *c = config;
  const int64_t width = nntc_input_shape(b, 0).dims[3];
  if (width % c->num_heads) {
    return NNTC_REFUSE(b, "%" PRId64 " heads do not divide a width of %" PRId64, c->num_heads, width);
  }
  return nntc_rotate(b->graph, b->inputs[0], (nntc_rotary){width / c->num_heads, {c->rope_theta}, c->first_position});
}

const nntc_layer_type nntc_attention_layers[] = {
    {.name = "attention",
     NNTC_HELP("softmax(query * key^T) * value, with no weights. The inputs are query, value and, if it is not the "
               "value, key. A fourth is a mask of channels:queries:keys."),
     .config_size = sizeof(attention_config),
     .keys = attention_keys,
     .min_inputs = 2,
     .max_inputs = 4,
     .mask_input = MASK,
     .lower = attention_lower},
    {.name = "multi_head_attention",
     NNTC_HELP("The inputs are query, key and value, each 1:T:W, and perhaps a mask of heads:queries:keys, which is "
               "added to the scores and broadcast along axes of size 1."),
     .config_size = sizeof(heads_config),
     .keys = heads_keys,
     .has_weight_keys = true,
     .min_inputs = 3,
     .max_inputs = 4,
     .mask_input = MASK,
     .lower = heads_lower},
    {.name = "positional_encoding",
     NNTC_HELP("Adds sin(t / 10000^(j / W)) to each even column j of row t, and the cosine to the next column."),
     .config_size = sizeof(positions_config),
     .keys = positions_keys,
     .lower = positions_lower},
    {.name = "rotary_embedding",
     NNTC_HELP(
         "In each head of width D in row t, rotates columns j and j + D / 2 by the angle t / rope_theta^(2j / D)."),
     .config_size = sizeof(rotary_config),
     .keys = rotary_keys,
     .lower = rotary_lower},
    {0},
};
