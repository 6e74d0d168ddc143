library_sources += files(
  'optimizer.c',
  'schedule.c',
)
