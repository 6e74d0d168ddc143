library_sources += files(
  'dataset.c',
  'layer.c',
  'model.c',
  'model_files.c',
  'model_run.c',
  'model_tensors.c',
  'objects.c',
  'optimizer.c',
  'properties.c',
  'summary.c',
  'tensors.c',
)
