/* Pooling of codes, which leaves their encoding as it is. */
#include "graph/integer/ops.h"

typedef struct {
  nntc_shape result;
  nntc_pooling pooling;
  bool averages;
} pool_params;

enum { AT_ONCE = 64, PIXELS_AT_ONCE = 1 << 15 };

/* Sums of 32 bits take half the instructions, so the pixels go in runs that cannot overflow those. */
static void add_pixels(int64_t *sums, int64_t count, const void *codes, size_t bytes, int64_t pixels, int64_t step) {
  for (int64_t first = 0; first < pixels; first += PIXELS_AT_ONCE) {
    int32_t run[AT_ONCE] = {0};
    for (int64_t pixel = first; pixel < nntc_min(first + PIXELS_AT_ONCE, pixels); pixel++) {
      for (int64_t c = 0; c < count; c++) run[c] += nntc_code_at(codes, bytes, pixel * step + c);
    }
    for (int64_t c = 0; c < count; c++) sums[c] += run[c];
  }
}

/* The mean of the codes in each window, with ties away from zero. */
static void average_row(const nntc_pooling *p, size_t bytes, void *y, const void *image, int64_t row) {
  const nntc_window *w = &p->window;
  const nntc_range rows = nntc_window_taps_inside(&w->y, row);
  for (int64_t column = 0; column < w->x.out; column++) {
    const nntc_range columns = nntc_window_taps_inside(&w->x, column);
    const int64_t across = nntc_length(columns), cells = nntc_length(rows) * across;
    const int64_t corner =
        nntc_window_source(&w->y, row, rows.begin) * w->x.in + nntc_window_source(&w->x, column, columns.begin);
    for (int64_t first = 0; cells > 0 && first < p->channels; first += AT_ONCE) {
      const int64_t count = nntc_min(p->channels - first, AT_ONCE);
      int64_t sums[AT_ONCE] = {0};
      for (int64_t line = 0; line < nntc_length(rows); line++) {
        const int64_t at = (corner + line * w->x.in) * p->channels + first;
        add_pixels(sums, count, (const char *)image + (size_t)at * bytes, bytes, across, p->channels);
      }
      for (int64_t c = 0; c < count; c++) {
        nntc_set_code(y, bytes, column * p->channels + first + c,
                      (sums[c] + (sums[c] < 0 ? -cells : cells) / 2) / cells);
      }
    }
  }
}

static void pool_rows(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const pool_params *params = call->params;
  const nntc_pooling *p = &params->pooling;
  for (int64_t row = begin; row < end; row++) {
    const int64_t image = row / p->window.y.out * nntc_window_in_pixels(&p->window) * p->channels;
    (params->averages ? average_row : nntc_code_kernels_of(call)->max_pool)(
        p, nntc_code_bytes(call->in[0]), nntc_codes_from(call->out[0], row * p->window.x.out * p->channels),
        nntc_codes_from(call->in[0], image), row % p->window.y.out);
  }
}

static void pool_run(const nntc_call *call) {
  const nntc_pooling *p = &((const pool_params *)call->params)->pooling;
  nntc_threads_split(call->device->threads, call->in[0]->shape.dims[0] * p->window.y.out,
                     p->window.x.out * nntc_window_taps(&p->window) * nntc_ceil_div(p->channels, 2), pool_rows, call);
}

static const nntc_op_type pool = {
    .name = "integer_pool",
    .params_size = sizeof(pool_params),
    .infer = nntc_infer_stated_shape,
    .run = pool_run,
    .layout = NNTC_NEEDS_CHANNELS_LAST,
    .dtypes = {NNTC_TAKES_ENCODED},
    .batch = {nntc_batch_first_axis},
};

nntc_value nntc_integer_pool(nntc_graph *g, const nntc_integer_request *r) {
  const pool_params params = {nntc_shape_of(g, r->op.out[0]), *(const nntc_pooling *)r->op.params,
                              r->rule.kernel == NNTC_INTEGER_AVERAGE_POOL};
  return NNTC_EMIT(g, &pool, .in = {r->in[0].codes}, .params = &params);
}
