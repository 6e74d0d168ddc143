library_sources += files(
  'batch_axis.c',
  'graph.c',
  'initializer.c',
  'integer/rules.c',
  'module.c',
  'op.c',
  'ops/activation.c',
  'ops/binary.c',
  'ops/broadcast.c',
  'ops/constants.c',
  'ops/conv.c',
  'ops/custom.c',
  'ops/fused_conv.c',
  'ops/layer_norm.c',
  'ops/layout_view.c',
  'ops/lengths.c',
  'ops/linear.c',
  'ops/linear_cross_entropy.c',
  'ops/matmul.c',
  'ops/paging.c',
  'ops/pool.c',
  'ops/reshape.c',
  'ops/separable_conv.c',
  'ops/slice.c',
  'ops/softmax.c',
  'ops/update.c',
  'ops/window.c',
  'parameter.c',
  'verify.c',
)

hot_sources += files(
  'labels.c',
  'ops/along_axis.c',
  'ops/attention.c',
  'ops/augment.c',
  'ops/batch_norm.c',
  'ops/centroids.c',
  'ops/compress.c',
  'ops/convert.c',
  'ops/cross_entropy.c',
  'ops/cumsum.c',
  'ops/dropout.c',
  'ops/finite.c',
  'ops/guards.c',
  'ops/logic.c',
  'ops/lookup.c',
  'ops/loss.c',
  'ops/micro_batch.c',
  'ops/padding.c',
  'ops/parallel_reduction.c',
  'ops/permute.c',
  'ops/perturb.c',
  'ops/pool_before_norm.c',
  'ops/reduce.c',
  'ops/rnn.c',
  'ops/sums.c',
  'ops/unary.c',
)

vectorized_sources += files(
  'ops/clip.c',
  'ops/group_norm.c',
  'ops/leaky_relu.c',
  'ops/rotary.c',
  'ops/mel.c',
  'ops/preprocess.c',
  'ops/resize.c',
  'ops/strided.c',
  'ops/take.c',
  'ops/upsample.c',
)

if with_integer
  library_sources += files('integer/methods.c', 'integer/products.c')
  hot_sources += files(
    'integer/arithmetic.c',
    'integer/conversions.c',
    'integer/fake_quantize.c',
    'integer/observers.c',
    'integer/pooling.c',
    'integer/shaping.c',
    'integer/tables.c',
  )
else
  library_sources += files('integer/unavailable.c')
endif

if with_text
  hot_sources += files('ops/cached_attention.c', 'ops/token_linear.c')
endif
