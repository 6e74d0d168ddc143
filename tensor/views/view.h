/* A strided window onto a tensor. Views are plain values, and own nothing. */
#ifndef NNTC_TENSOR_VIEWS_VIEW_H
#define NNTC_TENSOR_VIEWS_VIEW_H

#include "tensor/quant/groups.h"

typedef struct {
  const nntc_tensor *raw;
  nntc_shape shape;
  int64_t strides[NNTC_MAX_RANK], offset; /* In elements of the tensor's memory. */
} nntc_view;

/* The integers that streaming code keeps on its stack. */
enum { NNTC_CHUNK_INTEGERS = 256 };

nntc_view nntc_whole_view(const nntc_tensor *raw);

static inline int64_t nntc_view_elements(const nntc_view *view) { return nntc_shape_elements(&view->shape); }

/* Returns whether the view covers its whole tensor, in any order. */
static inline bool nntc_view_is_whole(const nntc_view *view) {
  return nntc_view_elements(view) == nntc_tensor_elements(view->raw);
}

/* Returns whether the view is contiguous in row-major order. */
bool nntc_view_is_contiguous(const nntc_view *view);

/* Returns the values as a plain array, or null unless the view is contiguous fp32. */
static inline float *nntc_view_floats(const nntc_view *view) {
  const bool is_array = view->raw->dtype == &nntc_dtype_fp32 && nntc_view_is_contiguous(view);
  return is_array ? (float *)view->raw->data + view->offset : NULL;
}

/* The test for overlap is conservative: it may report one where there is none. */
bool nntc_views_overlap(const nntc_view *a, const nntc_view *b);

/* These change the view, unless they fail. */
nntc_status nntc_view_take_run(nntc_view *view, int64_t first, const nntc_shape *shape);
nntc_status nntc_view_reshape(nntc_view *view, const nntc_shape *shape);
nntc_status nntc_view_slice(nntc_view *view, int32_t axis, int64_t begin, int64_t end);
nntc_status nntc_view_take_element(nntc_view *view, const int64_t *index);
nntc_status nntc_view_transpose(nntc_view *view, const int32_t *axes);
nntc_status nntc_view_broadcast(nntc_view *view, const nntc_shape *shape);

/* Reorders the axes of views of one shape alike, so that walking the first follows its memory. */
void nntc_sort_axes_by_stride(nntc_view *views, int count);

nntc_status nntc_check_shape(const nntc_shape *shape);
nntc_status nntc_check_axis(const nntc_view *view, int32_t axis);
nntc_status nntc_check_same_shape(const nntc_view *a, const nntc_view *b);

/* Where an element, counted in the view's row-major order, lies in memory. */
int64_t nntc_view_position(const nntc_view *view, int64_t index);

/* Runs of values, counted likewise. Writing uses the scales that the tensor has, and the values as scratch. */
void nntc_view_read(const nntc_view *view, int64_t first, int64_t count, float *values);
void nntc_view_write(const nntc_view *view, int64_t first, int64_t count, float *values);

/* These read and write a view of an integer dtype exactly. The values must be in its range. */
void nntc_view_read_integers(const nntc_view *view, int64_t first, int64_t count, int64_t *values);
void nntc_view_write_integers(const nntc_view *view, int64_t first, int64_t count, const int64_t *values);

/* Copies all values between views that do not overlap. An integer target must be able to hold them. */
void nntc_view_assign(const nntc_view *target, const nntc_view *source);

#endif
