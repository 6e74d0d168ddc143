library_sources += files(
  'format.c',
)

hot_sources += files(
  'shape.c',
  'tensor.c',
)

vectorized_sources += files('float_loops.c')

subdir('dtypes')
subdir('kernels')
subdir('integer')
subdir('quant')
subdir('views')
