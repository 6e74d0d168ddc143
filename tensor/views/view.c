#include "tensor/views/view.h"

#include <inttypes.h>

nntc_view nntc_whole_view(const nntc_tensor *raw) {
  nntc_view view = {.raw = raw, .shape = raw->shape};
  for (int axis = 0; axis < raw->shape.rank; axis++) {
    view.strides[axis] = nntc_layout_stride(&raw->shape, raw->layout, axis);
  }
  return view;
}

/* The trailing axes that walk through memory at one step, taken as one. */
typedef struct {
  int64_t length, step;
} inner_run;

static inner_run inner_run_of(const nntc_view *view) {
  inner_run run = {1, 1};
  for (int axis = view->shape.rank - 1; axis >= 0; axis--) {
    if (view->shape.dims[axis] == 1) continue;
    if (run.length == 1) run.step = view->strides[axis];
    if (view->strides[axis] != run.length * run.step) break;
    run.length *= view->shape.dims[axis];
  }
  return run;
}

bool nntc_view_is_contiguous(const nntc_view *view) {
  const inner_run run = inner_run_of(view);
  return run.step == 1 && run.length == nntc_view_elements(view);
}

bool nntc_views_overlap(const nntc_view *a, const nntc_view *b) {
  const uintptr_t a_start = (uintptr_t)a->raw->data, b_start = (uintptr_t)b->raw->data;
  return a_start < b_start + nntc_tensor_bytes(b->raw) && b_start < a_start + nntc_tensor_bytes(a->raw);
}

nntc_status nntc_check_shape(const nntc_shape *shape) {
  if (shape->rank < 0 || shape->rank > NNTC_MAX_RANK) {
    return NNTC_FAIL(NNTC_BAD_CALL, "a shape has 0 to %d axes, not %d", NNTC_MAX_RANK, shape->rank);
  }
  int64_t elements;
  if (nntc_shape_checked_elements(shape, &elements) && elements) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_CALL, "the shape %s is empty, negative or too large", nntc_shape_format(shape).text);
}

nntc_status nntc_check_axis(const nntc_view *view, int32_t axis) {
  if (axis >= 0 && axis < view->shape.rank) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_CALL, "a tensor of shape %s has no axis %d", nntc_shape_format(&view->shape).text, axis);
}

nntc_status nntc_check_same_shape(const nntc_view *a, const nntc_view *b) {
  if (nntc_shape_equal(&a->shape, &b->shape)) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_CALL, "the shapes %s and %s differ", nntc_shape_format(&a->shape).text,
                   nntc_shape_format(&b->shape).text);
}

nntc_status nntc_view_take_run(nntc_view *view, int64_t first, const nntc_shape *shape) {
  NNTC_TRY(nntc_check_shape(shape));
  if (!nntc_view_is_contiguous(view)) {
    return NNTC_FAIL(NNTC_BAD_CALL, "the tensor is not row-major or has gaps; copy it into one that is");
  }
  if (first < 0 || first > nntc_view_elements(view) - nntc_shape_elements(shape)) {
    return NNTC_FAIL(NNTC_BAD_CALL, "the shape %s, from element %" PRId64 ", does not fit in %s",
                     nntc_shape_format(shape).text, first, nntc_shape_format(&view->shape).text);
  }
  view->shape = *shape;
  view->offset += first;
  for (int axis = 0; axis < shape->rank; axis++) view->strides[axis] = nntc_layout_stride(shape, NNTC_ROW_MAJOR, axis);
  return NNTC_OK;
}

nntc_status nntc_view_reshape(nntc_view *view, const nntc_shape *shape) {
  NNTC_TRY(nntc_check_shape(shape));
  if (nntc_shape_elements(shape) == nntc_view_elements(view)) return nntc_view_take_run(view, 0, shape);
  return NNTC_FAIL(NNTC_BAD_CALL, "cannot reshape %s to %s: their sizes differ", nntc_shape_format(&view->shape).text,
                   nntc_shape_format(shape).text);
}

nntc_status nntc_view_slice(nntc_view *view, int32_t axis, int64_t begin, int64_t end) {
  NNTC_TRY(nntc_check_axis(view, axis));
  if (begin < 0 || begin >= end || end > view->shape.dims[axis]) {
    return NNTC_FAIL(NNTC_BAD_CALL, "%" PRId64 " up to %" PRId64 " is no part of axis %d, whose size is %" PRId64,
                     begin, end, axis, view->shape.dims[axis]);
  }
  view->shape.dims[axis] = end - begin;
  view->offset += begin * view->strides[axis];
  return NNTC_OK;
}

nntc_status nntc_view_take_element(nntc_view *view, const int64_t *index) {
  int64_t offset = view->offset;
  for (int axis = 0; axis < view->shape.rank; axis++) {
    if (index[axis] < 0 || index[axis] >= view->shape.dims[axis]) {
      return NNTC_FAIL(NNTC_BAD_CALL, "index %" PRId64 " is outside axis %d, whose size is %" PRId64, index[axis], axis,
                       view->shape.dims[axis]);
    }
    offset += index[axis] * view->strides[axis];
  }
  *view = (nntc_view){.raw = view->raw, .offset = offset};
  return NNTC_OK;
}

static void permute(nntc_view *view, const int32_t *axes) {
  const nntc_view old = *view;
  for (int axis = 0; axis < old.shape.rank; axis++) {
    view->shape.dims[axis] = old.shape.dims[axes[axis]];
    view->strides[axis] = old.strides[axes[axis]];
  }
}

nntc_status nntc_view_transpose(nntc_view *view, const int32_t *axes) {
  bool taken[NNTC_MAX_RANK] = {false};
  for (int axis = 0; axis < view->shape.rank; axis++) {
    NNTC_TRY(nntc_check_axis(view, axes[axis]));
    if (taken[axes[axis]]) return NNTC_FAIL(NNTC_BAD_CALL, "axis %d is listed twice", axes[axis]);
    taken[axes[axis]] = true;
  }
  permute(view, axes);
  return NNTC_OK;
}

nntc_status nntc_view_broadcast(nntc_view *view, const nntc_shape *shape) {
  nntc_view wide = {.raw = view->raw, .shape = *shape, .offset = view->offset};
  const int added = shape->rank - view->shape.rank;
  bool fits = added >= 0;
  for (int axis = 0; fits && axis < view->shape.rank; axis++) {
    if (view->shape.dims[axis] == 1) continue;
    fits = view->shape.dims[axis] == shape->dims[added + axis];
    wide.strides[added + axis] = view->strides[axis];
  }
  if (!fits) {
    return NNTC_FAIL(NNTC_BAD_CALL, "the shape %s does not broadcast to %s", nntc_shape_format(&view->shape).text,
                     nntc_shape_format(shape).text);
  }
  *view = wide;
  return NNTC_OK;
}

void nntc_sort_axes_by_stride(nntc_view *views, int count) {
  int32_t axes[NNTC_MAX_RANK] = {0};
  for (int32_t axis = 0; axis < views->shape.rank; axis++) {
    int32_t at = axis;
    for (; at > 0 && views->strides[axes[at - 1]] < views->strides[axis]; at--) axes[at] = axes[at - 1];
    axes[at] = axis;
  }
  for (int i = 0; i < count; i++) permute(&views[i], axes);
}

int64_t nntc_view_position(const nntc_view *view, int64_t index) {
  int64_t position = view->offset;
  for (int axis = view->shape.rank - 1; axis >= 0 && index; axis--) {
    position += index % view->shape.dims[axis] * view->strides[axis];
    index /= view->shape.dims[axis];
  }
  return position;
}

static void read_run(const nntc_tensor *raw, int64_t position, int64_t step, int64_t count, float *values) {
  if (step == 1) {
    nntc_tensor_decode(raw, position, count, values);
  } else if (raw->dtype == &nntc_dtype_fp32) {
    for (int64_t i = 0; i < count; i++) values[i] = ((const float *)raw->data)[position + i * step];
  } else {
    for (int64_t i = 0; i < count; i++) nntc_tensor_decode(raw, position + i * step, 1, values + i);
  }
}

static void write_run(const nntc_tensor *raw, int64_t position, int64_t step, int64_t count, float *values) {
  if (step != 1 && raw->dtype == &nntc_dtype_fp32) {
    for (int64_t i = 0; i < count; i++) ((float *)raw->data)[position + i * step] = values[i];
    return;
  }
  const int64_t at_once = step == 1 ? count : 1;
  for (int64_t i = 0; i < count; i += at_once, position += step) {
    nntc_values_to_codes(raw, position, at_once, values + i, values + i);
    nntc_dtype_write(raw->dtype, raw->data, position, at_once, values + i);
  }
}

static void walk(const nntc_view *view, int64_t first, int64_t count, float *values,
                 void (*visit)(const nntc_tensor *, int64_t, int64_t, int64_t, float *)) {
  const inner_run run = inner_run_of(view);
  for (int64_t done = 0, length; done < count; done += length) {
    length = nntc_min(run.length - (first + done) % run.length, count - done);
    visit(view->raw, nntc_view_position(view, first + done), run.step, length, values + done);
  }
}

void nntc_view_read(const nntc_view *view, int64_t first, int64_t count, float *values) {
  walk(view, first, count, values, read_run);
}
void nntc_view_write(const nntc_view *view, int64_t first, int64_t count, float *values) {
  if (!nntc_dtype_holds_integers(view->raw->dtype)) {
    walk(view, first, count, values, write_run);
    return;
  }
  int64_t integers[NNTC_CHUNK_INTEGERS];
  for (int64_t done = 0, length; done < count; done += length) {
    length = nntc_min(count - done, NNTC_CHUNK_INTEGERS);
    for (int64_t i = 0; i < length; i++) integers[i] = (int64_t)values[done + i];
    nntc_view_write_integers(view, first + done, length, integers);
  }
}

/* The address of an element. `count` is cut to the elements that follow it without a gap. */
static void *gapless_run(const nntc_view *view, int64_t index, int64_t *count) {
  const inner_run run = inner_run_of(view);
  *count = run.step == 1 ? nntc_min(run.length - index % run.length, *count) : 1;
  return (char *)view->raw->data + (size_t)nntc_view_position(view, index) * view->raw->dtype->block_bytes;
}

void nntc_view_read_integers(const nntc_view *view, int64_t first, int64_t count, int64_t *values) {
  for (int64_t done = 0, length; done < count; done += length) {
    length = count - done;
    const void *bytes = gapless_run(view, first + done, &length);
    view->raw->dtype->read_integers(values + done, bytes, length);
  }
}

void nntc_view_write_integers(const nntc_view *view, int64_t first, int64_t count, const int64_t *values) {
  for (int64_t done = 0, length; done < count; done += length) {
    length = count - done;
    void *bytes = gapless_run(view, first + done, &length);
    view->raw->dtype->write_integers(bytes, values + done, length);
  }
}

static void assign_integers(const nntc_view *target, const nntc_view *source) {
  int64_t staged[NNTC_CHUNK_INTEGERS];
  for (int64_t first = 0, total = nntc_view_elements(target); first < total; first += NNTC_CHUNK_INTEGERS) {
    const int64_t count = nntc_min(total - first, NNTC_CHUNK_INTEGERS);
    nntc_view_read_integers(source, first, count, staged);
    nntc_view_write_integers(target, first, count, staged);
  }
}

void nntc_view_assign(const nntc_view *target, const nntc_view *source) {
  if (nntc_dtype_holds_integers(target->raw->dtype) && nntc_dtype_holds_integers(source->raw->dtype)) {
    assign_integers(target, source);
    return;
  }
  float staged[NNTC_CHUNK_FLOATS];
  float *direct = nntc_view_floats(target);
  for (int64_t first = 0, total = nntc_view_elements(target); first < total; first += NNTC_CHUNK_FLOATS) {
    const int64_t count = nntc_min(total - first, NNTC_CHUNK_FLOATS);
    nntc_view_read(source, first, count, direct ? direct + first : staged);
    if (!direct) nntc_view_write(target, first, count, staged);
  }
}
