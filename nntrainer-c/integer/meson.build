library_sources += files(
  'quantize_model.c',
  'rewrite.c',
  'roles.c',
  'setup.c',
)

vectorized_sources += files('histogram.c')
