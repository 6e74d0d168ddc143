library_sources += files(
  'bundled_model.c',
  'destinations.c',
  'edit.c',
  'entries.c',
  'export.c',
  'free_sizes.c',
  'imported_schema.c',
  'input_shapes.c',
  'load.c',
  'loaded_files.c',
  'model.c',
  'peft_export.c',
  'predictions.c',
  'reconfigure.c',
  'row_prediction.c',
  'run_once.c',
  'save.c',
  'share.c',
  'stored_adapters.c',
)

hot_sources += files(
  'batches.c',
)

if with_text
  library_sources += files('generate.c', 'generation_config.c', 'model_text.c')
  hot_sources += files('sampling.c')
endif
