library_sources += files(
  'format.c',
)

hot_sources += files(
  'shape.c',
  'tensor.c',
)

subdir('dtypes')
subdir('kernels')
subdir('integer')
subdir('quant')
subdir('views')
