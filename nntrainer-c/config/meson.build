library_sources += files(
  'backbones.c',
  'document.c',
  'expand.c',
  'ini.c',
  'ini_writer.c',
  'network.c',
  'properties.c',
  'relay.c',
  'settings.c',
  'text_file.c',
  'topology.c',
)
