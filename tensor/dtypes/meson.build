hot_sources += files(
  'dtypes.c',
  'moments.c',
  'planes.c',
)
vectorized_sources += files(
  'affine.c',
  'block_codec.c',
  'floats.c',
  'ggml.c',
  'integers.c',
  'q4_k.c',
  'q6_k.c',
)
