library_sources += files(
  'handle.c',
  'inspect.c',
  'matmul.c',
  'tensor_pool.c',
)

hot_sources += files(
  'arithmetic.c',
  'convert.c',
  'copy.c',
  'reduce.c',
  'view.c',
)
