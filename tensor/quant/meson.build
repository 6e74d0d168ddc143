hot_sources += files(
  'affine.c',
  'groups.c',
  'registered.c',
  'stream.c',
)
vectorized_sources += files('binary_code.c')
if with_integer
  vectorized_sources += files('gptq.c')
endif
