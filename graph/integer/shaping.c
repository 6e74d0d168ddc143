/* Ops that join or move codes. */
#include "graph/integer/ops.h"
#include "graph/ops/ops.h"

nntc_value nntc_integer_concat(nntc_graph *g, const nntc_integer_request *r) {
  return NNTC_EMIT(g, r->op.type, .in = {nntc_emit_requantize(g, r->in[0], r->encoding), r->in[1].codes},
                   .params = r->op.params);
}

/* Floats hold codes exactly, so the float op itself can move them. */
typedef struct {
  nntc_shape result;
  const nntc_op_type *type;
  const void *params;
} move_params;

static size_t as_floats_bytes(const nntc_tensor *tensor) {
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
  const nntc_tensor x = {call->in[0]->shape, &nntc_dtype_fp32, call->in[0]->layout, call->scratch};
  const nntc_tensor y = {p->result, &nntc_dtype_fp32, call->out[0]->layout, (char *)x.data + as_floats_bytes(&x)};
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

static bool move_batch(nntc_batch_query *q) {
  const move_params *p = q->call->params;
  nntc_call inner = *q->call;
  inner.params = p->params;
  nntc_batch_query of_floats = *q;
  of_floats.call = &inner;
  if (!p->type->batch.rule || !p->type->batch.rule(&of_floats)) return false;
  q->out[0] = of_floats.out[0];
  return true;
}

#define MOVE(need)                                            \
  [need] = {.name = "integer_move",                           \
            .params_size = sizeof(move_params),               \
            .infer = nntc_infer_stated_shape,                 \
            .scratch_bytes = move_scratch_bytes,              \
            .run = move_run,                                  \
            .dtypes = {NNTC_TAKES_ENCODED, NNTC_TAKES_INT32}, \
            .batch = {move_batch, .shared = NNTC_OPERAND(1)}, \
            .layout = (need)}

static const nntc_op_type moves[] = {MOVE(NNTC_NEEDS_ROW_MAJOR), MOVE(NNTC_NEEDS_CHANNELS_LAST),
                                     MOVE(NNTC_NEEDS_ONE_LAYOUT)};

bool nntc_op_broadcasts_codes(const nntc_op *op) {
  return op->type->run == move_run && ((const move_params *)op->params)->type == &nntc_op_broadcast;
}

nntc_value nntc_integer_rearrange(nntc_graph *g, const nntc_integer_request *r) {
  const move_params params = {nntc_shape_of(g, r->op.out[0]), r->op.type, r->op.params};
  if (r->rule.takes_codes) return NNTC_EMIT(g, r->op.type, .in = {r->in[0].codes}, .params = r->op.params);
  return NNTC_EMIT(g, &moves[r->op.type->layout], .in = {r->in[0].codes, r->encoding}, .params = &params);
}
