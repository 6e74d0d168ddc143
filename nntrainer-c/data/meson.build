library_sources += files(
  'array.c',
  'array_header.c',
  'dataset.c',
)
