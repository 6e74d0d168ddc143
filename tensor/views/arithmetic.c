#include "tensor/views/arithmetic.h"

enum { CHUNK = 1024 };

static void combine_views(nntc_view views[3], nntc_operator op) {
  const nntc_kernels *kernels = nntc_default_kernels();
  float a[CHUNK], b[CHUNK];
  nntc_sort_axes_by_stride(views, 3);
  for (int64_t first = 0, total = nntc_view_elements(views); first < total; first += CHUNK) {
    const int64_t count = nntc_min(total - first, CHUNK);
    nntc_view_read(&views[1], first, count, a);
    nntc_view_read(&views[2], first, count, b);
    switch (op) {
      case NNTC_ADD: kernels->add(a, a, b, count, false); break;
      case NNTC_SUBTRACT: kernels->scaled_difference(a, a, b, count, 1); break;
      case NNTC_MULTIPLY: kernels->multiply(a, a, b, count); break;
      case NNTC_DIVIDE: kernels->divide(a, a, b, count); break;
    }
    nntc_view_write(&views[0], first, count, a);
  }
}

/* An operand that is the result itself is safe in place: each element is read before it is written. */
static bool is_same_view(const nntc_view *a, const nntc_view *b) {
  bool same = a->raw == b->raw && a->offset == b->offset && nntc_shape_equal(&a->shape, &b->shape);
  for (int axis = 0; same && axis < a->shape.rank; axis++) same = a->strides[axis] == b->strides[axis];
  return same;
}

nntc_status nntc_combine(nntc_handle *result, nntc_view a, nntc_operator op, nntc_view b) {
  nntc_view views[] = {result->view, a, b};
  nntc_handle *copies[3] = {NULL};
  nntc_status status = NNTC_OK;
  for (int i = 1; i < 3; i++) {
    if (!is_same_view(&views[0], &views[i])) status = nntc_detach(result, &views[i], &copies[i]);
    if (status != NNTC_OK) goto done;
    status = nntc_view_broadcast(&views[i], &views[0].shape);
    if (status != NNTC_OK) goto done;
  }
  combine_views(views, op);
done:
  nntc_handle_destroy(copies[1]);
  nntc_handle_destroy(copies[2]);
  return status;
}

void nntc_fill_random(const nntc_view *view, double (*draw)(uint64_t key, uint64_t index), double offset, double scale,
                      uint64_t seed) {
  float values[CHUNK];
  for (int64_t first = 0, total = nntc_view_elements(view); first < total; first += CHUNK) {
    const int64_t count = nntc_min(total - first, CHUNK);
    for (int64_t i = 0; i < count; i++) values[i] = (float)(offset + scale * draw(seed, (uint64_t)(first + i)));
    nntc_view_write(view, first, count, values);
  }
}
