/* Along one axis, a convolution's targets fall into spans whose members all see the same taps: the interior, the
 * borders, and for the input gradient each phase of the stride. Within a span no tap needs a test for padding. */
#ifndef NNTC_TENSOR_KERNELS_CONV_SPANS_H
#define NNTC_TENSOR_KERNELS_CONV_SPANS_H

#include "tensor/kernels/window.h"

typedef struct {
  int64_t target, count;
  int64_t tap, taps; /* There may be none. */
  int64_t source;    /* What the first target reads through the first tap. */
} nntc_span;

typedef struct {
  nntc_span *items;
  int64_t count;
  int64_t target_step, tap_step;
  int64_t source_per_target, source_per_tap;
} nntc_spans;

/* Forward, targets are outputs and sources are inputs; backward it is the reverse.
 * `items` has room for one span per target. */
nntc_spans nntc_find_spans(const nntc_window_axis *axis, bool backward, nntc_span *items);

#endif
