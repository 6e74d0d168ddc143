library_sources += files(
  'context.c',
  'edit.c',
  'fixed_point.c',
  'guard.c',
  'integer.c',
  'layer.c',
  'model.c',
  'plan.c',
  'run.c',
  'tensor.c',
  'tensor_math.c',
  'tensor_pool.c',
  'training.c',
  'weights.c',
)
subdir('ml')
