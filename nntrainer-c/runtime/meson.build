hot_sources += files(
  'batches.c',
  'budget.c',
  'engine.c',
  'evaluate.c',
  'execute.c',
  'feed.c',
  'predict_files.c',
  'predictions.c',
  'reconfigure.c',
  'report.c',
  'storage.c',
  'train.c',
)
library_sources += files('datasets.c')
