#include "graph/ops/fused_conv.h"

#include "tensor/kernels/conv/fused.h"

typedef struct {
  nntc_conv conv;
  nntc_shape result;
} fused_params;

/* Y is the forward pass's result, which is the input of the normalization behind it. */
enum {
  X = NNTC_CONV_X,
  FILTER = NNTC_CONV_FILTER,
  BIAS = NNTC_CONV_BIAS,
  DY = NNTC_CONV_DY,
  INPUT_TERMS,
  OUTPUT_TERMS,
  Y
};
enum { RESULT, MEAN, VARIANCE };
enum { GAMMA_GRADIENT = 1, BETA_GRADIENT, FILTER_GRADIENT };

static nntc_status infer(const nntc_call *call, nntc_tensor *out) {
  const fused_params *p = call->params;
  out[RESULT].shape = p->result;
  out[1] = out[2] = nntc_float_tensor(NNTC_SHAPE(p->result.dims[1]));
  if (p->conv.direction != NNTC_CONV_FORWARD) out[FILTER_GRADIENT] = nntc_float_tensor(call->in[FILTER]->shape);
  return NNTC_OK;
}

static size_t scratch_bytes(const nntc_call *call) { return nntc_fused_conv_scratch_bytes(call->device, call->params); }

static double flop(const nntc_call *call) {
  const nntc_conv *conv = call->params;
  return (conv->direction == NNTC_CONV_FORWARD ? 2 : 4) *
         (double)(conv->batch * nntc_window_out_pixels(&conv->window)) * (double)nntc_tensor_elements(call->in[FILTER]);
}

static void run(const nntc_call *call) {
  nntc_fused_conv fused = {.conv = *(const nntc_conv *)call->params};
  nntc_normalization_gradient input_norm, output_norm;
  fused.conv.x = call->in[X]->data;
  fused.conv.filter = call->in[FILTER]->data;
  fused.conv.bias = call->in[BIAS]->data;
  fused.conv.dy = call->in[DY]->data;
  fused.conv.result = call->out[RESULT]->data;
  if (call->in[INPUT_TERMS]->data) {
    input_norm = nntc_read_norm_terms(call->in[INPUT_TERMS]);
    fused.conv.prologue = &input_norm.by;
  }
  if (call->in[OUTPUT_TERMS]->data) {
    output_norm = nntc_read_norm_terms(call->in[OUTPUT_TERMS]);
    output_norm.x = call->in[Y]->data;
    fused.output_norm = &output_norm;
  }
  if (fused.conv.direction == NNTC_CONV_FORWARD) {
    fused.mean = call->out[MEAN]->data;
    fused.variance = call->out[VARIANCE]->data;
  } else {
    fused.filter_gradient = call->out[FILTER_GRADIENT]->data;
    fused.sums = call->out[BETA_GRADIENT]->data;
    fused.centered_sums = call->out[GAMMA_GRADIENT]->data;
  }
  nntc_fused_conv_run(call->device, &fused, call->scratch);
  if (fused.centered_sums) nntc_finish_gamma_gradient(call->in[INPUT_TERMS], fused.centered_sums);
}

static const nntc_op_type fused_conv2d = {
    .name = "fused_conv2d",
    .params_size = sizeof(fused_params),
    .infer = infer,
    .scratch_bytes = scratch_bytes,
    .flop = flop,
    .run = run,
    .layout = NNTC_NEEDS_CHANNELS_LAST,
    .optional_outputs = NNTC_OPERAND(MEAN) | NNTC_OPERAND(VARIANCE),
};

static const nntc_op_type fused_conv2d_gradients = {
    .name = "fused_conv2d_gradients",
    .compressible_inputs = NNTC_OPERAND(X) | NNTC_OPERAND(Y),
    .params_size = sizeof(fused_params),
    .infer = infer,
    .scratch_bytes = scratch_bytes,
    .flop = flop,
    .run = run,
    .layout = NNTC_NEEDS_CHANNELS_LAST,
    .optional_outputs = NNTC_OPERAND(GAMMA_GRADIENT) | NNTC_OPERAND(BETA_GRADIENT),
};

void nntc_append_fused_conv(nntc_graph *g, const nntc_conv_fusion *fusion) {
  nntc_op op = *fusion->conv;
  const fused_params params = {*nntc_plain_conv_of(&op), nntc_shape_of(g, op.out[0])};
  op.type = fusion->filter_gradient ? &fused_conv2d_gradients : &fused_conv2d;
  op.params = nntc_region_copy(g->persistent_region, &params, sizeof params);
  if (!nntc_graph_set_status(g, op.params ? NNTC_OK : NNTC_NO_MEMORY)) return;
  g->kind = g->values.items[op.out[0]].kind;
  if (fusion->filter_gradient) {
    op.in[X] = fusion->filter_gradient->in[NNTC_CONV_X];
    op.out[FILTER_GRADIENT] = fusion->filter_gradient->out[0];
  }
  if (fusion->input_norm) {
    op.in[X] = fusion->input_norm->in[0];
    op.in[INPUT_TERMS] = nntc_norm_terms(g, fusion->input_norm);
  }
  if (fusion->output_norm) {
    op.in[DY] = nntc_norm_output_gradient(fusion->output_norm);
    op.in[Y] = fusion->output_norm->in[0];
    op.in[OUTPUT_TERMS] = nntc_norm_terms(g, fusion->output_norm);
  }
  for (int i = 0; fusion->reduction && i < 2; i++) op.out[1 + i] = fusion->reduction->out[i];
  nntc_append_op(g, op);
}
