/* Ops whose forward and backward functions are the application's. */
#include <assert.h>
#include <string.h>

#include "graph/batch_axis.h"
#include "graph/ops/ops.h"

_Static_assert((int)NNTC_MAX_OP_INPUTS == (int)NNTC_MAX_OUTPUTS, "the gradient has an output for each input");
enum { DY = NNTC_MAX_OP_INPUTS };

typedef struct {
  nntc_shape result;
  nntc_op_descriptor op;
} custom_params;

static nntc_operand operand_of(const nntc_tensor *tensor) { return (nntc_operand){tensor->data, tensor->shape}; }

static void custom_run(const nntc_call *call) {
  const nntc_op_descriptor *op = &((const custom_params *)call->params)->op;
  nntc_operand inputs[NNTC_MAX_OP_INPUTS], results[NNTC_MAX_OP_INPUTS];
  for (int i = 0; i < NNTC_MAX_OP_INPUTS; i++) {
    inputs[i] = operand_of(call->in[i]);
    results[i] = operand_of(call->out[i]);
    if (results[i].data) memset(results[i].data, 0, nntc_tensor_bytes(call->out[i]));
  }
  const nntc_operand dy = operand_of(call->in[DY]);
  if (dy.data) {
    op->backward(op->params, inputs, &dy, results);
  } else {
    op->forward(op->params, inputs, results);
  }
}

static const nntc_op_type custom_gradient_op = {
    .name = "custom_gradient",
    .params_size = sizeof(custom_params),
    .infer = nntc_infer_gradients,
    .run = custom_run,
    .optional_outputs = NNTC_OPERAND(NNTC_MAX_OP_INPUTS) - 1,
};

static void custom_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  if (!((const custom_params *)op->params)->op.backward) {
    (void)NNTC_GRAPH_FAIL(g, "its op has no backward function, so nothing before it can be trained");
  }
  nntc_op back = *op;
  back.type = &custom_gradient_op;
  back.in[DY] = dy[0];
  back.out[0] = 0;
  back = nntc_emit_op(g, back);
  for (int i = 0; i < NNTC_MAX_OP_INPUTS; i++) dx[i] = back.out[i];
}

/* The application's functions see the samples along axis 0 of the result, and of each input that holds them. */
static bool custom_batch(nntc_batch_query *q) {
  if (!((const custom_params *)q->call->params)->op.samples_are_independent) return false;
  const nntc_shape *result = &q->call->out[0]->shape;
  bool reads_samples = false, maps_a_weight = false;
  for (int in = 0; in < NNTC_MAX_OP_INPUTS; in++) {
    const nntc_tensor *input = q->call->in[in];
    if (nntc_holds_batch(q->in[in])) {
      if (!nntc_batch_is_outermost(q->in[in], &input->shape, q->samples)) return false;
      reads_samples = true;
    } else if (input->dtype) {
      maps_a_weight |= input->shape.dims[0] == result->dims[0];
    }
  }
  if (reads_samples || !maps_a_weight) q->out[0] = nntc_batch_outermost(result, q->samples);
  return !reads_samples || nntc_holds_batch(q->out[0]);
}

static const nntc_op_type custom = {
    .name = "custom",
    .params_size = sizeof(custom_params),
    .infer = nntc_infer_from_params,
    .gradient = custom_gradient,
    .run = custom_run,
    .batch = {custom_batch},
};

nntc_value nntc_custom_op(nntc_graph *g, const nntc_op_descriptor *descriptor, const nntc_value *inputs, size_t count,
                          nntc_shape result) {
  custom_params params = {result, *descriptor};
  if (descriptor->params_size) {
    params.op.params = nntc_region_copy(g->persistent_region, descriptor->params, descriptor->params_size);
    if (!params.op.params) nntc_graph_set_status(g, NNTC_NO_MEMORY);
  }
  assert(count <= NNTC_MAX_INPUTS);
  nntc_op op = {&custom, .params = &params};
  memcpy(op.in, inputs, count * sizeof *inputs);
  return nntc_emit_op(g, op).out[0];
}
