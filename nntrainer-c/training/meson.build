library_sources += files(
  'checkpoint.c',
  'edit.c',
  'finalize.c',
  'run.c',
  'run_data.c',
  'run_features.c',
  'run_notes.c',
  'safeguards.c',
  'train.c',
)
