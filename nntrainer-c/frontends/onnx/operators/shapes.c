/* The operators that read, make or change shapes. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "nntrainer-c/frontends/onnx/operators/values.h"

static nntc_onnx_value trace_identity(nntc_onnx_call *c) { return c->in[0]; }

static int64_t clamped_axis(int64_t given, int rank) { return nntc_clamp(given < 0 ? given + rank : given, 0, rank); }

static nntc_onnx_value trace_shape(nntc_onnx_call *c) {
  const nntc_shape *shape = &c->in[0].shape;
  const int64_t start = clamped_axis(nntc_onnx_int(c, "start", 0), shape->rank);
  const int64_t end = clamped_axis(nntc_onnx_int(c, "end", shape->rank), shape->rank);
  nntc_onnx_value y = {0};
  nntc_onnx_number *sizes = nntc_onnx_new_constant(c, NNTC_ONNX_INT64, NNTC_SHAPE(nntc_max(end - start, 0)), &y);
  for (int64_t axis = start; sizes && axis < end; axis++) sizes[axis - start].integer = shape->dims[axis];
  return y;
}

static nntc_onnx_value trace_size(nntc_onnx_call *c) {
  return nntc_onnx_scalar(c, NNTC_ONNX_INT64, (double)nntc_onnx_elements(&c->in[0]));
}

/* A channel shuffle splits the channels into groups, swaps those two axes and merges them again. Done in one op, it
 * leaves an image channels-last. This gives an absent value unless the reshape ends such a shuffle. */
static nntc_onnx_value shuffle_channels(const nntc_onnx_call *c, const nntc_onnx_value *x, const nntc_shape *shape) {
  static const nntc_axes swap = {{0, 2, 1, 3, 4}};
  if (x->kind != NNTC_ONNX_DYNAMIC || x->shape.rank != 5 || shape->rank != 4) return (nntc_onnx_value){0};
  const nntc_op *permute = nntc_producer_of(c->g, x->value);
  if (!permute || strcmp(permute->type->name, "permute") != 0) return (nntc_onnx_value){0};
  const nntc_op *split = nntc_producer_of(c->g, permute->in[0]);
  const nntc_shape merged =
      NNTC_SHAPE(x->shape.dims[0], x->shape.dims[1] * x->shape.dims[2], x->shape.dims[3], x->shape.dims[4]);
  if (memcmp(permute->params, &swap, 5 * sizeof *swap.items) != 0 || !split || !split->type->is_view ||
      !nntc_shape_equal(&merged, shape) || !nntc_shape_equal(&nntc_tensor_of(c->g, split->in[0])->shape, shape)) {
    return (nntc_onnx_value){0};
  }
  const nntc_index_map map = {
      .step = x->shape.dims[1], .period = x->shape.dims[2], .period_step = 1, .outside = NNTC_PAD_EDGE};
  return nntc_onnx_dynamic(c, x->type, nntc_take_by_map(c->g, split->in[0], 1, shape->dims[1], map));
}

static nntc_onnx_value trace_reshape(nntc_onnx_call *c) {
  const nntc_onnx_value x = c->in[0];
  const bool zero_copies = !nntc_onnx_int(c, "allowzero", 0);
  nntc_shape shape = nntc_onnx_shape_from(c, c->in[1]), known = shape;
  int inferred = -1;
  for (int axis = 0; axis < shape.rank; axis++) {
    if (!shape.dims[axis] && zero_copies && axis < x.shape.rank) shape.dims[axis] = x.shape.dims[axis];
    if (shape.dims[axis] == -1 && inferred < 0) inferred = axis;
    known.dims[axis] = axis == inferred ? 1 : shape.dims[axis];
  }
  int64_t others;
  if (inferred >= 0 && nntc_shape_checked_elements(&known, &others) && others && nntc_onnx_elements(&x) % others == 0) {
    shape.dims[inferred] = nntc_onnx_elements(&x) / others;
  }
  const nntc_onnx_value shuffled = shuffle_channels(c, &x, &shape);
  return shuffled.kind == NNTC_ONNX_ABSENT ? nntc_onnx_reshape(c, x, shape) : shuffled;
}

static nntc_onnx_value trace_flatten(nntc_onnx_call *c) {
  const nntc_shape *shape = &c->in[0].shape;
  int axis = shape->rank;
  if (nntc_onnx_int(c, "axis", 1) != axis && !nntc_onnx_axis_attribute(c, 1, shape->rank, &axis)) return c->in[0];
  return nntc_onnx_reshape(
      c, c->in[0], NNTC_SHAPE(nntc_shape_product(shape, 0, axis), nntc_shape_product(shape, axis, shape->rank)));
}

static nntc_onnx_value trace_squeeze(nntc_onnx_call *c) {
  const nntc_onnx_value x = c->in[0];
  const nntc_onnx_list axes = nntc_onnx_axes(c, nntc_onnx_input_or_attribute(c, 1, "axes"), x.shape.rank, 0);
  if (!axes.count) return nntc_onnx_reshape(c, x, nntc_shape_squeeze(&x.shape));
  unsigned removed = 0;
  for (int i = 0; i < axes.count; i++) {
    removed |= NNTC_AXIS(axes.items[i]);
    if (x.shape.dims[axes.items[i]] == 1) continue;
    return NNTC_ONNX_REFUSE(c, "axis %" PRId64 " of the shape %s does not have the size 1", axes.items[i],
                            nntc_shape_format(&x.shape).text);
  }
  return nntc_onnx_remove_axes(c, x, removed);
}

static nntc_onnx_value trace_unsqueeze(nntc_onnx_call *c) {
  const nntc_onnx_value x = c->in[0], given = nntc_onnx_input_or_attribute(c, 1, "axes");
  const nntc_onnx_list listed = nntc_onnx_list_of(c, given, "axes");
  nntc_shape shape = x.shape;
  nntc_onnx_append_sizes(c, &shape, listed.items, listed.count);
  const nntc_onnx_list axes = nntc_onnx_axes(c, given, shape.rank, 0);
  if (given.kind == NNTC_ONNX_ABSENT || nntc_onnx_failed(c)) return NNTC_ONNX_REFUSE(c, "it has no axes");
  unsigned added = 0;
  for (int i = 0; i < axes.count; i++) added |= NNTC_AXIS(axes.items[i]);
  for (int axis = 0, from = 0; axis < shape.rank; axis++) {
    shape.dims[axis] = added & NNTC_AXIS(axis) ? 1 : x.shape.dims[from++];
  }
  return nntc_onnx_reshape(c, x, shape);
}

static nntc_onnx_value trace_transpose(nntc_onnx_call *c) {
  const int rank = c->in[0].shape.rank;
  const nntc_onnx_list perm = nntc_onnx_axes(c, nntc_onnx_attribute(c, "perm"), rank, 0);
  if (perm.count && perm.count != rank) return NNTC_ONNX_REFUSE(c, "'perm' must list all %d axes", rank);
  nntc_axes order = {0};
  for (int axis = 0; axis < rank; axis++) order.items[axis] = perm.count ? (int)perm.items[axis] : rank - 1 - axis;
  return nntc_onnx_permute(c, c->in[0], order);
}

static nntc_onnx_value trace_expand(nntc_onnx_call *c) {
  return nntc_onnx_expand(c, c->in[0], nntc_onnx_shape_from(c, c->in[1]));
}

static nntc_onnx_value trace_constant_of_shape(nntc_onnx_call *c) {
  nntc_onnx_value value = nntc_onnx_attribute(c, "value");
  if (value.kind == NNTC_ONNX_ABSENT) value = nntc_onnx_scalar(c, NNTC_ONNX_FLOAT, 0);
  return nntc_onnx_expand(c, nntc_onnx_reshape(c, value, (nntc_shape){0}), nntc_onnx_shape_from(c, c->in[0]));
}

static nntc_onnx_value trace_range(nntc_onnx_call *c) {
  double start, limit, delta;
  (void)nntc_onnx_int(c, "stash_type", 1); /* It concerns only how 16-bit floats are rounded. */
  if (!nntc_onnx_is_scalar(&c->in[0], &start) || !nntc_onnx_is_scalar(&c->in[1], &limit) ||
      !nntc_onnx_is_scalar(&c->in[2], &delta)) {
    return NNTC_ONNX_REFUSE(c, "its inputs must be scalars");
  }
  const nntc_shape scalar = {0};
  const nntc_onnx_value first = nntc_onnx_reshape(c, c->in[0], scalar), step = nntc_onnx_reshape(c, c->in[2], scalar);
  const nntc_onnx_value span = nntc_onnx_binary(c, NNTC_SUB, c->in[1], first);
  if (nntc_onnx_failed(c)) return span;
  const double count = ceil(nntc_onnx_real_at(&span, 0) / delta);
  if (!(count <= INT32_MAX) || delta == 0)
    return NNTC_ONNX_REFUSE(c, "a range from %g to %g by %g is too long", start, limit, delta);
  const nntc_onnx_value steps = nntc_onnx_cast(c, nntc_onnx_arange(c, NNTC_SHAPE((int64_t)fmax(count, 0))), first.type);
  if (start == 0 && delta == 1) return steps;
  return nntc_onnx_binary(c, NNTC_ONNX_ADD, nntc_onnx_binary(c, NNTC_MUL, steps, step), first);
}

static nntc_onnx_value trace_concat(nntc_onnx_call *c) {
  if (!nntc_onnx_has(c, "axis")) return NNTC_ONNX_REFUSE(c, "it has no axis");
  return nntc_onnx_concat(c, c->in, c->input_count, (int)nntc_clamp(nntc_onnx_int(c, "axis", 0), INT32_MIN, INT32_MAX));
}

/* The two operators are each other's inverse. Both go through a shape that has the block's rows and columns as axes. */
static nntc_onnx_value trace_depth_and_space(nntc_onnx_call *c) {
  static const char *const modes[] = {"DCR", "CRD", NULL};
  static const nntc_axes to_space[] = {{{0, 3, 4, 1, 5, 2}}, {{0, 1, 4, 2, 5, 3}}};
  const nntc_onnx_value x = c->in[0];
  const int mode = nntc_onnx_choice(c, "mode", modes);
  const int64_t side = nntc_onnx_int(c, "blocksize", 0), *dims = x.shape.dims;
  if (x.shape.rank != 4 || side < 1 || side > INT16_MAX || !nntc_onnx_elements(&x) ||
      (c->variant ? dims[1] % (side * side) : dims[2] % side || dims[3] % side)) {
    return NNTC_ONNX_REFUSE(c, "the shape %s does not suit the blocksize %" PRId64, nntc_shape_format(&x.shape).text,
                            side);
  }
  if (!c->variant) {
    const nntc_onnx_value blocks =
        nntc_onnx_reshape(c, x, NNTC_SHAPE(dims[0], dims[1], dims[2] / side, side, dims[3] / side, side));
    return nntc_onnx_reshape(c, nntc_onnx_permute(c, blocks, nntc_inverse_permutation(to_space[mode], 6)),
                             NNTC_SHAPE(dims[0], dims[1] * side * side, dims[2] / side, dims[3] / side));
  }
  const int64_t channels = dims[1] / (side * side);
  const nntc_onnx_value blocks = nntc_onnx_reshape(
      c, x, NNTC_SHAPE(dims[0], mode ? channels : side, side, mode ? side : channels, dims[2], dims[3]));
  return nntc_onnx_reshape(c, nntc_onnx_permute(c, blocks, to_space[mode]),
                           NNTC_SHAPE(dims[0], channels, dims[2] * side, dims[3] * side));
}

const nntc_onnx_operator nntc_onnx_shape_operators[] = {
    {"Concat", trace_concat, 1, NNTC_ONNX_VARIADIC, .only_moves = true},
    {"ConstantOfShape", trace_constant_of_shape, 1, 1, .constant_inputs = NNTC_OPERAND(0)},
    {"DepthToSpace", trace_depth_and_space, 1, 1, true, .only_moves = true},
    {"Expand", trace_expand, 2, 2, .constant_inputs = NNTC_OPERAND(1), .only_moves = true},
    {"Flatten", trace_flatten, 1, 1, .only_moves = true},
    {"Identity", trace_identity, 1, 1, .only_moves = true},
    {"Range", trace_range, 3, 3, .constant_inputs = NNTC_ALL_OPERANDS},
    {"Reshape", trace_reshape, 2, 2, .constant_inputs = NNTC_OPERAND(1), .only_moves = true},
    {"Shape", trace_shape, 1, 1, .type_inputs = NNTC_OPERAND(0)},
    {"Size", trace_size, 1, 1, .type_inputs = NNTC_OPERAND(0)},
    {"SpaceToDepth", trace_depth_and_space, 1, 1, false, .only_moves = true},
    {"Squeeze", trace_squeeze, 1, 2, .constant_inputs = NNTC_OPERAND(1), .only_moves = true},
    {"Transpose", trace_transpose, 1, 1, .only_moves = true},
    {"Unsqueeze", trace_unsqueeze, 1, 2, .constant_inputs = NNTC_OPERAND(1), .only_moves = true},
    {0},
};
