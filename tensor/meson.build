library_sources += files(
  'format.c',
  'shape.c',
  'tensor.c',
)

subdir('dtypes')
subdir('kernels')
subdir('integer')
subdir('quant')
subdir('views')
