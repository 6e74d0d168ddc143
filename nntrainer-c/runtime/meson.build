library_sources += files(
  'budget.c',
  'generation.c',
  'lr_schedule.c',
  'report.c',
  'statistics.c',
  'targets.c',
  'step.c',
)

hot_sources += files(
  'execute.c',
  'session.c',
)
