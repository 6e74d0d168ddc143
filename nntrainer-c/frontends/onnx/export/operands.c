/* Gives writers their operands, in the dimensions that they need. */
#include "nntrainer-c/frontends/onnx/export/exporter.h"

nntc_symbol *nntc_symbol_of(nntc_exporter *e, nntc_value value) {
  if (!value) return NULL;
  nntc_symbol **symbol = &e->values[value].symbol;
  if (!*symbol && nntc_parameter_of(e, value)) *symbol = nntc_write_weight(e, value);
  return *symbol ? *symbol : nntc_builder_fail(e->b, "ONNX has no counterpart of a value that it reads");
}

nntc_symbol *nntc_operand_as(nntc_exporter *e, nntc_value value, nntc_dims dims) {
  return value ? nntc_reshaped(e, nntc_symbol_of(e, value), dims) : NULL;
}

unsigned nntc_unit_axes(const nntc_dims *dims) {
  unsigned axes = 0;
  for (int axis = 1; axis < dims->rank; axis++) axes |= nntc_size_is(dims->dims[axis], 1) ? NNTC_AXIS(axis) : 0;
  return axes;
}

unsigned nntc_spare_axes(nntc_exporter *e, const nntc_op *op, int inputs, unsigned kept) {
  const nntc_dims result = nntc_dims_of(e, op->out[0]);
  unsigned axes = nntc_unit_axes(&result) & ~kept;
  for (int in = 0; in < inputs; in++) {
    const nntc_dims dims = nntc_dims_of(e, op->in[in]);
    const bool has_samples = dims.rank && dims.dims[0]->is_free;
    if (has_samples && nntc_same_dims(&nntc_symbol_of(e, op->in[in])->dims, &dims)) return 0;
    axes &= nntc_unit_axes(&dims);
  }
  return axes;
}

nntc_dims nntc_dims_without(nntc_exporter *e, nntc_value value, unsigned axes) {
  const nntc_dims all = nntc_dims_of(e, value);
  nntc_dims dims = all;
  dims.rank = 0;
  for (int axis = 0; axis < all.rank; axis++) {
    if (!(axes & NNTC_AXIS(axis))) dims.dims[dims.rank++] = all.dims[axis];
  }
  return dims;
}

nntc_symbol *nntc_operand_without(nntc_exporter *e, nntc_value value, unsigned axes) {
  return value ? nntc_operand_as(e, value, nntc_dims_without(e, value, axes)) : NULL;
}

nntc_symbol *nntc_broadcast_operand(nntc_exporter *e, nntc_value value, unsigned axes) {
  nntc_symbol *x = nntc_symbol_of(e, value);
  const nntc_dims dims = nntc_dims_without(e, value, axes), result = nntc_dims_of(e, value);
  const int missing = dims.rank - x->dims.rank;
  bool fits = missing >= 0 && !(result.rank && result.dims[0]->is_free);
  for (int axis = 0; fits && axis < x->dims.rank; axis++) fits = x->dims.dims[axis] == dims.dims[missing + axis];
  return fits ? x : nntc_reshaped(e, x, dims);
}

int nntc_axis_without(int axis, unsigned axes) { return axis - __builtin_popcount(axes & (NNTC_AXIS(axis) - 1)); }

nntc_onnx_type nntc_computed_type(const nntc_dtype *dtype) {
  if (dtype == &nntc_dtype_int32) return NNTC_ONNX_INT64;
  return dtype == &nntc_dtype_bool ? NNTC_ONNX_BOOL : NNTC_ONNX_FLOAT;
}
