library_sources += files(
  'budget.c',
  'features.c',
  'forms.c',
  'input_scale.c',
  'masks.c',
  'report.c',
  'spill_buffer.c',
  'statistics.c',
  'step.c',
  'successor.c',
)

hot_sources += files(
  'execute.c',
  'session.c',
)
