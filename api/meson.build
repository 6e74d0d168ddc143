library_sources += files(
  'context.c',
  'fixed_point.c',
  'layer.c',
  'integer.c',
  'model.c',
  'plan.c',
  'run.c',
  'tensor.c',
  'tensor_math.c',
  'tensor_pool.c',
  'weights.c',
)
subdir('ml')
