library_sources += files(
  'buffers.c',
  'choose_layouts.c',
  'differentiate.c',
  'fuse.c',
  'hoist_updates.c',
  'lower_network.c',
  'lower_updates.c',
  'passes.c',
  'program.c',
  'prune.c',
  'verify.c',
)
