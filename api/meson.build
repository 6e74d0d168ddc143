library_sources += files(
  'context.c',
  'conventions.c',
  'description.c',
  'edit.c',
  'entries.c',
  'export.c',
  'fixed_point.c',
  'guard.c',
  'integer.c',
  'layer.c',
  'model.c',
  'plan.c',
  'run.c',
  'tensor.c',
  'training.c',
  'weights.c',
)
library_sources += files(with_federated ? 'federated.c' : 'federated_unavailable.c')
library_sources += files(with_text ? 'generate.c' : 'generate_unavailable.c')
library_sources += files(with_tensor_math ? ['tensor_math.c', 'tensor_pool.c'] : 'tensor_math_unavailable.c')
subdir('ml')
