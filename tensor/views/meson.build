library_sources += files(
  'handle.c',
  'inspect.c',
)

hot_sources += files(
  'convert.c',
  'copy.c',
  'view.c',
)

if with_tensor_math
  library_sources += files('matmul.c', 'tensor_pool.c')
  hot_sources += files('arithmetic.c', 'reduce.c')
endif
