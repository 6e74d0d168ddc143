library_sources += files(
  'context.c',
  'error.c',
  'io.c',
  'keys.c',
  'machine.c',
  'name_index.c',
  'random.c',
  'region.c',
  'text.c',
  'threads.c',
  'unicode.c',
)
