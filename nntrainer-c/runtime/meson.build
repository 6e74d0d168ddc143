library_sources += files(
  'budget.c',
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

if with_text
  library_sources += files('generation.c')
endif
