library_sources += files(
  'choose_layouts.c',
  'differentiate.c',
  'fuse.c',
  'hoist_updates.c',
  'passes.c',
  'prune.c',
  'quantization/precision.c',
  'quantization/rewrite.c',
  'quantization/roles.c',
  'quantization/setup.c',
  'split_backbone.c',
  'updates.c',
)
