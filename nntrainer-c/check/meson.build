library_sources += files(
  'layer_check.c',
  'rig.c',
)
