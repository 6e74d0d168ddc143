/* The matrix product of public tensors. Operands that the GEMM cannot use as they lie go through fp32 copies. */
#include "tensor/kernels/gemm.h"
#include "tensor/views/arithmetic.h"

static int64_t rows_of(const nntc_view *view) { return view->shape.dims[view->shape.rank - 2]; }
static int64_t columns_of(const nntc_view *view) { return nntc_shape_last(&view->shape); }

static nntc_matrix matrix_at(const nntc_view *view, int64_t index) {
  const int64_t *steps = view->strides + view->shape.rank - 2;
  const int64_t position = nntc_view_position(view, index * rows_of(view) * columns_of(view));
  return (nntc_matrix){(const float *)view->raw->data + position, rows_of(view) > 1 ? steps[0] : 1,
                       columns_of(view) > 1 ? steps[1] : 1};
}

/* Gives the operand the result's leading axes. */
static nntc_status prepare_operand(const nntc_handle *result, nntc_view *operand, nntc_handle **copy) {
  const nntc_matrix steps = matrix_at(operand, 0);
  if (operand->raw->dtype != &nntc_dtype_fp32 || (steps.row_step != 1 && steps.column_step != 1) ||
      nntc_views_overlap(&result->view, operand)) {
    NNTC_TRY(nntc_snapshot(result->storage->context, operand, copy));
    *operand = (*copy)->view;
  }
  nntc_shape shape = result->view.shape;
  shape.dims[shape.rank - 2] = rows_of(operand);
  shape.dims[shape.rank - 1] = columns_of(operand);
  return nntc_view_broadcast(operand, &shape);
}

static nntc_status multiply(const nntc_handle *result, const nntc_view *a, const nntc_view *b) {
  const nntc_view *c = &result->view;
  const nntc_device device = {.kernels = nntc_default_kernels(), .thread_count = 1};
  nntc_gemm gemm = {rows_of(c), columns_of(c), columns_of(a), .a = matrix_at(a, 0), .b = matrix_at(b, 0)};
  float *direct = nntc_view_floats(c);
  const int64_t size = gemm.rows * gemm.columns;
  const size_t scratch_bytes = nntc_gemm_scratch_bytes(&device, &gemm);
  char *scratch = nntc_allocate(result->storage->context, scratch_bytes + (direct ? 0 : (size_t)size * sizeof(float)));
  if (!scratch) return NNTC_NO_MEMORY;
  for (int64_t i = 0, products = nntc_view_elements(c) / size; i < products; i++) {
    gemm.a = matrix_at(a, i);
    gemm.b = matrix_at(b, i);
    gemm.c = direct ? direct + i * size : (float *)(scratch + scratch_bytes);
    nntc_gemm_run(&device, &gemm, scratch);
    if (!direct) nntc_view_write(c, i * size, size, gemm.c);
  }
  nntc_release(result->storage->context, scratch);
  return NNTC_OK;
}

nntc_status nntc_matmul(nntc_handle *result, nntc_view a, nntc_view b) {
  const nntc_view *c = &result->view;
  if (a.shape.rank < 2 || b.shape.rank < 2 || c->shape.rank < 2 || columns_of(&a) != rows_of(&b) ||
      rows_of(c) != rows_of(&a) || columns_of(c) != columns_of(&b)) {
    return NNTC_FAIL(NNTC_BAD_CALL, "%s times %s does not give %s", nntc_shape_format(&a.shape).text,
                     nntc_shape_format(&b.shape).text, nntc_shape_format(&c->shape).text);
  }
  nntc_handle *a_copy = NULL, *b_copy = NULL;
  nntc_status status = prepare_operand(result, &a, &a_copy);
  if (status != NNTC_OK) goto done;
  status = prepare_operand(result, &b, &b_copy);
  if (status != NNTC_OK) goto done;
  status = multiply(result, &a, &b);
done:
  nntc_handle_destroy(a_copy);
  nntc_handle_destroy(b_copy);
  return status;
}
