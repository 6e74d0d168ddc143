/* Lets convolutions take over the passes of the training batch normalizations around them; see fused_conv.h. */
#include "graph/ops/fused_conv.h"
#include "nntrainer-c/passes/passes.h"
#include "tensor/kernels/conv/fused.h"

typedef struct {
  const nntc_op *producer;
  const nntc_op *reduction; /* The op that takes its statistics, or a normalization's weight gradient from it. */
  int readers, fusible_readers;
  bool is_given; /* A fused op gives it. */
} value_usage;

typedef struct {
  nntc_graph *g;
  const nntc_device *device;
  nntc_op_list ops;
  value_usage *usage;
} fuser;

static bool is_fusible(const fuser *f, const nntc_op *op, nntc_conv_direction direction) {
  const nntc_conv *conv = nntc_plain_conv_of(op);
  const nntc_value filter = op->in[NNTC_CONV_FILTER];
  return conv && conv->direction == direction && nntc_fused_conv_suits(f->device, conv) &&
         (!filter || nntc_tensor_of(f->g, filter)->dtype == &nntc_dtype_fp32);
}

/* Finds the convolution's own ops, which start at that index. Its gradient rule emits the filter's gradient just before
 * the input's. */
static nntc_conv_fusion convolution_at(const fuser *f, size_t index) {
  const nntc_op *op = &f->ops.items[index], *next = op + 1;
  if (is_fusible(f, op, NNTC_CONV_FORWARD)) return (nntc_conv_fusion){op};
  const bool is_pair = index + 1 < f->ops.count && is_fusible(f, op, NNTC_CONV_FILTER_GRADIENT) &&
                       is_fusible(f, next, NNTC_CONV_INPUT_GRADIENT) && nntc_conv_gradients_match(op, next);
  return is_pair ? (nntc_conv_fusion){next, op} : (nntc_conv_fusion){0};
}

static void find_usage(const fuser *f) {
  for (size_t i = 0; i < f->g->results.count; i++) f->usage[f->g->results.items[i]].readers++;
  for (size_t i = 0; i < f->ops.count; i++) {
    const nntc_op *op = &f->ops.items[i];
    const nntc_norm_part part = nntc_norm_part_of(op);
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) f->usage[op->in[in]].readers++;
    f->usage[op->out[0]].producer = op;
    if (part == NNTC_NORM_STATISTICS) f->usage[op->in[0]].reduction = op;
    if (part == NNTC_NORM_WEIGHT_GRADIENT) f->usage[nntc_norm_output_gradient(op)].reduction = op;
    const nntc_conv_fusion fusion = convolution_at(f, i);
    if (fusion.conv) f->usage[op->in[NNTC_CONV_X]].fusible_readers++;
    if (fusion.filter_gradient) f->usage[op->in[NNTC_CONV_DY]].fusible_readers += 2;
  }
}

/* Returns the value's producer if it is that part of a normalization, and no other reader would need it to stay. */
static const nntc_op *absorbed_producer(const fuser *f, nntc_value value, nntc_norm_part part) {
  const value_usage *usage = &f->usage[value];
  const bool is_absorbed =
      usage->producer && nntc_norm_part_of(usage->producer) == part && usage->readers == usage->fusible_readers;
  return is_absorbed ? usage->producer : NULL;
}

/* The fusion is empty unless it takes over some part of a normalization. */
static nntc_conv_fusion fusion_at(const fuser *f, size_t index) {
  nntc_conv_fusion fusion = convolution_at(f, index);
  if (!fusion.conv) return fusion;
  const nntc_op *first = &f->ops.items[index], *reduction = f->usage[fusion.conv->out[0]].reduction;
  fusion.input_norm = absorbed_producer(f, first->in[NNTC_CONV_X], NNTC_NORM_FORWARD);
  if (fusion.filter_gradient) {
    fusion.output_norm = absorbed_producer(f, first->in[NNTC_CONV_DY], NNTC_NORM_INPUT_GRADIENT);
    if (reduction && fusion.input_norm && nntc_is_weight_gradient_of(reduction, fusion.input_norm))
      fusion.reduction = reduction;
  } else if (reduction && nntc_norm_part_of(reduction) == NNTC_NORM_STATISTICS) {
    fusion.reduction = reduction;
  }
  return fusion.input_norm || fusion.output_norm || fusion.reduction ? fusion : (nntc_conv_fusion){0};
}

/* Pruning removes the normalizations that are left without a reader. */
bool nntc_fuse_convolutions(nntc_graph *g, const nntc_device *device) {
  const fuser f = {g, device, g->ops, NNTC_PER_VALUE(g, value_usage)};
  if (!f.usage) return false;
  find_usage(&f);
  size_t first = 0;
  while (first < f.ops.count && !fusion_at(&f, first).conv) first++;
  if (first == f.ops.count) return false;

  (void)nntc_take_ops(g);
  for (size_t i = 0; i < f.ops.count; i++) {
    const nntc_op *op = &f.ops.items[i];
    if (f.usage[op->out[0]].is_given) continue;
    const nntc_conv_fusion fusion = fusion_at(&f, i);
    if (!fusion.conv) {
      nntc_append_op(g, *op);
      continue;
    }
    nntc_append_fused_conv(g, &fusion);
    f.usage[fusion.conv->out[0]].is_given = true;
    if (fusion.reduction) f.usage[fusion.reduction->out[0]].is_given = true;
  }
  nntc_free_ops(g, f.ops);
  nntc_prune(g);
  return true;
}
