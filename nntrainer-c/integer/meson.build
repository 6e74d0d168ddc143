library_sources += files(
  'branches.c',
  'quantize_model.c',
  'rewrite.c',
  'roles.c',
  'setup.c',
)

hot_sources += files('histogram.c')
