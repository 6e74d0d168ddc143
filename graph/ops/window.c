/* The shape rule of every sliding window. */
#include <inttypes.h>

#include "graph/ops/ops.h"

static nntc_status slide_along(const nntc_window_config *s, int index, int64_t in, nntc_window_axis *axis) {
  const int64_t extent = (s->kernel[index] - 1) * s->dilation[index] + 1;
  const int64_t padded = in + s->before[index] + s->after[index];
  const char *name = index == 0 ? "height" : "width";
  if (padded > INT32_MAX) return NNTC_FAIL(NNTC_BAD_MODEL, "the padded input's %s is too large", name);
  if (extent > padded) {
    return NNTC_FAIL(NNTC_BAD_MODEL,
                     "the kernel is larger than its input: its %s is %" PRId64 "%s, and the input's is %" PRId64 "%s",
                     name, extent, s->dilation[index] > 1 ? " with dilation" : "", padded,
                     padded > in ? " with padding" : "");
  }
  /* A step that is never taken may be huge, and would overflow the offsets that kernels derive from it. */
  *axis = (nntc_window_axis){.in = in,
                             .out = (padded - extent) / s->stride[index] + 1,
                             .kernel = s->kernel[index],
                             .stride = nntc_min(s->stride[index], padded),
                             .dilation = s->kernel[index] > 1 ? s->dilation[index] : 1,
                             .before = s->before[index],
                             .after = s->after[index]};
  return NNTC_OK;
}

nntc_status nntc_window_over(const nntc_shape *image, const nntc_window_config *geometry, nntc_window *window) {
  NNTC_TRY(slide_along(geometry, 0, image->dims[2], &window->y));
  return slide_along(geometry, 1, image->dims[3], &window->x);
}
