#include "tensor/views/inspect.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/text.h"
#include "tensor/format.h"

static double distance(double a, double b) {
  if (isnan(a) || isnan(b)) return isnan(a) && isnan(b) ? 0 : INFINITY;
  return a == b ? 0 : fabs(a - b);
}

static double integer_difference(const nntc_view *a, const nntc_view *b) {
  int64_t left[NNTC_CHUNK_INTEGERS], right[NNTC_CHUNK_INTEGERS];
  double largest = 0;
  for (int64_t first = 0, total = nntc_view_elements(a); first < total; first += NNTC_CHUNK_INTEGERS) {
    const int64_t count = nntc_min(total - first, NNTC_CHUNK_INTEGERS);
    nntc_view_read_integers(a, first, count, left);
    nntc_view_read_integers(b, first, count, right);
    for (int64_t i = 0; i < count; i++) {
      const uint64_t gap = (uint64_t)nntc_max(left[i], right[i]) - (uint64_t)nntc_min(left[i], right[i]);
      largest = fmax(largest, (double)gap);
    }
  }
  return largest;
}

nntc_status nntc_compare_views(const nntc_view *a, const nntc_view *b, double *difference) {
  NNTC_TRY(nntc_check_same_shape(a, b));
  nntc_view views[] = {*a, *b};
  nntc_sort_axes_by_stride(views, 2);
  if (nntc_dtype_holds_integers(a->raw->dtype) && nntc_dtype_holds_integers(b->raw->dtype)) {
    *difference = integer_difference(&views[0], &views[1]);
    return NNTC_OK;
  }
  float left[NNTC_CHUNK_FLOATS], right[NNTC_CHUNK_FLOATS];
  *difference = 0;
  for (int64_t first = 0, total = nntc_view_elements(a); first < total; first += NNTC_CHUNK_FLOATS) {
    const int64_t count = nntc_min(total - first, NNTC_CHUNK_FLOATS);
    nntc_view_read(&views[0], first, count, left);
    nntc_view_read(&views[1], first, count, right);
    for (int64_t i = 0; i < count; i++) *difference = fmax(*difference, distance(left[i], right[i]));
  }
  return NNTC_OK;
}

enum { LONGEST_WHOLE_AXIS = 8, SHOWN_AT_EACH_END = 3 };

typedef struct {
  const nntc_view *view;
  char *text;
  size_t capacity, length;
} printer;

NNTC_PRINTF(2, 3) static void put(printer *p, const char *format, ...) {
  const bool has_room = p->length < p->capacity;
  va_list arguments;
  va_start(arguments, format);
  p->length += (size_t)vsnprintf(has_room ? p->text + p->length : NULL, has_room ? p->capacity - p->length : 0, format,
                                 arguments);
  va_end(arguments);
}

static void print_axis(printer *p, int axis, int64_t index) {
  const nntc_shape *shape = &p->view->shape;
  if (axis == shape->rank && nntc_dtype_holds_integers(p->view->raw->dtype)) {
    int64_t value = 0;
    nntc_view_read_integers(p->view, index, 1, &value);
    put(p, "%" PRId64, value);
    return;
  }
  if (axis == shape->rank) {
    float value;
    nntc_view_read(p->view, index, 1, &value);
    put(p, "%g", value);
    return;
  }
  const int64_t size = shape->dims[axis];
  const bool innermost = axis + 1 == shape->rank;
  put(p, "[");
  for (int64_t i = 0; i < size; i++) {
    if (i) put(p, ",%s%*s", innermost ? "" : "\n", innermost ? 1 : axis + 1, "");
    if (size > LONGEST_WHOLE_AXIS && i == SHOWN_AT_EACH_END) {
      put(p, "...");
      i = size - SHOWN_AT_EACH_END - 1;
    } else {
      print_axis(p, axis + 1, index * size + i);
    }
  }
  put(p, "]");
}

size_t nntc_print_view(const nntc_view *view, char *text, size_t capacity) {
  printer p = {view, text, capacity, 0};
  const nntc_locale_guard guard = nntc_enter_c_locale();
  put(&p, "%s %s%s\n", nntc_format_of(view->raw).text, nntc_shape_format(&view->shape).text,
      view->raw->dtype->quantizer && !view->raw->scales ? " (bare codes)" : "");
  print_axis(&p, 0, 0);
  nntc_leave_c_locale(guard);
  return p.length;
}
