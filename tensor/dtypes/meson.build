library_sources += files(
  'affine.c',
  'dtypes.c',
  'floats.c',
  'ggml.c',
  'integers.c',
  'moments.c',
  'planes.c',
  'q6_k.c',
  'runs.c',
)
