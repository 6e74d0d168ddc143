library_sources += files(
  'context.c',
  'cores.c',
  'error.c',
  'file_stamp.c',
  'forks.c',
  'io.c',
  'keys.c',
  'list.c',
  'machine.c',
  'name_index.c',
  'pages.c',
  'paths.c',
  'properties.c',
  'region.c',
  'scratch_file.c',
  'unicode.c',
)

hot_sources += files(
  'random.c',
  'text.c',
  'threads.c',
)

utf8proc = dependency('libutf8proc', required: get_option('unicode'))
if utf8proc.found()
  library_dependencies += [utf8proc, declare_dependency(compile_args: '-DNNTC_WITH_UTF8PROC')]
endif
