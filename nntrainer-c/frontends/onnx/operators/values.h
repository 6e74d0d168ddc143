/* The tensor functions that operators are composed of. Each folds constants exactly where it can, and otherwise emits
 * ops, so an operator that is written with them does both. After a failure they give absent values. */
#ifndef NNTC_ONNX_OPERATORS_VALUES_H
#define NNTC_ONNX_OPERATORS_VALUES_H

#include "graph/ops/axis_ops.h"
#include "nntrainer-c/frontends/onnx/operator.h"

/* arguments.c. A list has at most two entries for each axis. */
typedef struct {
  int count;
  int64_t items[2 * NNTC_MAX_RANK];
} nntc_onnx_list;

/* These read a constant list of integers. An absent one is empty. */
nntc_onnx_list nntc_onnx_list_of(const nntc_onnx_call *c, nntc_onnx_value x, const char *name);
nntc_onnx_list nntc_onnx_list_attribute(const nntc_onnx_call *c, const char *name);
/* It is the input if that is present, and otherwise the attribute that older opsets have in its place. */
nntc_onnx_value nntc_onnx_input_or_attribute(const nntc_onnx_call *c, size_t input, const char *name);

/* Checks that the axes exist and differ, and counts them from the start. No axes stands for the first `otherwise`. */
nntc_onnx_list nntc_onnx_axes(const nntc_onnx_call *c, nntc_onnx_value axes, int rank, int otherwise);
bool nntc_onnx_axis_attribute(const nntc_onnx_call *c, int64_t otherwise, int rank, int *axis);

/* Appends sizes to a shape, and fails if it would get too many axes. */
void nntc_onnx_append_sizes(const nntc_onnx_call *c, nntc_shape *shape, const int64_t *sizes, int count);
nntc_shape nntc_onnx_shape_from(const nntc_onnx_call *c, nntc_onnx_value sizes);

/* These fail, and return false, for a tensor of another type. They also return false after an earlier failure. */
bool nntc_onnx_require_float(const nntc_onnx_call *c, nntc_onnx_value x);
bool nntc_onnx_require_integer(const nntc_onnx_call *c, nntc_onnx_value x);
bool nntc_onnx_require_same_type(const nntc_onnx_call *c, nntc_onnx_value a, nntc_onnx_value b);

/* moves.c */
nntc_onnx_value nntc_onnx_scalar(const nntc_onnx_call *c, nntc_onnx_type type, double number);
/* Gives 0, 1, 2... as int64. */
nntc_onnx_value nntc_onnx_arange(const nntc_onnx_call *c, nntc_shape shape);
/* Returns a shape of that rank whose sizes are 1 but for one axis. */
nntc_shape nntc_onnx_line_shape(int rank, int axis, int64_t size);

/* Returns whether a result of that shape is to be computed now. An empty one always is, and so is one whose size is
 * impossible, for nntc_onnx_new_constant to refuse it. */
bool nntc_onnx_folds(const nntc_onnx_call *c, bool has_constant_operands, const nntc_shape *shape);
/* Reads a constant as if it were broadcast to the shape. */
nntc_onnx_number nntc_onnx_broadcast_at(const nntc_onnx_value *x, const nntc_shape *shape, int64_t index);
nntc_shape nntc_onnx_common_shape(const nntc_onnx_call *c, nntc_shape a, nntc_shape b);

nntc_onnx_value nntc_onnx_reshape(const nntc_onnx_call *c, nntc_onnx_value x, nntc_shape shape);
nntc_onnx_value nntc_onnx_remove_axes(const nntc_onnx_call *c, nntc_onnx_value x, unsigned axes);
nntc_onnx_value nntc_onnx_permute(const nntc_onnx_call *c, nntc_onnx_value x, nntc_axes order);
nntc_onnx_value nntc_onnx_expand(const nntc_onnx_call *c, nntc_onnx_value x, nntc_shape shape);
nntc_onnx_value nntc_onnx_concat(const nntc_onnx_call *c, const nntc_onnx_value *parts, size_t count, int axis);
nntc_onnx_value nntc_onnx_slice(const nntc_onnx_call *c, nntc_onnx_value x, int axis, int64_t begin, int64_t size);
nntc_onnx_value nntc_onnx_take_by_map(const nntc_onnx_call *c, nntc_onnx_value x, int axis, int64_t size,
                                      nntc_index_map map);
/* The same, but with the scalar `fill`, if that is present, in place of zeros. */
nntc_onnx_value nntc_onnx_take_or_fill(const nntc_onnx_call *c, nntc_onnx_value x, int axis, int64_t size,
                                       nntc_index_map map, nntc_onnx_value fill);
/* As NumPy's: the axes of the indices replace the axis. */
nntc_onnx_value nntc_onnx_take(const nntc_onnx_call *c, nntc_onnx_value x, nntc_onnx_value indices, int axis);
/* Checks indices that may count from the end, and gives them as int64 from 0 up. */
nntc_onnx_value nntc_onnx_wrap_indices(const nntc_onnx_call *c, nntc_onnx_value indices, int64_t length);

/* elementwise.c. Operands are broadcast together, and have one type. */
enum { NNTC_ONNX_ADD = -1 }; /* It extends nntc_binary_op. */

nntc_onnx_value nntc_onnx_binary(const nntc_onnx_call *c, int how, nntc_onnx_value a, nntc_onnx_value b);
nntc_onnx_value nntc_onnx_compare(const nntc_onnx_call *c, nntc_comparison how, nntc_onnx_value a, nntc_onnx_value b);
nntc_onnx_value nntc_onnx_where(const nntc_onnx_call *c, nntc_onnx_value condition, nntc_onnx_value if_true,
                                nntc_onnx_value if_false);
nntc_onnx_value nntc_onnx_unary(const nntc_onnx_call *c, nntc_unary_op function, nntc_onnx_value x); /* Of floats. */
nntc_onnx_value nntc_onnx_cast(const nntc_onnx_call *c, nntc_onnx_value x, int64_t type);

/* Computes one element of nntc_onnx_binary. */
nntc_onnx_number nntc_onnx_combine(const nntc_onnx_call *c, int how, nntc_onnx_type type, nntc_onnx_number a,
                                   nntc_onnx_number b);
/* Gives an int32 result as that integer type. A narrower type wraps around. For int64 it is an error if the result has
 * overflowed, which the same computation in fp32 shows. */
nntc_onnx_value nntc_onnx_integer_result(const nntc_onnx_call *c, nntc_onnx_type type, nntc_value result,
                                         nntc_value in_floats);

/* reductions.c. The reduced axes stay, with the size 1. */
nntc_onnx_value nntc_onnx_reduce(const nntc_onnx_call *c, nntc_reducer reducer, nntc_onnx_value x, unsigned axes);

#endif
