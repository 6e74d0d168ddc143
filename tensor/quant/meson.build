library_sources += files(
  'affine.c',
  'binary_code.c',
  'groups.c',
  'registered.c',
  'stream.c',
)
