library_sources += files(
  'context.c',
  'model.c',
  'plan.c',
  'run.c',
  'weights.c',
)
