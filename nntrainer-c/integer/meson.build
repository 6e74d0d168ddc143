library_sources += files(
  'branches.c',
  'quantize_model.c',
  'rewrite.c',
  'roles.c',
  'setup.c',
)

vectorized_sources += files('histogram.c')
