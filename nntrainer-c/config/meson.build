library_sources += files(
  'document.c',
  'ini.c',
  'network.c',
  'settings.c',
  'text_file.c',
  'topology.c',
)
