library_sources += files(
  'format.c',
  'shape.c',
  'tensor.c',
)

subdir('dtypes')
subdir('kernels')
subdir('integer')
subdir('ops')
subdir('quant')
subdir('views')
