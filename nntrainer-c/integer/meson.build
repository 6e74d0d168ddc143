library_sources += files(
  'calibrate.c',
  'output_error.c',
  'precision.c',
  'quantize_model.c',
  'rewrite.c',
  'roles.c',
  'samples.c',
  'setup.c',
)

vectorized_sources += files('histogram.c')
