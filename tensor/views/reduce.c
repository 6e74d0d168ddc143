/* Sums and extremes of public tensors, along some of their axes. */
#include <math.h>

#include "tensor/views/arithmetic.h"

enum { CHUNK = 1024 };

static float reduce_run(const nntc_view *x, int64_t start, int64_t length, nntc_reducer reducer) {
  const nntc_kernels *kernels = nntc_default_kernels();
  float values[CHUNK], low = INFINITY, high = -INFINITY;
  double sum = 0;
  for (int64_t done = 0; done < length; done += CHUNK) {
    const int64_t count = nntc_min(length - done, CHUNK);
    nntc_view_read(x, start + done, count, values);
    if (reducer == NNTC_SUM || reducer == NNTC_MEAN) {
      sum += kernels->sum(values, count);
    } else if (kernels->all_within(values, count, INFINITY)) {
      kernels->update_min_max(&low, &high, false, values, count);
    } else {
      return NAN;
    }
  }
  const float results[] = {
      [NNTC_SUM] = (float)sum, [NNTC_MEAN] = (float)(sum / (double)length), [NNTC_MIN] = low, [NNTC_MAX] = high};
  return results[reducer];
}

/* Moves the chosen axes to the end, keeping the order within both parts. */
static nntc_status move_axes_last(nntc_view *view, const bool *chosen) {
  int32_t axes[NNTC_MAX_RANK] = {0}, count = 0;
  for (int last = 0; last < 2; last++) {
    for (int32_t axis = 0; axis < view->shape.rank; axis++) {
      if (chosen[axis] == last) axes[count++] = axis;
    }
  }
  return nntc_view_transpose(view, axes);
}

nntc_status nntc_reduce(nntc_handle *result, nntc_reducer reducer, nntc_view x) {
  nntc_view broadcast = result->view;
  if (broadcast.shape.rank && broadcast.shape.rank != x.shape.rank) {
    return NNTC_FAIL(NNTC_BAD_CALL,
                     "the result must be a scalar, or keep all %d axes with size 1 where they are reduced",
                     x.shape.rank);
  }
  NNTC_TRY(nntc_view_broadcast(&broadcast, &x.shape));
  bool reduced[NNTC_MAX_RANK] = {false};
  for (int axis = 0; axis < x.shape.rank; axis++) reduced[axis] = broadcast.strides[axis] == 0;
  nntc_handle *copy;
  NNTC_TRY(move_axes_last(&x, reduced));
  NNTC_TRY(nntc_detach(result, &x, &copy));
  const int64_t results = nntc_view_elements(&result->view), length = nntc_view_elements(&x) / results;
  for (int64_t i = 0; i < results; i++) {
    nntc_view_write(&result->view, i, 1, &(float){reduce_run(&x, i * length, length, reducer)});
  }
  nntc_handle_destroy(copy);
  return NNTC_OK;
}

static int64_t first_largest(const nntc_view *x, int64_t start, int64_t length) {
  const float largest = reduce_run(x, start, length, NNTC_MAX);
  float values[CHUNK];
  for (int64_t done = 0; done < length; done += CHUNK) {
    const int64_t count = nntc_min(length - done, CHUNK);
    nntc_view_read(x, start + done, count, values);
    for (int64_t i = 0; i < count; i++) {
      if (values[i] == largest || isnan(values[i])) return done + i;
    }
  }
  return 0;
}

nntc_status nntc_argmax(nntc_view x, int32_t axis, int64_t *indices, size_t count) {
  NNTC_TRY(nntc_check_axis(&x, axis));
  const int64_t length = x.shape.dims[axis], results = nntc_view_elements(&x) / length;
  if (count != (size_t)results) {
    return NNTC_FAIL(NNTC_BAD_CALL, "there are %zu indices, not %zu", (size_t)results, count);
  }
  bool chosen[NNTC_MAX_RANK] = {false};
  chosen[axis] = true;
  NNTC_TRY(move_axes_last(&x, chosen));
  for (int64_t i = 0; i < results; i++) indices[i] = first_largest(&x, i * length, length);
  return NNTC_OK;
}
