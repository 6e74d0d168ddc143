library_sources += files(
  'dtypes.c',
  'moments.c',
  'planes.c',
  'q6_k.c',
)
vectorized_sources += files(
  'affine.c',
  'floats.c',
  'ggml.c',
  'integers.c',
)
