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
  'formulas.c',
  'input_scale.c',
  'load.c',
  'reconfigure.c',
  'report.c',
  'save.c',
  'stash.c',
  'step.c',
  'successor.c',
)
