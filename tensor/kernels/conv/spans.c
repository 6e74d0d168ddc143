#include "tensor/kernels/conv/spans.h"

static nntc_span span_of_output(const nntc_window_axis *axis, int64_t output) {
  const nntc_range taps = nntc_window_taps_inside(axis, output);
  return (nntc_span){output, 1, taps.begin, nntc_length(taps), nntc_window_source(axis, output, taps.begin)};
}

static nntc_span span_of_input(const nntc_window_axis *axis, int64_t input) {
  nntc_span span = {.target = input, .count = 1};
  for (int64_t tap = 0; tap < axis->kernel; tap++) {
    const int64_t reach = input + axis->before - tap * axis->dilation;
    if (reach < 0 || reach % axis->stride || reach / axis->stride >= axis->out) continue;
    if (span.taps++) continue;
    span.tap = tap;
    span.source = reach / axis->stride;
  }
  return span;
}

nntc_spans nntc_find_spans(const nntc_window_axis *axis, bool backward, nntc_span *items) {
  nntc_spans spans = {items, 0, 1, 1, axis->stride, axis->dilation};
  if (backward) {
    const int64_t common = nntc_gcd(axis->stride, axis->dilation);
    spans = (nntc_spans){items, 0, axis->stride, axis->stride / common, 1, -axis->dilation / common};
  }
  const int64_t targets = backward ? axis->in : axis->out;
  for (int64_t phase = 0; phase < nntc_min(spans.target_step, targets); phase++) {
    nntc_span open = {0};
    for (int64_t target = phase; target < targets; target += spans.target_step) {
      const nntc_span next = backward ? span_of_input(axis, target) : span_of_output(axis, target);
      if (open.count && next.taps == open.taps && (next.tap == open.tap || !next.taps)) {
        open.count++;
        continue;
      }
      if (open.count) items[spans.count++] = open;
      open = next;
    }
    items[spans.count++] = open;
  }
  return spans;
}
