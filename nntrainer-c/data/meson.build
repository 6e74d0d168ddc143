hot_sources += files(
  'array.c',
  'array_dataset.c',
  'array_header.c',
  'dataset.c',
  'generator.c',
  'raw_dataset.c',
)
