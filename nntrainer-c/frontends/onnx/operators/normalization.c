/* The normalizations, as operators and as files spell them out. */
#include "layers/normalization.h"

#include "nntrainer-c/frontends/onnx/patterns.h"

static const float DEFAULT_EPSILON = 1e-5f;

/* The inputs from 1 on must each have an element for each index of axis 1. */
static bool require_channels(const nntc_onnx_call *c, int64_t channels) {
  if (c->in[0].shape.rank < 2) return NNTC_GRAPH_FAIL(c->g, "its input has no axis of channels");
  for (size_t i = 1; i < c->input_count; i++) {
    if (nntc_shape_equal(&c->in[i].shape, &NNTC_SHAPE(channels))) continue;
    return NNTC_GRAPH_FAIL(c->g, "input %zu, of shape %s, does not fit an input of shape %s", i,
                           nntc_shape_format(&c->in[i].shape).text, nntc_shape_format(&c->in[0].shape).text);
  }
  return nntc_onnx_require_floats(c, c->input_count);
}

static nntc_value along_channels(const nntc_onnx_call *c, nntc_value vector) {
  nntc_shape shape = nntc_shape_with_rank(&(nntc_shape){0}, c->in[0].shape.rank);
  shape.dims[1] = c->in[0].shape.dims[1];
  return nntc_reshape(c->g, vector, shape);
}

/* Statistics that the graph computes need a gradient, which our op does not give them. */
static nntc_value normalize_by(const nntc_onnx_call *c, const nntc_value in[5], float epsilon) {
  nntc_graph *g = c->g;
  const nntc_value deviation = nntc_unary(g, NNTC_SQRT, nntc_unary(g, NNTC_ADD_SCALAR, in[4], epsilon), 0);
  const nntc_value scale = along_channels(c, nntc_binary(g, NNTC_DIV, in[1], deviation));
  const nntc_value centered = nntc_binary(g, NNTC_SUB, in[0], along_channels(c, in[3]));
  return nntc_add(g, nntc_multiply(g, centered, scale), along_channels(c, in[2]));
}

static bool is_running_statistic(const nntc_onnx_call *c, size_t input) {
  const nntc_onnx_symbol *symbol = nntc_onnx_input_of(c->tracer->model, c->node, input);
  return symbol->parameter && symbol->role == NNTC_ROLE_STATISTIC && !symbol->is_literal;
}

/* Exporters write training_mode wrongly, so with running statistics our own mode decides. */
static nntc_onnx_value trace_batch_norm(nntc_onnx_call *c) {
  const float epsilon = nntc_onnx_float(c, "epsilon", DEFAULT_EPSILON), momentum = nntc_onnx_float(c, "momentum", 0.9f);
  const bool uses_batch = nntc_onnx_int(c, "training_mode", 0);
  if (!require_channels(c, c->in[0].shape.dims[1])) return (nntc_onnx_value){0};
  if (!(momentum >= 0 && momentum <= 1)) return NNTC_ONNX_REFUSE(c, "momentum must be from 0 to 1");
  nntc_value in[5], y;
  for (size_t i = 0; i < 5; i++) in[i] = nntc_onnx_emit(c, &c->in[i]);
  if (nntc_onnx_failed(c)) return (nntc_onnx_value){0};
  if (is_running_statistic(c, 3) && is_running_statistic(c, 4) && in[3] != in[4]) {
    const nntc_batch_normalization settings = {epsilon, momentum, .is_unbiased = true};
    y = nntc_normalize_batch(c->tracer->b, in[0], (nntc_statistics){in[3], in[4]}, in[1], in[2], settings);
  } else if (uses_batch) {
    y = nntc_batch_norm(c->g, in[0], nntc_batch_statistics(c->g, in[0]), in[1], in[2], epsilon);
  } else {
    y = normalize_by(c, in, epsilon);
  }
  return nntc_onnx_dynamic(c, c->in[0].type, y);
}

/* Gives a scale or a shift as a vector, or no value if it has no effect. */
static nntc_value channel_vector(const nntc_onnx_call *c, const nntc_onnx_value *x, double neutral) {
  if (!x->kind || nntc_onnx_is_filled_with(x, neutral)) return 0;
  return nntc_reshape(c->g, nntc_onnx_emit(c, x), NNTC_SHAPE(nntc_onnx_elements(x)));
}

static nntc_onnx_value trace_instance_norm(nntc_onnx_call *c) {
  const float epsilon = nntc_onnx_float(c, "epsilon", DEFAULT_EPSILON);
  const int64_t channels = c->in[0].shape.dims[1];
  if (!require_channels(c, channels)) return (nntc_onnx_value){0};
  const nntc_value gamma = channel_vector(c, &c->in[1], 1), beta = channel_vector(c, &c->in[2], 0);
  return nntc_onnx_dynamic(c, c->in[0].type,
                           nntc_group_norm(c->g, nntc_onnx_emit(c, &c->in[0]), gamma, beta, channels, epsilon));
}

/* Before opset 21 the scale and the shift have an element for each group. */
static nntc_onnx_value trace_group_norm(nntc_onnx_call *c) {
  nntc_graph *g = c->g;
  const float epsilon = nntc_onnx_float(c, "epsilon", DEFAULT_EPSILON);
  const int64_t groups = nntc_onnx_int(c, "num_groups", 0), channels = c->in[0].shape.dims[1];
  const int64_t given = nntc_onnx_elements(&c->in[1]) == groups ? groups : channels;
  (void)nntc_onnx_int(c, "stash_type", 1);
  if (!require_channels(c, given)) return (nntc_onnx_value){0};
  if (groups < 1 || channels % groups) return NNTC_ONNX_REFUSE(c, "num_groups must divide the channels");
  nntc_value vectors[2];
  for (int i = 0; i < 2; i++) {
    vectors[i] = nntc_onnx_emit(c, &c->in[1 + i]);
    if (given == channels) continue;
    vectors[i] =
        nntc_broadcast_to(g, nntc_reshape(g, vectors[i], NNTC_SHAPE(groups, 1)), NNTC_SHAPE(groups, channels / groups));
    vectors[i] = nntc_reshape(g, vectors[i], NNTC_SHAPE(channels));
  }
  return nntc_onnx_dynamic(c, c->in[0].type,
                           nntc_group_norm(g, nntc_onnx_emit(c, &c->in[0]), vectors[0], vectors[1], groups, epsilon));
}

static bool fits_channels(const nntc_onnx_value *vector, const nntc_shape *x) {
  if (!vector->kind) return true;
  const int axis = vector->shape.rank - (x->rank - 1);
  return (axis == 0 || axis == 1) && vector->shape.dims[axis] == x->dims[1] &&
         nntc_onnx_elements(vector) == x->dims[1] && nntc_onnx_is_float(vector->type);
}

static nntc_onnx_value fuse_group_norm(nntc_onnx_call *c) {
  const nntc_onnx_value *x = nntc_onnx_captured(c, 'x'), *scale = nntc_onnx_captured(c, 'G'),
                        *shift = nntc_onnx_captured(c, 'B');
  const nntc_shape *grouped = &nntc_onnx_captured(c, 'i')->shape;
  const nntc_onnx_call inner = nntc_onnx_captured_call(c, 'i');
  const bool fits = inner.node && x->shape.rank >= 2 && grouped->dims[0] == x->shape.dims[0] &&
                    x->shape.dims[1] % grouped->dims[1] == 0 &&
                    nntc_shape_equal(&nntc_onnx_captured_output(c, 'r')->shape, &x->shape) &&
                    nntc_onnx_is_filled_with(&inner.in[1], 1) && nntc_onnx_is_filled_with(&inner.in[2], 0);
  if (!fits || !fits_channels(scale, &x->shape) || !fits_channels(shift, &x->shape)) return (nntc_onnx_value){0};
  const nntc_value gamma = channel_vector(c, scale, 1), beta = channel_vector(c, shift, 0);
  const float epsilon = nntc_onnx_float(&inner, "epsilon", DEFAULT_EPSILON);
  return nntc_onnx_dynamic(c, x->type,
                           nntc_group_norm(c->g, nntc_onnx_emit(c, x), gamma, beta, grouped->dims[1], epsilon));
}

typedef struct {
  const nntc_onnx_value *x, *scale, *shift;
  int axis; /* The first of those that are normalized. */
  double epsilon;
  bool centered;
} row_normalization;

static bool spans(const nntc_onnx_value *vector, const nntc_shape *row) {
  const nntc_shape own = nntc_shape_with_rank(&vector->shape, NNTC_MAX_RANK),
                   full = nntc_shape_with_rank(row, NNTC_MAX_RANK);
  return vector->kind && nntc_shape_equal(&own, &full);
}

/* A scale or a shift that does not span exactly the normalized axes is applied by an op of its own. */
static nntc_onnx_value normalize_rows(const nntc_onnx_call *c, row_normalization by) {
  nntc_graph *g = c->g;
  nntc_shape row = {0};
  for (int axis = by.axis; axis < by.x->shape.rank; axis++) row.dims[row.rank++] = by.x->shape.dims[axis];
  const bool takes_scale = spans(by.scale, &row),
             takes_shift = spans(by.shift, &row) && (takes_scale || !by.scale->kind);
  const nntc_value scale = nntc_onnx_emit(c, by.scale), shift = nntc_onnx_emit(c, by.shift);
  const nntc_value gamma = takes_scale ? nntc_reshape(g, scale, row) : nntc_broadcast_to(g, nntc_scalar(g, 1), row);
  nntc_value y = nntc_layer_norm(g, nntc_onnx_emit(c, by.x), gamma, takes_shift ? nntc_reshape(g, shift, row) : 0,
                                 by.epsilon, by.centered);
  if (scale && !takes_scale) y = nntc_multiply(g, y, scale);
  if (shift && !takes_shift) y = nntc_add(g, y, shift);
  return nntc_onnx_dynamic(c, by.x->type, y);
}

/* The mean and the reciprocal of the standard deviation, which are optional outputs. */
static void add_row_statistics(nntc_onnx_call *c, const row_normalization *by) {
  nntc_graph *g = c->g;
  const unsigned axes = NNTC_AXIS(by->x->shape.rank) - NNTC_AXIS(by->axis);
  const nntc_value x = nntc_onnx_emit(c, by->x), mean = nntc_reduce_axes(g, NNTC_MEAN, x, axes);
  const nntc_value centered = nntc_binary(g, NNTC_SUB, x, mean);
  const nntc_value variance = nntc_reduce_axes(g, NNTC_MEAN, nntc_multiply(g, centered, centered), axes);
  c->out[1] = nntc_onnx_dynamic(c, NNTC_ONNX_FLOAT, mean);
  c->out[2] = nntc_onnx_dynamic(
      c, NNTC_ONNX_FLOAT, nntc_unary(g, NNTC_POW_SCALAR, nntc_unary(g, NNTC_ADD_SCALAR, variance, by->epsilon), -0.5));
}

static nntc_onnx_value trace_layer_norm(nntc_onnx_call *c) {
  row_normalization by = {&c->in[0], &c->in[1], &c->in[2], .epsilon = nntc_onnx_float(c, "epsilon", DEFAULT_EPSILON),
                          .centered = c->variant};
  (void)nntc_onnx_int(c, "stash_type", 1);
  if (!nntc_onnx_axis(c, nntc_onnx_int(c, "axis", -1), by.x->shape.rank, &by.axis) || !nntc_onnx_require_floats(c, 3)) {
    return (nntc_onnx_value){0};
  }
  if (by.centered && c->output_count > 1) add_row_statistics(c, &by);
  return normalize_rows(c, by);
}

/* The shape of the variance shows which axes it is taken over. They must be the last ones. */
static nntc_onnx_value fuse_layer_norm(nntc_onnx_call *c) {
  const nntc_onnx_value *mean = nntc_onnx_captured_output(c, 'm');
  const nntc_shape *reduced = &nntc_onnx_captured_output(c, 'v')->shape;
  row_normalization by = {nntc_onnx_captured(c, 'x'), nntc_onnx_captured(c, 'G'), nntc_onnx_captured(c, 'B'),
                          .centered = mean->kind};
  const int rank = by.x->shape.rank;
  while (by.axis < rank && reduced->dims[by.axis] == by.x->shape.dims[by.axis]) by.axis++;
  const bool fits = reduced->rank == rank && by.axis < rank && nntc_shape_product(reduced, by.axis, rank) == 1 &&
                    (!by.centered || nntc_shape_equal(&mean->shape, reduced)) && by.scale->shape.rank <= rank &&
                    by.shift->shape.rank <= rank;
  if (!fits || !nntc_onnx_captured_number(c, 'E', by.x, &by.epsilon)) return (nntc_onnx_value){0};
  if (nntc_onnx_captured(c, 'T')->kind && !nntc_onnx_captured_is(c, 'T', by.x, 2)) return (nntc_onnx_value){0};
  if (nntc_onnx_captured(c, 'U')->kind && !nntc_onnx_captured_is(c, 'U', by.x, 1)) return (nntc_onnx_value){0};
  return normalize_rows(c, by);
}

const nntc_onnx_operator nntc_onnx_normalization_operators[] = {
    {"BatchNormalization", trace_batch_norm, 5, 5},
    {"GroupNormalization", trace_group_norm, 3, 3},
    {"InstanceNormalization", trace_instance_norm, 3, 3},
    {"LayerNormalization", trace_layer_norm, 2, 3, .variant = true},
    {"RMSNormalization", trace_layer_norm, 2, 2},
    {0},
};

#define DEVIATION(x) "Sqrt(Add(v:ReduceMean([Pow(" x ",T)|Mul(" x "," x ")]),E))"
#define CENTERED "Sub(x,m:ReduceMean(x))"
#define STANDARDIZED "Div(" CENTERED "," DEVIATION(CENTERED) ")"
#define RESCALED "[Div(x," DEVIATION("x") ")|Mul(x,[Reciprocal(" DEVIATION("x") ")|Div(U," DEVIATION("x") ")])]"
#define GROUPED "r:Reshape(i:InstanceNormalization(Reshape(x)))"

const nntc_onnx_fusion nntc_onnx_normalization_fusions[] = {
    {"LayerNormalization", "[Add(Mul(" STANDARDIZED ",G),B)|Mul(" STANDARDIZED ",G)|" STANDARDIZED "]", fuse_layer_norm,
     "GB"},
    {"RMSNormalization", "Mul(" RESCALED ",G)", fuse_layer_norm, "G"},
    {"GroupNormalization", "[Add(Mul(" GROUPED ",G),B)|Mul(" GROUPED ",G)]", fuse_group_norm, "GB"},
    {0},
};
