hot_sources += files(
  'batches.c',
  'engine.c',
  'evaluate.c',
  'execute.c',
  'feed.c',
  'predictions.c',
)
library_sources += files(
  'budget.c',
  'datasets.c',
  'destinations.c',
  'features.c',
  'forms.c',
  'input_scale.c',
  'reconfigure.c',
  'report.c',
  'stash.c',
  'storage.c',
  'successor.c',
)
