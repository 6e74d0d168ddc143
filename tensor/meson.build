library_sources += files(
  'format.c',
  'shape.c',
  'tensor.c',
)

subdir('dtypes')
subdir('kernels')
subdir('ops')
subdir('quant')
subdir('views')
