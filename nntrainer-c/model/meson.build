library_sources += files(
  'destinations.c',
  'formulas.c',
  'load.c',
  'loaded_files.c',
  'reconfigure.c',
  'save.c',
)

hot_sources += files(
  'batches.c',
  'predictions.c',
)
