library_sources += files(
  'branches.c',
  'histogram.c',
  'quantize_model.c',
  'rewrite.c',
  'roles.c',
  'setup.c',
)
