library_sources += files(
  'budget.c',
  'generation.c',
  'lr_schedule.c',
  'report.c',
  'session.c',
  'statistics.c',
  'step.c',
  'targets.c',
)

hot_sources += files(
  'execute.c',
)
