#include "graph/ops/separable_conv.h"

#include <math.h>
#include <string.h>

#include "tensor/kernels/encoded_weights.h"

/* A stage's normalization is folded into a bias and a scale for each channel. An op of its own stacks those as two
 * rows, since the block has too few inputs for the vectors of three stages. */
enum { BIAS, MEAN, VARIANCE, GAMMA, BETA };
enum { TERM_ROWS = 2 };

typedef struct {
  nntc_shape result;
  float epsilon;
} terms_params;

static void terms_run(const nntc_call *call) {
  const terms_params *p = call->params;
  const int64_t channels = p->result.dims[0] / TERM_ROWS;
  const float *bias = call->in[BIAS]->data, *mean = call->in[MEAN]->data;
  float *biases = call->out[0]->data, *scales = biases + channels;
  for (int64_t c = 0; c < channels; c++) {
    biases[c] = bias ? bias[c] : 0;
    scales[c] = 1;
    if (!mean) continue;
    scales[c] = nntc_floats(call->in[GAMMA])[c] / sqrtf(nntc_floats(call->in[VARIANCE])[c] + p->epsilon);
    biases[c] = (biases[c] - mean[c]) * scales[c] + nntc_floats(call->in[BETA])[c];
  }
}

static uint64_t hash_terms(const void *params) {
  const terms_params *p = params;
  return nntc_hash_bytes(0, &p->epsilon, sizeof p->epsilon);
}

static const nntc_op_type conv_terms = {
    .name = "conv2d_terms",
    .params_size = sizeof(terms_params),
    .infer = nntc_infer_from_params,
    .run = terms_run,
    .hash_params = hash_terms,
    .is_only_packed = true,
    .batch = {nntc_batch_unaffected, .shared = NNTC_ALL_OPERANDS},
};

/* Each stage has a filter, and may have terms. */
enum { X, RESIDUAL, FILTERS, TERMS = FILTERS + NNTC_STAGES };

typedef struct {
  nntc_shape result;
  nntc_separable_conv conv;
  struct {
    bool normalizes;
    nntc_interval clamp;
  } stages[NNTC_STAGES];
} separable_params;

/* Where a stage's terms and filter lie among the packed weights, in floats. A filter that cannot be packed has none. */
typedef struct {
  int64_t terms, filter, end;
} packed_place;

static nntc_separable_conv conv_of(const nntc_call *call, packed_place *places) {
  nntc_separable_conv conv = ((const separable_params *)call->params)->conv;
  int64_t end = 0;
  for (int i = 0; i < NNTC_STAGES; i++) {
    nntc_conv *stage = &conv.stages[i];
    const nntc_tensor *filter = call->in[FILTERS + i];
    stage->filter = filter->data;
    stage->encoded_filter = nntc_weight_is_encoded(filter) ? filter : NULL;
    places[i].terms = end;
    places[i].filter = end += nntc_scratch_floats(TERM_ROWS * stage->out_channels);
    if (stage->groups && !stage->encoded_filter) end += nntc_separable_packed_floats(call->device, stage);
    places[i].end = end;
  }
  return conv;
}

static size_t scratch_bytes(const nntc_call *call) {
  packed_place places[NNTC_STAGES];
  const nntc_separable_conv conv = conv_of(call, places);
  return nntc_separable_scratch_bytes(call->device, &conv);
}

static double flop(const nntc_call *call) {
  const separable_params *p = call->params;
  double total = 0;
  for (int i = 0; i < NNTC_STAGES; i++) {
    const nntc_conv *stage = &p->conv.stages[i];
    total += 2 * (double)(stage->batch * nntc_window_out_pixels(&stage->window)) *
             (double)nntc_tensor_elements(call->in[FILTERS + i]);
  }
  return total;
}

static nntc_packed_form packing(const nntc_call *call) {
  packed_place places[NNTC_STAGES];
  const nntc_separable_conv conv = conv_of(call, places);
  const int64_t sizes[] = {conv.stages[NNTC_EXPANSION].out_channels, conv.stages[NNTC_DEPTHWISE].groups};
  return (nntc_packed_form){(size_t)places[NNTC_PROJECTION].end * sizeof(float),
                            nntc_hash_bytes(0, sizes, sizeof sizes)};
}

static const float *scales_in(const nntc_call *call, int stage, const float *terms) {
  const separable_params *p = call->params;
  return p->stages[stage].normalizes ? terms + p->conv.stages[stage].out_channels : NULL;
}

static void pack(const nntc_call *call) {
  packed_place places[NNTC_STAGES];
  const nntc_separable_conv conv = conv_of(call, places);
  float *packed = call->packed;
  for (int i = 0; i < NNTC_STAGES; i++) {
    const nntc_tensor *terms = call->in[TERMS + i];
    if (terms->dtype) memcpy(packed + places[i].terms, terms->data, nntc_tensor_bytes(terms));
    if (places[i].filter == places[i].end) continue;
    nntc_separable_pack(call->device, &conv.stages[i], scales_in(call, i, terms->data), packed + places[i].filter);
  }
}

static void run(const nntc_call *call) {
  const separable_params *p = call->params;
  packed_place places[NNTC_STAGES];
  nntc_epilogue epilogues[NNTC_STAGES];
  nntc_separable_conv conv = conv_of(call, places);
  const float *packed = call->packed;
  for (int i = 0; i < NNTC_STAGES; i++) {
    nntc_conv *stage = &conv.stages[i];
    const float *terms = packed ? packed + places[i].terms : call->in[TERMS + i]->data;
    epilogues[i] = (nntc_epilogue){.low = p->stages[i].clamp.low, .high = p->stages[i].clamp.high};
    stage->epilogue = &epilogues[i];
    stage->bias = call->in[TERMS + i]->dtype ? terms : NULL;
    conv.scales[i] = scales_in(call, i, terms);
    if (packed && places[i].filter < places[i].end) stage->packed_filter = packed + places[i].filter;
  }
  conv.stages[conv.stages[NNTC_EXPANSION].groups ? NNTC_EXPANSION : NNTC_DEPTHWISE].x = call->in[X]->data;
  epilogues[NNTC_PROJECTION].result = conv.stages[NNTC_PROJECTION].result = call->out[0]->data;
  epilogues[NNTC_PROJECTION].residual = call->in[RESIDUAL]->data;
  nntc_separable_run(call->device, &conv, call->scratch);
}

static const nntc_op_type separable_conv2d = {
    .name = "separable_conv2d",
    .params_size = sizeof(separable_params),
    .infer = nntc_infer_from_params,
    .scratch_bytes = scratch_bytes,
    .flop = flop,
    .run = run,
    .packing = packing,
    .pack = pack,
    .packed_inputs = NNTC_ALL_BUT(X) & NNTC_ALL_BUT(RESIDUAL),
    .layout = NNTC_NEEDS_CHANNELS_LAST,
    .dtypes = {[FILTERS] = NNTC_TAKES_WEIGHT, NNTC_TAKES_WEIGHT, NNTC_TAKES_WEIGHT},
    .batch = {nntc_batch_first_axis, .shared = NNTC_ALL_BUT(X) & NNTC_ALL_BUT(RESIDUAL)},
};

void nntc_append_separable_conv(nntc_graph *g, const nntc_conv_stage stages[NNTC_STAGES], nntc_value y) {
  separable_params params = {nntc_shape_of(g, y)};
  nntc_op op = {&separable_conv2d, .out = {y}, .layer = g->layer};
  for (int i = 0; i < NNTC_STAGES; i++) {
    const nntc_conv_stage *stage = &stages[i];
    if (!op.in[X]) op.in[X] = stage->x;
    op.in[FILTERS + i] = stage->filter;
    params.conv.stages[i] = stage->conv;
    params.stages[i].normalizes = stage->mean;
    params.stages[i].clamp = stage->clamp;
    if (!stage->bias && !stage->mean) continue;
    const terms_params terms = {NNTC_SHAPE(TERM_ROWS * stage->conv.out_channels), stage->epsilon};
    op.in[TERMS + i] = NNTC_EMIT(
        g, &conv_terms, .in = {stage->bias, stage->mean, stage->variance, stage->gamma, stage->beta}, .params = &terms);
  }
  op.in[RESIDUAL] = stages[NNTC_PROJECTION].residual;
  op.params = nntc_region_copy(g->persistent_region, &params, sizeof params);
  if (nntc_graph_set_status(g, op.params ? NNTC_OK : NNTC_NO_MEMORY)) nntc_append_op(g, op);
}
