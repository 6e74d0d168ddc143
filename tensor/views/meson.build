library_sources += files(
  'arithmetic.c',
  'convert.c',
  'copy.c',
  'handle.c',
  'inspect.c',
  'matmul.c',
  'reduce.c',
  'tensor_pool.c',
  'view.c',
)
