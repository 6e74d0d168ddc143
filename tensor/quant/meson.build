hot_sources += files(
  'affine.c',
  'groups.c',
  'registered.c',
  'stream.c',
)
vectorized_sources += files('binary_code.c', 'gptq.c')
