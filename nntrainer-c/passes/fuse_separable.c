/* Merges a depthwise convolution with the convolutions around it, where nothing else reads the images between them.
 * The rules ignore the batch size, so that all programs of a session have the same ops. */
#include "graph/ops/separable_conv.h"
#include "nntrainer-c/passes/passes.h"
#include "tensor/kernels/conv/depthwise_3x3.h"

enum {
  MIN_PIXELS = 40,           /* Of one sample. With fewer, the products are better taken over the whole batch. */
  MAX_OUTER_CHANNELS = 512,  /* Those of the block's input and output. */
  MAX_FILTER_FLOATS = 32768, /* Of a projection whose channels cannot be sliced. */
  MAX_PATCH_FLOATS = 64,
};

/* An absent stage is null. */
typedef struct {
  const nntc_op *ops[NNTC_STAGES];
} block;

static bool is_pointwise(const nntc_conv *conv) { return nntc_conv_pointwise.suits(NULL, conv); }

/* Such as the first convolution of a network, on a color image. */
static bool has_small_patches(const nntc_conv *conv) {
  const nntc_window *window = &conv->window;
  return conv->groups == 1 && window->y.dilation * window->x.dilation == 1 &&
         conv->in_channels * nntc_window_taps(window) <= MAX_PATCH_FLOATS;
}

/* Returns whether the op is the depthwise convolution of a block. */
static bool find_block(const nntc_value_usage *usage, const nntc_op *op, block *found) {
  nntc_conv_stage before, own, after;
  if (!nntc_read_conv_stage(op, &own) || !nntc_conv_is_depthwise_3x3(&own.conv)) return false;
  const nntc_value_usage input = usage[own.x], output = usage[op->out[0]];
  if (output.consumers != 1 || !output.last_consumer || !nntc_read_conv_stage(output.last_consumer, &after))
    return false;
  const nntc_conv *projection = &after.conv;
  if (after.x != op->out[0] || !is_pointwise(projection) || projection->out_channels > MAX_OUTER_CHANNELS ||
      nntc_window_out_pixels(&projection->window) < MIN_PIXELS) {
    return false;
  }
  const bool is_small = projection->in_channels * projection->out_channels <= MAX_FILTER_FLOATS;
  const bool expands = input.consumers == 1 && input.producer && nntc_read_conv_stage(input.producer, &before) &&
                       !before.residual && before.conv.in_channels < nntc_min(own.conv.groups, MAX_OUTER_CHANNELS) &&
                       (is_pointwise(&before.conv) || (is_small && has_small_patches(&before.conv)));
  *found = (block){{expands ? input.producer : NULL, op, output.last_consumer}};
  return expands || is_small;
}

/* A block takes the place of its projection. The other ops are left without a reader, for nntc_prune to remove. */
bool nntc_fuse_separable_convs(nntc_graph *g, const nntc_device *device) {
  if (device->separates_convs || device->bf16 || device->blas_choice != NNTC_BLAS_NEVER) return false;
  nntc_value_usage *usage = nntc_count_consumers(g);
  for (size_t i = 0; usage && i < g->ops.count; i++) usage[g->ops.items[i].out[0]].producer = &g->ops.items[i];
  block *blocks = NULL; /* By the index of the projection. */
  for (size_t i = 0; usage && i < g->ops.count; i++) {
    block found;
    if (!find_block(usage, &g->ops.items[i], &found)) continue;
    if (!blocks && !(blocks = nntc_pass_array(g, g->ops.count, sizeof *blocks))) return false;
    const nntc_op *projection = found.ops[NNTC_PROJECTION];
    blocks[projection - g->ops.items] = found;
    usage[projection->out[0]].producer = NULL; /* It cannot also be the next block's expansion. */
  }
  if (!blocks) return false;
  const nntc_op_list before = nntc_take_ops(g);
  for (size_t i = 0; i < before.count; i++) {
    if (!blocks[i].ops[NNTC_DEPTHWISE]) {
      nntc_append_op(g, before.items[i]);
      continue;
    }
    nntc_conv_stage stages[NNTC_STAGES] = {0};
    for (int stage = 0; stage < NNTC_STAGES; stage++) {
      if (blocks[i].ops[stage]) nntc_read_conv_stage(blocks[i].ops[stage], &stages[stage]);
    }
    g->layer = blocks[i].ops[NNTC_DEPTHWISE]->layer;
    g->kind = NNTC_VALUE_ACTIVATION;
    nntc_append_separable_conv(g, stages, before.items[i].out[0]);
  }
  nntc_free_ops(g, before);
  nntc_prune(g);
  return true;
}
