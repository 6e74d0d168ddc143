/* Ops that pool, join or move codes, and leave their encoding as it is. */
#include "tensor/integer/ops.h"

typedef struct {
  nntc_shape result;
  nntc_pooling pooling;
  bool averages;
} pool_params;

/* The mean of the codes in each window, with ties away from zero. */
static void average_row(const nntc_pooling *p, size_t bytes, void *y, const void *image, int64_t row) {
  enum { AT_ONCE = 64 };
  const nntc_window *w = &p->window;
  const nntc_range rows = nntc_window_taps_inside(&w->y, row);
  for (int64_t column = 0; column < w->x.out; column++) {
    const nntc_range columns = nntc_window_taps_inside(&w->x, column);
    const int64_t across = columns.end - columns.begin, cells = (rows.end - rows.begin) * across;
    const int64_t corner =
        nntc_window_source(&w->y, row, rows.begin) * w->x.in + nntc_window_source(&w->x, column, columns.begin);
    for (int64_t first = 0; cells > 0 && first < p->channels; first += AT_ONCE) {
      const int64_t count = nntc_min(p->channels - first, AT_ONCE);
      int64_t sums[AT_ONCE] = {0};
      for (int64_t cell = 0; cell < cells; cell++) {
        const int64_t at = (corner + cell / across * w->x.in + cell % across) * p->channels + first;
        for (int64_t c = 0; c < count; c++) sums[c] += nntc_code_at(image, bytes, at + c);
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
                     p->window.x.out * nntc_window_taps(&p->window) * p->channels, pool_rows, call);
}

static const nntc_op_type pool = {
    .name = "integer_pool",
    .params_size = sizeof(pool_params),
    .infer = nntc_infer_stated_codes,
    .run = pool_run,
    .layout = NNTC_NEEDS_CHANNELS_LAST,
};

nntc_value nntc_integer_pool(nntc_graph *g, const nntc_integer_request *r) {
  const pool_params params = {nntc_shape_of(g, r->op.out[0]), *(const nntc_pooling *)r->op.params,
                              r->rule.kernel == NNTC_INTEGER_AVERAGE_POOL};
  return NNTC_EMIT(g, &pool, .in = {r->in[0].codes}, .params = &params);
}

nntc_value nntc_integer_concat(nntc_graph *g, const nntc_integer_request *r) {
  return NNTC_EMIT(g, r->op.type, .in = {nntc_recode(g, r->in[0], r->encoding), r->in[1].codes},
                   .params = r->op.params);
}

void nntc_transpose_codes(const nntc_raw_tensor *y, const nntc_raw_tensor *x, int64_t at, int64_t rows,
                          int64_t columns) {
  const size_t bytes = nntc_code_bytes(x);
  const void *from = nntc_codes_from(x, at);
  void *to = nntc_codes_from(y, at);
  for (int64_t row = 0; row < rows; row++) {
    for (int64_t i = 0; i < columns; i++)
      nntc_set_code(to, bytes, i * rows + row, nntc_code_at(from, bytes, row * columns + i));
  }
}

/* Floats hold codes exactly, so the float op itself can move them. */
typedef struct {
  nntc_shape result;
  const nntc_op_type *type;
  const void *params;
} move_params;

static size_t as_floats_bytes(const nntc_raw_tensor *tensor) {
  return nntc_align((size_t)nntc_tensor_elements(tensor) * sizeof(float), NNTC_VECTOR_ALIGNMENT);
}

static size_t move_scratch_bytes(const nntc_call *call) {
  return as_floats_bytes(call->in[0]) + as_floats_bytes(call->out[0]);
}

static void move_run(const nntc_call *call) {
  const move_params *p = call->params;
  const nntc_kernels *kernels = call->device->kernels;
  nntc_encoding centered = *nntc_encoding_in(call->in[1]);
  centered.scale = 1;
  const nntc_raw_tensor x = {call->in[0]->shape, &nntc_dtype_fp32, call->in[0]->layout, call->scratch};
  const nntc_raw_tensor y = {p->result, &nntc_dtype_fp32, call->out[0]->layout, (char *)x.data + as_floats_bytes(&x)};
  nntc_call inner = *call;
  inner.in[0] = &x;
  inner.in[1] = call->in[2];
  inner.out[0] = &y;
  inner.params = p->params;
  kernels->widen(x.data, call->in[0]->data, nntc_code_bytes(call->in[0]), true, nntc_tensor_elements(&x));
  nntc_scale_codes(kernels, &centered, x.data, nntc_tensor_elements(&x));
  p->type->run(&inner);
  nntc_round_to_codes(kernels, &centered, y.data, y.data, nntc_tensor_elements(&y));
  kernels->narrow(call->out[0]->data, nntc_code_bytes(call->in[0]), y.data, nntc_tensor_elements(&y));
}

#define MOVE(need)                               \
  [need] = {.name = "integer_move",              \
            .params_size = sizeof(move_params),  \
            .infer = nntc_infer_stated_codes,    \
            .scratch_bytes = move_scratch_bytes, \
            .run = move_run,                     \
            .layout = (need)}

static const nntc_op_type moves[] = {MOVE(NNTC_NEEDS_ROW_MAJOR), MOVE(NNTC_NEEDS_CHANNELS_LAST),
                                     MOVE(NNTC_NEEDS_ONE_LAYOUT)};

nntc_value nntc_integer_rearrange(nntc_graph *g, const nntc_integer_request *r) {
  const move_params params = {nntc_shape_of(g, r->op.out[0]), r->op.type, r->op.params};
  if (r->rule.takes_codes) return NNTC_EMIT(g, r->op.type, .in = {r->in[0].codes}, .params = r->op.params);
  return NNTC_EMIT(g, &moves[r->op.type->layout], .in = {r->in[0].codes, r->encoding}, .params = &params);
}
