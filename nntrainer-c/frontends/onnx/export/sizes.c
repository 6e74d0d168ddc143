/* Sizes that may be free, and the nodes that compute them. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "nntrainer-c/frontends/onnx/export/exporter.h"

nntc_size nntc_size_from(nntc_exporter *e, const int64_t *in_trace) {
  const size_t bytes = (size_t)e->trace_count * sizeof *in_trace;
  for (size_t i = 0; i < e->sizes.count; i++) {
    if (memcmp(e->sizes.items[i]->in_trace, in_trace, bytes) == 0) return e->sizes.items[i];
  }
  nntc_size size = nntc_builder_allocate(e->b, 1, sizeof *size);
  if (!size || !nntc_builder_set_status(e->b, NNTC_APPEND(e->b->region, &e->sizes, size))) return &e->placeholder;
  memcpy(size->in_trace, in_trace, bytes);
  for (int i = 1; i < e->trace_count; i++) size->is_free |= in_trace[i] != in_trace[0];
  return size;
}

nntc_size nntc_fixed_size(nntc_exporter *e, int64_t value) {
  int64_t in_trace[NNTC_MAX_TRACES];
  for (int i = 0; i < NNTC_MAX_TRACES; i++) in_trace[i] = value;
  return nntc_size_from(e, in_trace);
}

static const void *field_in_trace(const nntc_exporter *e, const nntc_op *op, const void *field, int trace) {
  return (const char *)nntc_op_in_trace(e, op, trace)->params + ((const char *)field - (const char *)op->params);
}

nntc_size nntc_size_in_params(nntc_exporter *e, const nntc_op *op, const int64_t *field) {
  int64_t in_trace[NNTC_MAX_TRACES] = {0};
  for (int i = 0; i < e->trace_count; i++) in_trace[i] = *(const int64_t *)field_in_trace(e, op, field, i);
  return nntc_size_from(e, in_trace);
}

static int64_t combine(int64_t a, char operation, int64_t b) {
  switch (operation) {
    case '+': return a + b;
    case '-': return a - b;
    case '*': return (int64_t)((uint64_t)a * (uint64_t)b);
    case '/': return b ? a / b : 0;
    default: return nntc_max(a, b);
  }
}

static void combine_traces(const nntc_exporter *e, nntc_size a, char operation, nntc_size b, int64_t *result) {
  for (int i = 0; i < e->trace_count; i++) result[i] = combine(a->in_trace[i], operation, b->in_trace[i]);
}

static bool is_known(nntc_size size) { return !size->is_free || size->source || size->symbol; }

static nntc_symbol *known_symbol(nntc_exporter *e, nntc_size size) {
  nntc_graph_builder *b = e->b;
  if (size->symbol) return size->symbol;
  if (size->is_free) {
    size->symbol = nntc_with_int(b, NNTC_NODE(b, "Shape", size->source), "start", size->source_axis);
    return nntc_with_int(b, size->symbol, "end", size->source_axis + 1);
  }
  size->symbol = NNTC_INTS(b, size->in_trace[0]);
  return size->symbol;
}

/* If both are known, so is the result. Its node is pruned unless another needs it. */
nntc_size nntc_combine_sizes(nntc_exporter *e, nntc_size a, char operation, nntc_size b) {
  static const char operations[] = "+-*/>";
  static const char *const op_types[] = {"Add", "Sub", "Mul", "Div", "Max"};
  int64_t in_trace[NNTC_MAX_TRACES] = {0};
  combine_traces(e, a, operation, b, in_trace);
  nntc_size result = nntc_size_from(e, in_trace);
  if (is_known(result) || !is_known(a) || !is_known(b)) return result;
  nntc_symbol *left = known_symbol(e, a), *right = known_symbol(e, b);
  result->symbol = NNTC_NODE(e->b, op_types[strchr(operations, operation) - operations], left, right);
  return result;
}

nntc_size nntc_dims_product(nntc_exporter *e, const nntc_dims *dims, int begin, int end) {
  nntc_size product = nntc_fixed_size(e, 1);
  for (int axis = begin; axis < end; axis++) product = nntc_combine_sizes(e, product, '*', dims->dims[axis]);
  return product;
}

nntc_dims nntc_dims_of(nntc_exporter *e, nntc_value value) {
  nntc_dims dims = {nntc_shape_of(e->g, value).rank};
  for (int axis = 0; axis < NNTC_MAX_RANK; axis++) {
    int64_t in_trace[NNTC_MAX_TRACES] = {0};
    for (int i = 0; i < e->trace_count; i++) {
      const nntc_sized_trace *t = e->traces[i];
      in_trace[i] = axis < dims.rank ? nntc_tensor_of(&t->graph, t->values[value])->shape.dims[axis] : 1;
    }
    dims.dims[axis] = nntc_size_from(e, in_trace);
  }
  return dims;
}

bool nntc_same_dims(const nntc_dims *a, const nntc_dims *b) {
  return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof(nntc_size)) == 0;
}

/* y = (times * x + more) / parts */
typedef struct {
  int64_t times, more, parts;
} affine;

static int64_t greatest_common_divisor(int64_t a, int64_t b) {
  while (b) {
    const int64_t rest = a % b;
    a = b;
    b = rest;
  }
  return a < 0 ? -a : a;
}

/* A line passes through any two points, so a fit counts only if x has a third value. */
static bool fit_affine(const int64_t *x, const int64_t *y, int count, affine *fit) {
  int other = 0;
  for (int i = 0; i < count; i++) {
    if (llabs(x[i]) > INT32_MAX || llabs(y[i]) > INT32_MAX / 2) return false;
    if (x[i] != x[0]) other = i;
  }
  if (!other) return false;
  const int64_t run = x[other] - x[0], rise = y[other] - y[0];
  const int64_t divisor = greatest_common_divisor(rise, run) * (run < 0 ? -1 : 1);
  *fit = (affine){rise / divisor, 0, run / divisor};
  fit->more = y[0] * fit->parts - fit->times * x[0];
  bool has_third = false;
  for (int i = 0; i < count; i++) {
    if (y[i] * fit->parts != fit->times * x[i] + fit->more) return false;
    has_third |= x[i] != x[0] && x[i] != x[other];
  }
  return has_third;
}

static void apply_affine(nntc_exporter *e, nntc_size x, affine fit) {
  x = nntc_combine_sizes(e, x, '*', nntc_fixed_size(e, fit.times));
  x = nntc_combine_sizes(e, x, '+', nntc_fixed_size(e, fit.more));
  nntc_combine_sizes(e, x, '/', nntc_fixed_size(e, fit.parts));
}

static bool derive_from_pair(nntc_exporter *e, nntc_size size, nntc_size a, nntc_size b) {
  for (const char *operation = "*+-"; *operation; operation++) {
    int64_t combined[NNTC_MAX_TRACES];
    affine fit;
    combine_traces(e, a, *operation, b, combined);
    if (!fit_affine(combined, size->in_trace, e->trace_count, &fit)) continue;
    apply_affine(e, nntc_combine_sizes(e, a, *operation, b), fit);
    return true;
  }
  return false;
}

/* Makes the size known if it is affine in a dimension of an earlier tensor, or in a sum or product of two. */
static void derive(nntc_exporter *e, nntc_size size) {
  affine fit;
  for (size_t i = 0; i < e->sizes.count; i++) {
    nntc_size other = e->sizes.items[i];
    if (!other->source || !fit_affine(other->in_trace, size->in_trace, e->trace_count, &fit)) continue;
    apply_affine(e, other, fit);
    return;
  }
  for (size_t i = 0; i < e->sizes.count; i++) {
    for (size_t j = 0; e->sizes.items[i]->source && j <= i; j++) {
      if (e->sizes.items[j]->source && derive_from_pair(e, size, e->sizes.items[i], e->sizes.items[j])) return;
    }
  }
}

static nntc_symbol *fail_on_free_value(nntc_exporter *e, const char *what) {
  const char *others = e->image ? "size of the image or the batch" : "batch size";
  return nntc_builder_fail(e->b, "%s depends on the %s in a way that the export cannot express", what,
                           e->b->length->is_free ? "length or the batch size" : others);
}

nntc_symbol *nntc_size_symbol(nntc_exporter *e, nntc_size size) {
  if (!is_known(size)) derive(e, size);
  return is_known(size) ? known_symbol(e, size) : fail_on_free_value(e, "a size");
}

nntc_symbol *nntc_dims_symbol(nntc_exporter *e, const nntc_dims *dims) {
  int64_t fixed[NNTC_MAX_RANK] = {0};
  nntc_symbol *parts[NNTC_MAX_RANK];
  bool is_free = false;
  for (int axis = 0; axis < dims->rank; axis++) {
    fixed[axis] = dims->dims[axis]->in_trace[0];
    is_free |= dims->dims[axis]->is_free;
  }
  if (!is_free) return nntc_ints_literal(e->b, fixed, dims->rank);
  for (int axis = 0; axis < dims->rank; axis++) parts[axis] = nntc_size_symbol(e, dims->dims[axis]);
  if (dims->rank == 1) return parts[0];
  return nntc_with_int(e->b, nntc_append_node(e->b, "Concat", parts, (size_t)dims->rank), "axis", 0);
}

nntc_symbol *nntc_scalar_symbol(nntc_exporter *e, nntc_size size) {
  if (!size->is_free) return nntc_int_literal(e->b, size->in_trace[0]);
  nntc_symbol *vector = nntc_size_symbol(e, size);
  return NNTC_NODE(e->b, "Squeeze", vector);
}

nntc_symbol *nntc_range_symbol(nntc_exporter *e, nntc_size size) {
  nntc_symbol *limit = nntc_scalar_symbol(e, size), *start = nntc_int_literal(e->b, 0);
  return nntc_with_dims(NNTC_NODE(e->b, "Range", start, limit, nntc_int_literal(e->b, 1)), NNTC_DIMS(size));
}

/* Whether each value is the same multiple of that power of the size. */
static bool is_proportional(const nntc_exporter *e, const double *values, nntc_size size, double power) {
  for (int i = 1; i < e->trace_count; i++) {
    const double expected = values[0] * pow((double)size->in_trace[i] / (double)size->in_trace[0], power);
    if (!(fabs(expected - values[i]) <= 1e-6 * fabs(values[i]))) return false;
  }
  return true;
}

static nntc_symbol *size_as_float(nntc_exporter *e, nntc_size size) {
  return nntc_cast_node(e->b, nntc_scalar_symbol(e, size), NNTC_ONNX_FLOAT);
}

nntc_symbol *nntc_real_symbol(nntc_exporter *e, const double *in_trace) {
  static const double powers[] = {-1, 1, -0.5, 0.5};
  nntc_graph_builder *b = e->b;
  int64_t whole[NNTC_MAX_TRACES] = {0};
  bool is_fixed = true, is_whole = true;
  for (int i = 0; i < e->trace_count; i++) {
    is_fixed &= in_trace[i] == in_trace[0] || (isnan(in_trace[i]) && isnan(in_trace[0]));
    is_whole &= fabs(in_trace[i]) < INT32_MAX && in_trace[i] == floor(in_trace[i]);
    if (is_whole) whole[i] = (int64_t)in_trace[i];
  }
  if (is_fixed) return nntc_float_literal(b, (float)in_trace[0]);
  if (is_whole) return size_as_float(e, nntc_size_from(e, whole));
  for (size_t i = 0; i < e->sizes.count * NNTC_COUNT(powers); i++) {
    nntc_size size = e->sizes.items[i / NNTC_COUNT(powers)];
    const double power = powers[i % NNTC_COUNT(powers)];
    if (!size->is_free || !is_known(size) || !is_proportional(e, in_trace, size, power)) continue;
    nntc_symbol *base = size_as_float(e, size);
    if (fabs(power) < 1) base = NNTC_NODE(b, "Sqrt", base);
    const float factor = (float)(in_trace[0] / pow((double)size->in_trace[0], power));
    return NNTC_NODE(b, power < 0 ? "Div" : "Mul", nntc_float_literal(b, factor), base);
  }
  return fail_on_free_value(e, "a number");
}

nntc_symbol *nntc_float_in_params(nntc_exporter *e, const nntc_op *op, const float *field) {
  double in_trace[NNTC_MAX_TRACES] = {0};
  for (int i = 0; i < e->trace_count; i++) in_trace[i] = *(const float *)field_in_trace(e, op, field, i);
  return nntc_real_symbol(e, in_trace);
}

nntc_symbol *nntc_with_dims(nntc_symbol *x, nntc_dims dims) {
  x->dims = dims;
  x->has_dims = true;
  for (int axis = 0; axis < dims.rank; axis++) {
    nntc_size size = dims.dims[axis];
    if (!size->is_free || size->source) continue;
    size->source = x;
    size->source_axis = axis;
  }
  return x;
}

/* Reshape copies a dimension that is given as 0, and works out one that is -1. */
static nntc_symbol *reshape_target(nntc_exporter *e, const nntc_dims *from, nntc_dims to) {
  int inferred = -1;
  for (int axis = 0; axis < to.rank; axis++) {
    if (!to.dims[axis]->is_free) continue;
    if (axis < from->rank && from->dims[axis] == to.dims[axis]) {
      to.dims[axis] = nntc_fixed_size(e, 0);
    } else if (inferred < 0 || to.dims[inferred]->source) {
      inferred = axis;
    }
  }
  if (inferred >= 0) to.dims[inferred] = nntc_fixed_size(e, -1);
  return nntc_dims_symbol(e, &to);
}

nntc_symbol *nntc_reshaped(nntc_exporter *e, nntc_symbol *x, nntc_dims dims) {
  if (nntc_same_dims(&x->dims, &dims)) return x;
  nntc_symbol *target = reshape_target(e, &x->dims, dims);
  nntc_symbol *y = nntc_with_dims(NNTC_NODE(e->b, "Reshape", x, target), dims);
  return x->qdq ? nntc_quantize_dequantize(e->b, y, x->qdq) : y;
}
