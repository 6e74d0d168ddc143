/* Arithmetic and reductions, which have no weights. Later inputs are broadcast to the first input's shape. */
#include "layers/lengths.h"

static const char *const sides[] = {"left", "right", NULL};

typedef struct {
  bool print, inplace;
  int inplace_direction;
  double exponent;
} arithmetic_config;

#define INPLACE_KEY \
  NNTC_KEY_BOOL(arithmetic_config, inplace), NNTC_HELP("Has no effect: memory is reused wherever that is safe.")

static const nntc_key addition_keys[] = {{NNTC_KEY_PRINT(arithmetic_config)}, {0}};
static const nntc_key unary_keys[] = {{NNTC_KEY_PRINT(arithmetic_config)}, {INPLACE_KEY}, {0}};

static const nntc_key binary_keys[] = {
    {NNTC_KEY_PRINT(arithmetic_config)},
    {INPLACE_KEY},
    {NNTC_KEY_CHOICE(arithmetic_config, inplace_direction), NNTC_CHOICES(sides), NNTC_HELP("Has no effect.")},
    {0},
};

static const nntc_key pow_keys[] = {
    {NNTC_KEY_REAL(arithmetic_config, exponent), .default_value = "1", NNTC_HELP("The exponent.")},
    {NNTC_KEY_PRINT(arithmetic_config)},
    {INPLACE_KEY},
    {0},
};

static nntc_value like_first(nntc_builder *b, size_t input) {
  return nntc_broadcast_to(b->graph, b->inputs[input], nntc_input_shape(b, 0));
}

static nntc_value addition_lower(nntc_builder *b, const void *config) {
  nntc_value sum = b->inputs[0];
  for (size_t i = 1; i < b->input_count; i++) sum = nntc_add(b->graph, sum, like_first(b, i));
  return sum;
}

static nntc_value binary_lower(nntc_builder *b, const void *config) {
  return nntc_binary(b->graph, (nntc_binary_op)b->type->variant, b->inputs[0], like_first(b, 1));
}

static nntc_value function_lower(nntc_builder *b, const void *config) {
  return nntc_unary(b->graph, (nntc_unary_op)b->type->variant, b->inputs[0],
                    ((const arithmetic_config *)config)->exponent);
}

static nntc_value negative_lower(nntc_builder *b, const void *config) { return nntc_scale(b->graph, b->inputs[0], -1); }

static nntc_value swiglu_lower(nntc_builder *b, const void *config) {
  const nntc_value gate = nntc_activate(b->graph, b->inputs[0], NNTC_SWISH);
  return nntc_multiply(b->graph, gate, like_first(b, 1));
}

/* One matrix that serves all, such as a weight, makes one tall product. */
static nntc_value matmul_lower(nntc_builder *b, const void *config) {
  nntc_graph *g = b->graph;
  const nntc_shape left = nntc_input_shape(b, 0), right = nntc_input_shape(b, 1);
  if (right.dims[0] * right.dims[1] > 1 || left.dims[3] != right.dims[2]) {
    const nntc_shape for_each = NNTC_SHAPE(left.dims[0], left.dims[1], right.dims[2], right.dims[3]);
    return nntc_batch_matmul(g, b->inputs[0], false, nntc_broadcast_to(g, b->inputs[1], for_each), false);
  }
  const nntc_value tall =
      nntc_reshape(g, b->inputs[0], NNTC_SHAPE(1, 1, nntc_shape_product(&left, 0, 3), left.dims[3]));
  return nntc_reshape(g, nntc_batch_matmul(g, tall, false, b->inputs[1], false),
                      NNTC_SHAPE(left.dims[0], left.dims[1], left.dims[2], right.dims[3]));
}

#define WITH(its_keys) .config_size = sizeof(arithmetic_config), .keys = (its_keys)
#define BINARY(how) WITH(binary_keys), .min_inputs = 2, .variant = (how), .lower = binary_lower
#define FUNCTION(which) WITH(unary_keys), .variant = (which), .lower = function_lower

const nntc_layer_type nntc_arithmetic_layers[] = {
    {.name = "addition",
     NNTC_HELP("Sums any number of inputs. Those after the first are broadcast along axes of size 1."),
     WITH(addition_keys),
     .max_inputs = NNTC_ANY_NUMBER,
     .lower = addition_lower},
    {.name = "add",
     NNTC_HELP("a + b, where b is broadcast along axes of size 1."),
     WITH(binary_keys),
     .min_inputs = 2,
     .lower = addition_lower},
    {.name = "subtract", NNTC_HELP("a - b, broadcast as for add."), BINARY(NNTC_SUB)},
    {.name = "multiply", NNTC_HELP("a * b, broadcast as for add."), BINARY(NNTC_MUL)},
    {.name = "divide", NNTC_HELP("a / b, broadcast as for add."), BINARY(NNTC_DIV)},
    {.name = "floor_div", NNTC_HELP("a / b rounded down, broadcast as for add."), BINARY(NNTC_FLOOR_DIV)},
    {.name = "floor_mod", NNTC_HELP("The remainder of floor_div, which has the sign of b."), BINARY(NNTC_FLOOR_MOD)},
    {.name = "swiglu", NNTC_HELP("swish(a) * b."), WITH(addition_keys), .min_inputs = 2, .lower = swiglu_lower},
    {.name = "matmul",
     NNTC_HELP("C:M:K times C:K:P, one product for each sample and channel."),
     WITH(unary_keys),
     .min_inputs = 2,
     .lower = matmul_lower},
    {.name = "negative", NNTC_HELP("-x."), WITH(unary_keys), .lower = negative_lower},
    {.name = "pow", NNTC_HELP("x to a power."), WITH(pow_keys), .variant = NNTC_POW_SCALAR, .lower = function_lower},
    {.name = "sqrt", NNTC_HELP("The square root."), FUNCTION(NNTC_SQRT)},
    {.name = "exp", NNTC_HELP("The exponential."), FUNCTION(NNTC_EXP)},
    {.name = "log", NNTC_HELP("The natural logarithm."), FUNCTION(NNTC_LOG)},
    {.name = "abs", NNTC_HELP("The absolute value. Its gradient at 0 is 0."), FUNCTION(NNTC_ABS)},
    {.name = "sin", NNTC_HELP("The sine."), FUNCTION(NNTC_SIN)},
    {.name = "cos", NNTC_HELP("The cosine."), FUNCTION(NNTC_COS)},
    {.name = "tan", NNTC_HELP("The tangent."), FUNCTION(NNTC_TAN)},
    {.name = "floor", NNTC_HELP("Rounds down. Its gradient is 0."), FUNCTION(NNTC_FLOOR)},
    {.name = "ceil", NNTC_HELP("Rounds up. Its gradient is 0."), FUNCTION(NNTC_CEIL)},
    {0},
};

typedef struct {
  int64_t axis;
  const char *lengths;
} reduction_config;

static const nntc_key reduction_keys[] = {
    {NNTC_KEY_INT(reduction_config, axis), .bounds = &nntc_sample_axes,
     NNTC_HELP("The axis to reduce, which keeps size 1. Default: all three.")},
    {NNTC_KEY_LENGTHS(reduction_config), NNTC_LENGTHS_HELP("Later steps along the axis are left out.")},
    {0},
};

static nntc_value reduction_lower(nntc_builder *b, const void *config) {
  const int only = (int)((const reduction_config *)config)->axis;
  const nntc_reducer reducer = (nntc_reducer)b->type->variant;
  const unsigned axes = only ? NNTC_AXIS(only) : NNTC_AXIS(1) | NNTC_AXIS(2) | NNTC_AXIS(3);
  if (!b->lengths) return nntc_reduce_axes(b->graph, reducer, b->inputs[0], axes);
  const int time_axis = only ? only : nntc_time_axis(b);
  const nntc_value lengths = nntc_layer_lengths(b, nntc_input_shape(b, 0).dims[time_axis]);
  return nntc_reduce_steps(b->graph, reducer, b->inputs[0], axes, lengths, time_axis);
}

#define REDUCTION(kind) \
  .config_size = sizeof(reduction_config), .keys = reduction_keys, .variant = (kind), .lower = reduction_lower

const nntc_layer_type nntc_reduction_layers[] = {
    {.name = "reduce_sum", NNTC_HELP("The sum along an axis."), REDUCTION(NNTC_SUM)},
    {.name = "reduce_mean", NNTC_HELP("The mean along an axis."), REDUCTION(NNTC_MEAN)},
    {.name = "reduce_max", NNTC_HELP("The maximum along an axis."), REDUCTION(NNTC_MAX)},
    {0},
};
